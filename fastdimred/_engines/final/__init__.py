"""The models that the subset estimators fit to the selected columns."""

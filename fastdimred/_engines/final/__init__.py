"""The models that `SubsetRegressor` and `SubsetClassifier` fit to the selected columns."""

"""The general engine: it fits the user's estimator again for every move, through joblib."""

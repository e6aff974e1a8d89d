"""How well the default size recovers true features and predicts new rows."""

import warnings

import numpy as np
from sklearn.linear_model import LinearRegression

from fastdimred import SequentialFeatureSelector

from . import data

TEST_ROWS = 2000
# rows, columns, true features, neighbour correlation, signal-to-noise; and the number of seeds.
# Where a search sometimes goes astray, a mean over 20 seeds is uncertain by 7%, and over 200 by 2%.
CELLS = {
    (200, 2000, 10, 0.5, 6): 50,
    (200, 2000, 10, 0.5, 2): 200,
    (100, 500, 5, 0.8, 3): 200,
    (100, 1000, 5, 0.35, 2): 200,
    (500, 1000, 30, 0.5, 3): 200,
    (500, 100, 20, 0.0, 1): 200,
    (1000, 50, 10, 0.9, 0.5): 200,
    (100, 20, 5, 0.0, 1): 200,
    (200, 2000, 1, 0.5, 0): 200,
}


def selected(X, y, **options):
    """A method gives its support, and a function that predicts."""
    with warnings.catch_warnings(action="ignore"):
        support = SequentialFeatureSelector(LinearRegression(), **options).fit(X, y).support_
    return refitted(support, X, y)


def fitted(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y).coef_ != 0, model.predict


def refitted(support, X, y):
    if not support.any():
        return support, lambda new: y.mean()
    model = LinearRegression().fit(X[:, support], y)
    return support, lambda new: model.predict(new[:, support])


def assess(method, cell):
    """For each seed: true features, false ones, and test error over the true subset's."""
    (n, d, k, correlation, snr), results = cell, []
    for seed in range(CELLS[cell]):
        X, y, true = data.regression(n + TEST_ROWS, d, k, seed, correlation, snr)
        truth = np.isin(np.arange(d), true) & bool(snr)
        fits = method(X[:n], y[:n]), refitted(truth, X[:n], y[:n])
        errors = [np.mean((predict(X[n:]) - y[n:]) ** 2) for _, predict in fits]
        results.append([fits[0][0][truth].sum(), fits[0][0][~truth].sum(), errors[0] / errors[1]])
    return np.array(results)


class DefaultSize:
    params, param_names, timeout = [list(CELLS)], ["cell"], 900

    def setup_cache(self):
        return {cell: assess(selected, cell).mean(axis=0) for cell in CELLS}

    def track_true_features(self, results, cell):
        return float(results[cell][0])

    def track_false_features(self, results, cell):
        return float(results[cell][1])

    def track_test_error_over_the_true_subset(self, results, cell):
        return float(results[cell][2])

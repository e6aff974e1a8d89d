"""What is particular to GaussianNB, beyond the contract of every engine."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import feature_selection
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from fastdimred import SequentialFeatureSelector as Selector


def assert_path_is_refitted(selector, X, y, **tolerance):
    assert selector.fit(X, y).engine_ == "moments"
    for step in selector.path_:
        columns, cv = X[:, step.features], selector.cv
        expected = cross_val_score(selector.estimator, columns, y, scoring=selector.scoring, cv=cv)
        assert_allclose(step.fold_scores, expected, **tolerance)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_subset_is_scikit_learns(direction):
    X, y = naive.class_data(90, 7, 3)
    options = {"n_features_to_select": 3, "scoring": "neg_log_loss", "direction": direction}
    expected = feature_selection.SequentialFeatureSelector(GaussianNB(), **options).fit(X, y)
    assert (Selector(GaussianNB(), **options).fit(X, y).support_ == expected.support_).all()


@pytest.mark.parametrize("name", ["sonar", "colon", "glioma"])
def test_real_data(name, dataset):
    assert_path_is_refitted(Selector(GaussianNB(), n_features_to_select=6), *dataset(name))


def test_priors_and_a_smoothing_that_follows_the_subsets_largest_variance():
    X, y = naive.class_data(90, 5, 3)
    model = GaussianNB(priors=[0.6, 0.3, 0.1], var_smoothing=0.05)
    selector = Selector(model, n_features_to_select=5, scoring="neg_log_loss")
    assert_path_is_refitted(selector, X * [1, 30, 0.1, 5, 1], y, rtol=1e-9)


def test_a_column_that_is_constant_within_a_class_or_throughout():
    X, y = naive.class_data(90, 4, 2)
    X[:, 0], X[y == 0, 1] = 0, 0
    assert_path_is_refitted(Selector(GaussianNB(), n_features_to_select=4), X, y)


def test_rows_whose_probabilities_saturate_tie_in_rank():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = 30.0 * y[:, None] + rng.normal(size=(80, 2))
    X[:8] = 60 + rng.normal(size=(8, 2))  # of both classes, and all certain to be positive
    cv = [(np.arange(20, 80), np.arange(20))]
    selector = Selector(GaussianNB(), n_features_to_select=2, scoring="roc_auc", cv=cv)
    assert_path_is_refitted(selector, X, y)


def test_the_default_size_and_string_labels():
    X, y = naive.class_data(200, 20, 2, separation=0.0)
    X[:, [3, 11]] += 1.5 * y[:, None]
    selector = Selector(GaussianNB(), cv=StratifiedKFold(4)).fit(X, np.array(["a", "b"])[y])
    assert selector.support_[[3, 11]].all()
    assert selector.support_.sum() <= 4

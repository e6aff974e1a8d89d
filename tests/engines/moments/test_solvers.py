"""What the contract of every engine does not reach: hard data for each solver."""

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import cross_val_score

from fastdimred import SequentialFeatureSelector as Selector


def assert_own_score(selector, X, y, oracle=None, **tolerance):
    assert selector.fit(X, y).engine_ == "moments"
    expected = cross_val_score(oracle or selector.estimator, selector.transform(X), y).mean()
    assert selector.score_ == pytest.approx(expected, **tolerance)


@pytest.mark.parametrize("bands", [None, np.arange(400).reshape(40, 10).tolist()])
def test_pls_selects_wavelengths_and_bands(dataset, bands):
    X, y = dataset("gasoline")
    selector = Selector(PLSRegression(5), n_features_to_select=8, feature_groups=bands)
    assert_own_score(selector, X, y, rel=1e-8)
    first = selector.path_[0]
    own = PLSRegression(min(5, len(first.features)))
    assert first.score == pytest.approx(cross_val_score(own, X[:, first.features], y).mean())


@pytest.mark.filterwarnings("ignore:Objective did not converge")
@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from([0.01, 0.3]),
    st.sampled_from([1, 0.5]),
    st.sampled_from([12, 60]),
)
def test_the_lasso_on_collinear_and_wide_subsets(seed, alpha, ratio, n):
    X, y = naive.regression_data(n, 16, 4, seed, correlation=0.95)
    X[:, 3] = X[:, 5]
    selector = Selector(
        ElasticNet(alpha, l1_ratio=ratio), n_features_to_select=15, direction="backward"
    )
    exact = ElasticNet(alpha, l1_ratio=ratio, tol=1e-13, max_iter=10**6)
    assert_own_score(selector, X, y, exact, rel=1e-5)


@pytest.mark.parametrize("shrinkage", [0.2, "auto"])
def test_shrinkage_lda_on_discrete_genes(dataset, shrinkage):
    X, y = dataset("colon")
    X[y == 0, 0] = 2.0  # constant in one class
    model = LinearDiscriminantAnalysis("lsqr", shrinkage, priors=[0.3, 0.7])
    assert_own_score(Selector(model, n_features_to_select=6, include=[0]), X, y)


def test_qda_loses_the_subsets_that_it_refuses():
    X, y = naive.class_data(60, 4, 2)
    X[:, 0] = y + X[:, 0] / 1000
    selector = Selector(QuadraticDiscriminantAnalysis(), n_features_to_select=2)
    assert_own_score(selector, X, y)
    assert not selector.support_[0]
    with pytest.raises(ValueError, match="variance below its tol"):
        selector.fit(X / 1000, y)

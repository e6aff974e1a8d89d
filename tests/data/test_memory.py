"""`max_memory` bounds all that a fit adds, or the fit is refused before its first move."""

import tracemalloc

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastdimred import (
    PCA,
    ExhaustiveFeatureSelector,
    LinearDiscriminantAnalysis,
    SubsetClassifier,
    SubsetRegressor,
)
from fastdimred import SequentialFeatureSelector as Selector

pytestmark = pytest.mark.filterwarnings("ignore:This search has reached max_memory")


def data(n, d, k=4, classes=0, form=np.asarray):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = X[:, :k].sum(axis=1) + rng.normal(size=n) / 2
    return form(X), y.argsort().argsort() * classes // n if classes else y


def thin(X):
    return sparse.csr_array(X * (X > 1.5))


def collinear(X):
    return X[:, :8] @ X[:8] + 1e-5 * X


def of(size, estimator=None, **options):
    return Selector(estimator or LinearRegression(), n_features_to_select=size, **options)


BACK, LOO = {"direction": "backward"}, {"cv": ms.LeaveOneOut()}
JOBS = {
    "wide": (of(20), (200, 8000)),
    "wide, nested": (of("auto"), (200, 4000)),
    "tall, nested": (of("auto", Ridge()), (40_000, 30)),
    "subset, wide": (SubsetRegressor(), (200, 4000)),
    "subset, tall": (SubsetRegressor(), (20_000, 30)),
    "subset, classes": (SubsetClassifier(), (600, 300, 4, 3)),
    "floating": (of(10, floating=True), (100, 4000)),
    "backward": (of(10, **BACK), (600, 200)),
    "backward, wide": (of(10, Ridge(), **BACK), (40, 300)),
    "backward, wide, nested": (of("auto", Ridge(), **BACK), (20, 120)),
    "backward, absolute": (of(10, scoring="neg_mean_absolute_error", **BACK), (600, 100)),
    "pairs": (of(4, features_per_step=2), (300, 300)),
    "groups": (of(3, feature_groups=np.arange(1000).reshape(-1, 20)), (500, 1000)),
    "many splits": (of(3, cv=ms.ShuffleSplit(60, random_state=0)), (2000, 200)),
    "leave one out": (of("auto", **LOO), (500, 500)),
    "n real splits": (of("auto", make_pipeline(StandardScaler(), Ridge()), **LOO), (150, 5)),
    "collinear": (of(10), (400, 400, 4, 0, collinear)),
    "sparse": (of(5), (2000, 2000, 4, 0, thin)),
    "frame": (of(5), (5000, 100, 4, 0, lambda X: pd.DataFrame(X).astype({0: "f4"}))),
    "half floats": (of(5), (2000, 500, 4, 0, np.float16)),
    "dask": (of(5), (2000, 1000, 4, 0, lambda X: da.from_array(X, (400, -1)))),
    "lda": (of(4, TheirLDA()), (1000, 400, 4, 5)),
    "wilks": (Selector(criterion="wilks", n_features_to_select=5), (1000, 2000, 4, 10)),
    "logistic": (of(2, LogisticRegression()), (1500, 150, 4, 3)),
    "neighbors": (of(2, KNeighborsClassifier()), (800, 150, 4, 3)),
    "refit": (of(2, naive.Refitted()), (20_000, 4)),
    "enumeration": (ExhaustiveFeatureSelector(Ridge(), n_features_to_select=6), (300, 20)),
    "branch and bound": (ExhaustiveFeatureSelector(criterion="bic"), (500, 70, 35)),
    "pca": (PCA(5), (5000, 300)),
    "wide pca": (PCA(5), (300, 5000)),
    "iterated pca": (PCA(5), (2000, 1800, 4, 0, collinear)),
    "ill-conditioned pca": (PCA(), (5000, 100, 4, 0, collinear)),
    "lda alone": (LinearDiscriminantAnalysis(shrinkage="auto"), (5000, 200, 4, 3)),
    "wide lda alone": (LinearDiscriminantAnalysis(), (200, 5000, 4, 8)),
}


def traced_fit(model, X, y, limit):
    """The peak, or None if the fit was refused."""
    moves = []
    model.set_params(max_memory=limit)
    if hasattr(model, "callback"):
        model.set_params(callback=moves.append)
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    except ValueError as error:
        assert "or raise max_memory" in str(error)
        assert not moves or "precise fit" in str(error)  # only the moves can tell who needs one
        return None
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", JOBS)
def test_each_budget_is_kept_or_refused(name):
    model, shape = JOBS[name]
    X, y = data(*shape)
    expected = clone(model).fit(X, y).transform(X)
    model = clone(model)
    limit = 4 * traced_fit(model, X, y, 8e9)
    peak = traced_fit(model, X, y, limit)
    assert peak is not None  # a budget that is ample is not refused
    while peak is not None:
        assert peak < 1.2 * limit
        found, wanted = (
            a.toarray() if sparse.issparse(a) else np.asarray(a)
            for a in (model.transform(X), expected)
        )
        np.testing.assert_allclose(found[:, :8], wanted[:, :8], atol=1e-6 * np.abs(wanted).max())
        limit /= 2
        peak = traced_fit(model, X, y, limit)


@pytest.mark.parametrize(
    "selector, shape, limit",
    [
        (Selector(Ridge(), direction="backward"), (200, 3000), 5e8),
        (Selector(make_pipeline(StandardScaler(), Ridge()), **LOO), (4900, 5), 1e9),
    ],
)
def test_the_engines_of_a_nested_search_share_one_budget(selector, shape, limit):
    """Each engine alone would fit."""
    assert traced_fit(selector, *data(*shape), limit) is None


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
def test_aliased_dummies_of_tall_data_need_no_copy_for_each_split(scoring):
    X, y = data(60_000, 30, 20)
    X[:, :4] = np.eye(4)[np.arange(60_000) % 4]
    selector, y = of(29, scoring=scoring, start=range(1, 28)), y + X[:, 1]
    expected, limit = clone(selector).fit(X, y), 6e7 if scoring == "r2" else 1e8
    assert traced_fit(selector, X, y, limit) < 1.2 * limit
    assert selector.score_ == pytest.approx(expected.score_, rel=1e-9)
    assert not selector.support_[0]


def test_a_search_that_outgrows_its_forecast_goes_on_within_the_budget():
    X, y = data(150, 6000, 12)
    selector = Selector(LinearRegression(), tol=1e-9, n_features_to_select=(1, 60), cv=3)
    expected = clone(selector).fit(X, y)
    with pytest.warns(UserWarning, match="reached max_memory"):
        assert traced_fit(selector, X, y, 2.6e7) < 1.2 * 2.6e7
    assert (selector.support_ == expected.support_).all()

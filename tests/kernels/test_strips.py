"""The kernels that multiply X, on shapes that leave every kind of remainder."""

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from fastdimred import PCA, SequentialFeatureSelector, scatter_matrices
from fastdimred._data.matrix import Request
from fastdimred._data.rows import RowGroups
from fastdimred._data.storage.kinds import wrap

pytestmark = [
    pytest.mark.usefixtures("twin"),
    pytest.mark.parametrize("twin", ["parallel"], indirect=True),
    pytest.mark.parametrize(
        "dtype",
        [
            "float64",
            *(
                pytest.param(dtype, marks=pytest.mark.slow)
                for dtype in ("float32", "int8", "uint8")
            ),
        ],
    ),
]
SEEDS = st.integers(0, 2**32)


def held(rng, n, d, dtype):
    """Whole numbers in either order, inside a larger array whose other values would show."""
    frame = np.full(
        (n + 3, d + 5), 127 if "int" in dtype else np.nan, dtype, rng.choice(["C", "F"])
    )
    frame[1 : n + 1, 2 : d + 2] = rng.integers(-120, 120, (n, d)) + 130 * (dtype == "uint8")
    return frame[1 : n + 1, 2 : d + 2]


@given(seed=SEEDS)
def test_projection(dtype, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(12, rng.choice([80, 1200])), rng.integers(2, rng.choice([20, 500]))
    X = held(rng, n, d, dtype)
    pca = PCA(rng.integers(1, min(d, 12) + 1)).fit(X[:12] + rng.choice([0.0, 1e4]))
    expected = (X.astype(float) - pca.mean_) @ pca.components_.T.astype(float)
    tolerance = 1e-5 if dtype == "float32" else 1e-12
    assert_allclose(pca.transform(X), expected, atol=tolerance * np.abs(expected).max())


@given(seed=SEEDS)
def test_a_pass(dtype, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(1, rng.choice([20, 1500])), rng.integers(1, rng.choice([10, 80, 400]))
    X = held(rng, n, 2 * d, dtype)[:, :: rng.integers(1, 3)][:, :d]
    size, extra = rng.integers(1, 12), rng.normal(size=(rng.choice([0, 2, 35]), n))
    labels, weights = rng.integers(size, size=n), rng.integers(0, 3, n) * 1.0
    labels = np.sort(labels) if rng.random() < 0.5 else labels
    shifts = rng.normal(size=(rng.choice([1, size]), d))
    Z = np.hstack([X - shifts[labels % len(shifts)], extra.T])
    picked = np.flatnonzero(rng.random(Z.shape[1]) < rng.choice([0, 0.1, 1]))
    plain = rng.random() < 0.5
    groups = RowGroups.by_class(labels, size, None if plain else weights)
    found = wrap(X).products(Request(groups, shifts, extra, picked))
    members = (labels == np.arange(size)[:, None]) * (1.0 if plain else weights)
    assert_allclose(found.cross, [Z[:, picked].T * each @ Z for each in members], atol=1e-6)
    assert_allclose([found.sums, found.squares], [members @ Z, members @ Z**2], atol=1e-6)


@given(seed=SEEDS)
def test_wide_selection(dtype, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(60, rng.choice([70, 700])), rng.integers(200, 1400)
    X, true = held(rng, n, d, dtype), [0, d // 2, d - 1]
    clean = X.astype(float)
    y = clean[:, true] @ (1 + rng.random((3, rng.integers(1, 7)))) + rng.normal(size=(n, 1))
    weights = rng.integers(1, 4, n) * 1.0 if rng.random() < 0.5 else None
    splitters = KFold(3), KFold(shuffle=True, random_state=0), TimeSeriesSplit(2)
    splits = list([*splitters, ShuffleSplit(4, random_state=0)][rng.integers(4)].split(X))
    selector = SequentialFeatureSelector(LinearRegression(), n_features_to_select=4, cv=splits)
    steps = selector.fit(X, y, sample_weight=weights).path_
    oracle = naive.validated_least_squares(clean, y, splits, weights=weights)
    for step in steps:
        assert_allclose(step.fold_scores, oracle(step.features), rtol=1e-8)
    rivals = np.setdiff1d([*true, *rng.integers(d, size=5)], steps[1].features)
    assert steps[2].score >= max(oracle((*steps[1].features, j)).mean() for j in rivals) - 1e-9


@given(seed=SEEDS)
def test_scatter(dtype, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(9, rng.choice([40, 700])), rng.integers(25, rng.choice([70, 340]))
    X, y = held(rng, n, d, dtype), np.arange(n) % 3
    weights = rng.integers(1, 4, n) * 1.0
    within = naive.scatter(X.astype(float), y, weights)[0]
    found = scatter_matrices(X, y, sample_weight=weights).within
    assert_allclose(found, within, atol=1e-12 * within.max())

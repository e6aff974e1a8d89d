"""The tree and the scans give the same neighbours as sorting all the distances, ties included."""

import itertools

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastdimred import SequentialFeatureSelector
from fastdimred._engines.neighbors import scans
from fastdimred._engines.neighbors.model import NeighborsEngine

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: rng.integers(2, size=n),
    "rare": lambda rng, n: rng.integers(1, 4, n) * (rng.random(n) < 0.05),
    "time": lambda rng, n: np.arange(n) / 8,
    "constant": lambda rng, n: np.full(n, 3),
}


@pytest.mark.usefixtures("twin")
@pytest.mark.parametrize("by_tree", [True, False], ids=["tree", "scans"])
@given(seed=st.integers(0, 2**32))
def test_votes(by_tree, seed):
    rng = np.random.default_rng(seed)
    n, k = rng.integers(30, rng.choice([40, 250])), int(rng.integers(1, 8))
    X = np.column_stack([COLUMNS[kind](rng, n) for kind in rng.choice(list(COLUMNS), 5)]) * 1.0
    y, (by_distance, scaled, backward) = rng.normal(size=n), rng.random(3) < 0.4
    cv = [
        KFold(3, shuffle=True, random_state=0),
        TimeSeriesSplit(2),
        [tuple(rng.integers(n, size=(2, n))) for _ in range(2)],
        LeaveOneOut() if n < 60 else KFold(2),
    ][rng.integers(4)]
    splits = cv if isinstance(cv, list) else list(cv.split(X))
    model = KNeighborsRegressor(k, weights="distance" if by_distance else "uniform")
    selector = SequentialFeatureSelector(
        make_pipeline(StandardScaler(), model) if scaled else model,
        n_features_to_select=1 if backward else 3,
        direction="backward" if backward else "forward",
        features_per_step=int(rng.integers(1, 3)),
        scoring="neg_mean_squared_error",
        cv=cv,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NeighborsEngine, "_suits_tree", lambda *_: by_tree)
        path = selector.fit(X, y).path_
    predict = naive.neighbours(X, y, splits, k, by_distance, scaled)

    def score(columns):
        pairs = zip(predict(sorted(columns)), splits, strict=True)
        return -np.mean([np.mean((found - y[test]) ** 2) for found, (_, test) in pairs])

    for before, step in itertools.pairwise([path.start, *path]):
        pool = before.features if backward else set(range(5)) - set(before.features)
        moves = itertools.combinations(pool, len(step.added + step.removed))
        best = max(score(set(before.features) ^ set(move)) for move in moves)
        assert_allclose([step.score, score(step.features)], best, rtol=1e-8)


@pytest.mark.parametrize("kind", COLUMNS)
def test_many_rows_on_few_columns_never_take_all_pairs(kind, monkeypatch):
    monkeypatch.delattr(scans, "distances")
    rng = np.random.default_rng(0)
    X = np.column_stack([COLUMNS[kind](rng, 20_000), *rng.normal(size=(3, 20_000))])
    selector = SequentialFeatureSelector(KNeighborsRegressor(), n_features_to_select=2)
    assert selector.fit(X, X[:, 1] * X[:, 3] + X[:, 1]).support_.tolist() == [0, 1, 0, 1]

"""The default size on data that mislead plain folds: rare classes, outliers, order and copies."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_diabetes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

from fastdimred import ExhaustiveFeatureSelector, SubsetClassifier, SubsetRegressor
from fastdimred import SequentialFeatureSelector as Selector

pytestmark = pytest.mark.filterwarnings("ignore:No subset was|The rows form a series")
regressors = pytest.mark.parametrize(
    "model", [SubsetRegressor(), Selector(LinearRegression()), Selector(Ridge(), guide="score")]
)


def data(n, d, k, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X[:, :k].sum(axis=1) + rng.normal(size=n)


def sizes(model, problems):
    return np.array([model.fit(X, y).support_.sum() for X, y in problems])


@pytest.mark.parametrize(
    "model", [LogisticRegression(), LinearDiscriminantAnalysis(), RidgeClassifier(), None]
)
def test_a_rare_class(model):
    model = SubsetClassifier() if model is None else Selector(model)
    for seed in range(4):
        X, y = data(1000, 50, 10, seed)
        support = model.fit(X, y > np.quantile(y, 0.95)).support_
        assert support[:10].sum() >= 9
        assert support[10:].sum() <= 2


@regressors
def test_one_wild_cell(model):
    for seed in range(8):
        X, y = data(300, 50, 10, seed)
        X[seed, 3] = 100
        assert model.fit(X, y).support_[:10].sum() >= 7


@regressors
def test_one_row_far_out_along_the_true_line(model):
    X, y = data(200, 20, 3, 0)
    X[0, 0], y[0] = X[0, 0] + 1e4, y[0] + 1e4
    assert model.fit(X, y).get_support(indices=True)[:3].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "model", [SubsetRegressor(), Selector(LinearRegression()), Selector(Ridge(0.1), guide="linear")]
)
@pytest.mark.parametrize("name", ["diabetes", "prostate"])
def test_sorted_rows_give_the_answer_of_shuffled_ones(model, name, request):
    X, y = (
        load_diabetes(return_X_y=True)
        if name == "diabetes"
        else request.getfixturevalue("dataset")(name, "all")
    )
    shuffled = np.random.default_rng(0).permutation(len(y))
    expected = clone(model).fit(X[shuffled], y[shuffled]).support_
    assert expected.sum() >= 3
    for order in np.argsort(y), np.argsort(-y):
        assert (model.fit(X[order], y[order]).support_ == expected).all()


@pytest.mark.parametrize(
    "model", [ExhaustiveFeatureSelector(LinearRegression()), Selector(Ridge(0.01), guide="score")]
)
def test_ranking_sorted_rows_by_score(model):
    X, y = load_diabetes(return_X_y=True)
    rising, falling = (
        model.fit(X[order], y[order]).support_ for order in (np.argsort(y), np.argsort(-y))
    )
    assert (rising == falling).all()
    assert rising[[2, 3, 8]].all()
    assert model.score_ > 0.45


@regressors
@pytest.mark.parametrize(
    "memory, scoring", [(1.0, None), (0.9, None), (1.0, "neg_mean_absolute_error")]
)
def test_unrelated_series_give_no_features(model, memory, scoring):
    series = [lfilter([1], [1, -memory], data(300, 41, 0, seed)[0], axis=0) for seed in range(20)]
    model = clone(model).set_params(scoring=scoring)
    assert np.count_nonzero(sizes(model, [(Z[:, 1:], Z[:, 0]) for Z in series]) > 1) <= 1


def test_related_series_are_found():
    for seed in range(5):
        steps, noise = data(300, 30, 0, seed)
        X = steps.cumsum(axis=0)
        assert SubsetRegressor().fit(X, X[:, :3].sum(axis=1) + noise).support_[:3].all()


def test_noisy_sensors_of_a_drifting_target_are_found():
    steps, _ = data(600, 20, 0, 0)
    X = steps.cumsum(axis=0)
    y = X[:, 0].copy()
    X[:, :3] = y[:, None] + 2 * data(600, 3, 0, 1)[0]
    assert SubsetRegressor().fit(X, y).support_[:3].all()


def test_a_series_that_is_not_followed_is_named():
    Z = data(300, 41, 0, 3)[0].cumsum(axis=0)
    with pytest.warns(UserWarning, match="The rows form a series"):
        SubsetRegressor().fit(Z[:, 1:], Z[:, 0])


@regressors
@pytest.mark.parametrize("cv", [5, ms.KFold(shuffle=True, random_state=0), ms.LeaveOneOut()])
def test_stacked_noise(model, cv):
    problems = [
        (np.r_[X, X], np.r_[y, y]) for X, y in (data(100, 200, 0, seed) for seed in range(4))
    ]
    assert sizes(clone(model).set_params(cv=cv), problems).max() == 1


def test_copies_are_weights():
    X, y = data(80, 30, 4, 0)
    counts = np.random.default_rng(0).integers(4, size=80)
    weighted = SubsetClassifier().fit(X, y > 0, sample_weight=counts)
    repeated = SubsetClassifier().fit(X.repeat(counts, axis=0), y.repeat(counts) > 0)
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-7)


def test_discrete_rows_that_repeat_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 6))
    y = (X[:, 0] ^ X[:, 1] & X[:, 2]) ^ (rng.random(2000) < 0.1)
    selector = Selector(DecisionTreeClassifier(random_state=0)).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]


def test_groups_count_as_one_each():
    found = []
    for seed in range(6):
        X, y = data(30, 100, 0, seed)
        X = X.repeat(8, axis=0) + 0.1 * data(240, 100, 0, 99)[0]
        found.append(
            SubsetRegressor().fit(X, y.repeat(8), groups=np.arange(240) // 8).support_.sum()
        )
    assert max(found) == 1


class Ranker(BaseEstimator):
    """Like a Cox model, it has a score of its own, and none without features."""

    def fit(self, X, y):
        self.slopes_ = np.linalg.lstsq(X, y)[0]
        return self

    def score(self, X, y):
        return np.corrcoef(X @ self.slopes_, y)[0, 1]


def test_an_estimator_with_no_empty_model():
    assert sizes(Selector(Ranker()), [data(100, 10, 0, seed) for seed in range(5)]).mean() < 1.5
    assert Selector(Ranker()).fit(*data(200, 10, 3, 0)).get_support(indices=True).tolist() == [
        0,
        1,
        2,
    ]


def test_an_overconfident_classifier_still_shows_its_signal():
    X, y = data(600, 6, 3, 0)
    selector = Selector(DecisionTreeClassifier(random_state=0)).fit(X, y > 0)
    assert selector.support_[:3].sum() >= 2


def test_sizes_reach_hundreds():
    support = SubsetRegressor().fit(*data(2000, 400, 200, 0)).support_
    assert support[:200].all()
    assert support[200:].sum() <= 3


def test_a_plateau_does_not_end_the_search():
    """Pairs of nearly equal columns: each first one gains little, until its partner joins it."""
    X, noise = data(600, 60, 0, 0)
    gaps = X[:, 1:24:2].copy()
    X[:, 1:24:2] = X[:, :24:2] + 0.35 * gaps
    assert SubsetRegressor().fit(X, gaps.sum(axis=1) + noise / 4).support_[:24].all()

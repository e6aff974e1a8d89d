"""Ill-conditioned and degenerate data, and answers from R and NIST."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import feature_selection
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneOut

from fastdimred import ExhaustiveFeatureSelector, SequentialFeatureSelector


def select(X, y, size, estimator=None, **options):
    estimator = None if "criterion" in options else estimator or LinearRegression()
    return SequentialFeatureSelector(estimator, n_features_to_select=size, **options).fit(X, y)


def assert_follows_oracle(selector, oracle, d, tolerance, every=1):
    """Each move is the oracle's best but for the tolerance, and has its fold scores."""
    order = list(selector.path_.start.features)
    for number, step in enumerate(selector.path_):
        if number % every == 0:
            if step.added:
                oracle(tuple(order))
                rivals = [(*order, j) for j in range(d) if j not in order]
            else:
                rivals = [tuple(i for i in order if i != j) for j in order]
            scores = {rival: oracle(rival).mean() for rival in rivals}
            if step.added:
                scores = {
                    r: s
                    for r, s in scores.items()
                    if (oracle.ranks[r] > oracle.ranks[r[:-1]]).any()
                }
            assert step.score == pytest.approx(max(scores.values()), rel=tolerance, abs=1e-12)
        order = [j for j in order if j not in step.removed] + list(step.added)
        assert_allclose(step.fold_scores, oracle(tuple(order)), rtol=tolerance, atol=1e-12)


def polynomial(low, high, degree=10):
    x = np.random.default_rng(0).uniform(low, high, 80)
    noise = np.random.default_rng(1).normal(size=80)
    return x[:, None] ** np.arange(1, degree + 1), np.sin(6 * x / (high - low)) + 1e-3 * noise


@pytest.mark.parametrize("bounds", [(0, 1), (-1, 1), (0, 20), (1, 3)])
@pytest.mark.parametrize("cv", [KFold(5), LeaveOneOut()])
@pytest.mark.parametrize("direction, size", [("forward", 10), ("backward", 1)])
@pytest.mark.usefixtures("twin")
def test_polynomials_of_degree_ten(bounds, cv, direction, size):
    X, y = polynomial(*bounds)
    scoring = "neg_mean_squared_error"
    selector = select(X, y, size, direction=direction, cv=cv, scoring=scoring)
    oracle = naive.validated_least_squares(X, y, list(cv.split(X)), scoring)
    assert_follows_oracle(selector, oracle, 10, 1e-6, every=1 if isinstance(cv, KFold) else 4)


def test_exhaustive_on_a_polynomial():
    X, y = polynomial(0, 1, degree=9)
    oracle = naive.Search(
        naive.validated_least_squares(X, y, list(KFold().split(X))), [[j] for j in range(9)]
    )
    selector = ExhaustiveFeatureSelector(LinearRegression(), n_features_to_select=7, n_best=5).fit(
        X, y
    )
    assert_allclose(
        [1 - step.score for step in selector.best_subsets_[7]],
        [1 - oracle.score(subset) for subset in oracle.ranked(True, 7)[:5]],
        rtol=1e-6,
    )


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
@pytest.mark.parametrize(
    "name, size, every", [("gasoline", 45, 22), ("longley", 6, 1), ("wampler1", 4, 1)]
)
@pytest.mark.usefixtures("twin")
def test_ill_conditioned_data(dataset, name, size, every, scoring):
    X, y = dataset(name)
    oracle = naive.validated_least_squares(X, y, list(KFold().split(X)), scoring)
    assert_follows_oracle(select(X, y, size, scoring=scoring), oracle, X.shape[1], 1e-6, every)


def test_nist_certified_values(dataset, reference):
    assert select(*dataset("longley"), 6, criterion="rss").score_ == pytest.approx(
        reference("longley_certified")["rss"], rel=1e-9
    )
    assert_allclose(select(*dataset("wampler1"), 5).path_[-1].fold_scores, 1, atol=1e-9)


def test_gasoline_as_in_r(dataset, reference):
    path = select(*dataset("gasoline"), 10, criterion="rss").path_
    moves = reference("gasoline_forward10")["forward"]["moves"]
    assert [step.added[0] for step in path] == [move["feature"] for move in moves]
    assert_allclose([step.score for step in path], [move["rss"] for move in moves], rtol=1e-8)


@pytest.mark.parametrize("name", ["hitters", "prostate"])
@pytest.mark.parametrize("method", ["forward", "backward", "exhaustive"])
@pytest.mark.parametrize("criterion", ["rss", "cp", "adjr2"])
def test_leaps(dataset, reference, name, method, criterion):
    (X, y), expected = dataset(name), reference(f"{name}_regsubsets")[method]
    options = {"n_features_to_select": (1, X.shape[1]), "criterion": criterion}
    if method == "exhaustive":
        selector = ExhaustiveFeatureSelector(**options).fit(X, y)
    else:
        selector = SequentialFeatureSelector(direction=method, **options).fit(X, y)
    for entry in expected["path"]:
        step = selector.subsets_[entry["size"]]
        assert list(step.features) == entry["subset"]
        assert step.score == pytest.approx(entry[criterion], rel=1e-9)
    assert selector.n_features_to_select_ == expected["best_size"].get(criterion, X.shape[1])


@pytest.mark.parametrize("name", ["hitters", "prostate"])
@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("run", ["forward", "backward", "both_from_empty", "both_from_full"])
def test_step(dataset, reference, name, criterion, run):
    (X, y), expected = dataset(name), reference(f"{name}_step")[criterion][run]
    start = range(X.shape[1]) if expected["start"] == "full" else None
    selector = select(
        X, y, "auto", criterion=criterion, direction=expected["direction"], start=start
    )
    assert selector.get_support(indices=True).tolist() == expected["subset"]
    assert [(s.added + s.removed)[0] for s in selector.path_] == [
        m["feature"] for m in expected["moves"]
    ]
    assert_allclose(
        [s.score for s in selector.path_], [m["score"] for m in expected["moves"]], rtol=1e-9
    )


def test_floating_finds_the_best_eight_of_hitters(dataset, reference):
    X, y = dataset("hitters")
    best = reference("hitters_regsubsets")["exhaustive"]["path"][7]["subset"]
    assert select(X, y, 8, criterion="rss").get_support(indices=True).tolist() != best
    assert (
        select(X, y, 8, criterion="rss", floating=True).get_support(indices=True).tolist() == best
    )


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge(0.1)])
def test_same_subset_as_scikit_learn(direction, estimator):
    X, y = load_diabetes(return_X_y=True)
    theirs = feature_selection.SequentialFeatureSelector(
        estimator, n_features_to_select=0.45, direction=direction
    ).fit(X, y)
    assert (select(X, y, 0.45, estimator, direction=direction).support_ == theirs.support_).all()


def degenerate(n=60, d=9):
    X, y = naive.regression_data(n, d, 4, seed=5)
    X[:, 2], X[:, 6], X[:, 7] = 0.1, -3 * X[:, 1], X[:, 3] + X[:, 4]
    return X, y


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize(
    "options", [{}, {"floating": True}, {"features_per_step": 2}, {"direction": "backward"}]
)
def test_selection_stops_at_the_rank(offset, options):
    X, y = degenerate()
    with pytest.warns(UserWarning, match="Selected 6 features, not 8: that is the rank"):
        selector = select(X + offset, y, 8, **options)
    assert np.linalg.matrix_rank(X[:, selector.support_] - X[0, selector.support_]) == 6
    assert not selector.support_[2]
    assert offset or not selector.support_[6]


def test_selection_stops_at_the_rank_of_wide_data():
    X, y = naive.regression_data(20, 300, 3)
    with pytest.warns(UserWarning, match="Selected 15 features, not 30"):
        selector = select(X, y, 30)
    assert_follows_oracle(
        selector, naive.validated_least_squares(X, y, list(KFold().split(X))), 300, 1e-6, 7
    )


def test_backward_drops_aliased_columns_first():
    X, y = degenerate()
    path = select(X, y, 3, direction="backward").path_
    assert [step.removed for step in path[:3]] == [(7,), (6,), (2,)]
    assert_allclose([step.score for step in path[:3]], path.start.score, rtol=1e-12)


@pytest.mark.parametrize("cv", [KFold(4), LeaveOneOut()])
@pytest.mark.parametrize("options", [{}, {"plus_minus": (3, 2)}, {"direction": "backward"}])
@pytest.mark.usefixtures("twin")
def test_columns_that_are_aliased_in_one_split_only(cv, options):
    X, y = naive.regression_data(32, 7, 3, seed=1)
    X[:, 0], X[:, 5], X[:, 6] = (
        np.arange(32) == 3,
        np.arange(32) < 2,
        X[:, 1] + (np.arange(32) == 30),
    )
    y += 6 * (X[:, 0] + X[:, 5] + X[:, 6])
    selector = select(X, y, 2 if "direction" in options else 7, cv=cv, **options)
    assert_follows_oracle(selector, naive.validated_least_squares(X, y, list(cv.split(X))), 7, 1e-8)


@pytest.mark.usefixtures("twin")
def test_a_near_duplicate_among_many_columns():
    X, y = naive.regression_data(120, 700, 3, seed=2)
    twin = int(select(X, y, 1).path_[0].added[0])
    hidden = np.random.default_rng(9).normal(size=120)
    X[:, 600], y = X[:, twin] + 1e-8 * hidden, y + hidden
    selector = select(X, y, 6)
    assert selector.support_[[twin, 600]].all()
    assert_follows_oracle(
        selector, naive.validated_least_squares(X, y, list(KFold().split(X))), 700, 1e-6, 3
    )


@pytest.mark.parametrize("options", [{}, {"floating": True}])
@pytest.mark.usefixtures("twin")
def test_a_long_wide_search_outgrows_its_first_arrays(options):
    X, y = naive.regression_data(150, 400, 25, seed=3)
    selector = select(X, y, "auto", tol=0, callback=lambda s: len(s.features) == 40, **options)
    assert selector.support_.sum() == 40
    oracle = naive.validated_least_squares(X, y, list(KFold().split(X)))
    assert_follows_oracle(selector, oracle, 400, 1e-8, every=17)


@pytest.mark.parametrize(
    "options", [{"tol": 0}, {"tol": 0, "direction": "backward"}, {}, {"criterion": "bic"}]
)
@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.usefixtures("twin")
def test_an_exact_fit_takes_nothing_more(options, offset):
    X = naive.regression_data(50, 12, 1)[0]
    selector = select(X, X[:, [2, 5, 9]] @ [1, -2, 3] + offset, "auto", **options)
    assert selector.get_support(indices=True).tolist() == [2, 5, 9]


def test_units_never_change_the_selection():
    X = np.random.default_rng(0).normal(size=(100, 3))
    y = X[:, 1] + 0.01 * np.random.default_rng(1).normal(size=100)
    selector = select(X * [1e7, 1, 1], y, 2, include=[0])
    assert selector.support_[1]
    assert selector.score_ == pytest.approx(0.9999, abs=1e-4)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_tol_scores_the_start_and_allows_the_full_set(direction):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    assert select(
        X, X.sum(1) + 0.01 * rng.normal(size=100), "auto", tol=1e-3, direction=direction
    ).support_.all()


@pytest.mark.usefixtures("twin")
def test_an_outlier_in_a_validation_fold_costs_no_digits():
    X, y = naive.regression_data(60, 6, 3)
    X[0, :3], y[0] = 1e9, 3e8
    assert_follows_oracle(
        select(X, y, 5), naive.validated_least_squares(X, y, list(KFold().split(X))), 6, 1e-6
    )


@pytest.mark.parametrize("options", [{"estimator": LinearRegression()}, {"criterion": "rss"}])
def test_exhaustive_search_stops_at_the_rank(options):
    with pytest.warns(UserWarning, match="Selected 6 features, not 8"):
        selector = ExhaustiveFeatureSelector(n_features_to_select=8, **options).fit(*degenerate())
    assert selector.support_.sum() == 6

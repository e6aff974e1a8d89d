"""The linear guide: its moves against refitting, and what the outer folds may see."""

import dask.array as da
import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from fastdimred import SequentialFeatureSelector as Selector
from fastdimred import SubsetClassifier, SubsetRegressor
from fastdimred._engines.guide.ridge import STRENGTHS
from fastdimred._search import selection
from fastdimred._search.selection import Selection

pytestmark = pytest.mark.filterwarnings("ignore:No subset was")
ROUTES = {
    "copy": {},
    "in place": {"COPIED_VALUES": 0},
    "sparse copy": {"SMALL_SPARSE": 0, "SPARSE_SHARE": 2},
    "engines": {"MOST_ROWS": 0},
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    """Each way of running forward searches on more rows than columns."""
    for name, value in ROUTES[request.param].items():
        monkeypatch.setattr(f"fastdimred._engines.guide.lockstep.{name}", value)


@pytest.fixture
def tuned(monkeypatch):
    """The guided searches of each fit."""
    found, tune = [], Selection.tune
    monkeypatch.setattr(Selection, "tune", lambda self: found.append(tune(self)) or found[-1])
    return found


def singles(d):
    return [[j] for j in range(d)]


def subsets(model):
    return [step.features for step in model.path_]


def order_of(searches, fold, strength, size):
    visits = searches.paths.visits(fold, strength)
    return [int(j) for _ in range(size + 1) for j in next(visits).added]


@pytest.mark.usefixtures("route", "twin")
@settings(max_examples=12)
@given(
    st.integers(0, 999), st.sampled_from([0, 3, 40, 900]), st.sampled_from([None, 3]), st.booleans()
)
def test_forward_moves_equal_refitting(seed, alpha, targets, weighted):
    X, y = naive.regression_data(50, 40, 5, seed, targets=targets)
    X = X * np.logspace(-6, 6, 40) + np.logspace(-3, 9, 40)
    weights = np.random.default_rng(seed).integers(4, size=50) * 1.0 if weighted else np.ones(50)
    model = SubsetRegressor(alpha=alpha, n_features_to_select=7, include=[3], exclude=[0, 1])
    model.fit(X, y, sample_weight=weights)
    oracle = naive.Search(
        naive.guide(X, y, alpha / weights.sum(), weights), singles(40), [3], [0, 1]
    )
    oracle.plain(True, 7)
    assert subsets(model) == oracle.path
    assert model.score_ == pytest.approx(oracle.score(oracle.subset), abs=1e-7)


@pytest.mark.usefixtures("route", "twin")
@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([0, 3, 900]), st.sampled_from([None, 3]))
def test_forward_moves_of_groups_equal_refitting(seed, alpha, targets):
    X, y = naive.regression_data(50, 20, 5, seed, targets=targets)
    order = np.random.default_rng(seed).permutation(20).tolist()
    groups = [sorted(order[start:stop]) for start, stop in [(0, 2), (2, 6), (6, 9), (9, 11)]]
    units = sorted(groups + [[j] for j in order[11:]])
    X[:, constant := groups[1][1]] = 3.0
    options = {"include": [groups[0][1]], "exclude": [groups[3][0]], "feature_groups": groups}
    model = SubsetRegressor(alpha=alpha, n_features_to_select=8, **options).fit(X, y)
    fixed = [[units.index(groups[at])] for at in (0, 3)]
    X[:, constant] = X[:, 0]  # the oracle cannot standardise it, and is never asked about it
    varying = [[j for j in group if j != constant] for group in groups]
    score = naive.guide(X, y, max(alpha / 50, 1e-9), groups=varying)
    oracle = naive.Search(lambda c: score(tuple(j for j in c if j != constant)), units, *fixed)
    oracle.plain(True, 8)
    assert subsets(model) == oracle.path


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("classes", [2, 4])
def test_every_fold_and_strength_equals_refitting(classes, tuned):
    X, y = naive.class_data(60, 35, classes, separation=0.4)
    splits = list(ms.StratifiedKFold(3).split(X, y))
    SubsetClassifier(cv=splits, n_features_to_select=5).fit(X, y)
    for fold, rows in zip([0, 2, -1], [splits[0][0], splits[2][0], slice(None)], strict=True):
        for number, strength in enumerate(STRENGTHS):
            oracle = naive.Search(naive.guide(X[rows], y[rows], strength), singles(35))
            oracle.plain(True, 5)
            order = order_of(tuned[0], fold, number, 5)
            assert [tuple(sorted(order[: k + 1])) for k in range(5)] == oracle.path


@pytest.mark.parametrize("groups", [None, [[0, 5], [2, 3, 9]]])
@pytest.mark.parametrize(
    "options, run",
    [
        ({"direction": "backward"}, lambda search: search.plain(False, 4)),
        ({"floating": True}, lambda search: search.plain(True, 4, floating=True)),
        ({"features_per_step": 2}, lambda search: search.plain(True, 4, step=2)),
        ({"plus_minus": (2, 1)}, lambda search: search.plus_minus(True, 4, 2, 1)),
        ({"direction": "both"}, lambda search: search.plain(True, 4)),
    ],
)
@pytest.mark.parametrize("model", [Ridge(), DecisionTreeRegressor(max_depth=2, random_state=0)])
def test_every_search_is_guided_and_scored_by_the_estimator(model, options, run, groups, tuned):
    X, y = naive.regression_data(70, 11, 6, seed=2, correlation=0.9)
    selector = Selector(
        model, n_features_to_select=4, guide="linear", feature_groups=groups, **options
    )
    selector.fit(X, y)
    grouped = [j for group in groups or [] for j in group]
    units = sorted((groups or []) + [[j] for j in range(11) if j not in grouped])
    start = range(len(units)) if options.get("direction") == "backward" else ()
    oracle = naive.Search(
        naive.guide(X, y, STRENGTHS[tuned[0].strength], groups=groups or ()), units, start=start
    )
    run(oracle)
    assert (selector.guide_, selector.n_features_to_select_) == ("linear", 4)
    assert subsets(selector) == oracle.path
    assert selector.score_ == pytest.approx(
        ms.cross_val_score(model, selector.transform(X), y).mean()
    )


@pytest.mark.usefixtures("route")
def test_the_guides_outer_scores_come_from_the_training_rows_alone():
    X, y = naive.regression_data(60, 30, 4)
    splits = list(ms.KFold(4).split(X))
    nested = SubsetRegressor(alpha=30, cv=splits).fit(X, y).nested_scores_
    assert list(nested) == list(range(31))
    for fold, (train, test) in enumerate(splits):
        oracle = naive.Search(naive.guide(X[train], y[train], 0.5), singles(30))
        oracle.plain(True, 12)
        for columns in map(list, [(), *oracle.path]):
            predicted = naive.guide_predictions(
                X[train][:, columns], y[train], 0.5, X[test][:, columns]
            )
            assert nested[len(columns)][fold] == pytest.approx(r2_score(y[test], predicted))


def test_the_estimators_outer_scores_are_of_each_folds_own_subsets(tuned):
    X, y = naive.regression_data(60, 30, 4)
    splits = list(ms.KFold(4).split(X))
    nested = Selector(LinearRegression(), cv=splits, guide="linear").fit(X, y).nested_scores_
    for fold, (train, test) in enumerate(splits):
        oracle = naive.Search(
            naive.guide(X[train], y[train], STRENGTHS[tuned[0].strength]), singles(30)
        )
        oracle.plain(True, max(nested))
        judge = naive.validated_least_squares(X, y, [(train, test)])
        assert_allclose(
            [each[fold] for each in nested.values()], [judge(s)[0] for s in [(), *oracle.path]]
        )


@pytest.mark.usefixtures("route")
def test_poisoned_held_out_rows_change_nothing_in_their_fold(tuned):
    X, y = naive.regression_data(80, 40, 5, targets=2)
    splits, rng = list(ms.KFold(4).split(X)), np.random.default_rng(1)
    bad_X, bad_y, poisoned = X.copy(), y.copy(), splits[1][1][10:]
    bad_X[poisoned] = 1e4 * rng.normal(size=(10, 40)) * rng.random(40)
    bad_y[poisoned] = bad_X[poisoned, :2] * [1, 100]
    model = SubsetRegressor(cv=splits, n_features_to_select=12)
    model.fit(X, y), model.fit(bad_X, bad_y)
    for strength in range(len(STRENGTHS)):
        assert order_of(tuned[0], 1, strength, 12) == order_of(tuned[1], 1, strength, 12)
        assert order_of(tuned[0], 0, strength, 12) != order_of(tuned[1], 0, strength, 12)

    # Nor do they change that fold's predictions, which the clean rows of another split show.
    splits = [(splits[1][0], splits[1][1][:10]), splits[1]]
    model = SubsetRegressor(cv=splits, n_features_to_select=12)
    model.fit(X, y), model.fit(bad_X, bad_y)
    for strength in range(len(STRENGTHS)):
        clean, bad = (each.paths.curve(strength).scores[:13] for each in tuned[2:])
        assert_allclose(bad[:, 0], clean[:, 0], atol=1e-7)
        assert not np.allclose(bad[:, 1], clean[:, 1])


@pytest.mark.parametrize(
    "form", [sparse.csr_array, np.asfortranarray, lambda X: da.from_array(X, (37, 20))]
)
@pytest.mark.parametrize("model", [SubsetRegressor(), Selector(LinearRegression())])
def test_every_storage_gives_the_same_answer(model, form):
    X, y = naive.regression_data(90, 50, 5)
    X, y = X * (np.abs(X) > 0.4), y.round()
    expected, found = clone(model).fit(X, y), clone(model).fit(form(X), y)
    assert subsets(found) == subsets(expected)
    assert (found.support_ == expected.support_).all()
    assert_allclose(*(list(each.nested_scores_.values()) for each in (found, expected)), atol=1e-8)
    assert_allclose(getattr(found, "coef_", 0), getattr(expected, "coef_", 0), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(),
        LogisticRegression(),
        RidgeClassifier(),
        LinearDiscriminantAnalysis(),
        KNeighborsClassifier(),
    ],
)
def test_compiled_and_refitted_estimators_agree(model):
    refitted = type("Refitted", (type(model),), {})(**model.get_params())
    refitted.set_params(**{"tol": 1e-10} if isinstance(model, LogisticRegression) else {})
    X, y = naive.regression_data(90, 12, 3)
    y = y if isinstance(model, LinearRegression | Ridge) else y > 0
    found, expected = (Selector(each, guide="linear").fit(X, y) for each in (model, refitted))
    assert found.engine_ != expected.engine_ == "refit"
    assert (found.support_ == expected.support_).all()
    assert_allclose(*(list(each.nested_scores_.values()) for each in (found, expected)), atol=1e-8)


@pytest.mark.parametrize("guide", ["linear", "score"])
def test_held_out_losses_of_a_ridge_with_more_features_than_rows(guide, monkeypatch):
    curves, choose = [], selection.choose
    monkeypatch.setattr(selection, "choose", lambda *a: curves.append(a[0]) or choose(*a))
    X, y = naive.regression_data(9, 16, 2)
    for model in Ridge(), type("Refitted", (Ridge,), {})():
        Selector(model, direction="backward", guide=guide, cv=ms.KFold(3)).fit(X, y)
    assert_allclose(curves[0].losses, curves[1].losses, atol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"floating": True}, {"plus_minus": (3, 1)}, {"features_per_step": 2}]
)
def test_a_guided_search_ends_soon_after_the_best_size(options):
    X = np.random.default_rng(0).normal(size=(200, 81))
    selector = Selector(Ridge(), guide="linear", **options).fit(X[:, 1:], X[:, :5].sum(axis=1))
    assert selector.support_[:4].all()
    assert max(selector.subsets_) < 20


def test_labels_that_are_constant_in_a_training_split():
    X, rows = naive.regression_data(60, 5, 2)[0], np.arange(60)
    selector = Selector(
        RidgeClassifier(), guide="linear", direction="backward", cv=[np.split(rows, 2)]
    )
    assert selector.fit(X, np.c_[rows > 40, rows > 45] * 1).support_.sum() == 1


def test_a_refitted_model_is_fitted_once_a_size_and_fold():
    class Counted(SVC):
        fits = 0

        def fit(self, X, y):
            Counted.fits += 1
            return super().fit(X, y)

    X = np.random.default_rng(0).normal(size=(150, 20_000))
    y = np.arange(150) % 2
    X[:, [7, 70, 7000]] += 1.6 * y[:, None]
    selector = Selector(Counted(), guide="linear").fit(X, y)
    assert selector.support_[[7, 70, 7000]].all()
    assert Counted.fits <= (10 + 5) * (len(selector.path_) + 1) < 500


def test_the_outer_folds_choose_the_guide():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 25))
    curved = Selector(KNeighborsClassifier()).fit(X, X[:, 3] ** 2 + X[:, 9] ** 2 > 1.4)
    assert (curved.guide_, curved.get_support(indices=True).tolist()) == ("score", [3, 9])
    X, y = naive.regression_data(80, 1500, 4)
    assert Selector(LinearRegression()).fit(X, y).guide_ == "linear"


@pytest.mark.parametrize(
    "options", [{"n_features_to_select": 3}, {"tol": 0.01}, {"criterion": "bic"}]
)
def test_a_size_or_tol_or_criterion_ranks_by_score(options):
    X, y = naive.regression_data(60, 20, 4)
    found = Selector(LinearRegression(), **options).fit(X, y)
    assert found.guide_ == "score"
    assert found.path_ == Selector(LinearRegression(), guide="score", **options).fit(X, y).path_


@pytest.mark.parametrize("direction, tol", [("forward", 0.02), ("backward", -0.02)])
def test_tol_judges_the_guides_moves_by_the_estimators_score(direction, tol):
    X = np.random.default_rng(0).normal(size=(300, 9))
    y = X[:, :5] @ [3, 2, 1, 0.1, 0.1] + np.random.default_rng(1).normal(size=300)
    selector = Selector(LinearRegression(), guide="linear", tol=tol, direction=direction).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]
    assert selector.path_[-1].features == (0, 1, 2)


def test_a_training_criterion_judges_the_guides_moves():
    X, y = naive.regression_data(200, 30, 4, correlation=0)
    guided, plain = (Selector(criterion="ebic", guide=g).fit(X, y) for g in ("linear", "score"))
    assert (guided.support_ == plain.support_).all()
    assert guided.score_ == pytest.approx(plain.score_)
    assert (
        Selector(criterion="wilks", guide="linear", n_features_to_select=2).fit(X, y > 0).score_
        < 0.8
    )


@pytest.mark.parametrize("options", [{}, {"floating": True}, {"n_features_to_select": 12}])
def test_least_squares_skips_the_copies_that_a_ridge_takes(options, monkeypatch):
    monkeypatch.setattr(
        "fastdimred._engines.guide.ridge.LinearGuide.__init__.__defaults__", ((3.0,), None)
    )
    X, y = naive.regression_data(100, 15, 4)
    selector = Selector(LinearRegression(), guide="linear", **options).fit(np.c_[X, X, -X], y)
    columns = selector.get_support(indices=True)
    assert len(set(columns % 15)) == len(columns) == selector.n_features_to_select_ >= 3
    assert len(columns) == options.get("n_features_to_select", len(columns))


def test_an_estimator_may_read_further_than_the_guide_went(monkeypatch):
    monkeypatch.setattr("fastdimred._search.guided.Tuned.columns", lambda *_: np.array([0, 1]))
    X, y = naive.regression_data(80, 20, 5)
    found = Selector(LinearRegression(), guide="linear").fit(X, y)
    monkeypatch.undo()
    expected = Selector(LinearRegression(), guide="linear").fit(X, y)
    assert subsets(found) == subsets(expected)
    assert_allclose(*(list(each.nested_scores_.values()) for each in (found, expected)))


def test_where_the_guide_does_not_apply():
    X, y = naive.regression_data(60, 3, 1)
    with pytest.raises(ValueError, match="needs a regressor or a classifier"):
        Selector(KMeans(2), guide="linear").fit(X)
    with pytest.raises(ValueError, match="'guide' parameter must be one of"):
        Selector(Ridge(), guide="ridge").fit(X, y)
    X[0, 1], booster = np.inf, HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=5)
    assert Selector(booster, cv=3).fit(X, y).guide_ == "score"
    with pytest.raises(ValueError, match="infinity in column 1"):
        Selector(booster, guide="linear").fit(X, y)


def test_the_estimators_own_error_is_raised():
    with pytest.raises(ValueError, match="'kernel' parameter of SVC"):
        Selector(SVC(kernel="none"), guide="linear").fit(*naive.class_data(40, 4, 2))

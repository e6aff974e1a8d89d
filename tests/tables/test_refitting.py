"""The estimator gets the frame's own columns, and decides what it takes."""

import warnings

import lightgbm
import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from fastdimred import ExhaustiveFeatureSelector, SequentialFeatureSelector
from fastdimred._engines.refit import forecast

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(size=(150, 5)), columns=list("abcde"))
SOIL = RNG.choice(["clay", "loam", "sand"], 150)
Y = 2 * NUMBERS["c"].to_numpy() + 5 * (SOIL == "loam") + RNG.normal(size=150)
TABLE = NUMBERS.assign(soil=SOIL)
HOLED = NUMBERS.mask(RNG.random((150, 5)) < 0.05)
BY_DTYPE = make_column_transformer(
    (OneHotEncoder(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
)
BY_NAME = make_column_transformer((OneHotEncoder(), ["soil"]), (StandardScaler(), list("abcde")))


def selector(estimator, size=2, **options):
    return SequentialFeatureSelector(estimator, n_features_to_select=size, **{"cv": 3} | options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model, X",
    [
        (make_pipeline(BY_DTYPE, Ridge()), TABLE),
        (HistGradientBoostingRegressor(max_iter=9), TABLE.astype({"soil": "category"})),
        (make_pipeline(BY_DTYPE, SimpleImputer(), Ridge()), HOLED.assign(soil=SOIL)),
        (make_pipeline(make_column_transformer((SimpleImputer(), slice(0, 9))), Ridge()), HOLED),
        (make_pipeline(FunctionTransformer(), SimpleImputer(), Ridge()), HOLED.to_numpy()),
    ],
)
@pytest.mark.parametrize("options", [{}, {"guide": "linear"}, {"size": "auto"}])
def test_the_estimator_decides_about_text_and_nan(model, X, options):
    fitted = selector(model, **options).fit(X, Y)
    assert fitted.engine_ == "refit" and fitted.support_[2] and fitted.support_[5:].all()
    assert fitted.score_ == pytest.approx(
        cross_val_score(model, fitted.transform(X), Y, cv=3).mean()
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_columns_that_are_picked_by_name(form):
    fitted = selector(make_pipeline(BY_NAME, Ridge())).fit(form(TABLE), Y)
    own = make_column_transformer((OneHotEncoder(), ["soil"]), (StandardScaler(), ["c"]))
    assert fitted.path_[-1].names == ("c", "soil")
    assert_allclose(
        fitted.path_[-1].fold_scores, cross_val_score(make_pipeline(own, Ridge()), TABLE, Y, cv=3)
    )


def test_the_estimator_sees_names_and_dtypes_and_no_excluded_column():
    seen = set()

    class Spy(Ridge):
        def fit(self, X, y):
            seen.update(zip(X.columns, map(str, X.dtypes), strict=True))
            return super().fit(X, y)

    frame = NUMBERS[["a", "b"]].astype({"a": "f4"}).assign(n=1, id=list(map(str, range(150))))
    selector(Spy(), exclude=["id"]).fit(frame, Y)
    assert seen == {("a", "float32"), ("b", "float64"), ("n", "int64")}


def test_a_validation_set_of_a_table():
    model = make_pipeline(BY_DTYPE, Ridge())
    fitted = selector(model, cv=5).fit(TABLE[:99], Y[:99], X_val=TABLE[99:], y_val=Y[99:])
    kept = fitted.transform(TABLE)
    assert fitted.score_ == pytest.approx(model.fit(kept[:99], Y[:99]).score(kept[99:], Y[99:]))


def test_a_validation_set_with_other_dtypes_and_levels():
    model, rows = (
        HistGradientBoostingRegressor(max_iter=9),
        99 + np.flatnonzero(SOIL[99:] != "clay"),
    )
    X, X_val = (part.astype({"soil": "category"}) for part in (TABLE[:99], TABLE.iloc[rows]))
    fitted = selector(model, cv=5).fit(X, Y[:99], X_val=X_val.astype({"a": "f4"}), y_val=Y[rows])
    expected = model.fit(fitted.transform(X), Y[:99]).score(fitted.transform(X_val), Y[rows])
    assert fitted.score_ == pytest.approx(expected)


@pytest.mark.parametrize("positions", [[5], [-1], np.arange(6) == 5, slice(5, None)])
def test_positions_among_the_parameters_are_those_of_x(positions):
    encoder = make_column_transformer((OneHotEncoder(), positions), remainder="passthrough")
    expected = selector(make_pipeline(BY_DTYPE, Ridge())).fit(TABLE, Y)
    assert selector(make_pipeline(encoder, Ridge())).fit(TABLE, Y).path_ == expected.path_


def test_a_constraint_for_each_column_follows_its_column():
    booster = HistGradientBoostingRegressor(max_iter=9, monotonic_cst=[0, 0, -1, 0, 0])
    assert selector(booster, 1, start=["c"]).fit(NUMBERS, Y).score_ < 0.01


def test_a_criterion_takes_no_fit_parameters():
    with pytest.raises(TypeError, match="sample_weights"):
        SequentialFeatureSelector(criterion="bic").fit(NUMBERS, Y, sample_weights=Y)


def test_what_the_estimator_refuses_is_named():
    with pytest.raises(ValueError, match=r"column 'soil', which Refitted refuses.*encoder"):
        selector(naive.Refitted()).fit(TABLE, Y)
    with pytest.raises(ValueError, match=r"NaN in columns 'a'.*imputer"):
        selector(naive.Refitted()).fit(HOLED, Y)


@pytest.mark.parametrize("inner", [Ridge(), make_pipeline(StandardScaler(), Ridge())])
def test_weights_reach_a_wrapped_regressor(inner):
    weights, model = 1 + np.arange(150) % 3, TransformedTargetRegressor(inner)
    expected = selector(inner).fit(NUMBERS, Y, sample_weight=weights).score_
    assert selector(model).fit(NUMBERS, Y, sample_weight=weights).score_ == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*eval_set", "ignore:X does not have valid feature names")
@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("X", [NUMBERS.to_numpy(), TABLE.astype({"soil": "category"})])
def test_an_eval_set_is_cut_to_the_candidate(X, routed):
    model = lightgbm.LGBMRegressor(n_estimators=30, early_stopping_round=2, verbose=-1, n_jobs=1)
    other = X[75:].iloc[:, ::-1] if hasattr(X, "iloc") else X[75:]  # a frame is read by name
    with sklearn.config_context(enable_metadata_routing=routed):
        model = model.set_fit_request(eval_set=True) if routed else model
        fitted = selector(model).fit(X[:75], Y[:75], eval_set=[(other, Y[75:])])
    kept = fitted.transform(X)
    params = {"eval_set": [(kept[75:], Y[75:])]}
    expected = cross_validate(model, kept[:75], Y[:75], cv=3, params=params)["test_score"]
    assert_allclose(fitted.path_[-1].fold_scores, expected)


def test_a_scorer_that_reads_the_model_under_leave_one_out():
    def scorer(model, X, y):
        return -np.abs(model.predict(X) - y).mean() - np.abs(model.coef_).sum() / 10

    fitted = selector(Ridge(), scoring=scorer, cv=LeaveOneOut()).fit(NUMBERS[:20], Y[:20])
    kept = fitted.transform(NUMBERS[:20])
    expected = cross_val_score(Ridge(), kept, Y[:20], scoring=scorer, cv=LeaveOneOut())
    assert fitted.score_ == pytest.approx(expected.mean())


class Components(PLSRegression):
    """It has no compiled engine, and fails on fewer columns than components."""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"size": 3},
        {"size": "auto"},
        {"size": "auto", "tol": 0.01},
        {"size": "auto", "direction": "backward"},
        {"size": 3, "floating": True},
        {"size": 3, "features_per_step": 2, "joint": False},
    ],
)
def test_a_subset_too_small_for_the_estimator_is_skipped(count, options):
    y = NUMBERS.to_numpy() @ [0, 0, 3, 2, 2] + RNG.normal(size=150)
    fitted = selector(Components(count), **options).fit(NUMBERS, y)
    assert fitted.get_feature_names_out().tolist() == ["c", "d", "e"]
    expected = cross_val_score(fitted.estimator, fitted.transform(NUMBERS), y, cv=3)
    assert fitted.score_ == pytest.approx(expected.mean())


def test_a_size_too_small_for_the_estimator_is_its_error():
    assert list(ExhaustiveFeatureSelector(Components(2), tol=0).fit(NUMBERS, Y).subsets_) == [
        2,
        3,
        4,
        5,
    ]
    for model in (
        selector(Components(2), 1),
        selector(Components(2), 1, direction="backward"),
        selector(Components(9), 3),
        ExhaustiveFeatureSelector(Components(2), n_features_to_select=1),
    ):
        with pytest.raises(ValueError, match="n_components"):
            model.fit(NUMBERS, Y)


def test_roc_auc_with_three_classes_names_the_cure():
    with pytest.raises(ValueError, match="roc_auc_ovr"):
        selector(LogisticRegression(), scoring="roc_auc").fit(NUMBERS, SOIL)


@pytest.mark.parametrize("model", [LinearRegression(), naive.Refitted()])
@pytest.mark.parametrize("direction, step", [("forward", 3), ("backward", 3), ("backward", 0.25)])
def test_several_single_moves_a_round(model, direction, step):
    X, y = naive.regression_data(100, 12, 5)
    fitted = selector(model, 5, direction=direction, features_per_step=step, joint=False).fit(X, y)
    subset = set(fitted.path_.start.features)

    def score(columns):
        return cross_val_score(model, X[:, sorted(columns)], y, cv=3).mean()

    for made in fitted.path_:
        movable = subset if direction == "backward" else set(range(12)) - subset
        best = sorted(movable, key=lambda j: -score(subset ^ {j}))[: min(3, abs(len(subset) - 5))]
        subset ^= set(best)
        assert made.features == tuple(sorted(subset))
        assert made.score == pytest.approx(score(subset))
    assert len(subset) == 5


def test_single_moves_leave_out_a_copy():
    X = NUMBERS.assign(copy=NUMBERS["c"])
    fitted = selector(LinearRegression(), 3, features_per_step=3, joint=False).fit(X, Y)
    assert fitted.support_.sum() == 3 and not fitted.support_[5]
    with pytest.raises(ValueError, match="with joint=False, a fraction"):
        selector(Ridge(), features_per_step=0.5).fit(X, Y)


def test_a_long_search_is_announced_once_and_early(monkeypatch):
    clock, said = iter(range(0, 10**9, 30)), []  # each candidate takes 30 s
    monkeypatch.setattr("fastdimred._engines.refit.trial.perf_counter", lambda: next(clock))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        selector(naive.Refitted(), callback=lambda _: said.append(len(caught))).fit(NUMBERS, Y)
        monkeypatch.setattr(forecast, "LONG_SECONDS", 9 * 30 + 1)
        selector(naive.Refitted()).fit(NUMBERS, Y)
    assert said == [1, 1] and len(caught) == 1
    for words in (
        "4 minutes",
        "27 times",
        "engine for Refitted",
        "guide='linear'",
        "n_jobs",
        "compiled",
    ):
        assert words in str(caught[0].message)

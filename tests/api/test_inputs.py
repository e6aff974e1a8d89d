"""Data as users hold it, bad input, and the selectors' options."""

import tracemalloc

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KernelDensity, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastdimred import (
    PCA,
    ExhaustiveFeatureSelector,
    LinearDiscriminantAnalysis,
    SequentialFeatureSelector,
)

NAMES = list("abcdefgh")
X, Y = naive.regression_data(120, 8, 3)
X = np.clip(np.round(X * 20 + 60), 0, 127)  # every dtype holds these exactly


def selector(estimator=None, size=3, **options):
    estimator = None if "criterion" in options else estimator or LinearRegression()
    return SequentialFeatureSelector(estimator, n_features_to_select=size, **options)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["i1", "u1", "i8", "f2", "f4", ">f8", "g", "O"]
    },
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "strided fortran": lambda X: np.asfortranarray(X.repeat(2, 0))[::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "list": np.ndarray.tolist,
    "masked": np.ma.masked_array,
    "masked rows": lambda X: list(np.ma.masked_array(X)),
    "xarray": lambda X: xr.DataArray(X, dims=["rows", "columns"]),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "mixed pandas": lambda X: pd.DataFrame(X, columns=NAMES).astype(
        {"a": "Int64", "b": "f4", "c": object}
    ),
    "pyarrow": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES).cast({"a": pl.Int16}),
}


@pytest.mark.slow
@pytest.mark.usefixtures("twin")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(form):
    held, labels = FORMS[form](X.copy()), np.where(Y > 0, "up", "down")
    for model, y in (
        (selector(), Y),
        (selector(KNeighborsRegressor()), Y),
        (selector(LogisticRegression()), labels),
    ):
        expected = clone(model).fit(X, y)
        assert_allclose(model.fit(held, y).score_, expected.score_, rtol=1e-12)
        assert_allclose(np.asarray(model.transform(held), float), expected.transform(X))
    for model in PCA(3), LinearDiscriminantAnalysis():
        expected = clone(model).fit_transform(X, labels)
        assert_allclose(
            model.fit_transform(held, labels), expected, atol=1e-4 if form == "f4" else 1e-10
        )
    assert (np.asarray(held, float) == X).all()


@pytest.mark.usefixtures("twin")
def test_booleans():
    assert selector().fit(X > 60, Y).path_ == selector().fit(1.0 * (X > 60), Y).path_
    assert selector().fit_transform(X > 60, Y).dtype == bool
    assert selector().fit_transform(pd.DataFrame(X > 60), Y).dtype == bool
    wide = np.random.default_rng(0).random((300, 210)) < 0.3
    assert_allclose(PCA(3).fit_transform(wide), PCA(3).fit_transform(1.0 * wide), atol=1e-10)


@pytest.mark.parametrize("dtypes", ["f4", {"a": "i2", "b": "f4"}])
def test_a_selector_returns_frames_as_they_are_held(dtypes):
    frame = pd.DataFrame(X, columns=NAMES, index=np.arange(len(X))[::-1]).astype(dtypes)
    model = selector().fit(frame, Y).set_output(transform="pandas")
    names = model.get_feature_names_out()
    pd.testing.assert_frame_equal(model.transform(frame), frame[names])
    pd.testing.assert_frame_equal(model.transform(frame[:0]), frame[names][:0])
    frame.iloc[0, 1] = np.nan
    pd.testing.assert_frame_equal(model.transform(frame), frame[names])
    with pytest.raises(ValueError, match="NaN"):
        model.set_output(transform="default").transform(frame)


@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical, pl.Series, np.array])
def test_labels_of_any_type(form):
    labels, model = (
        np.where(Y > 0, "up", "down").tolist(),
        LogisticRegression(class_weight={"up": 3, "down": 1}),
    )
    expected = selector(LogisticRegression(class_weight={1: 3, 0: 1}), scoring="roc_auc").fit(
        X, 1 * (Y > 0)
    )
    assert selector(model, scoring="roc_auc").fit(X, form(labels)).path_ == expected.path_


@pytest.mark.parametrize("form", ["f8", "f4", "i1", "fortran", "pandas"])
@pytest.mark.parametrize("model", [selector(size=5), PCA(5), LinearDiscriminantAnalysis()])
def test_no_copy_of_x(form, model):
    shape = (4000, 2000) if isinstance(model, SequentialFeatureSelector) else (200_000, 40)
    big, y = np.random.default_rng(0).integers(-9, 9, shape), np.arange(shape[0]) % 3
    big = (
        pd.DataFrame(big)
        if form == "pandas"
        else np.asfortranarray(big)
        if form == "fortran"
        else big.astype(form)
    )
    model.fit(big, y)
    tracemalloc.start()
    model.fit(big, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(shape) / 5


MODELS = [
    selector(),
    selector(naive.Refitted()),
    selector(KNeighborsRegressor()),
    selector(criterion="trace"),
    PCA(),
]


@pytest.mark.usefixtures("twin")
@pytest.mark.parametrize(
    "model", [*MODELS, selector(make_pipeline(StandardScaler(), naive.Refitted()))]
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_bad_values_name_their_columns(model, frame):
    def fit(**changed):
        model.fit(frame(dict(zip(NAMES, X.T, strict=True)) | changed), np.sign(Y))

    spoilt = np.where(np.arange(120) == 77, np.nan, 1)
    with pytest.raises(ValueError, match="NaN in columns 'b', 'g'"):
        fit(b=spoilt, g=spoilt)
    with pytest.raises(ValueError, match="infinity in column 'c'"):
        fit(c=np.nan_to_num(spoilt, nan=-np.inf))
    with pytest.raises(ValueError, match=r"(?s)(text.* in column 'd'|'d' holds numbers as text)"):
        fit(d=["1,5"] * 120)
    if "Refitted" not in repr(model):  # an estimator that is refitted decides for itself
        with pytest.raises(ValueError, match=r"dates in column 'e'|'e' holds dates"):
            fit(e=np.arange(120).astype("datetime64[D]"))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_sizes_whose_squares_leave_float64(scale):
    with pytest.raises(ValueError, match=r"column 0.*Multiply by a constant"):
        selector().fit(X * np.r_[scale, np.ones(7)], Y)


@pytest.mark.parametrize(
    "model", [HistGradientBoostingRegressor(max_iter=5), make_pipeline(KNNImputer(), Ridge())]
)
def test_nan_reaches_an_estimator_that_handles_it(model):
    holed = np.where(np.arange(120)[:, None] % 30 == 0, np.nan, X)
    fitted = selector(model, 1, cv=2).fit(holed, Y)
    assert fitted.engine_ == "refit"
    assert_allclose(
        fitted.path_[0].fold_scores, cross_val_score(model, fitted.transform(holed), Y, cv=2)
    )
    assert np.isnan(fitted.transform(holed)).sum() == 4


@pytest.mark.parametrize(
    "options, message",
    [
        ({"size": 9}, "more than the 8"),
        ({"size": 0}, "a count from 1"),
        ({"size": (4, 2)}, "in that order"),
        ({"direction": "up"}, "one of 'forward'"),
        ({"tol": -1}, "unless direction='backward'"),
        ({"floating": True, "plus_minus": (2, 1)}, "choose one"),
        ({"plus_minus": (1, 1)}, "l > r"),
        ({"criterion": "rss", "size": "auto"}, "cannot choose a size"),
        ({"criterion": "bic", "cv": 3}, "no use for scoring, cv"),
        ({"scoring": "nonsense"}, "scoring"),
        ({"cv": 121}, "greater than the number of samples"),
        ({"cv": 100}, "Too few rows for 100 folds"),
        ({"cv": [([0, 1], [500])]}, "row positions from 0 to 119"),
        ({"include": ["a"]}, "Names need X to be a data frame"),
        ({"include": [1], "exclude": [1]}, "Both include and exclude have column 1"),
        ({"include": [0, 1, 2, 3]}, "fewer than the 4 features in include"),
        ({"start": [0, 1, 2, 3]}, "Use direction='both'"),
        ({"feature_groups": [[0, 1], [1, 2]]}, "column 1 in more than one group"),
        ({"features_per_step": 3, "max_subsets": 50}, "56 tuples"),
        ({"direction": "backward", "max_memory": 5000}, "8 × 8 matrices"),
        ({"max_memory": 100}, "among 8 features on 5 splits"),
        ({"n_jobs": 0}, "other than 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        selector(**options).fit(X, Y)


@pytest.mark.parametrize(
    "model, arguments, message",
    [
        (selector(), {"y": Y[1:]}, "X has 120 rows but y has 119"),
        (selector(), {"y": np.where(Y > 0, np.nan, Y)}, "y contains NaN"),
        (selector(), {"y": ["a"] * 120}, "must hold numbers"),
        (selector(), {"sample_weight": -np.ones(120)}, "zero or more"),
        (selector(), {"X_val": X[:, 1:], "y_val": Y}, "7 features"),
        (selector(), {"X_val": X}, "y_val"),
        (selector(cv=3), {"X_val": X, "y_val": Y}, "one or the other"),
        (selector(KNeighborsRegressor()), {"sample_weight": np.ones(120)}, "takes none"),
        (selector(LogisticRegression()), {}, "continuous"),
        (selector(LogisticRegression()), {"y": np.ones(120)}, "only one class"),
        (SequentialFeatureSelector(Ridge(), criterion="aic"), {}, "plain LinearRegression"),
        (
            selector(direction="backward"),
            {"X": X[:10], "y": Y[:10]},
            "Use Ridge, or direction='forward'",
        ),
        (selector(size="auto", criterion="bic"), {"X": X[:8], "y": Y[:8]}, "Use criterion='ebic'"),
        (ExhaustiveFeatureSelector(Ridge()), {"X": np.tile(X, 5)}, "1,099,511,627,775 subsets"),
    ],
)
def test_bad_arguments(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | arguments)


def test_options_by_name():
    fitted = selector(
        feature_groups={"pair": ["a", "h"]}, include="pair", exclude=["b"], start=["c"]
    )
    fitted.fit(pd.DataFrame(X, columns=NAMES), Y)
    assert fitted.path_.start.features == (0, 2, 7)
    assert (fitted.n_features_to_select_, fitted.support_.sum(), fitted.support_[1]) == (
        3,
        4,
        False,
    )


@pytest.mark.parametrize("model", [LinearRegression(), naive.Refitted(), KNeighborsRegressor()])
def test_a_validation_set_is_a_split(model):
    held_out = selector(model).fit(X[:80], Y[:80], X_val=X[80:], y_val=Y[80:])
    expected = selector(model, cv=PredefinedSplit((np.arange(120) >= 80) - 1)).fit(X, Y)
    assert_allclose(
        [s.score for s in held_out.path_], [s.score for s in expected.path_], rtol=1e-12
    )


@pytest.mark.parametrize("model", [LinearRegression(), naive.Refitted()])
def test_splits_are_drawn_once(model):
    """With fresh folds for each candidate, a copy of the best column would sometimes beat it."""
    best = selector(model, 1).fit(X, Y).path_[0].added[0]
    copies = np.tile(X[:, [best]], 12)
    assert selector(model, 1, cv=KFold(shuffle=True)).fit(copies, Y).support_[0]
    assert selector(model, cv=KFold().split(X)).fit(X, Y).path_ == selector(model).fit(X, Y).path_


def test_a_number_of_folds_respects_groups():
    groups = np.arange(120) % 12
    assert (
        selector().fit(X, Y, groups=groups).path_
        == selector(cv=GroupKFold()).fit(X, Y, groups=groups).path_
    )


@pytest.mark.parametrize("model", [LinearRegression(), naive.Refitted()])
def test_leave_one_out_pools_r2(model):
    fitted = selector(model, 1, cv=LeaveOneOut()).fit(X[:30], Y[:30])
    predicted = cross_val_predict(model, fitted.transform(X[:30]), Y[:30], cv=LeaveOneOut())
    assert fitted.score_ == pytest.approx(1 - np.mean((Y[:30] - predicted) ** 2) / Y[:30].var())
    assert selector(model, 1, cv=30).fit(X[:30], Y[:30]).score_ == fitted.score_


@pytest.mark.parametrize(
    "options", [{"criterion": "bic"}, {"cv": [(np.arange(60), np.arange(60, 120))]}]
)
def test_weight_two_equals_the_row_twice(options):
    weights = np.arange(120) % 3
    weighted = selector(**options).fit(X, Y, sample_weight=weights)
    if "cv" in options:
        options = {"cv": [(np.arange(60), np.arange(60, weights.sum()))]}
    assert weighted.score_ == pytest.approx(
        selector(**options).fit(X.repeat(weights, 0), Y.repeat(weights)).score_
    )


def test_a_candidate_that_scores_nan_loses():
    def scorer(model, X_val, y_val):
        return (
            np.nan if (X_val[0] == X[0, 0]).any() and len(X_val) and X_val.any() else -X_val.sum()
        )

    assert not selector(size=1, scoring=scorer).fit(X, Y).support_[0]
    with pytest.raises(ValueError, match="NaN for every candidate"):
        selector(scoring=lambda *_: np.nan).fit(X, Y)
    with pytest.raises(ValueError, match="alpha"):
        selector(Ridge(-1)).fit(X, Y)


def test_an_estimator_without_y():
    fitted = selector(KMeans(2, n_init=1, random_state=0), 2, cv=2).fit(
        X * np.r_[1, 1, 1e-3, 1, 1e-2, 1, 1, 1]
    )
    assert fitted.get_support(indices=True).tolist() == [2, 4]


def test_refitting_in_parallel():
    assert (
        selector(naive.Refitted(), n_jobs=2).fit(X, Y).path_
        == selector(naive.Refitted()).fit(X, Y).path_
    )


def test_leave_one_out_keeps_an_estimators_special_score():
    fitted = selector(KernelDensity(bandwidth=9), 1, cv=LeaveOneOut()).fit(X[:12])
    expected = cross_val_score(fitted.estimator, fitted.transform(X[:12]), cv=LeaveOneOut())
    assert_allclose(fitted.path_[0].fold_scores, expected)


def test_a_fraction_is_of_what_is_not_excluded():
    assert selector(size=1.0, exclude=[7]).fit(X, Y).support_.sum() == 7

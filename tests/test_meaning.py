"""Input keeps its meaning on the way in: masks, tiny sizes, labels, splits and array types."""

import dask.array as da
import naive
import numpy as np
import pytest
import sklearn
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline

from fastdimred import PCA, LinearDiscriminantAnalysis, scatter_matrices, selection_stability
from fastdimred import SequentialFeatureSelector as Selector

X, Y = naive.regression_data(120, 6, 2)
LABELS = 1 * (Y > 0)


def selector(estimator=None, **options):
    return Selector(estimator or Ridge(), n_features_to_select=2, **options)


def hidden(values, at=7):
    """With one value masked, and −9999 beneath the mask."""
    values = np.array(values)
    values[at] = -9999
    return np.ma.masked_equal(values, values[at])


MASKED_VECTORS = {
    "y": lambda mask: selector().fit(X, mask(Y)),
    "y_val": lambda mask: selector().fit(X, Y, X_val=X, y_val=mask(Y)),
    "labels": lambda mask: selector(TheirLDA()).fit(X, mask(LABELS)),
    "text labels": lambda mask: LinearDiscriminantAnalysis().fit(X, mask(LABELS.astype("U5"))),
    "weights": lambda mask: PCA().fit(X, sample_weight=mask(np.ones(120))),
    "groups": lambda mask: selector().fit(X, Y, groups=mask(np.arange(120) % 9)),
    "scatter": lambda mask: scatter_matrices(X, mask(LABELS)),
    "stability": lambda mask: selection_stability(selector(), X, mask(Y)),
    "score": lambda mask: LinearDiscriminantAnalysis().fit(X, LABELS).score(X, mask(LABELS)),
    "cv": lambda mask: selector(cv=[(mask(np.arange(60)), np.arange(60, 120))]).fit(X, Y),
}


@pytest.mark.parametrize("form", [np.ma.asarray, list, da.from_array])
@pytest.mark.parametrize("name", MASKED_VECTORS)
def test_a_masked_value_in_a_vector_is_missing(name, form):
    with pytest.raises(ValueError, match=r"1 masked value.*Drop those rows"):
        MASKED_VECTORS[name](lambda values: form(hidden(values)))


class Variable:
    """As those of netCDF files are."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize("form", [np.ma.asarray, list, Variable, lambda X: da.from_array(X, 50)])
@pytest.mark.parametrize("dtype", [float, np.float32, np.int32])
def test_a_masked_value_in_x_is_missing(form, dtype):
    masked = form(hidden((100 * X).astype(dtype), (70, 4)))
    for model in selector(), PCA(2), LinearDiscriminantAnalysis():
        with pytest.raises(ValueError, match="NaN in column 4"):
            model.fit(masked, LABELS)
    with pytest.raises(ValueError, match="NaN in column 4"):
        np.asarray(PCA(2).fit(X).transform(masked))
    with pytest.raises(ValueError, match="NaN"):
        selector().fit(X, Y).inverse_transform(hidden(X[:, :2], (7, 1)))


@pytest.mark.parametrize(
    "y, weights",
    [
        (Y * 1e-170, None),
        (np.column_stack([Y, Y * 1e-170]), None),
        (Y * 1e-130, 1e-80),
        (Y * 1e130, 1e80),
        (Y, 1e-320),
        (Y, 1e300),
    ],
)
def test_a_target_whose_squares_leave_float64(y, weights):
    with pytest.raises(ValueError, match=r"range of float64\. Multiply"):
        selector().fit(X, y, sample_weight=weights)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_float32_whose_squares_leave_float32(unit):
    small = (X * unit).astype(np.float32)
    pca, expected = PCA(3, whiten=True).fit(small), PCA(3, whiten=True).fit(X)
    assert pca.transform(small).dtype == np.float32
    assert_allclose(pca.transform(small), expected.transform(X), atol=1e-5)
    assert_allclose(pca.hotelling_t2(small), expected.hotelling_t2(X), rtol=1e-4)
    assert_allclose(
        pca.reconstruction_error(small), expected.reconstruction_error(X) * unit**2, 1e-4
    )
    assert_allclose(pca.get_precision() * unit**2, expected.get_precision(), atol=1e-4)
    lda = LinearDiscriminantAnalysis(store_covariance=True)
    covariance = clone(lda).fit(X, LABELS).covariance_
    assert_allclose(lda.fit(small, LABELS).covariance_ / unit**2, covariance, atol=1e-5)


def test_xarray_holds_numpy_or_dask():
    expected = PCA(2).fit_transform(X)
    lazy = PCA(2).fit_transform(xr.DataArray(da.from_array(X, 50)))
    assert_allclose(lazy.compute(), expected, atol=1e-10)
    assert selector().fit(xr.DataArray(X), xr.DataArray(Y)).path_ == selector().fit(X, Y).path_


def test_dask_chunks_may_be_sparse():
    chunked = da.from_array(X * (X > 0), (50, -1)).map_blocks(sparse.csr_array)
    assert selector().fit(chunked, Y).score_ == pytest.approx(selector().fit(X * (X > 0), Y).score_)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegression(solver="liblinear")])
def test_a_tensor_in_memory_is_a_numpy_array_that_comes_back_as_a_tensor(library, model):
    tensor = pytest.importorskip(library).asarray(X)
    fitted = selector(model).fit(tensor, LABELS)
    assert fitted.path_ == selector(model).fit(X, LABELS).path_
    lda = LinearDiscriminantAnalysis().fit(tensor, LABELS)
    for result in fitted.transform(tensor), lda.predict(tensor), PCA(2).fit_transform(tensor):
        assert type(result) is type(tensor)


@pytest.mark.parametrize("scoring", ["f1", "recall", "average_precision"])
@pytest.mark.parametrize("labels", [("ok", "fraud"), (0, 2)])
def test_a_scorer_of_the_positive_class_must_be_told_which_that_is(scoring, labels):
    y = np.array(labels)[1 * (Y > 2)]
    message = rf"make_scorer\({scoring}_score, pos_label={labels[1]!r}"
    with pytest.raises(ValueError, match=message):
        selector(TheirLDA(), scoring=scoring).fit(X, y)


def test_both_cures_give_the_f1_of_the_named_class():
    y = np.where(Y > 2, "fraud", "ok")
    named = selector(TheirLDA(), scoring=make_scorer(f1_score, pos_label="fraud")).fit(X, y)
    compiled = selector(TheirLDA(), scoring="f1").fit(X, y == "fraud")
    assert compiled.engine_ == "discriminant"
    assert compiled.score_ == pytest.approx(named.score_)
    ones = selector(TheirLDA(), scoring="f1").fit(X, np.where(y == "fraud", 1, 2))
    assert ones.score_ == pytest.approx(named.score_)


def test_a_generator_of_splits_with_routed_weights():
    weights = 1.0 + np.arange(120) % 3
    expected = selector().fit(X, Y, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        routed = selector(model, cv=ms.KFold().split(X)).fit(X, Y, sample_weight=weights)
    assert routed.path_ == expected.path_


@pytest.mark.parametrize("cv", [0, 1, -1, False, 2.5])
@pytest.mark.parametrize("groups", [None, np.arange(120) % 9])
def test_no_folds_names_the_way_to_score_training_rows(cv, groups):
    with pytest.raises(ValueError, match="training rows, use a criterion such as 'rss'"):
        selector(cv=cv).fit(X, Y, groups=groups)


@pytest.mark.parametrize("cv", [2, ms.LeaveOneGroupOut()])
def test_two_groups_with_the_default_size(cv):
    groups = np.arange(120) // 60
    listed = Selector(Ridge(), cv=list(ms.LeaveOneGroupOut().split(X, Y, groups))).fit(X, Y)
    fitted = Selector(Ridge(), cv=cv).fit(X, Y, groups=groups)
    assert (fitted.support_ == listed.support_).all()
    assert fitted.score_ == pytest.approx(listed.score_)


def patients(count):
    """Five rows and one label each. Column 3 tells the label."""
    rng, groups = np.random.default_rng(0), np.arange(count).repeat(5)
    X, y = rng.normal(size=(5 * count, 6)), (groups >= count // 2) * 1
    X[:, 3] += 3 * y
    return X, y, groups


@pytest.mark.parametrize(
    "model, scoring, name",
    [
        (TheirLDA(), "roc_auc", "roc_auc"),
        (TheirLDA(), "neg_log_loss", "neg_log_loss"),
        (make_pipeline("passthrough", TheirLDA()), "neg_log_loss", "neg_log_loss"),
        (TheirLDA(), make_scorer(roc_auc_score, response_method="decision_function"), "roc_auc"),
        (LinearRegression(), None, "r2"),
        (make_pipeline("passthrough", Ridge()), None, "r2"),
    ],
)
@pytest.mark.parametrize("count", [8, 14])
def test_folds_that_cannot_be_scored_alone_are_pooled(model, scoring, name, count):
    X, y, groups = patients(count)
    cv = ms.LeaveOneGroupOut()
    fitted = Selector(model, n_features_to_select=(1, 2), scoring=scoring, cv=cv)
    fitted.fit(X, y, groups=groups)
    oracle = naive.refitted(model, X, y, list(cv.split(X, y, groups)), name, pooled=True)
    assert fitted.path_[0].added == (3,)
    assert_allclose(fitted.path_[1].fold_scores, oracle(fitted.path_[1].features))
    assert fitted.nested_scores_[1].min() > (-0.6 if name == "neg_log_loss" else 0.3)


def test_folds_of_one_class_keep_their_own_accuracy():
    X, y, groups = patients(8)
    fitted = selector(TheirLDA(), cv=ms.LeaveOneGroupOut()).fit(X, y, groups=groups)
    expected = ms.cross_val_score(TheirLDA(), fitted.transform(X), y, groups=groups, cv=fitted.cv)
    assert_allclose(fitted.path_[-1].fold_scores, expected)

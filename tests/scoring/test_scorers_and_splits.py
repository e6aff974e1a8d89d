"""Scorers that need a positive class, and splits that cannot be scored or nested as they are."""

import naive
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import model_selection as ms
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import f1_score, make_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastdimred import SequentialFeatureSelector as Selector

X, Y = naive.regression_data(120, 6, 2)


def selector(estimator=None, **options):
    return Selector(estimator or Ridge(), n_features_to_select=2, **options)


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
        (make_pipeline(FunctionTransformer(), TheirLDA()), "neg_log_loss", "neg_log_loss"),
        (TheirLDA(), make_scorer(roc_auc_score, response_method="decision_function"), "roc_auc"),
        (LinearRegression(), None, "r2"),
        (make_pipeline(FunctionTransformer(), Ridge()), None, "r2"),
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

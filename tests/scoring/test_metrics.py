"""Each compiled metric, and each scorer that is given predictions, equals scikit-learn's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as m
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fastdimred import SequentialFeatureSelector
from fastdimred._scoring.metrics.known import METRICS
from fastdimred._scoring.scorers import Scorer
from fastdimred._scoring.target import Target

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(91, 4))
NUMBERS = 9 + X @ [1, 0.5, 0, 0] + RNG.normal(size=91)
WEIGHTS, SPLITS = RNG.integers(1, 4, 91) * 1.0, list(KFold(3).split(X))
RANKS = {"response_method": ("decision_function", "predict_proba")}
CLUSTERING = (
    "mutual_info",
    "rand_",
    "completeness",
    "fowlkes",
    "homogeneity",
    "v_measure",
    "_samples",
)
NAMES = [name for name in m.get_scorer_names() if not any(word in name for word in CLUSTERING)]
OF_NUMBERS = [n for n in NAMES if any(w in n for w in ("error", "deviance", "r2", "variance"))]
OF_TWO = [n for n in NAMES if "ratio" in n] + ["f1", "jaccard", "precision", "recall", "roc_auc"]
CLASSIFIERS = [
    LogisticRegression(tol=1e-12, solver="newton-cholesky"),
    KNeighborsClassifier(7),
    RidgeClassifier(),
    GaussianNB(),
    LinearDiscriminantAnalysis(),
]


def classes(count):
    return np.quantile(NUMBERS, [0.3, 0.55, 0.8][: count - 1]).searchsorted(NUMBERS)


def check(model, scoring, y, weights=None, compiled=True):
    """Backward search, so that the scores of every size are compared."""
    selector = SequentialFeatureSelector(
        model, n_features_to_select=1, direction="backward", scoring=scoring, cv=SPLITS
    ).fit(X, y, sample_weight=weights)
    assert selector.engine_ != "refit"
    bound = Scorer(model, scoring).bound_to(Target(y, weights))
    assert (bound.metric.func in METRICS.values()) == compiled

    def weighted(rows):
        return {} if weights is None else {"sample_weight": weights[rows]}

    for step in selector.path_:
        part, expected = X[:, step.features], []
        for train, rows in SPLITS:
            fitted = clone(model).fit(part[train], y[train], **weighted(train))
            expected.append(m.get_scorer(scoring)(fitted, part[rows], y[rows], **weighted(rows)))
        assert_allclose(step.fold_scores, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", OF_NUMBERS)
def test_named_scorers_of_numbers(name):
    check(KNeighborsRegressor(), name, NUMBERS)
    check(Ridge(), m.get_scorer(name), NUMBERS, None if name == "neg_max_error" else WEIGHTS)
    if "deviance" not in name and name != "neg_max_error":
        check(Ridge(), name, np.c_[NUMBERS, NUMBERS[::-1]])


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(OF_NUMBERS)))
@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_named_scorers_of_classes(name, model):
    if m.get_scorer(name)._response_method == "predict_proba" and not hasattr(
        model, "predict_proba"
    ):
        with pytest.raises(AttributeError, match="predict_proba"):
            check(model, name, classes(2))
        return
    takes_weights = isinstance(model, LogisticRegression | RidgeClassifier) and not (
        "ovo" in name or "ratio" in name
    )
    check(model, name, classes(2), WEIGHTS if takes_weights else None)
    by_solver = name == "average_precision" and isinstance(model, LinearDiscriminantAnalysis)
    if name not in OF_TWO and not by_solver:
        check(model, name, classes(4), WEIGHTS if takes_weights else None)


@pytest.mark.parametrize(
    "scorer, count",
    [
        (m.make_scorer(m.accuracy_score), 3),
        (m.make_scorer(m.zero_one_loss, greater_is_better=False), 3),
        (m.make_scorer(m.balanced_accuracy_score, adjusted=True), 3),
        (m.make_scorer(m.cohen_kappa_score), 3),
        (m.make_scorer(m.f1_score, pos_label="a"), 2),
        (m.make_scorer(m.fbeta_score, beta=2, pos_label="b"), 2),
        (m.make_scorer(m.fbeta_score, beta=0.5, average="weighted"), 4),
        (m.make_scorer(m.precision_score, average="macro", zero_division=1), 4),
        (m.make_scorer(m.average_precision_score, pos_label="a", **RANKS), 2),
        (m.make_scorer(m.top_k_accuracy_score, k=3, **RANKS), 4),
        (m.get_scorer("neg_brier_score"), 3),
    ],
)
def test_options_of_a_metric(scorer, count):
    check(CLASSIFIERS[0], scorer, np.array(list("abcd"))[classes(count)], WEIGHTS)


def test_options_of_a_metric_of_numbers():
    check(Ridge(), m.make_scorer(m.mean_pinball_loss, alpha=0.9, greater_is_better=False), NUMBERS)
    check(Ridge(), m.make_scorer(m.d2_tweedie_score, power=1), NUMBERS, WEIGHTS)


def total(y, predicted, sample_weight=None):
    return np.sum(np.sin(np.asarray(predicted, float) + 1).T * (1 + y))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model, scorer",
    [
        (CLASSIFIERS[0], m.make_scorer(total)),
        (CLASSIFIERS[0], m.make_scorer(total, **RANKS)),
        (CLASSIFIERS[1], m.make_scorer(total, **RANKS)),
        (CLASSIFIERS[2], m.make_scorer(total, **RANKS)),
        (
            CLASSIFIERS[3],
            lambda model, X, y: total(y, model.predict_proba(X)) + total(y, model.predict(X)),
        ),
        (CLASSIFIERS[4], "adjusted_rand_score"),
        (CLASSIFIERS[4], m.make_scorer(m.f1_score, labels=[1], average="macro")),
        (Ridge(), lambda model, X, y: total(y, model.predict(X))),
        (Ridge(), m.make_scorer(m.mean_squared_error)),  # the wrong way up
    ],
)
def test_any_other_scorer_is_given_the_predictions(model, scorer, count):
    check(model, scorer, classes(count), compiled=False)


@pytest.mark.parametrize(
    "scorer",
    [
        lambda model, X, y: total(y, model.predict(X)) - X.shape[1],
        lambda model, X, y: total(y, model.predict(X + 1)),
        lambda model, X, y: total(y, model.predict(X)) + hasattr(model, "coef_"),
    ],
)
def test_a_scorer_that_reads_more_is_refitted(scorer):
    selector = SequentialFeatureSelector(Ridge(), n_features_to_select=1, scoring=scorer)
    assert selector.fit(X, NUMBERS).engine_ == "refit"


def test_a_function_that_only_shares_a_name_is_not_taken_for_it():
    def r2_score(y, predicted):
        return total(y, predicted)

    check(Ridge(), m.make_scorer(r2_score), NUMBERS, compiled=False)


def test_y_outside_a_metrics_range_gets_its_own_error():
    selector = SequentialFeatureSelector(Ridge(), scoring="neg_mean_gamma_deviance", tol=0)
    with pytest.raises(ValueError, match="strictly positive"):
        selector.fit(X, NUMBERS - 9)


def concordant_pairs(y, predicted):
    return np.mean(np.sign(y[:, None] - y) * np.sign(predicted[:, None] - predicted))


@pytest.mark.parametrize("model", [Lasso(10), Lasso(0.3), Ridge()], ids=repr)
def test_equal_predictions_stay_equal_for_a_scorer_of_ranks(model):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((120, 4)) < 0.5)
    y, scoring = X[:, 0] + rng.normal(size=120), m.make_scorer(concordant_pairs)
    selector = SequentialFeatureSelector(model, n_features_to_select=2, scoring=scoring).fit(X, y)
    assert selector.engine_ != "refit"
    for step in selector.path_:
        expected = cross_val_score(model, X[:, list(step.features)], y, scoring=scoring)
        assert_allclose(step.fold_scores, expected, atol=1e-12)


@pytest.mark.parametrize(
    "scoring",
    [
        lambda model, X, y: m.r2_score(y, model.predict(X)) - isinstance(model, Ridge),
        lambda model, X, y: m.r2_score(y, model.predict(X)) - isinstance(X, np.ndarray),
    ],
)
def test_a_scorer_that_tests_types_sees_the_real_ones(scoring):
    X = np.random.default_rng(0).normal(size=(40, 3))
    selector = SequentialFeatureSelector(Ridge(), n_features_to_select=1, scoring=scoring)
    expected = cross_val_score(Ridge(), X[:, :1], X[:, 0], scoring=scoring).mean()
    assert_allclose(selector.fit(X, X[:, 0]).score_, expected)

"""LDA and scatter matrices, against their definitions, scikit-learn and R."""

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.covariance import OAS
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

from fastdimred import LinearDiscriminantAnalysis as LDA
from fastdimred import scatter_matrices

IRIS = load_iris(return_X_y=True)


@pytest.mark.usefixtures("twin")
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([0, 1e8]), st.sampled_from("CF"))
def test_scatter_matrices(seed, classes, offset, order):
    X, y = naive.class_data(700, 1 + seed % 40, classes, seed)
    X, weights = (X + offset).copy(order), 1.0 * (np.arange(700) * seed % 3 + (seed % 3 == 0))
    found = scatter_matrices(X, y, sample_weight=weights)
    within, between = naive.scatter(X - offset, y, weights)
    assert_allclose(found.within, within, atol=1e-9)
    assert_allclose(found.between, between, atol=1e-9)
    assert_allclose(
        found.total, np.cov((X - offset).T, fweights=weights) * (weights.sum() - 1), atol=1e-9
    )
    assert_allclose(
        found.per_class[0],
        naive.scatter(X[y == 0] - offset, y[y == 0], weights[y == 0])[0],
        atol=1e-9,
    )
    assert_allclose(found.counts, np.bincount(y, weights))
    assert_allclose(found.means[0], np.average(X[y == 0], 0, weights[y == 0]))


def test_the_plain_mean_of_the_class_means():
    found = scatter_matrices([[0], [0], [0], [4]], list("aaab"), grand_mean="classes")
    assert (found.between.item(), found.total.item()) == pytest.approx((3 * 4 + 4, 3 + 9))


def test_fishers_criterion_is_greatest_at_the_discriminants():
    X, y = IRIS
    scatter, best = scatter_matrices(X, y), LDA().fit(X, y).scalings_
    values = np.sort(np.linalg.eigvals(np.linalg.solve(scatter.within, scatter.between)).real)
    assert scatter.fisher_criterion(best[:, 0]) == pytest.approx(values[-1])
    assert scatter.fisher_criterion(best) == pytest.approx(values[-1] * values[-2])
    assert scatter.fisher_criterion(np.eye(4)[:, :2]) < scatter.fisher_criterion(best)


def test_two_classes_give_fishers_direction_and_threshold():
    X, y = IRIS[0][60:], IRIS[1][60:]
    lda, scatter = LDA().fit(X, y), scatter_matrices(X, y)
    assert_allclose(
        lda.fisher_direction_, np.linalg.solve(scatter.within, -np.diff(scatter.means, axis=0)[0])
    )
    assert_allclose(lda.fisher_direction_, -lda.coef_[0] / len(X))
    assert ((X @ lda.fisher_direction_ > lda.fisher_threshold_) == (lda.predict(X) == 1)).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_scikit_learns_attributes_and_methods(classes):
    X, y = naive.class_data(101, 6, classes)
    ours, theirs = LDA(store_covariance=True).fit(X, y), TheirLDA(store_covariance=True).fit(X, y)
    for name in [
        "coef_",
        "intercept_",
        "means_",
        "priors_",
        "xbar_",
        "covariance_",
        "explained_variance_ratio_",
    ]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10)
    for method in "decision_function", "predict", "predict_proba", "predict_log_proba":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-10)
    assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-10)


@pytest.mark.parametrize("d", [6, 50, 130])
@pytest.mark.parametrize(
    "options", [{"shrinkage": 0.3}, {"shrinkage": "auto"}, {"covariance_estimator": OAS()}]
)
def test_shrinkage_as_in_scikit_learn(d, options):
    X, y = naive.class_data(80, d, 3, separation=0.4)
    X *= np.arange(1, d + 1)
    ours, theirs = (
        LDA(**options).fit(X[:50], y[:50]),
        TheirLDA("lsqr", **options).fit(X[:50], y[:50]),
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_allclose(ours.scalings_.T @ theirs.covariance_ @ ours.scalings_, np.eye(2), atol=1e-9)
    assert ours.explained_variance_ratio_.sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["crabs", "iris", "sonar", "vowel"])
def test_mass(dataset, reference, name):
    (X, y), expected = dataset(name), reference(f"{name}_lda")
    lda = LDA(unbiased=True).fit(X, y)
    signs = np.sign((lda.scalings_ * expected["scaling"]).sum(axis=0))
    assert_allclose(lda.scalings_ * signs, expected["scaling"], rtol=1e-8, atol=1e-10)
    assert_allclose(lda.explained_variance_ratio_, expected["proportion_of_trace"], rtol=1e-8)
    assert_allclose(lda.predict_proba(X[:10]), expected["posterior_first10"], atol=1e-8)
    assert_allclose(lda.transform(X[:10]) * signs, expected["scores_first10"], atol=1e-8)
    assert (lda.predict(X) != y).sum() == expected["train_errors"]


def test_published_error_rates_on_vowel(dataset):
    lda = LDA().fit(*dataset("vowel"))
    assert [round(1 - lda.score(*dataset("vowel", rows)), 2) for rows in ("train", "test")] == [
        0.32,
        0.56,
    ]


@pytest.mark.parametrize("name, theirs", [("orl", 0.981), ("colon", 0.799), ("leukemia", 0.930)])
def test_wide_data_beat_scikit_learns_default(dataset, name, theirs):
    cv = RepeatedStratifiedKFold(n_splits=5, n_repeats=10, random_state=0)
    assert cross_val_score(LDA(), *dataset(name), cv=cv).mean() > theirs


@pytest.mark.parametrize("name, loss", [("orl", 0.35), ("colon", 0.6), ("leukemia", 0.3)])
def test_wide_probabilities_are_usable(dataset, name, loss):
    assert -cross_val_score(LDA(), *dataset(name), scoring="neg_log_loss").mean() < loss


@pytest.mark.parametrize("classes, separation", [(2, 0.0), (2, 0.15), (2, 0.25), (3, 0.2)])
def test_wide_data_are_as_often_right_as_they_claim(classes, separation):
    rng, claimed, right = np.random.default_rng(0), [], []
    y = np.arange(500) % classes
    for _ in range(10):
        X = rng.normal(size=(500, 400)) + separation * rng.normal(size=(classes, 400))[y] / 2
        lda = LDA().fit(X[:90], y[:90])
        claimed.append(lda.predict_proba(X[90:]).max(axis=1).mean())
        right.append(lda.score(X[90:], y[90:]))
    assert np.mean(claimed) == pytest.approx(np.mean(right), abs=0.05)


@pytest.mark.parametrize("d", [24, 50, 150])
def test_crowded_data_get_the_validated_ridge(d):
    X, y = naive.class_data(100, d, 3, separation=0.4)
    X = X * np.logspace(-2, 2, d)
    lda = LDA().fit(X[:50], y[:50])
    assert_allclose(lda.decision_function(X), naive.validated_lda(X[:50], y[:50], X), atol=1e-7)
    stored = LDA(store_covariance=True).fit(X[:50], y[:50])
    assert_allclose(stored.covariance_ @ lda.coef_.T, (lda.means_ - lda.xbar_).T, atol=1e-7)
    plain = [LDA(shrinkage=amount).fit(X[:50, :23], y[:50]).coef_ for amount in (None, 0)]
    assert_allclose(*plain)


@pytest.mark.parametrize("separation", [0, 0.3])
def test_wide_scores_are_of_ordinary_size(separation):
    X, y = naive.class_data(483, 2308, 4, separation=separation)
    scores = LDA().fit(X[:83], y[:83]).transform(X)
    assert np.abs(scores).max() < 50
    assert np.mean([scores[83:][y[83:] == c].std(axis=0) for c in range(4)]) < 1.5


def test_priors_count_on_wide_data():
    X, y = naive.class_data(900, 150, 3, separation=0.2)
    y = np.minimum(y, 1)
    labels = LDA().fit(X[:50], y[:50]).predict(X[50:])
    assert LDA(priors=[0.9, 0.1]).fit(X[:50], y[:50]).predict(X[50:]).mean() < labels.mean() - 0.1


@pytest.mark.parametrize("d", [2, 100, 300])
def test_a_direction_that_separates_the_classes_is_kept(d):
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, d if d <= 100 else 5))
    X = np.column_stack([y, X if d <= 100 else np.tile(X, d // 5)])
    assert LDA().fit(X[:100], y[:100]).score(X[100:], y[100:]) == 1


def test_no_collapse_where_rows_and_features_are_as_many():
    X, y = naive.class_data(3100, 100, 2, seed=1, separation=0.4)
    scores = {n: LDA().fit(X[:n], y[:n]).score(X[1100:], y[1100:]) for n in (45, 90, 102, 115, 210)}
    assert min(scores[90], scores[102], scores[115]) > scores[45]
    assert LDA(shrinkage=0).fit(X[:102], y[:102]).score(X[1100:], y[1100:]) < scores[102] - 0.1


def test_the_wide_route_is_the_tall_one():
    X, y = naive.class_data(40, 50, 4)
    X = X * 10.0 ** np.linspace(-50, 50, 50)
    wide, tall = LDA().fit(X[:20], y[:20]), LDA(store_covariance=True).fit(X[:20], y[:20])
    assert wide.scalings_.shape == (50, 3)
    assert_allclose(wide.transform(X), tall.transform(X), rtol=1e-6)
    assert_allclose(wide.decision_function(X), tall.decision_function(X), rtol=1e-6)


def test_iris_pitfalls():
    X, y = IRIS
    assert LDA().fit(X + 1e8, y).score(X + 1e8, y) == 0.98
    for solver in "svd", "lsqr", "eigen":
        posterior = LDA(solver, priors=[0.8, 0.1, 0.1]).fit(X, y).predict_proba(X[70:71])
        assert posterior[0, 1] == pytest.approx(0.249, abs=5e-4)


def test_constant_and_duplicate_columns_change_nothing():
    X, y = IRIS
    Z = np.column_stack([X, np.full(150, 0.1), X[:, 0] - 2 * X[:, 3]])
    assert_allclose(LDA().fit(Z, y).predict_proba(Z), LDA().fit(X, y).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("d", [5, 200])
@pytest.mark.parametrize("shrinkage", [None, 0.2, "auto"])
def test_weights_are_frequencies(d, shrinkage):
    X, y = naive.class_data(60, d, 3)
    weights = np.arange(60) % 3
    weighted = LDA(shrinkage=shrinkage).fit(X, y, sample_weight=weights)
    repeated = LDA(shrinkage=shrinkage).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(weighted.transform(X), repeated.transform(X), rtol=1e-6)


@given(st.lists(st.integers(1, 149), unique=True, max_size=12), st.sampled_from([None, 0.3]))
def test_partial_fit_equals_fit(cuts, shrinkage):
    X, y, lda = IRIS[0] + 1e8, np.array(["c", "a", "bb"])[IRIS[1]], LDA(shrinkage=shrinkage)
    for rows in np.split(np.arange(150), sorted(cuts)):
        lda.partial_fit(X[rows], y[rows])
    assert_allclose(
        lda.predict_proba(X), LDA(shrinkage=shrinkage).fit(X, y).predict_proba(X), atol=1e-10
    )
    assert not hasattr(lda, "fisher_direction_")


def test_a_failed_partial_fit_leaves_the_model_as_it_was():
    X, y = IRIS
    lda = LDA().partial_fit(X[:100], y[:100])
    with pytest.raises(ValueError, match="infinity"):
        lda.partial_fit([[np.inf, 0, 0, 0]], [7])
    assert_allclose(lda.partial_fit(X[100:], y[100:]).coef_, LDA().fit(X, y).coef_)
    with pytest.raises(ValueError, match="keeps only moments"):
        LDA(shrinkage="auto").partial_fit(X, y)


@pytest.mark.parametrize(
    "lda, y, message",
    [
        (LDA(), [1, 1, 1, 1], "only one class"),
        (LDA(), [0, 1, 2, 3], "more than the number of classes"),
        (LDA(), [0.5, 1, 2, 3], "continuous"),
        (LDA(), ["a", None, "b", "b"], "missing labels"),
        (LDA(n_components=2), [0, 0, 1, 1], "no more discriminants"),
        (LDA(priors=[1.0]), [0, 0, 1, 1], "one for each"),
    ],
)
def test_errors(lda, y, message):
    with pytest.raises(ValueError, match=message):
        lda.fit(IRIS[0][:4], y)


@pytest.mark.parametrize("offset", [0, 100])
def test_the_rounding_of_a_redundant_column_is_not_fitted(offset):
    X, y = IRIS[0] + offset, IRIS[1]
    rounded = np.column_stack([X, X[:, 0] + X[:, 1]]).astype(np.float32)
    assert LDA().fit(rounded, y).score(rounded + np.float32([0, 0, 0, 0, 0.01]), y) == 0.98


def test_classes_without_rows():
    X, y = IRIS
    assert scatter_matrices(X, y, sample_weight=y < 2).classes.tolist() == [0, 1]
    waiting = LDA(n_components=2).partial_fit(X[50:], y[50:], classes=[0, 1, 2])
    assert np.isnan(waiting.means_[0]).all()
    assert set(waiting.predict(X)) == {1, 2}
    growing = LDA(n_components=2).partial_fit(X[50:], y[50:]).partial_fit(X[:50], y[:50])
    assert_allclose(growing.transform(X), LDA().fit_transform(X, y))


@pytest.mark.parametrize("factor", [1, 7, 0.3, 1.1])
def test_fishers_criterion_refuses_dependent_directions(factor):
    with pytest.raises(ValueError, match="dependent columns"):
        scatter_matrices(*IRIS).fisher_criterion(np.outer([1, 2, 3, 4], [1, factor]))

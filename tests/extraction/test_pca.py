"""PCA on every route, against the SVD of centred float64 data, scikit-learn and R."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import datasets, decomposition

from fastdimred import PCA


def with_spectrum(n, d, singular, seed=0):
    rng, r = np.random.default_rng(seed), len(singular)
    left = rng.normal(size=(n, r))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return left * singular @ np.linalg.qr(rng.normal(size=(d, r)))[0].T


def exact(X, k=None):
    X = X.astype(float) - X[0]
    return decomposition.PCA(k, svd_solver="full").fit(X - X.mean(axis=0))


def assert_same(ours, theirs, tolerance=1e-9):
    for name in (
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "noise_variance_",
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=tolerance)
    assert_allclose(ours.components_, theirs.components_, atol=100 * tolerance)


@pytest.fixture(params=["tall", "wide", "iteration", "sparse iteration"])
def route(request, monkeypatch):
    """A shape, and a conversion, that take this route."""
    if "iteration" in request.param:
        monkeypatch.setattr("fastdimred._extraction.pca.EIGEN_COST", 1e4)
        monkeypatch.setattr("fastdimred._extraction.pca.SPARSE_DIRECT", 0)
    shape = {"tall": (300, 40), "wide": (41, 300)}.get(request.param, (300, 260))
    return *shape, sparse.csr_array if "sparse" in request.param else np.asarray


@pytest.mark.parametrize("decay", [0.999, 0.8, 0.1])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_every_route(route, decay, offset):
    n, d, convert = route
    X = with_spectrum(n, d, np.maximum(decay ** np.arange(40), 1e-7)) + offset
    ours = PCA(6).fit(convert(X))
    assert_same(ours, exact(X, 6))
    assert_allclose(
        ours.transform(convert(X)), exact(X, 6).transform(X - X[0] - (X - X[0]).mean(0)), atol=1e-9
    )


def test_repeated_eigenvalues_give_the_right_subspace(route):
    n, d, convert = route
    X = with_spectrum(n, d, np.r_[5, [3] * 6, np.linspace(2, 1, 33)])
    ours, theirs = PCA(7).fit(convert(X)), exact(X, 7)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-10)
    assert_allclose(
        ours.components_.T @ ours.components_, theirs.components_.T @ theirs.components_, atol=1e-9
    )


@pytest.mark.parametrize("k", [8, None])
def test_rank_deficient_data(route, k):
    n, d, convert = route
    X = with_spectrum(n, d, [4.0, 2.0, 1.0])
    ours = PCA(k, whiten=True).fit(convert(X))
    assert_allclose(ours.singular_values_[:3], [4, 2, 1])
    assert ours.singular_values_[3:].max() < 1e-13
    assert_allclose(ours.components_ @ ours.components_.T, np.eye(k or min(n, d)), atol=1e-10)
    assert not ours.transform(X)[:, 3:].any()


@pytest.mark.parametrize("shape", [(500, 10), (11, 500)])
def test_whitening_with_singular_values_down_to_1e_minus_9(shape):
    singular = np.logspace(0, -9, 10)
    X = with_spectrum(*shape, singular)
    pca = PCA(10, whiten=True).fit(X)
    assert_allclose(pca.singular_values_, singular, rtol=1e-6)
    assert_allclose(np.cov(pca.transform(X).T), np.eye(10), atol=1e-5)


@pytest.mark.parametrize("dtype, offset", [(np.float32, 1e4), (np.float64, 1e8)])
def test_large_offsets(dtype, offset):
    X = (np.random.default_rng(0).normal(size=(1000, 3)) * [3, 2, 1] + offset).astype(dtype)
    pca = PCA().fit(X)
    assert_allclose(pca.explained_variance_, exact(X).explained_variance_, rtol=1e-6)
    assert pca.components_.dtype == pca.transform(X).dtype == dtype
    assert_allclose(pca.transform(X).mean(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("name", ["digits", "breast_cancer", "wine"])
def test_the_smallest_variances_of_real_data_keep_their_digits(name):
    X = getattr(datasets, f"load_{name}")().data
    centred, pca = X - X.mean(axis=0), PCA().fit(X)
    singular = np.linalg.svd(centred, compute_uv=False)
    assert_allclose(pca.singular_values_, singular, rtol=1e-10, atol=1e-15 * singular[0])
    rank = np.count_nonzero(pca.singular_values_)
    assert_allclose(np.corrcoef(pca.components_[:rank] @ centred.T), np.eye(rank), atol=1e-9)


def test_columns_in_wildly_different_units():
    X = np.random.default_rng(0).normal(size=(200, 5)) * [1e6, 1, 1e3, 1e-3, 0]
    assert_allclose(PCA().fit(X).singular_values_, exact(X).singular_values_, rtol=1e-7, atol=1e-20)


@pytest.mark.parametrize("shape", [(20, 3), (3, 20)])
@pytest.mark.parametrize("k", [None, 2, 0.9])
def test_a_constant_has_zero_ratios(shape, k):
    pca = PCA(k, whiten=True, standardize=True).fit(np.full(shape, 0.1))
    assert not pca.explained_variance_ratio_.any()
    assert not pca.transform(np.full(shape, 0.1)).any()


@pytest.mark.parametrize("k", [3, 0.9, "mle", None, 0])
def test_scikit_learns_methods(k):
    X = with_spectrum(200, 12, np.r_[50, 30, 20, 10, np.linspace(2, 1.7, 8)]) + 3
    ours, theirs = PCA(k).fit(X), decomposition.PCA(k, svd_solver="full").fit(X)
    assert ours.n_components_ == theirs.n_components_
    assert_same(ours, theirs)
    for method in ["transform", "score_samples", "score"] * bool(k != 0):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-11)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-8)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_standardize_whiten_and_outlier_measures(convert):
    X = (with_spectrum(100, 6, np.arange(6.0, 0, -1)) + 1) * [1, 10, 100, 1, 5, 2]
    Z = stats.zscore(X, ddof=1)
    pca, plain = PCA(2, standardize=True, whiten=True).fit(convert(X)), exact(Z, 2)
    scores = plain.transform(Z)
    restored = plain.inverse_transform(scores)
    assert_allclose(pca.hotelling_t2(convert(X)), (scores**2 / plain.explained_variance_).sum(1))
    assert_allclose(pca.reconstruction_error(convert(X)), ((Z - restored) ** 2).sum(1))
    assert_allclose(
        pca.inverse_transform(pca.transform(X)), restored * X.std(0, ddof=1) + X.mean(0)
    )
    assert_allclose(
        pca.score_samples(convert(X)),
        stats.multivariate_normal(X.mean(0), pca.get_covariance()).logpdf(X),
    )


@pytest.mark.parametrize("standardize", [False, True])
def test_weights_are_frequencies(route, standardize):
    n, d, convert = route
    X, weights = with_spectrum(n, d, 0.8 ** np.arange(40)) + 1, np.arange(n) % 4
    X[0] = 1e9  # of no weight
    weighted = PCA(4, standardize=standardize).fit(convert(X), sample_weight=weights)
    repeated = PCA(4, standardize=standardize).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.explained_variance_, repeated.explained_variance_, rtol=1e-9)
    assert_allclose(weighted.components_, repeated.components_, atol=1e-8)


@given(
    st.lists(st.integers(1, 59), unique=True, max_size=12),
    st.sampled_from([3, 0.8, "mle", None]),
    st.booleans(),
)
def test_partial_fit_equals_fit(cuts, k, standardize):
    X, pca = with_spectrum(60, 6, [9, 7, 5, 1, 0.9, 0.8]) + 1e8, PCA(k, standardize=standardize)
    for batch in np.split(X, sorted(cuts)):
        pca.partial_fit(batch)
    assert_same(pca, PCA(k, standardize=standardize).fit(X))


def test_partial_fit_carries_on_from_fit_and_survives_a_failure():
    X = with_spectrum(60, 4, [4, 3, 2, 1])
    pca = PCA(2).fit(X[:30])
    with pytest.raises(ValueError, match="NaN in column 1"):
        pca.partial_fit([[0, np.nan, 0, 0]])
    assert_same(pca.partial_fit(X[30:]), exact(X, 2))
    with pytest.raises(ValueError, match="cannot carry on"):
        PCA(1).fit(X[:3]).partial_fit(X[3:])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bytes_are_multiplied_exactly(dtype):
    info = np.iinfo(dtype)
    X = (
        np.random.default_rng(0)
        .choice([info.min, info.max], (2500, 200), p=[0.98, 0.02])
        .astype(dtype)
    )
    assert_same(PCA(5).fit(X), exact(X, 5), 1e-11)


@pytest.mark.parametrize("name", ["usarrests", "sonar"])
@pytest.mark.parametrize("kind", ["scaled", "unscaled"])
def test_prcomp(dataset, reference, name, kind):
    X, expected = dataset(name)[0], reference(f"{name}_prcomp")[kind]
    pca = PCA(standardize=kind == "scaled").fit(X)
    signs = np.sign((pca.components_.T * expected["rotation"]).sum(axis=0))
    assert_allclose(np.sqrt(pca.explained_variance_), expected["sdev"], rtol=1e-8)
    assert_allclose(pca.components_.T * signs, expected["rotation"], atol=1e-8)
    assert_allclose(pca.transform(X[:10]) * signs, expected["scores_first10"], atol=1e-8)


@pytest.mark.parametrize(
    "pca, shape, message",
    [
        (PCA(), (1, 3), "more than one row"),
        (PCA(4), (9, 3), "no more components exist"),
        (PCA(1.5), (9, 3), "a count, a fraction"),
        (PCA("mle"), (3, 9), "n_samples >= n_features"),
        (PCA(max_memory=100), (9, 3), "above max_memory"),
    ],
)
def test_errors(pca, shape, message):
    with pytest.raises(ValueError, match=message):
        pca.fit(np.random.default_rng(0).normal(size=shape))


def test_weights_that_sum_to_one_are_refused_however_they_round():
    for n in range(10, 60):
        with pytest.raises(ValueError, match="counts as frequencies"):
            PCA().fit(np.eye(n), sample_weight=np.ones(n) / n)


def test_whitening_leaves_the_rounding_of_float32_at_zero():
    X = with_spectrum(100, 4, [3, 2, 1]).astype(np.float32)
    assert not PCA(whiten=True).fit_transform(X)[:, 3].any()

"""PCA and LDA beside scikit-learn, with the answers compared."""

import gzip
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from benchmarks import data
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from timing import race, race_fits, row, shape

from fastdimred import PCA, LinearDiscriminantAnalysis
from fastdimred._extraction.standardized import Standardized

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
TALL, ITERATIVE = ["covariance_eigh"], ["randomized", "arpack"]


def compare_method(method, ours, theirs, X, n_outputs=0):
    times = race(*(partial(getattr(model, method), X) for model in (ours, theirs)))
    least = (X.nbytes + 8 * len(X) * n_outputs, 2 * X.size * n_outputs) if n_outputs else None
    job = f"`{method}`, {shape(*X.shape, n_outputs)}" if least else f"Its `{method}`"
    row(job, times[0], "scikit-learn", times[1], 1, least)


def pca(name, X, k, solvers, target, least=None):
    ours, peers = PCA(k), [decomposition.PCA(k, svd_solver=solver) for solver in solvers]
    seconds, *times = race_fits([ours, *peers], X)
    exact = decomposition.PCA(k, svd_solver="arpack").fit(X.astype(float))
    np.testing.assert_allclose(ours.explained_variance_, exact.explained_variance_, rtol=1e-10)
    peer = f"scikit-learn {solvers[np.argmin(times)]}"
    row(f"PCA, {name}{shape(*X.shape, k)}", seconds, peer, min(times), target, least)
    return ours, exact


def least_for_iteration(X, k):
    """Each pass of our iteration reads X, and multiplies a block of vectors by it and by Xᵀ."""
    times = Standardized.scatter_times
    with patch.object(Standardized, "scatter_times", autospec=True, side_effect=times) as spy:
        PCA(k).fit(X)
    widths = [call.args[1].shape[1] for call in spy.call_args_list]
    return X.nbytes * len(widths), 4 * X.size * sum(widths)


def pca_dense(n, d, k, solvers, target):
    X = data.factors(n, d)
    least = (X.nbytes, n * d * min(n, d)) if min(n, d) < 1000 else least_for_iteration(X, k)
    compare_method("transform", *pca("", X, k, solvers, target, least), X, k)


def pca_single_precision():
    X = data.factors(60_000, 784).astype(np.float32)
    models = [PCA(50), decomposition.PCA(50, svd_solver=TALL[0])]
    times = race_fits(models, X)
    row(f"PCA, float32, {shape(*X.shape, 50)}", times[0], f"scikit-learn {TALL[0]}", times[1])


def pca_real():
    X = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16).reshape(-1, 784)
    compare_method("transform", *pca("Fashion-MNIST uint8, ", X, 50, TALL, 1.5), X)
    for name in "riboflavin", "orl", "pcmac":
        X = data.real(name)[0]
        compare_method("transform", *pca(f"{name}, ", X, 10, [*ITERATIVE, "full"], None), X)


def pca_sparse():
    pca("sparse, ", data.sparse_regression(50_000, 20_000, 2_000_000, 1)[0], 10, ["arpack"], 1)


def lda(n, d):
    X, y = data.classification(n, d, 10, 10)
    ours, solvers = LinearDiscriminantAnalysis(), ["svd", "lsqr", "eigen"]
    peers = list(map(TheirLDA, solvers))
    seconds, *times = race_fits([ours, *peers], X, y)
    found, expected = (model.predict_proba(X[:99]) for model in (ours, peers[0]))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    best = f"scikit-learn {solvers[np.argmin(times)]}"
    row(f"LDA, {n:,} × {d}, 10 classes", seconds, best, min(times), 2, (X.nbytes, n * d * d))
    row("The same", seconds, "scikit-learn's default", times[0], 10)
    for method in "predict", "transform":
        compare_method(method, ours, peers[0], X)


TABLES = {
    "PCA and LDA": {
        "pca skinny": partial(pca_dense, 2_000_000, 20, 5, TALL, 2),
        "pca wide": partial(pca_dense, 500, 20_000, 10, ITERATIVE, 2),
        "pca big": partial(pca_dense, 10_000, 4000, 20, ITERATIVE, 2),
        "pca square": partial(pca_dense, 8000, 3500, 20, ITERATIVE, 2),
        "pca tall": partial(pca_dense, 60_000, 784, 50, TALL, 1),
        "pca single": pca_single_precision,
        "pca real": pca_real,
        "pca sparse": pca_sparse,
        "discriminant skinny": partial(lda, 2_000_000, 20),
        "discriminant middle": partial(lda, 200_000, 200),
        "discriminant tall": partial(lda, 60_000, 784),
    }
}

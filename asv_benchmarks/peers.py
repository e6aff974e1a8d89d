"""Print fastdimred beside its peers: python asv_benchmarks/peers.py [words of the jobs to run]

Each row is one run: the best of a few fits on each side, with the answers compared.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import abess
import mlxtend.feature_selection as mlx
import numpy as np
from benchmarks import data
from benchmarks.selection import COLD_START
from fastcan import FastCan
from sklearn import decomposition, discriminant_analysis, feature_selection
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    OrthogonalMatchingPursuit,
)
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

from fastdimred import PCA, ExhaustiveFeatureSelector, LinearDiscriminantAnalysis
from fastdimred import SequentialFeatureSelector as Selector

TheirLDA = discriminant_analysis.LinearDiscriminantAnalysis
FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


def best_time(call, budget=1.5):
    """The best of as many calls as fit in the budget; at least three, unless they are slow."""
    time.sleep(0.3)  # until the other side's idle threads stop spinning
    times = []
    while sum(times) < budget or (len(times) < 3 and sum(times) < 4 * budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def fit_time(model, *arguments):
    if type(model).__module__ == "fastdimred":
        model.fit(*arguments)  # compile
    return best_time(lambda: model.fit(*arguments))


def row(job, ours, peer, theirs, target):
    ratio = theirs / ours
    shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    verdict = "" if target is None else f"{target:,.3g}×".replace("e+03", ",000")
    verdict += " **missed**" * (target is not None and ratio < target)
    print(f"| {job} | {ours:.3g} | {peer} | {theirs:.3g} | {shown}× | {verdict} |", flush=True)


def shape(n, d, k):
    return f"{n:,} × {d:,} → {k}"


def check_score(selector, estimator, X, y):
    refitted = cross_val_score(estimator, selector.transform(X), y).mean()
    np.testing.assert_allclose(selector.score_, refitted, atol=2e-3 if y.dtype == int else 1e-9)


def against_scikit_learn(job, model, n, d, k, target, **options):
    X, y, _ = data.regression(n, d, k)
    ours = Selector(model, n_features_to_select=k, **options)
    theirs = feature_selection.SequentialFeatureSelector(model, n_features_to_select=k, **options)
    times = fit_time(ours, X, y), fit_time(theirs, X, y)
    assert (ours.support_ == theirs.support_).all()
    row(f"{job}, {shape(n, d, k)}", times[0], "scikit-learn", times[1], target)
    return times[1]


def forward_small():
    theirs = against_scikit_learn("Forward", LinearRegression(), 1000, 100, 10, 2000)
    with tempfile.TemporaryDirectory() as cache:
        for state, target in ("empty", 1), ("warm", 10):
            script = "\n".join([COLD_START[1], "import time; start = time.perf_counter()"])
            script += f"\n{COLD_START[0]}\nprint(time.perf_counter() - start)"
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            ours = float(subprocess.check_output([sys.executable, "-c", script], env=environment))
            row(
                f"The same in a new process, {state} JIT cache",
                ours,
                "scikit-learn",
                theirs,
                target,
            )


def forward_large(n, d, k):
    X, y, _ = data.regression(n, d, k)
    ours = Selector(LinearRegression(), n_features_to_select=k)
    peers = {
        "OMP": OrthogonalMatchingPursuit(n_nonzero_coefs=k),
        "abess": abess.LinearRegression(support_size=[k], thread=0),
        "fastcan": FastCan(k, verbose=0),
    }
    seconds, times = fit_time(ours, X, y), {name: fit_time(p, X, y) for name, p in peers.items()}
    check_score(ours, LinearRegression(), X, y)
    row(f"Forward, {shape(n, d, k)}", seconds, min(times, key=times.get), min(times.values()), 2)


def nested():
    X, y, _ = data.regression(10_000, 2000, 50)
    ours = Selector(LinearRegression())
    seconds = fit_time(ours, X, y)
    fixed = fit_time(
        Selector(LinearRegression(), n_features_to_select=ours.n_features_to_select_), X, y
    )
    row(
        f"Nested size, {shape(10_000, 2000, ours.n_features_to_select_)}",
        seconds,
        "our fixed size",
        fixed,
        1 / 8,
    )


def backward():
    against_scikit_learn("Backward", LinearRegression(), 1000, 40, 10, 2000, direction="backward")
    X, y, _ = data.regression(5000, 1000, 20)
    ours = Selector(LinearRegression(), n_features_to_select=20, direction="backward")
    times = fit_time(ours, X, y), fit_time(LinearRegression(), X, y)
    check_score(ours, LinearRegression(), X, y)
    row(f"Backward, {shape(5000, 1000, 20)}", times[0], "one LinearRegression fit", times[1], 1 / 3)


def backtracking():
    X, y, _ = data.regression(1000, 60, 10)
    theirs = mlx.SequentialFeatureSelector(LinearRegression(), 10, floating=True)
    seconds = fit_time(theirs, X, y)
    for job, options, target in [
        ("Floating", {"floating": True}, 1000),
        ("Stepwise", {"direction": "both"}, None),
        ("Plus 2, minus 1", {"plus_minus": (2, 1)}, None),
    ]:
        ours = Selector(LinearRegression(), n_features_to_select=10, **options)
        row(
            f"{job}, {shape(1000, 60, 10)}",
            fit_time(ours, X, y),
            "mlxtend, floating",
            seconds,
            target,
        )
        assert ours.score_ >= theirs.k_score_ - 1e-9


def extrapolated(estimator, X, y, width, candidates):
    """scikit-learn's time for so many candidates of this width, from a few of them."""
    return candidates * best_time(lambda: cross_val_score(estimator, X[:, :width], y))


def pairs():
    X, y, _ = data.regression(1000, 1000, 10)
    ours = Selector(LinearRegression(), n_features_to_select=10, features_per_step=2)
    seconds, count = fit_time(ours, X, y), sum(d * (d - 1) // 2 for d in range(1000, 990, -2))
    check_score(ours, LinearRegression(), X, y)
    theirs = extrapolated(LinearRegression(), X, y, 6, count)
    row(f"Pairs, {shape(1000, 1000, 10)}", seconds, "refitting, extrapolated", theirs, None)


LEAPS = """
data <- as.matrix(read.table(commandArgs(TRUE)[1]))
time <- system.time(fit <- leaps::regsubsets(data[, -1], data[, 1], nvmax = 35, really.big = TRUE))
cat(time[["elapsed"]], format(summary(fit)$rss, digits = 15))
"""


def exhaustive_rss():
    X, y, _ = data.regression(1000, 35, 17)
    ours = ExhaustiveFeatureSelector(criterion="rss", n_features_to_select=(1, 35))
    seconds = fit_time(ours, X, y)
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, np.column_stack([y, X]))
        theirs, *rss = map(
            float, subprocess.check_output(["Rscript", "-e", LEAPS, file.name]).split()
        )
    np.testing.assert_allclose([step.score for step in ours.subsets_.values()], rss, rtol=1e-9)
    row("Exhaustive RSS, every size, 1,000 × 35", seconds, "R leaps", theirs, 250)


def exhaustive_validated():
    X, y, _ = data.regression(1000, 12, 6)
    theirs = mlx.ExhaustiveFeatureSelector(
        LinearRegression(), 1, 12, print_progress=False, scoring="r2"
    )
    ours = ExhaustiveFeatureSelector(LinearRegression(), tol=0)
    times = fit_time(ours, X, y), fit_time(theirs, X, y)
    assert tuple(ours.get_support(indices=True)) == theirs.best_idx_
    row("Exhaustive 5-fold, every size, 1,000 × 12", times[0], "mlxtend", times[1], 2000)
    seconds = fit_time(ExhaustiveFeatureSelector(LinearRegression()), X, y)
    row(
        "The same with our default nested size: six searches",
        seconds,
        "mlxtend, one search",
        times[1],
        None,
    )


def exhaustive_large():
    X, y, _ = data.regression(1000, 23, 9)
    seconds = fit_time(ExhaustiveFeatureSelector(LinearRegression(), n_features_to_select=9), X, y)
    theirs = extrapolated(LinearRegression(), X, y, 9, 817_190)
    row(
        f"817,190 subsets, 5-fold, {shape(1000, 23, 9)}",
        seconds,
        "refitting, extrapolated",
        theirs,
        None,
    )
    X, y, _ = data.regression(1000, 100, 50)
    ours, stepwise = (
        ExhaustiveFeatureSelector(criterion="bic"),
        Selector(criterion="bic", direction="both"),
    )
    times = fit_time(ours, X, y), fit_time(stepwise, X, y)
    assert ours.score_ <= stepwise.score_ + 1e-9
    row("Proven best BIC, 1,000 × 100, half true", times[0], "our stepwise", times[1], None)


def growth():
    ours = Selector(LinearRegression(), n_features_to_select=20)

    def cost(n, d):
        X, y, _ = data.regression(n, d, 20)
        return fit_time(ours, X, y), peak_bytes(ours, X, y)

    base = cost(5000, 2000)
    for name, larger in ("rows", cost(50_000, 2000)), ("columns", cost(5000, 20_000)):
        memory = f"{larger[1] / base[1]:.1f}× the memory"
        job = f"Ten times the {name} of {shape(5000, 2000, 20)}, {memory}"
        row(job, larger[0], "ours on the smaller", base[0], 1 / 12)
    X, y = data.classification(2000, 500, 10, 2)
    for model in KNeighborsClassifier(), LogisticRegression():
        times = [fit_time(Selector(model, n_features_to_select=10, n_jobs=j), X, y) for j in (2, 1)]
        row(f"Two cores, {type(model).__name__}", times[0], "ours on one", times[1], 1.6)


def classifier(name, model, n, d, classes, target):
    X, y = data.classification(n, d, 10, classes)
    ours = Selector(model, n_features_to_select=10)
    seconds = fit_time(ours, X, y)
    check_score(ours, model, X, y)
    theirs = sum(extrapolated(model, X, y, width, 5 * (d - width)) for width in (3, 8))
    row(
        f"Forward {name}, {shape(n, d, 10)}, {classes} classes",
        seconds,
        "scikit-learn, extrapolated",
        theirs,
        target,
    )


def other_estimator():
    for n_jobs in None, 2:
        model = DecisionTreeRegressor(max_depth=4, random_state=0)
        against_scikit_learn(f"Forward tree, n_jobs={n_jobs}", model, 1000, 30, 5, 1, n_jobs=n_jobs)


def pca(job, X, k, solvers, target):
    ours = PCA(k)
    seconds = fit_time(ours, X)
    times = {solver: fit_time(decomposition.PCA(k, svd_solver=solver), X) for solver in solvers}
    exact = decomposition.PCA(k, svd_solver="arpack").fit(X.astype(float))
    np.testing.assert_allclose(ours.explained_variance_, exact.explained_variance_, rtol=1e-10)
    best = min(times, key=times.get)
    row(f"PCA, {job}, {shape(*X.shape, k)}", seconds, f"scikit-learn {best}", times[best], target)
    return ours, exact


def pca_dense(job, n, d, k, solvers, target):
    X = data.factors(n, d)
    ours, theirs = pca(job, X, k, solvers, target)
    times = [best_time(partial(model.transform, X)) for model in (ours, theirs)]
    row("Its `transform`", times[0], "scikit-learn", times[1], 1)
    X = X.astype(np.float32)
    exact, peer = (
        PCA(k).fit(X.astype(float)).explained_variance_,
        decomposition.PCA(k, svd_solver=solvers[0]),
    )
    times = fit_time(ours, X), fit_time(peer, X)
    errors = [f"{abs(model.explained_variance_ / exact - 1).max():.0e}" for model in (ours, peer)]
    row(
        f"Its fit in float32, error {errors[0]}",
        times[0],
        f"{solvers[0]}, error {errors[1]}",
        times[1],
        None,
    )


def pca_images():
    X = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16).reshape(-1, 784)
    pca("Fashion-MNIST uint8", X, 50, ["covariance_eigh"], 1.5)


def pca_sparse():
    pca("sparse", data.sparse_regression(50_000, 20_000, 2_000_000, 1)[0], 10, ["arpack"], 1)


def lda(n, d):
    X, y = data.classification(n, d, 10, 10)
    ours, peers = LinearDiscriminantAnalysis(), {s: TheirLDA(s) for s in ("svd", "lsqr", "eigen")}
    seconds, times = fit_time(ours, X, y), {name: fit_time(p, X, y) for name, p in peers.items()}
    np.testing.assert_allclose(
        ours.predict_proba(X[:99]), peers["svd"].predict_proba(X[:99]), atol=1e-9
    )
    best = min(times, key=times.get)
    row(f"LDA, {n:,} × {d}, 10 classes", seconds, "scikit-learn default", times["svd"], 10)
    row("The same", seconds, f"scikit-learn {best}", times[best], 2)
    for method in "predict", "transform":
        times = [best_time(partial(getattr(model, method), X)) for model in (ours, peers["svd"])]
        row(f"Its `{method}`", times[0], "scikit-learn", times[1], 1)


def peak_bytes(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def peak_gigabytes(model, X, y):
    return f"{peak_bytes(model, X, y) / 1e9:.2f} GB added"


def forward_sparse():
    X, y, true = data.sparse_regression(100_000, 200_000, 10**7, 50)
    ours = Selector(LinearRegression(), n_features_to_select=50)
    seconds, memory = fit_time(ours, X, y), peak_gigabytes(ours, X, y)
    assert ours.support_[true].all()
    theirs = extrapolated(LinearRegression(), X.tocsc(), y, 25, 50 * 200_000)
    row(
        f"Forward, sparse, {shape(*X.shape, 50)}, {memory}",
        seconds,
        "refitting, extrapolated",
        theirs,
        None,
    )


def forward_mapped():
    ours = Selector(LinearRegression(), n_features_to_select=30)
    with tempfile.TemporaryDirectory() as folder:
        X, y, true = data.genotypes(f"{folder}/X.npy", 2000, 500_000, 30)
        seconds, memory = fit_time(ours, X, y), peak_gigabytes(ours, X, y)
        assert ours.support_[true].all()
        dense = fit_time(ours, np.array(X, float), y)
    row(
        f"Forward, int8 map, {shape(*X.shape, 30)}, {memory}",
        seconds,
        "ours on float64 in memory",
        dense,
        1,
    )


ITERATIVE = ["randomized", "arpack"]
JOBS = {
    "forward small": forward_small,
    "forward square": partial(forward_large, 10_000, 2000, 50),
    "forward wide": partial(forward_large, 500, 20_000, 30),
    "forward tall": partial(forward_large, 200_000, 200, 30),
    "forward big": partial(forward_large, 5000, 10_000, 100),
    "nested": nested,
    "backward": backward,
    "backtracking": backtracking,
    "pairs": pairs,
    "exhaustive rss": exhaustive_rss,
    "exhaustive validated": exhaustive_validated,
    "exhaustive large": exhaustive_large,
    "classifier lda two": partial(classifier, "LDA", TheirLDA(), 2000, 500, 2, 2000),
    "classifier lda ten": partial(classifier, "LDA", TheirLDA(), 5000, 1000, 10, 1000),
    "classifier neighbors": partial(
        classifier, "5 neighbours", KNeighborsClassifier(), 2000, 500, 2, 40
    ),
    "classifier logistic": partial(classifier, "logistic", LogisticRegression(), 2000, 500, 2, 40),
    "other": other_estimator,
    "growth": growth,
    "storage sparse": forward_sparse,
    "storage mapped": forward_mapped,
    "pca skinny": partial(pca_dense, "skinny", 2_000_000, 20, 5, ["covariance_eigh"], 2),
    "pca wide": partial(pca_dense, "wide", 500, 20_000, 10, ITERATIVE, 2),
    "pca big": partial(pca_dense, "big", 10_000, 4000, 20, ITERATIVE, 2),
    "pca tall": partial(pca_dense, "tall", 60_000, 784, 50, ["covariance_eigh"], 1),
    "pca images": pca_images,
    "pca sparse": pca_sparse,
    "discriminant skinny": partial(lda, 2_000_000, 20),
    "discriminant middle": partial(lda, 200_000, 200),
    "discriminant tall": partial(lda, 60_000, 784),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    print("| Job | Ours, s | Peer | Peer, s | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    for name, job in JOBS.items():
        if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
            job()

"""The defaults on real data, beside the lasso, abess and SelectKBest."""

import subprocess
import tempfile
import time
from pathlib import Path

import abess
import matplotlib.pyplot as plt
import numpy as np
from benchmarks.data import SHARED
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from fastdimred import SequentialFeatureSelector, SubsetClassifier, SubsetRegressor

HERE = Path(__file__).parent
REGRESSION = "riboflavin", "gasoline", "hitters", "prostate", "ames"
CLASSIFICATION = "colon", "leukemia", "glioma", "sonar", "alzheimer", "yale", "pcmac"
# The rule was developed on the other data sets, with seeds 1 and 2.
SET_ASIDE = "gasoline", "prostate", "leukemia", "alzheimer"
SCORE, FEATURES, SECONDS, LOG_LOSS = range(4)


def problems(name, seed, n_repeats=2):
    """Training X and y, then test X and y: standardised on the first, without constant columns."""
    data = np.load(SHARED / f"{name}.npz")
    X, y = data["X"].astype(float), data["y"]
    splitter = RepeatedKFold if name in REGRESSION else RepeatedStratifiedKFold
    for train, test in splitter(n_splits=5, n_repeats=n_repeats, random_state=seed).split(X, y):
        Z = X[:, np.ptp(X[train], axis=0) > 0]
        Z = np.ascontiguousarray((Z - Z[train].mean(axis=0)) / Z[train].std(axis=0))
        yield Z[train], y[train], Z[test], y[test]


def measure(predicted, y, truth, n_features, seconds):
    """From predicted values, or class probabilities."""
    if predicted.ndim == 1:
        r2 = 1 - np.mean((predicted - truth) ** 2) / np.mean((y.mean() - truth) ** 2)
        return r2, n_features, seconds, np.nan
    predicted = np.nan_to_num(predicted, nan=1.0)  # the odds of abess overflow
    loss = log_loss(truth, predicted / predicted.sum(axis=1)[:, None], labels=np.unique(y))
    return np.mean(predicted.argmax(axis=1) == truth), n_features, seconds, loss


def run(model, problem, count):
    X, y, test, truth = problem
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    predict = model.predict if y.dtype.kind == "f" else model.predict_proba
    return measure(predict(test), y, truth, count(model), seconds)


def family_of(y):
    return "gaussian" if y.dtype.kind == "f" else "binomial" if y.max() == 1 else "multinomial"


def lasso(cases):
    with tempfile.NamedTemporaryFile() as file:
        for X, y, test, _ in cases:
            for values in [len(X), *test.shape], X, y, test:
                file.write(np.asarray(values, float).tobytes())
        file.flush()
        command = ["Rscript", HERE / "glmnet.R", file.name, family_of(y)]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    for line, (_, y, test, truth) in zip(lines, cases, strict=True):
        seconds, count, *predicted = map(float, line.split())
        yield measure(np.reshape(predicted, (-1, len(test))).T.squeeze(), y, truth, count, seconds)


def _selected(pipeline):
    return pipeline[0].get_support().sum()


def _nonzero(model):
    return np.count_nonzero(model.coef_.reshape(len(model.coef_), -1).any(axis=1))


def compare(name, seed, with_abess):
    """Method → (splits, 4)."""
    cases = list(problems(name, seed))
    family = family_of(cases[0][1])
    if family == "gaussian":
        ours, plain, test, ridge = (
            SubsetRegressor(),
            LinearRegression,
            f_regression,
            RidgeCV(np.logspace(-3, 4, 15)),
        )
    else:
        ours, plain, test, ridge = (
            SubsetClassifier(),
            LinearDiscriminantAnalysis,
            f_classif,
            LogisticRegression(max_iter=1000),
        )
    selector = make_pipeline(SequentialFeatureSelector(plain()), plain())
    for model in ours, selector:  # compile
        model.fit(*cases[0][:2])
    found = {"Subset": [run(ours, case, lambda m: m.support_.sum()) for case in cases]}
    found["Selector"] = [run(selector, case, _selected) for case in cases]
    found["Lasso"] = list(lasso(cases))
    found["SelectKBest"] = [
        run(make_pipeline(SelectKBest(test, k=row[FEATURES]), ridge), case, _selected)
        for case, row in zip(cases, found["Subset"], strict=True)
    ]
    if with_abess:
        kinds = {"gaussian": abess.LinearRegression, "binomial": abess.LogisticRegression}
        peer = kinds.get(family, abess.MultinomialRegression)(thread=0)
        found["abess"] = [run(peer, case, _nonzero) for case in cases]
    return {method: np.array(rows, float) for method, rows in found.items()}


def table(seeds, with_abess):
    """Print the means over these seeds, and return them as data set → method → means."""
    results = {}
    for name in REGRESSION + CLASSIFICATION:
        runs = [compare(name, seed, with_abess) for seed in seeds]
        means = {m: np.vstack([each[m] for each in runs]).mean(axis=0) for m in runs[0]}
        if not results:
            print(f"| Data | {' | '.join(means)} | Log loss |")
            print("|---" * (len(means) + 2) + "|")
        results[name], ours, theirs = means, means["Subset"], means["Lasso"]
        cells = [f"{row[SCORE]:.3f} ({row[FEATURES]:.0f})" for row in means.values()]
        cells.append("" if name in REGRESSION else f"{ours[LOG_LOSS]:.2f} / {theirs[LOG_LOSS]:.2f}")
        print(f"| {name}{' †' * (name in SET_ASIDE)} | {' | '.join(cells)} |", flush=True)
    developed = [name for name in results if name not in SET_ASIDE]
    for label, names in ("Mean", results), ("Set aside †", SET_ASIDE), ("The others", developed):
        rows = {m: np.array([results[name][m] for name in names]) for m in means}
        ratios = {m: np.exp(np.log(rows[m] / rows["Lasso"]).mean(axis=0)) for m in rows}
        cells = [f"{rows[m][:, SCORE].mean():.3f} ({ratios[m][FEATURES]:.2f}×)" for m in rows]
        print(f"| **{label}** | {' | '.join(cells)} | |")
    return results


def madelon():
    model = KNeighborsClassifier()
    pipeline = make_pipeline(SequentialFeatureSelector(model), model)
    rows = [run(pipeline, case, _selected) for case in problems("madelon", 0, n_repeats=1)]
    print(
        "madelon, neighbours: accuracy {:.3f}, {:.0f} features, {:.0f} s".format(*np.mean(rows, 0))
    )


def chart(results, path):
    figure, axes = plt.subplots(3, 4, figsize=(10, 6.5), layout="constrained")
    for ax, (name, means) in zip(axes.flat, results.items(), strict=True):
        for (method, row), marker in zip(means.items(), "*osv^", strict=False):
            size = 13 if method == "Subset" else 6
            ax.plot(row[FEATURES], row[SCORE], marker, markersize=size, label=method)
        ax.set_title(name, fontsize=10)
        ax.margins(0.15)
        ax.set_xlim(left=0)
    figure.supxlabel("features selected")
    figure.supylabel("held-out R² or accuracy")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=len(means))
    figure.savefig(path, dpi=90)

"""Print the default size beside abess, LassoCV and the threshold rule."""

import warnings
from functools import partial

import abess
import numpy as np
from benchmarks.quality import CELLS, assess, selected
from joblib import Parallel, delayed
from scipy.stats import sem
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LassoCV, LinearRegression

from fastdimred import SequentialFeatureSelector


def fitted(model, X, y):
    return model.fit(X, y).coef_ != 0, model.predict


METHODS = {
    "fastdimred": selected,
    "abess": lambda X, y: fitted(abess.LinearRegression(), X, y),
    "LassoCV": partial(fitted, LassoCV(alphas=30, eps=0.01)),
    "`tol=1e-4`": partial(selected, tol=1e-4),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"| n × d, k | ρ | SNR | Seeds | {' | '.join(METHODS)} | Over abess |\n|{'---|' * 9}")
    ratios = []
    for cell, seeds in CELLS.items():
        n, d, k, correlation, snr = cell
        results = Parallel(-1)(delayed(assess)(method, cell) for method in METHODS.values())
        means = [result.mean(axis=0) for result in results]
        entries = " | ".join("{:.1f} / {:.1f} / {:.2f}".format(*mean) for mean in means)
        ratio, shape = means[0][2] / means[1][2], f"{n:,} × {d:,}, {k if snr else 0}"
        error = sem(results[0][:, 2] - ratio * results[1][:, 2]) / means[1][2]
        over = f"{ratio:.2f} ± {error:.2f}"
        print(f"| {shape} | {correlation} | {snr} | {seeds} | {entries} | {over} |", flush=True)
        ratios += [ratio] * bool(snr)
    print(
        f"\nWith signal, test error over abess's: mean {np.mean(ratios):.2f}, worst "
        f"{max(ratios):.2f}."
    )
    for model in LinearRegression(), LinearDiscriminantAnalysis():
        results = []
        for seed in range(40):
            X = np.random.default_rng(seed).standard_normal((100, 1000))
            selector = SequentialFeatureSelector(model).fit(X, np.arange(100) % 2)
            size = selector.n_features_to_select_
            results.append([size, selector.nested_scores_[size].mean(), selector.score_])
        print(
            f"Noise, {model}:",
            "{:.2f} features, nested score {:.2f}, score_ {:.2f}.".format(*np.mean(results, 0)),
        )

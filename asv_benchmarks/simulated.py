"""The defaults on simulated data, beside abess, LassoCV and the threshold rule."""

from functools import partial

import abess
import numpy as np
from benchmarks.quality import CELLS, assess, fitted, selected
from joblib import Parallel, delayed
from scipy.stats import sem
from sklearn.linear_model import LassoCV

from fastdimred import SubsetRegressor

METHODS = {
    "Subset": partial(fitted, SubsetRegressor()),
    "Selector": selected,
    "abess": partial(fitted, abess.LinearRegression()),
    "LassoCV": partial(fitted, LassoCV(alphas=30, eps=0.01)),
    "`tol=1e-4`": partial(selected, tol=1e-4),
}


def table():
    print(f"| n × d, k | ρ | SNR | Seeds | {' | '.join(METHODS)} | Over abess |\n|{'---|' * 10}")
    ratios = []
    for cell, seeds in CELLS.items():
        n, d, k, correlation, snr = cell
        results = Parallel(-1)(delayed(assess)(method, cell) for method in METHODS.values())
        entries = ["{:.1f} / {:.1f} / {:.2f}".format(*each.mean(axis=0)) for each in results]
        *ours, theirs = (each[:, 2] for each in results[:3])
        ratio = np.mean(ours, axis=1) / theirs.mean()
        error = sem(ours - ratio[:, None] * theirs, axis=1).max() / theirs.mean()
        cells = [f"{n:,} × {d:,}, {k if snr else 0}", correlation, snr, seeds, *entries]
        print(
            "|",
            *(f"{each} |" for each in cells),
            f"{ratio[0]:.2f}, {ratio[1]:.2f} ± {error:.2f} |",
            flush=True,
        )
        ratios += [ratio] * bool(snr)
    print(
        "\nWith signal, over abess: mean",
        np.mean(ratios, 0).round(2),
        "worst",
        np.max(ratios, 0).round(2),
    )

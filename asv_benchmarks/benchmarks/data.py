"""Generated and real data for the benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, sparse

SHARED = Path(__file__).parents[3] / "shared" / "data"
# Spectra, genes, images, houses and words; and how many features to select.
REAL_SIZES = {
    "gasoline": 10, "riboflavin": 10, "leukemia": 10, "colon": 20, "glioma": 20, "yale": 30,
    "orl": 50, "madelon": 20, "ames": 50, "pcmac": 50,
}  # fmt: skip
DISCRETE = "leukemia", "colon", "ames", "pcmac"  # they have copies among their columns


def _shared(name):
    if not SHARED.is_dir():
        raise NotImplementedError("the real data sets are absent")  # asv then skips
    return SHARED / name


def real(name):
    """Standardised X, and y as numbers. The rows are shuffled, since many come sorted by class."""
    stored = np.load(_shared(f"{name}.npz"))
    rows = np.random.default_rng(0).permutation(len(stored["y"]))
    X = stored["X"][rows].astype(float)
    X = X[:, np.ptp(X, axis=0) > 0]
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0)), stored["y"][rows] * 1.0


def correlated(n, d, rng, correlation=0.5):
    """Gaussian columns, each correlated with its neighbour."""
    noise = rng.standard_normal((n, d))
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


def regression(n, d, k, seed=0, correlation=0.5, snr=3.0, unequal=False):
    """X, y and the k true columns, whose coefficients are ±1 or normal. With snr=0, y is noise."""
    rng = np.random.default_rng(seed)
    X, true = correlated(n, d, rng, correlation), rng.choice(d, k, replace=False)
    coefficients = rng.standard_normal(k) if unequal else rng.choice([-1.0, 1.0], k)
    mean, noise = X[:, true] @ coefficients, rng.standard_normal(n)
    return X, mean + noise * mean.std() / np.sqrt(snr) if snr else noise, true


def classification(n, d, k, classes, seed=0):
    """X and y; the class means differ in k columns."""
    rng = np.random.default_rng(seed)
    X, y = correlated(n, d, rng), rng.integers(classes, size=n)
    X[:, rng.choice(d, k, replace=False)] += 0.5 * rng.standard_normal((classes, k))[y]
    return X, y


def survival(n, d, k, seed=0):
    """X, and (time, event) with about a third censored. The log hazard has a spread of 1.5."""
    rng = np.random.default_rng(seed)
    X = correlated(n, d, rng)
    eta = X[:, rng.choice(d, k, replace=False)] @ (
        rng.choice([-1, 1], k) * rng.uniform(0.5, 1.5, k)
    )
    failure, end = rng.exponential(np.exp(-1.5 * eta / eta.std())), rng.exponential(3, n)
    return X, np.c_[np.minimum(failure, end), failure < end]


def factors(n, d, seed=0):
    """200 factors whose scales fall as rank^−0.7, plus noise."""
    rng = np.random.default_rng(seed)
    loadings = rng.standard_normal((200, d)) * np.arange(1, 201)[:, None] ** -0.7
    X = 0.1 * rng.standard_normal((n, d))
    for start in range(0, n, 50_000):
        block = X[start : start + 50_000]
        block += rng.standard_normal((len(block), 200)) @ loadings
    return X


def sparse_regression(n, d, nonzeros, k, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, d), density=nonzeros / n / d, format="csr", rng=rng)
    true = rng.choice(d, k, replace=False)
    return X, X[:, true].sum(axis=1) + 0.05 * rng.standard_normal(n), true


def genotypes(path, n, d, k, seed=0):
    """An int8 memory map at `path`, y and the true columns."""
    rng = np.random.default_rng(seed)
    X = np.lib.format.open_memmap(path, "w+", np.int8, (n, d))
    for row in X:
        row[:] = rng.integers(3, size=d, dtype=np.int8)
    true = rng.choice(d, k, replace=False)
    y = X[:, true].sum(axis=1) + rng.standard_normal(n)
    X.flush()
    return np.load(path, mmap_mode="r"), y, true


def table(name, target):
    """A raw table without its target, and the target."""
    X = pd.read_csv(_shared(f"tables/{name}.csv"), keep_default_na=False, na_values=[""])
    return X.drop(columns=target), X[target]


def precoded(X):
    """Dummies and medians, and the factors as groups."""
    numbers = X.select_dtypes("number")
    dummies = {
        name: pd.get_dummies(X[name], name, drop_first=True, dtype=float)
        for name in X.columns.difference(numbers.columns)
    }
    groups = {name: list(each.columns) for name, each in dummies.items()}
    return pd.concat([numbers.fillna(numbers.median()), *dummies.values()], axis=1), groups

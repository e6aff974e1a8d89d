"""Slow, obvious oracles. Nothing here comes from the package."""

from functools import cache
from itertools import combinations
from math import comb, log

import numpy as np
from sklearn import metrics
from sklearn.base import clone


def regression_data(n, d, k, seed=0, correlation=0.5, snr=3.0, targets=None):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    for j in range(1, d):
        X[:, j] = correlation * X[:, j - 1] + (1 - correlation**2) ** 0.5 * X[:, j]
    true = rng.choice(d, k, replace=False)
    shape = (k,) if targets is None else (k, targets)
    signal = X[:, true] @ (rng.choice([-1, 1], shape) * rng.uniform(1, 2, shape))
    return X, signal + rng.normal(size=signal.shape) * signal.std() / snr**0.5


def class_data(n, d, classes, seed=0, separation=1.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    means = rng.normal(size=(classes, d)) * (rng.random(d) < 0.5) * separation
    return rng.normal(size=(n, d)) + 0.3 * rng.normal(size=(n, 1)) + means[y], y


def least_squares(X, y, weights, X_new, intercept=True, penalty=None):
    """Predictions and rank, by Gram-Schmidt in extended precision.

    A column that earlier ones span gets no coefficient, as in R.
    """
    X, X_new, y = (np.array(a, np.longdouble) for a in (X, X_new, y.reshape(len(y), -1)))
    weights, level = weights.astype(np.longdouble), 0
    if intercept:
        X_new, X = X_new - X[0], X - X[0]
        mean, level = weights @ X / weights.sum(), weights @ y / weights.sum()
        X, X_new, y = X - mean, X_new - mean, y - level
    root, k = np.sqrt(weights)[:, None], X.shape[1]
    extra = np.diag(np.sqrt(np.zeros(k) if penalty is None else penalty))
    columns, y = np.vstack([X * root, extra]), np.vstack([y * root, np.zeros((k, y.shape[1]))])
    basis, prediction = [], np.zeros((len(X_new), y.shape[1])) + level
    for column, new in zip(columns.T, X_new.T, strict=True):
        before = np.sqrt(column @ column)
        for q, q_new in basis * 2:
            share = q @ column
            column, new = column - share * q, new - share * q_new
        if (norm := np.sqrt(column @ column)) > 1e-12 * before:
            basis.append((column / norm, new / norm))
            share = basis[-1][0] @ y
            y, prediction = (
                y - np.outer(basis[-1][0], share),
                prediction + np.outer(new / norm, share),
            )
    return prediction, len(basis)


def regression_score(name, truth, prediction, weights):
    truth = truth.reshape(len(truth), -1)
    share, error = weights / weights.sum(), (truth - prediction).astype(float)
    mse = share @ error**2
    if name == "r2":
        return (1 - mse / (share @ (truth - share @ truth) ** 2)).mean()
    if name == "neg_mean_absolute_error":
        return -(share @ abs(error)).mean()
    return -(np.sqrt(mse) if "root" in name else mse).mean()


def validated_least_squares(
    X, y, splits, scoring="r2", weights=None, intercept=True, alpha=0.0, standardize=False
):
    """A function from columns to fold scores; None if a column is aliased in every split."""
    w = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    splits = [(train[w[train] > 0], test[w[test] > 0]) for train, test in splits]
    splits = [split for split in splits if len(split[1])]

    def fold_scores(columns):
        Z, parts, ranks = X[:, list(columns)], [], []
        for train, test in splits:
            penalty = np.full(Z.shape[1], float(alpha))
            if standardize:
                share = w[train] / w[train].sum()
                variance = share @ (Z[train] - share @ Z[train]) ** 2
                penalty *= np.where(np.ptp(Z[train], axis=0) > 0, variance, 1)
            prediction, rank = least_squares(
                Z[train], y[train], w[train], Z[test], intercept, penalty
            )
            parts.append((y[test], prediction, w[test]))
            ranks.append(rank)
        if all(len(test) == 1 for _, test in splits):
            parts = [[np.concatenate(part) for part in zip(*parts, strict=True)]]
        fold_scores.ranks[columns] = np.array(ranks)
        return np.array([regression_score(scoring, *part) for part in parts])

    fold_scores.ranks = {}
    return fold_scores


def criterion(X, y, name, weights=None):
    """A function from columns to the criterion, negated where lower is better."""
    w = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    n, d = w.sum(), X.shape[1]

    def fit(columns):
        Z = X[:, list(columns)]
        prediction, rank = least_squares(Z, y, w, Z)
        return float(w @ (y - prediction[:, 0]) ** 2), rank

    def fold_scores(columns):
        rss, k = fit(columns)
        fold_scores.ranks[columns] = np.array([k])
        if name == "cp":
            full, rank = fit(range(d))
            return -np.array([rss / (full / (n - rank - 1)) - n + 2 * (k + 1)])
        if name == "adjr2":
            return np.array([1 - (rss / (n - k - 1)) / (fit(())[0] / (n - 1))])
        fitness = n * log(rss / n)
        value = {
            "rss": rss,
            "aic": fitness + 2 * (k + 1),
            "bic": fitness + log(n) * (k + 1),
            "ebic": fitness + log(n) * (k + 1) + 2 * log(comb(d, k)),
        }
        return -np.array([value[name]])

    fold_scores.ranks = {}
    return fold_scores


def refitted(estimator, X, y, splits, scoring, weights=None):
    """A function from columns to the fold scores of a scikit-learn estimator."""
    scorer = metrics.check_scoring(estimator, scoring)

    def fold_scores(columns):
        Z, scores = X[:, list(columns)], []
        for train, test in splits:
            fit, score = {}, {}
            if weights is not None:
                steps = getattr(estimator, "named_steps", None)
                names = [f"{name}__sample_weight" for name in steps] if steps else ["sample_weight"]
                fit, score = dict.fromkeys(names, weights[train]), {"sample_weight": weights[test]}
            model = clone(estimator).fit(Z[train], y[train], **fit)
            scores.append(scorer(model, Z[test], y[test], **score))
        return np.array(scores)

    return fold_scores


def scatter(X, y, weights=None):
    """Within and between."""
    w = np.ones(len(X)) if weights is None else weights
    within, between = np.zeros((2, X.shape[1], X.shape[1]))
    for label in np.unique(y):
        rows, weight = X[y == label], w[y == label]
        mean = np.average(rows, 0, weight)
        within += (rows - mean).T @ ((rows - mean) * weight[:, None])
        between += weight.sum() * np.outer(mean - np.average(X, 0, w), mean - np.average(X, 0, w))
    return within, between


def separability(X, y, name, weights=None):
    def fold_scores(columns):
        within, between = scatter(X[:, list(columns)], y, weights)
        if name == "trace":
            return np.array([np.trace(np.linalg.solve(within, between))])
        return -np.array([np.linalg.det(within) / np.linalg.det(within + between)])

    return fold_scores


class Search:
    """The searches, straight from their definitions. A subset is a frozenset of units."""

    def __init__(self, fold_scores, units, include=(), exclude=(), start=()):
        self.fold_scores, self.units = cache(fold_scores), units
        self.ranks = getattr(fold_scores, "ranks", None)
        self.movable = [u for u in range(len(units)) if u not in include and u not in exclude]
        self.subset = frozenset(start) | frozenset(include)
        self.path, self.best = [], {len(self.subset): self.subset}

    def columns(self, subset):
        return tuple(sorted(column for unit in subset for column in self.units[unit]))

    def score(self, subset):
        return self.fold_scores(self.columns(subset)).mean()

    def gains(self, subset, other):
        return self.score(subset) - self.score(other) > 1e-10 * abs(self.score(other))

    def adds_rank(self, subset, unit):
        if self.ranks is None:
            return True
        self.score(subset), self.score(subset - {unit})
        return (self.ranks[self.columns(subset)] > self.ranks[self.columns(subset - {unit})]).any()

    def ranked(self, adding, size):
        pool = [unit for unit in self.movable if (unit in self.subset) != adding]
        moves = [frozenset(move) for move in combinations(pool, size)]
        moves = [
            m for m in moves if not adding or all(self.adds_rank(self.subset | m, u) for u in m)
        ]
        return sorted(
            (self.subset ^ m for m in moves), key=lambda s: -float(f"{self.score(s):.11e}")
        )

    def neighbour(self, adding, size):
        return next(iter(self.ranked(adding, size)), None)

    def is_record(self, subset):
        return len(subset) not in self.best or self.gains(subset, self.best[len(subset)])

    def go(self, subset):
        if self.is_record(subset):
            self.best[len(subset)] = subset
        self.subset = subset
        self.path.append(self.columns(subset))

    def plain(self, forward, size, step=1, floating=False, tol=None):
        while left := abs(size - len(self.subset)):
            subset = self.neighbour(forward, min(step, left))
            if subset is None or (
                tol is not None and self.score(subset) - self.score(self.subset) < tol
            ):
                break
            self.go(subset)
            while floating:
                subset = self.neighbour(not forward, step)
                if subset is None or len(subset) not in self.best or not self.is_record(subset):
                    break
                self.go(subset)

    def plus_minus(self, forward, size, ahead, back):
        while left := abs(size - len(self.subset)):
            made = 0
            while made < min(ahead, left + back) and self.neighbour(forward, 1) is not None:
                self.go(self.neighbour(forward, 1))
                made += 1
            for _ in range(min(back, made - 1)):
                self.go(self.neighbour(not forward, 1))

    def both(self):
        while True:
            options = [
                s for s in (self.neighbour(False, 1), self.neighbour(True, 1)) if s is not None
            ]
            if not options or not self.gains(max(options, key=self.score), self.subset):
                break
            self.go(max(options, key=self.score))


def left_out_lda(X, y, weights, priors, unbiased):
    """The probability of each row's class, from a fit to the other rows."""
    chances = np.zeros(len(y))
    for i in range(len(y)):
        w = weights * (np.arange(len(y)) != i)
        counts, Z = np.bincount(y, w), X[:, np.ptp(X[w > 0], axis=0) > 0]
        present = np.flatnonzero(counts)
        means = np.array([np.average(Z, 0, w * (y == c)) for c in present])
        residuals = (Z[w > 0] - means[present.searchsorted(y[w > 0])]) * np.sqrt(w[w > 0, None])
        whitened = np.linalg.solve(np.linalg.qr(residuals, mode="r").T, (Z[i] - means).T)
        scores = -(w.sum() - unbiased * len(present)) / 2 * (whitened**2).sum(axis=0)
        odds = np.exp(scores - scores.max()) * (counts if priors is None else priors)[present]
        chances[i] = odds[present == y[i]].sum() / odds.sum()
    return chances

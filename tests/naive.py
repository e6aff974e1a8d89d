"""Slow, obvious oracles. Nothing here comes from the package."""

from functools import cache, partial
from itertools import combinations
from math import comb, log

import numpy as np
from scipy.special import softmax
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.linear_model import Ridge
from sklearn.utils.validation import has_fit_parameter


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


def criterion(X, y, name, weights=None, excluded=()):
    """A function from columns to the criterion, negated where lower is better."""
    w = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    n, candidates = w.sum(), [j for j in range(X.shape[1]) if j not in excluded]

    def fit(columns):
        Z = X[:, list(columns)]
        prediction, rank = least_squares(Z, y, w, Z)
        return float(w @ (y - prediction[:, 0]) ** 2), rank

    def fold_scores(columns):
        rss, k = fit(columns)
        fold_scores.ranks[columns] = np.array([k])
        if name == "cp":
            full, rank = fit(candidates)
            return -np.array([rss / (full / (n - rank - 1)) - n + 2 * (k + 1)])
        if name == "adjr2":
            return np.array([1 - (rss / (n - k - 1)) / (fit(())[0] / (n - 1))])
        fitness = n * log(rss / n)
        value = {
            "rss": rss,
            "aic": fitness + 2 * (k + 1),
            "bic": fitness + log(n) * (k + 1),
            "ebic": fitness + log(n) * (k + 1) + 2 * log(comb(len(candidates), k)),
        }
        return -np.array([value[name]])

    fold_scores.ranks = {}
    return fold_scores


class LeastSquares(RegressorMixin, BaseEstimator):
    """LinearRegression without its cut-off, which drops the columns in small units."""

    def fit(self, X, y, sample_weight=None):
        self.data_ = X, y, np.ones(len(X)) if sample_weight is None else sample_weight
        return self

    def predict(self, X):
        return least_squares(*self.data_, X)[0].astype(float).reshape(-1, *self.data_[1].shape[1:])


class Logistic(ClassifierMixin, BaseEstimator):
    """LogisticRegression run to convergence in any units, by damped Newton steps."""

    def __init__(self, C=1.0):
        self.C = C

    def fit(self, X, y, sample_weight=None):
        self.classes_, w = np.unique(y), np.ones(len(X)) if sample_weight is None else sample_weight
        scale = np.append(1, 1 / np.sqrt(X.var(axis=0) + 1 / self.C))
        Z, truth = np.column_stack([np.ones(len(X)), X]) * scale, y[:, None] == self.classes_
        free = np.eye(len(self.classes_))[:, len(self.classes_) == 2 :]  # two classes, one logit
        penalty = np.append(0, scale[1:] ** 2 / self.C).repeat(free.shape[1])
        beta = np.zeros(len(penalty))
        for _ in range(100):
            p = softmax(Z @ beta.reshape(len(scale), -1) @ free.T, axis=1)
            gradient = ((Z.T * w) @ (p - truth) @ free).ravel() + penalty * beta
            curvature = free.T @ (p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])) @ free
            hessian = np.einsum("ij,ik,iab->jakb", Z * w[:, None], Z, curvature)
            hessian = hessian.reshape(len(beta), -1) + np.diag(penalty)
            step = np.linalg.lstsq(hessian, gradient, rcond=1e-13)[0]
            beta -= step / max(np.abs(step).max(), 1)
            if np.abs(step).max() < 1e-13:
                break
        self.weights_ = scale[:, None] * beta.reshape(len(scale), -1) @ free.T
        return self

    def _logits(self, X):
        return X @ self.weights_[1:] + self.weights_[0]

    def decision_function(self, X):
        return self._logits(X)[:, 1] if len(self.classes_) == 2 else self._logits(X)

    def predict_proba(self, X):
        return softmax(self._logits(X), axis=1)

    def predict(self, X):
        return self.classes_[self._logits(X).argmax(axis=1)]


_POOLED = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
    "f1_macro": partial(metrics.f1_score, average="macro"),
    "roc_auc": metrics.roc_auc_score,
    "neg_log_loss": metrics.log_loss,
    "r2": metrics.r2_score,
    "neg_mean_absolute_error": metrics.mean_absolute_error,
    "neg_root_mean_squared_error": metrics.root_mean_squared_error,
}


def refitted(estimator, X, y, splits, scoring, weights=None, pooled=False):
    """A function from columns to the fold scores of a scikit-learn estimator.

    Folds of one row, or all if `pooled`, give one score of their predictions together.
    """
    scorer = metrics.check_scoring(estimator, scoring)
    steps = getattr(estimator, "named_steps", None)
    weighs = [name for name in steps or () if has_fit_parameter(steps[name], "sample_weight")]
    names = [f"{name}__sample_weight" for name in weighs] if steps else ["sample_weight"]

    def weighing(rows, names=("sample_weight",)):
        return {} if weights is None else dict.fromkeys(names, weights[rows])

    def predict(model, Z):
        if scoring == "roc_auc" and hasattr(model, "decision_function"):
            return model.decision_function(Z)
        if scoring == "roc_auc":
            return model.predict_proba(Z)[:, 1]
        return model.predict_proba(Z) if scoring == "neg_log_loss" else model.predict(Z)

    def fold_scores(columns):
        Z = X[:, list(columns)]
        fits = [
            (clone(estimator).fit(Z[train], y[train], **weighing(train, names)), test)
            for train, test in splits
        ]
        if not (pooled or all(len(test) == 1 for _, test in splits)):
            return np.array([scorer(m, Z[test], y[test], **weighing(test)) for m, test in fits])
        rows = np.concatenate([test for _, test in splits])
        predicted = np.concatenate([predict(model, Z[test]) for model, test in fits])
        sign = -1 if scoring.startswith("neg_") else 1
        return sign * np.array([_POOLED[scoring](y[rows], predicted, **weighing(rows))])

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


def _guide_fit(X, Y, weights, strength):
    """Ridge on standardised columns: the scaler, the slopes and each target's penalised loss."""
    mean = np.average(X, 0, weights)
    spread = np.sqrt(np.average((X - mean) ** 2, 0, weights))
    Z, centred = (X - mean) / spread, Y - np.average(Y, 0, weights)
    penalty = strength * weights.sum()
    slopes = np.linalg.solve(
        Z.T * weights @ Z + penalty * np.eye(len(mean)), Z.T * weights @ centred
    )
    return (
        mean,
        spread,
        slopes,
        weights @ (centred - Z @ slopes) ** 2 + penalty * (slopes**2).sum(0),
    )


def guide(X, y, strength, weights=None, groups=()):
    """The linear guide's score of a subset. Integer or text y are classes."""
    weights, labels = np.ones(len(y)) if weights is None else weights, y.dtype.kind != "f"
    Y = (y[:, None] == np.unique(y)).astype(float) if labels else y.reshape(len(y), -1)
    total = _guide_fit(X[:, :0], Y, weights, strength)[3]

    def fold_scores(columns):
        losses = _guide_fit(X[:, list(columns)], Y, weights, strength)[3]
        loss = losses.sum() / total.sum() if labels else np.mean(losses / total)
        for group in (group for group in groups if group[0] in columns):
            C = np.atleast_2d(np.corrcoef(X[:, group].T))
            freedom = np.trace(np.linalg.solve(C + strength * np.eye(len(C)), C))
            loss *= np.exp(2 * (freedom - 1 / (1 + strength)) / len(y))
        return np.array([1 - loss])

    return fold_scores


def guide_predictions(X, y, strength, X_new):
    """Its ridge predictions, scaled about the mean by their slope on the training rows."""
    mean, spread, slopes, _ = _guide_fit(X, y[:, None], np.ones(len(y)), strength)
    fitted, new = (((rows - mean) / spread @ slopes)[:, 0] for rows in (X, X_new))
    return y.mean() + new * (fitted @ y / (fitted @ fitted) if fitted.any() else 0)


def validated_lda(X, y, X_new):
    """The class scores of the default LDA on crowded data, by inverting for each ridge in turn."""
    n, counts = len(X), np.bincount(y)
    means, freedom = np.array([X[y == c].mean(0) for c in range(len(counts))]), n - len(counts)
    within, centre = (X - means[y]).T @ (X - means[y]) / n, X.mean(0)
    between = (means - centre).T * counts @ (means - centre) / n
    for ridge in np.geomspace(1e-4, 1e4, 65):
        inverse = np.linalg.inv(within + ridge * np.diag(within.diagonal() + X.var(0) / freedom))
        used = np.trace(within @ inverse)
        delta = used / (freedom - used)
        spread = (1 + delta) ** 2 * np.trace(between @ inverse @ within @ inverse) * n / freedom
        if spread <= np.trace(between @ inverse) - (len(counts) - 1) * delta:
            break
    slopes = (means - centre) @ inverse
    return (X_new - centre) @ slopes.T - (slopes * (means - centre)).sum(1) / 2 + np.log(counts / n)


def neighbours(X, y, splits, k, by_distance=False, scaled=False):
    """A function from columns to each split's predictions. Of equidistant rows the earlier wins."""

    def predict(columns):
        found = []
        for train, test in splits:
            train, Z = np.sort(train), X[:, list(columns)]
            variances = Z[train].var(axis=0) if scaled else np.ones(Z.shape[1])
            squares = ((Z[test, None] - Z[train]) ** 2 / np.where(variances, variances, 1)).sum(2)
            digits, powers = np.frexp(squares)
            nearest = np.argsort(np.ldexp(digits.round(10), powers), axis=1, kind="stable")[:, :k]
            distances = np.sqrt(np.take_along_axis(squares, nearest, axis=1))
            weights = np.ones_like(distances)
            if by_distance:
                exact = distances[:, :1] == 0
                weights = np.where(exact, distances == 0, 1 / np.where(exact, 1, distances))
            found.append((weights * y[train][nearest]).sum(axis=1) / weights.sum(axis=1))
        return found

    return predict


class CodeAndImpute(TransformerMixin, BaseEstimator):
    """For a pandas frame: dummies against the first level, and medians in the gaps.

    Missing is the last level, and a level that the fit did not see has the mean of each dummy.
    """

    def fit(self, X, y=None):
        self.medians_ = X.select_dtypes("number").median().fillna(0)
        self.shares_ = {}
        for name in X.columns.difference(self.medians_.index):
            shares = X[name].astype(object).value_counts(normalize=True, dropna=False)
            known = sorted(level for level in shares.index if level == level)
            self.shares_[name] = {level: shares[level] for level in known}
            if X[name].isna().any():
                self.shares_[name][None] = X[name].isna().mean()
        return self

    def transform(self, X):
        columns = []
        for name in X.columns:
            if name not in self.shares_:
                columns.append(X[name].fillna(self.medians_[name]).to_numpy(float))
                continue
            shares = self.shares_[name]
            cells = [cell if cell == cell else None for cell in X[name]]
            for level in list(shares)[1:]:
                columns.append([c == level if c in shares else shares[level] for c in cells])
        return np.array(columns or [np.zeros(len(X))], float).T


class Refitted(Ridge):
    """A subclass has no compiled engine."""


class LogLinear(RegressorMixin, BaseEstimator):
    """PoissonRegressor (power 1) or GammaRegressor (2), by damped Newton steps in any units."""

    def __init__(self, power, alpha):
        self.power, self.alpha = power, alpha

    def fit(self, X, y, sample_weight=None):
        w = np.ones(len(y)) if sample_weight is None else sample_weight
        w, self.scale_ = w / w.sum(), np.sqrt(X.var(axis=0) + self.alpha)
        Z, penalty = np.c_[np.ones(len(y)), X / self.scale_], np.r_[0, self.alpha / self.scale_**2]
        self.coef_ = np.r_[np.log(w @ y), np.zeros(X.shape[1])]
        for _ in range(40):
            mean = np.exp(Z @ self.coef_)
            slope, curve = (mean - y, mean) if self.power == 1 else (1 - y / mean, y / mean)
            hessian = Z.T * w * curve @ Z + np.diag(penalty)
            step = np.linalg.solve(hessian, Z.T @ (w * slope) + penalty * self.coef_)
            self.coef_ = self.coef_ - step / max(np.abs(Z @ step).max(), 1)
        return self

    def predict(self, X):
        return np.exp(self.coef_[0] + X / self.scale_ @ self.coef_[1:])


def efron_loss(eta, times, events):
    total = 0.0
    for time in np.unique(times[events == 1]):
        failing = (times == time) & (events == 1)
        at_risk, own, count = (
            np.exp(eta[times >= time]).sum(),
            np.exp(eta[failing]).sum(),
            failing.sum(),
        )
        total += sum(log(at_risk - own * tie / count) for tie in range(count)) - eta[failing].sum()
    return total


def concordance(risks, times, events):
    first = (events[:, None] == 1) & (
        (times[:, None] < times) | ((times[:, None] == times) & (events == 0))
    )
    return (first * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / first.sum()


class PartialLeastSquares(RegressorMixin, BaseEstimator):
    """By deflating X and y, with each direction from an SVD; at most one component a column."""

    def __init__(self, n_components, scale):
        self.n_components, self.scale = n_components, scale

    def fit(self, X, y):
        self.shape_, Y = y.shape[1:], y.reshape(len(y), -1)
        self.means_ = X.mean(axis=0), Y.mean(axis=0)
        self.units_ = [each.std(axis=0) if self.scale else 1 for each in (X, Y)]
        X, Y = ((v - m) / u for v, m, u in zip((X, Y), self.means_, self.units_, strict=True))
        self.components_ = []
        for _ in range(min(self.n_components, X.shape[1])):
            weights = np.linalg.svd(X.T @ Y)[0][:, 0]
            t = X @ weights
            self.components_.append((weights, p := t @ X / (t @ t), q := t @ Y / (t @ t)))
            X, Y = X - np.outer(t, p), Y - np.outer(t, q)
        return self

    def predict(self, X):
        X, Y = (X - self.means_[0]) / self.units_[0], 0
        for weights, p, q in self.components_:
            X, Y = X - np.outer(X @ weights, p), Y + np.outer(X @ weights, q)
        return (self.means_[1] + Y * self.units_[1]).reshape(len(X), *self.shape_)

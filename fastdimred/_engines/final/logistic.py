"""Ridge logistic regression on the selected columns: one logit for two classes, or one for each."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastdimred._data import memory
from fastdimred._data.matrix import Matrix
from fastdimred._data.rows import Split
from fastdimred._engines.final.model import (
    PENALTIES,
    Estimates,
    FinalModel,
    Validated,
    principal_axes,
    with_intercept,
)
from fastdimred._engines.likelihood.conjugate import minimise
from fastdimred._engines.likelihood.newton import Fit
from fastdimred._engines.protocol import Problem
from fastdimred._kernels.threads import in_threads
from fastdimred._scoring.class_metrics import LOG_EPS
from fastdimred._scoring.losses import LinearRule
from fastdimred._scoring.nesting import Nesting
from fastdimred._scoring.splits import weighted_rows
from fastdimred._scoring.target import Target
from fastdimred._tolerances import NEGLIGIBLE, NEWTON_TOLERANCE, ROUGH_TOLERANCE, VANISHING_RIDGE
from fastdimred._types import Indices

ENOUGH_ROWS = 10_000  # held out, to choose the penalty; further folds are not fitted
THREADED_VALUES = 2**14  # rows × coefficients of a fit that is worth a thread
SURE_LOGIT = 20.0  # an unpenalised fit only gets this sure of a row by running off to infinity


class _Fitter:
    """One split's fit, on the principal axes of its standardised columns and from a warm start."""

    def __init__(self, X: Matrix, target: Target, columns: Indices, split: Split) -> None:
        (train, rows), n_classes = split, len(target.classes)
        n_logits, weights = 1 if n_classes == 2 else n_classes, target.weights_of(train)
        size = 8 * (len(train) + len(rows)) * (len(columns) + 4 * n_logits)
        memory.require(
            3 * size, f"Logistic regression on {len(columns):,} features", "Select fewer"
        )
        memory.track(self, size)
        values = X.read(columns)
        self.shift, self.weight = values[:, train[0]].copy(), weights.sum()
        values -= self.shift[:, None]
        self.mean = values.take(train, axis=1) @ weights / self.weight
        values -= self.mean[:, None]
        rooted = values.take(train, axis=1) * np.sqrt(weights / self.weight)
        covariance = rooted @ rooted.T
        variances, axes = principal_axes(covariance, covariance.diagonal())
        self.axes = axes[:, variances > NEGLIGIBLE]
        rotated = np.vstack([np.ones(X.shape[0]), self.axes.T @ values])
        self.fit = Fit(
            train=rotated.take(train, axis=1),
            held_out=rotated.take(rows, axis=1),
            penalty=np.zeros(len(rotated)),
            weights=weights,
            codes=target.codes[train],
            coefficients=np.zeros((len(rotated), n_logits)),
            logits=np.empty((n_logits, len(train))),
            probabilities=np.empty((n_logits, len(train))),
            hessian=np.empty((0, 0)),
        )
        self._truth, self._weights = target.codes[rows], target.weights_of(rows)

    def solve(self, penalty: float, tolerance: float) -> None:
        self.fit.penalty[0] = VANISHING_RIDGE * self.weight  # or all intercepts may drift together
        self.fit.penalty[1:] = max(penalty, VANISHING_RIDGE) * self.weight
        minimise(self.fit, tolerance * self.weight)

    def held_out_loss(self) -> float:
        logits = self.fit.coefficients.T @ self.fit.held_out
        if len(logits) == 1:
            losses = np.logaddexp(0, logits[0] * (1 - 2 * self._truth))
        else:
            logits -= logits.max(axis=0)
            losses = (
                np.log(np.exp(logits).sum(axis=0))
                - logits[self._truth, np.arange(len(self._truth))]
            )
        return float(self._weights @ np.minimum(losses, -LOG_EPS))


def _losses(penalty: float, fitters: list[_Fitter]) -> list[float]:
    for fitter in fitters:
        fitter.solve(penalty, ROUGH_TOLERANCE)
    return [fitter.held_out_loss() for fitter in fitters]


class Multinomial(FinalModel):
    def validate(self, problem: Problem, nesting: Nesting, subsets: Sequence[Indices]) -> Validated:
        """By the log loss, which is what calibrates the probabilities."""
        held_out = np.cumsum([len(rows) for _, rows in nesting.outer])
        folds = list(zip(subsets, nesting.outer, strict=True))[
            : held_out.searchsorted(ENOUGH_ROWS) + 1
        ]
        fitters = [_Fitter(problem.X, problem.target, *fold) for fold in folds]
        fit, losses = fitters[0].fit, []
        most = np.inf if fit.coefficients.size * len(fit.weights) > THREADED_VALUES else 1
        for penalty in PENALTIES:
            parts = in_threads(partial(_losses, penalty), fitters, most)
            losses.append(sum(loss for part in parts for loss in part))
            if np.argmin(losses) + 2 < len(losses):  # it has risen twice
                break
        return Validated.best_of(losses)

    def fit(self, problem: Problem, columns: Indices, alpha: float) -> LinearRule:
        fitter = _Fitter(problem.X, problem.target, columns, problem.validation.splits[0])
        fitter.solve(alpha / fitter.weight, NEWTON_TOLERANCE)
        coefficients = fitter.fit.coefficients.T
        if len(coefficients) > 1:  # only their differences matter; scikit-learn's sum to zero too
            coefficients = coefficients - coefficients.mean(axis=0)
        slopes = coefficients[:, 1:] @ fitter.axes.T
        return LinearRule(columns, fitter.shift, slopes, coefficients[:, 0] - slopes @ fitter.mean)

    def estimate(self, X: Matrix, target: Target) -> Estimates:
        """The log odds of each class against the first, with errors from the inverse Hessian."""
        (n, k), rows = X.shape, weighted_rows(X.shape[0], target.weights, "A summary")
        fitter = _Fitter(X, target, np.arange(k), Split(rows, rows[:0]))
        fitter.solve(0.0, NEWTON_TOLERANCE)
        fit, mean = fitter.fit, fitter.shift + fitter.mean
        coefficients, p = fit.coefficients.T, fit.probabilities
        if len(p) > 1:
            coefficients, p = coefficients[1:] - coefficients[0], p[1:]
        memory.require(
            24.0 * coefficients.size**2, "These standard errors", "Select fewer features"
        )
        curvature = fit.weights * p[:, None] * (np.eye(len(p))[:, :, None] - p)
        hessian = np.block([[fit.train * each @ fit.train.T for each in row] for row in curvature])
        flat = np.linalg.eigvalsh(hessian)[0] < fitter.weight * np.exp(-SURE_LOGIT) / n
        if flat or fitter.axes.shape[1] < k:
            raise np.linalg.LinAlgError
        back = np.c_[np.eye(k + 1, 1), with_intercept(mean, np.zeros(k), fitter.axes.T).T]
        covariance = np.linalg.inv(hessian).reshape(coefficients.shape * 2)
        variances = [((back @ covariance[c, :, c]) * back).sum(axis=1) for c in range(len(p))]
        return Estimates(coefficients @ back.T, np.sqrt(variances), np.inf)

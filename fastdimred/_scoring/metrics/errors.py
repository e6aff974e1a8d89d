"""Metrics of squared errors, which least squares can give without predicting any row.

As in scikit-learn, each target is scored alone, and the targets count equally.
"""

import numpy as np

from fastdimred._kernels.jit import Kernel, Thread, reduction, share
from fastdimred._scoring.criterion import Needs
from fastdimred._scoring.metrics.metric import Metric
from fastdimred._scoring.validation import HeldOut
from fastdimred._types import Floats, Indices


class SquaredError(Metric):
    """A fold's score is perfect − the mean over targets of scale · max(error, floor)."""

    needs, sign, perfect = Needs.SQUARED_ERRORS, -1, 0.0

    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        self.truth = held_out.target.columns[:, held_out.rows]
        weights = held_out.fold_weights[:, None, None]
        self.floor = held_out.target.exact_fit_error[:, None] * weights  # (folds, targets, 1)
        self.scale = np.broadcast_to(1 / weights, self.floor.shape)
        self.is_linear = not held_out.pooled  # in each split's error

    def __call__(self, residuals: Floats, tie: Floats) -> Floats:
        """From `residuals` (m, targets, rows)."""
        errors = np.empty((len(self.floor), *residuals.shape[1::-1]))
        _errors(residuals, self.weights, self.bounds, errors, work=residuals.size)
        return self.from_errors(errors)

    def from_errors(self, errors: Floats) -> Floats:
        """From each split's weighted sum of errors (splits, targets, m)."""
        losses = self.losses(errors.sum(axis=0, keepdims=True) if self.held_out.pooled else errors)
        return self.perfect - np.add.reduce(losses, axis=1).T / losses.shape[1]

    def losses(self, errors: Floats) -> Floats:
        return np.maximum(errors, self.floor) * self.scale

    def mean_from_errors(self, errors: Floats) -> Floats:
        """(m,): the mean over folds. Overwrites `errors`."""
        if not self.is_linear:
            return self.from_errors(errors).mean(axis=1)
        flat = np.maximum(errors, self.floor, out=errors).reshape(self.floor.size, -1)
        return self.perfect - self.scale.ravel() / len(flat) @ flat


class RootSquaredError(SquaredError):
    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        self.is_linear = False

    def losses(self, errors: Floats) -> Floats:
        return np.sqrt(super().losses(errors))


class R2(SquaredError):
    sign, perfect = 1, 1.0

    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        sizes, weights = held_out.fold_sizes, held_out.weights
        # Measured from each fold's first value, so that a constant fold has no spread at all.
        spread = self.truth - self.truth[:, held_out.fold_bounds[:-1]].repeat(sizes, axis=1)
        means = held_out.sum_by_fold(spread * weights) / held_out.fold_weights
        spread -= means.repeat(sizes, axis=1)
        variation = held_out.sum_by_fold(spread**2 * weights).T[:, :, None]
        self._constant, self._any_constant = variation == 0, not variation.all()
        self.scale = 1 / np.where(self._constant, np.inf, variation)
        self.is_linear = self.is_linear and not self._any_constant

    def losses(self, errors: Floats) -> Floats:
        if self._any_constant:  # R² of a constant is 1 for a perfect fit, and otherwise 0
            return np.where(self._constant, errors > self.floor, super().losses(errors))
        return super().losses(errors)


@reduction
def _weighted_error(residuals: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(residuals)):
        total += weights[i] * residuals[i] * residuals[i]
    return total


@Kernel
def _errors(
    thread: Thread, residuals: Floats, weights: Floats, bounds: Indices, out: Floats
) -> None:
    """Overwrite `out` (folds, targets, m) with Σ w·e², for e (m, targets, rows)."""
    for move in share(thread, len(residuals)):
        for target in range(residuals.shape[1]):
            for fold in range(len(bounds) - 1):
                start, stop = bounds[fold], bounds[fold + 1]
                line = residuals[move, target, start:stop]
                out[fold, target, move] = _weighted_error(line, weights[start:stop])

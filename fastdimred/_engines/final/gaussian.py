"""Ridge regression on the selected columns."""

from collections.abc import Sequence

import numpy as np

from fastdimred._data import memory
from fastdimred._data.matrix import Matrix, Request
from fastdimred._data.rows import RowGroups, Split, group_rows
from fastdimred._data.summaries.factors import group_factors
from fastdimred._data.summaries.moments import moments
from fastdimred._engines.final.model import (
    PENALTIES,
    Estimates,
    FinalModel,
    Validated,
    principal_axes,
    with_intercept,
)
from fastdimred._engines.linear.least_squares import LeastSquares
from fastdimred._engines.protocol import Plan, Problem
from fastdimred._scoring.criteria import RSS
from fastdimred._scoring.losses import LinearRule, RowLosses
from fastdimred._scoring.nesting import Nesting
from fastdimred._scoring.target import Target
from fastdimred._tolerances import NEGLIGIBLE
from fastdimred._types import Indices


class Gaussian(FinalModel):
    def validate(self, problem: Problem, nesting: Nesting, subsets: Sequence[Indices]) -> Validated:
        X, target, *_ = problem
        used, y = np.unique(np.concatenate(subsets)), target.columns
        part, anchor = X.take(used), y[:, nesting.outer[0].train[0]]
        training = [Split(train, train[:0]) for train, _ in nesting.outer]
        groups, mix = group_rows(training, X.shape[0], target.weights)
        memory.require(24.0 * groups.size * (len(used) + len(y)) ** 2)
        shift, extra = (
            part.typical_row(target.weights),
            np.vstack([y - anchor[:, None], np.ones(y.shape[1])]),
        )
        cross = part.products(Request(groups, shift[None], extra, totals=False)).cross
        losses, results = RowLosses(X, target, nesting, y, False), []
        for fold, subset in enumerate(subsets):
            places, k = (
                np.append(used.searchsorted(subset), range(len(used), cross.shape[1])),
                len(subset),
            )
            products = np.tensordot(mix[fold, 0], cross[:, places[:, None], places], 1)
            weight = products[-1, -1]
            means = products[-1, :-1] / weight
            covariance = products[:-1, :-1] / weight - means * means[:, None]
            variances = covariance.diagonal()[:k]
            variances = variances * (variances > NEGLIGIBLE * means[:k] ** 2)
            values, axes = principal_axes(covariance[:k, :k], variances)
            slopes = covariance[k:, :k] @ axes / (values + PENALTIES[:, None, None]) @ axes.T
            levels, shifts = anchor + means[k:] - slopes @ means[:k], shift[places[:k]]
            rules = [LinearRule(subset, shifts, *each) for each in zip(slopes, levels, strict=True)]
            results.append([losses.add(fold, rule) for rule in rules])
        curve = losses.curve(range(len(PENALTIES)), list(zip(*results, strict=True)))
        assert curve.losses is not None
        return Validated.best_of(curve.losses.sum(axis=(1, 2)))

    def fit(self, problem: Problem, columns: Indices, alpha: float) -> LinearRule:
        part = problem.X.take(columns if len(columns) else np.zeros(1, np.intp))
        model, plan = LeastSquares(alpha=alpha, standardize=True), Plan(added_columns=len(columns))
        engine = model.engines([problem._replace(X=part, criterion=RSS())], plan)[0]()
        engine.apply(np.arange(len(columns)))
        rule = engine.scores_and_predictions()[1]
        assert isinstance(rule, LinearRule)
        return rule._replace(columns=columns[rule.columns])

    def estimate(self, X: Matrix, target: Target) -> Estimates:
        """By QR, so that the errors keep their digits."""
        y, k, rows = target.columns, X.shape[1], RowGroups.single(target.weights)
        total = moments(X, rows, scatter=False)
        mean, weight, level = total.means[0], total.weights[0], np.average(y, 1, target.weights)
        shift = X.typical_row(target.weights)
        extra = np.vstack([np.ones(y.shape[1]), y - level[:, None]])
        (factor,) = group_factors(X, Request(rows, shift[None], extra))
        factor = factor - factor[:, k, None] * np.append(mean - shift, np.zeros(len(extra)))
        norms = np.sqrt(np.where(total.squares[0] > 0, total.squares[0], np.inf))
        left, sizes, right = np.linalg.svd(factor[:, :k] / norms, full_matrices=False)
        if weight <= k + 1 or len(sizes) < k or sizes.min(initial=1) < NEGLIGIBLE:
            raise np.linalg.LinAlgError
        root = right.T / sizes / norms[:, None]  # the inverse scatter is root · rootᵀ
        slopes = (root @ left.T @ factor[:, k + 1 :]).T
        noise = ((factor[:, k + 1 :] - factor[:, :k] @ slopes.T) ** 2).sum(axis=0) / (
            weight - k - 1
        )
        spread = np.append(1 / weight + ((mean @ root) ** 2).sum(), (root**2).sum(axis=1))
        errors = np.sqrt(noise[:, None] * spread)
        return Estimates(with_intercept(mean, level, slopes), errors, weight - k - 1)

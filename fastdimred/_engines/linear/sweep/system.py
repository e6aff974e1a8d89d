"""From a linear model and a fit's problems to their factorisations, which share one pass over X."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._data.matrix import Request
from fastdimred._data.packed import Packed
from fastdimred._data.rows import Split, group_rows, sample_rows
from fastdimred._data.summaries.cross_products import CrossProducts
from fastdimred._engines.linear.sweep import direct
from fastdimred._engines.linear.sweep.design import Design
from fastdimred._engines.linear.sweep.direct import ProductsFromCopy
from fastdimred._engines.linear.sweep.factorisation import Factorisation
from fastdimred._engines.linear.sweep.history import FLUSH_LENGTH, LEAST_LOG
from fastdimred._engines.linear.sweep.initial import EmptyModel, ProductsFromData
from fastdimred._engines.linear.sweep.qr import FETCHED_ROWS, suits_dual
from fastdimred._engines.predicting import notable_shrinkage
from fastdimred._engines.protocol import Plan, Problem
from fastdimred._scoring.validation import LeaveOneOut, all_splits
from fastdimred._types import Floats

Factorise = Callable[..., Factorisation]  # it may be given a factor for the penalty


class LinearSystem(NamedTuple):
    fixed: Floats  # (columns, n): always in the model
    targets: Floats  # (columns, n); with none, the fixed columns serve as targets
    # The penalty on each column, from its training variance (splits, d) and the weight (splits, 1).
    penalty: Callable[[Floats, Floats], Floats] | None = None
    classify: bool = False  # the validation rows' targets are hidden; see `Design.held_out`
    has_leverage: bool = (
        True  # whether leverages give leave-one-out; not if penalties vary by split
    )

    def prepare(
        self,
        problems: Sequence[Problem],
        plan: Plan,
        sides: int = 1,
        residuals: bool = False,
        copies: int = 1,
    ) -> list[tuple[Problem, Factorise]]:
        """Each problem as its factorisation sees it, and a maker of that. See `Design`.

        Each maker will be called `copies` times.
        """
        X, weights, n_fixed = problems[0].X, problems[0].target.weights, len(self.fixed)
        if residuals:
            X.require_readable("Scoring by predictions, or by leave-one-out,")
        (n, d), offsets = X.shape, np.zeros(X.shape[1] + n_fixed + len(self.targets))
        if n_fixed:  # the fixed columns absorb any shift
            # LDA measures class means from here, which must obey any exact dependency.
            offsets[:d] = X.typical_row(weights, average=not len(self.targets))
        if n_fixed and not self.classify:
            sample = np.sort(self.targets[:, sample_rows(n, weights)])
            offsets[d + n_fixed :] = sample[:, sample.shape[1] // 2]
        extra = memory.track(np.vstack([self.fixed, self.targets - offsets[d + n_fixed :, None]]))

        closed = [self.has_leverage and isinstance(p.validation, LeaveOneOut) for p in problems]
        problems = [p.in_one_split() if c else p for p, c in zip(problems, closed, strict=True)]
        splits = all_splits([problem.validation for problem in problems])
        designs = [
            Design(
                X, extra, n_fixed, offsets, weights, problem.validation.splits, None, sides,
                residuals, leverage, self.classify, 2 * plan.start_columns > d,
            )
            for problem, leverage in zip(problems, closed, strict=True)
        ]  # fmt: skip
        starts = _starts(designs, splits, plan, copies, self.penalty is not None)

        def factorise(start: EmptyModel, factor: float = 1.0) -> Factorisation:
            if self.penalty is not None:
                (spread, weight), shrinkage = start.spread, None
                penalty = memory.track(factor * self.penalty(spread, weight))
                if self.classify and len(self.targets):
                    shrinkage = notable_shrinkage((spread / (spread + penalty / weight)).max(0))
                start = start.penalised(penalty, shrinkage)
            return Factorisation(start, plan.feature_groups, plan.added_columns)

        return [(p, partial(factorise, start)) for p, start in zip(problems, starts, strict=True)]


def _starts(
    designs: list[Design], splits: list[Split], plan: Plan, copies: int, penalised: bool
) -> Sequence[EmptyModel]:
    """The designs share one copy of X, or else one cache of its cross-products."""
    X, extra, _, offsets, weights, *_ = design = designs[0]
    (n, d), every = X.shape, designs * copies
    if plan.only_adds and direct.suits(every, design.n_fixed + plan.most_columns):
        _forecast_memory(plan, every, 0, penalised)
        packed = Packed(X, offsets[:d], extra, weights)
        return [ProductsFromCopy(design, packed) for design in designs]
    if design.sides == 1:  # the validation rows need no groups of their own
        splits = [Split(train, train[:0]) for train, _ in splits]
    row_groups, mix = group_rows(splits, n, weights)
    whole = _forecast_memory(plan, every, row_groups.size, penalised)
    request = Request(row_groups, offsets[None, :d], extra)
    products = CrossProducts(X, request, plan.most_columns, whole)
    ends = accumulate(len(design.splits) for design in designs)
    return [
        ProductsFromData(design, products, mix[end - len(design.splits) : end])
        for design, end in zip(designs, ends, strict=True)
    ]


def _forecast_memory(plan: Plan, designs: list[Design], n_row_groups: int, penalised: bool) -> bool:
    """Refuse a search that will not fit. Returns whether it needs whole D × D matrices."""
    design, (n, d), splits = designs[0], designs[0].X.shape, [len(each.splits) for each in designs]
    every, most = sum(splits) * design.sides, max(splits) * design.sides  # matrices
    dual = penalised and suits_dual(design, plan.start_columns // 2)
    whole = plan.moves_tuples or (design.starts_full and not dual)
    log = design.n_fixed + plan.most_columns
    if dual:
        log = LEAST_LOG + 2 * FETCHED_ROWS
    elif whole:
        log = min(max(2 * log, LEAST_LOG), 2 * FLUSH_LENGTH)

    # In rows of D values. A pass over X makes its result in parts, which are then added up.
    state, fetched = 3 + len(design.targets), design.X.fetch_size(plan.most_columns)
    rows = every * (state + log) + most * 3 * state + n_row_groups * (len(design.extra) + 6)
    rows += (every + 2 * n_row_groups) * design.width if whole else n_row_groups * 3 * fetched
    rows += (sum(splits) * 3 + 6) * n if dual else 0
    values = rows * design.width
    if design.residuals:
        held_out = sum(len(split.validation) for each in designs for split in each.splits)
        values += held_out * (2 * state + (design.width if design.starts_full else log))
        values += 0 if design.starts_full else every * log * design.width
    what = f"This search among {d:,} features on {sum(splits):,} splits"
    advice = design.whole_matrices if whole else (what, "Search forward for fewer features")
    memory.expect(8.0 * values, *advice)
    return whole

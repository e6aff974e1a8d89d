"""From a model and a job to its factorisations, which share one set of cross-products."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._data.cross_products import CrossProducts
from fastdimred._data.matrix import Request
from fastdimred._data.moments import variances
from fastdimred._data.rows import Split, group_rows, sample_rows
from fastdimred._engines.base import Job, Validation
from fastdimred._engines.linear.design import Design
from fastdimred._engines.linear.factorisation import Factorisation
from fastdimred._engines.linear.forecast import plan_memory
from fastdimred._engines.linear.origins import CrossProductOrigin
from fastdimred._engines.predicting import notable_shrinkage
from fastdimred._types import Floats


class LinearModel(NamedTuple):
    fixed: Floats  # (columns, n)
    targets: Floats  # (columns, n)
    # The penalty on each column, from its training variance (splits, d) and the weight (splits, 1).
    penalty: Callable[[Floats, Floats], Floats] | None = None
    classify: bool = False  # the validation rows' targets are hidden; see `Design.held_out`

    def factorisations(
        self, job: Job, validations: Sequence[Validation], sides: int, vectors: bool = False
    ) -> list[Callable[[], Factorisation]]:
        """A maker of one factorisation for each validation."""
        if vectors and not job.X.local:
            raise job.X.refusal("Scoring by predictions, or by leave-one-out,")
        (n, d), n_fixed = job.X.shape, len(self.fixed)
        offsets = np.zeros(d + n_fixed + len(self.targets))
        if n_fixed:  # the fixed columns absorb any shift
            # LDA measures class means from here, which must not be across an exact dependency.
            offsets[:d] = job.X.typical_row(job.weights, average=not len(self.targets))
        if n_fixed and not self.classify:
            sample = np.sort(self.targets[:, sample_rows(n, job.weights)])
            offsets[d + n_fixed :] = sample[:, sample.shape[1] // 2]
        extra = memory.hold(
            np.concatenate([self.fixed, self.targets - offsets[d + n_fixed :, None]])
        )
        splits = [split for validation in validations for split in validation.splits]
        if sides == 1:  # the validation rows need no groups of their own
            splits = [Split(train, train[:0]) for train, _ in splits]
        groups, mix = group_rows(splits, n, job.weights)
        designs = [
            Design(
                job.X, extra, n_fixed, offsets, job.weights, validation.splits, None, sides,
                vectors, validation.leave_one_out, self.classify, 2 * job.start_columns > d,
            )
            for validation in validations
        ]  # fmt: skip
        whole = plan_memory(job, designs, groups, self.penalty is not None)
        request = Request(groups, offsets[None, :d], extra)
        products = CrossProducts(job.X, request, job.most_columns, whole)

        def make(design: Design, mix: Floats) -> Factorisation:
            if self.penalty is not None:
                weight = mix[:, 0] @ groups.totals(n)[:, None]
                spread = variances(job.X, groups, mix[:, 0], products.totals, offsets[:d])
                penalty, shrinkage = memory.hold(self.penalty(spread, weight)), None
                if self.classify and len(self.targets):
                    shrinkage = notable_shrinkage(
                        (spread / (spread + penalty / weight)).max(axis=0)
                    )
                design = design._replace(penalty=penalty, shrinkage=shrinkage)
            origin = CrossProductOrigin(design, products, mix)
            return Factorisation(origin, job.blocks, job.expected_columns)

        ends = np.cumsum([len(design.splits) for design in designs])
        return [
            partial(make, design, mix[end - len(design.splits) : end])
            for design, end in zip(designs, ends, strict=True)
        ]

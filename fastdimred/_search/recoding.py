"""A problem and its nesting, on a table that each split codes from its own training rows."""

from collections.abc import Sequence
from itertools import islice

from fastdimred._data.rows import Split
from fastdimred._data.table.fold_coder import FoldCoder
from fastdimred._engines.protocol import Problem
from fastdimred._scoring.nesting import Nesting
from fastdimred._scoring.validation import LeaveOneOut, Validation


def recode(
    problem: Problem, nesting: Nesting | None, coder: FoldCoder
) -> tuple[Problem, Nesting | None]:
    """The same splits, on the versions of the rows that are theirs."""
    validations = [problem.validation, problem.on_all_rows().validation]
    if nesting is not None:
        validations += [Validation(nesting.outer), *nesting.inner]
        validations += [nesting.ranking] if nesting.ranking else []

    def is_closed(validation: Validation) -> bool:
        return isinstance(validation, LeaveOneOut) and coder.is_same_without_any(validation.rows)

    def listed(validation: Validation) -> Sequence[Split]:
        if isinstance(validation, LeaveOneOut) and is_closed(validation):
            return validation.one_split().splits
        return validation.splits

    versions = coder.versions([split for each in validations for split in listed(each)])
    if versions is None:
        return problem, nesting
    splits, recoded = iter(versions.splits), list[Validation]()
    for each in validations:
        own = list(islice(splits, len(listed(each))))
        recoded.append(
            LeaveOneOut(own[0].train) if is_closed(each) else Validation(own, each.pool_folds)
        )
    validation, whole, *nested = recoded
    validation.all_rows = whole.splits[0].train
    target = problem.target.of_versions(versions.origin)
    if nesting is not None:
        nesting = nesting._replace(
            outer=list(nested[0].splits),
            inner=nested[1 : 1 + len(nesting.inner)],
            ranking=nesting.ranking and nested[-1],
            bins=nesting.bins[versions.origin],
        )
    return Problem(versions.X, target, validation, problem.criterion), nesting

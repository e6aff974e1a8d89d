"""The memory that a fit's factorisations will need, before any of them is built."""

from collections.abc import Sequence

from fastdimred._data import memory
from fastdimred._data.rows import RowGroups
from fastdimred._engines.base import Job
from fastdimred._engines.linear.design import Design
from fastdimred._engines.linear.orthogonal import FETCHED_ROWS, suits_dual
from fastdimred._engines.linear.tableau import FLUSH_LENGTH, LEAST_LOG


def plan_memory(job: Job, designs: Sequence[Design], groups: RowGroups, penalised: bool) -> bool:
    """Refuse a search that will not fit. Returns whether it needs whole D × D matrices."""
    design, (n, d), start = designs[0], job.X.shape, job.start_columns
    splits = [len(each.splits) for each in designs]
    every, most = sum(splits) * design.sides, max(splits) * design.sides  # tableaux
    dual = penalised and suits_dual(design, start // 2)
    whole = job.moves_tuples or (design.starts_full and not dual)
    log = design.n_fixed + job.most_columns
    if dual:
        log = LEAST_LOG + 2 * FETCHED_ROWS
    elif whole:
        log = min(max(2 * log, LEAST_LOG), 2 * FLUSH_LENGTH)

    # In rows of D values. A pass over X makes its result in parts, which are then added up.
    state, fetched = 3 + len(design.watched), job.X.fetch_size(job.most_columns)
    rows = every * (state + log) + most * 3 * state + groups.size * (len(design.extra) + 6)
    rows += (every + 2 * groups.size) * design.width if whole else groups.size * 3 * fetched
    rows += (sum(splits) * 3 + 6) * n * dual
    values = rows * design.width
    if design.vectors:
        held_out = sum(len(split.validation) for each in designs for split in each.splits)
        values += held_out * (2 * state + (design.width if design.starts_full else log))
        values += 0 if design.starts_full else every * log * design.width
    what = f"This search among {d:,} features on {sum(splits):,} splits"
    advice = design.whole_matrices if whole else (what, "Search forward for fewer features")
    memory.expect(8.0 * values, *advice)
    return whole

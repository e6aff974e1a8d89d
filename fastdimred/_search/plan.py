"""What the engines should know of a search before it starts."""

from functools import partial

from fastdimred._engines.protocol import Plan, Problem
from fastdimred._scoring.criterion import Needs
from fastdimred._search.nested import Search
from fastdimred._search.sequential import Sequential
from fastdimred._search.space import Space

USUAL_SIZE = 16  # that the engines plan for when the size is open


def make_plan(search: Search, space: Space, problem: Problem, n_jobs: int | None) -> Plan:
    units, width = min(max(USUAL_SIZE, search.low), search.high), len(space.unit_of)
    start = space.count_columns(space.start)
    added = min(max(units - space.n_start, 0) * width // space.count, width - start)
    if isinstance(search, Sequential):
        tuples, shrinks = search.step > 1 and search.joint, search.direction != "forward"
    else:  # branch and bound scores no tuples
        tuples, shrinks = problem.criterion.needs is not Needs.TRAINING_RSS, False
    only_adds = isinstance(search, Sequential) and search.is_plain_forward and space.widest == 1
    excluded = space.excluded[space.unit_of].nonzero()[0]
    return Plan(
        space.feature_groups, start, added, tuples and units > 1, shrinks, n_jobs, only_adds,
        excluded, partial(_count_candidates, search, space, units),
    )  # fmt: skip


def _count_candidates(search: Search, space: Space, units: int) -> float:
    """For a search that may stop early or turn back, those of a plain one to so many units."""
    movable = (
        space.n_available - space.n_start if search.growing else space.n_start - space.n_included
    )
    if isinstance(search, Sequential):
        direction = "forward" if search.growing else "backward"
        search = Sequential(
            search.low, units, None, direction, step=search.step, joint=search.joint
        )
    return search.total_candidates(space.n_start, movable) or 0

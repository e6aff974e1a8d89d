"""What the engines should know of a search before it starts."""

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
        tuples, shrinks = search.step > 1, search.direction != "forward"
    else:  # branch and bound scores no tuples
        tuples, shrinks = problem.criterion.needs is not Needs.TRAINING_RSS, False
    only_adds = isinstance(search, Sequential) and search.is_plain_forward and space.widest == 1
    return Plan(
        space.feature_groups, start, added, tuples and units > 1, shrinks, n_jobs, only_adds
    )

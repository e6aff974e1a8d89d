"""The engines that make a guide's moves, to score them with the user's model."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from fastdimred._engines.protocol import (
    NO_COLUMNS,
    UNAVAILABLE,
    Engine,
    EngineMaker,
    Model,
    Moves,
    Plan,
    Problem,
    Visit,
)  # fmt: skip
from fastdimred._scoring.losses import LinearRule
from fastdimred._types import Floats, Indices

MOST_SKIPS = 32  # aliased additions in a row, after which the rank counts as reached


def unaliased(search: Iterator[Visit], engine: Engine) -> Iterator[Visit]:
    """Leave out the additions that have no effect on the engine that follows them.

    A strong ridge takes a column and its copy, which least squares has no use for.
    """
    yield next(search)
    skipped: dict[int, int] = {}  # column → the units that it stands for
    in_a_row = 0
    for visit in search:
        added, removed = visit.added, visit.removed
        if len(added) and next(engine.scores(Moves(added[None])))[0] == UNAVAILABLE:
            skipped.update(dict.fromkeys(added.tolist(), 0) | {added[0]: 1})
            if (in_a_row := in_a_row + 1) > MOST_SKIPS:
                return
            continue
        if skipped:
            removed = np.array(
                [j for j in removed.tolist() if skipped.pop(j, None) is None], np.intp
            )
        if len(added) + len(removed):
            in_a_row = 0
            yield Visit(added, removed, visit.size - sum(skipped.values()), visit.is_best)


def followers(
    model: Model, problems: Sequence[Problem], plan: Plan, columns: Indices
) -> list[Engine]:
    """The model's engines on just these columns, so that their cost does not grow with X."""
    X, _, _, criterion = problems[0]
    plan = plan._replace(count_candidates=lambda: min(len(columns), plan.most_columns))
    # A training criterion may count or fit all the columns, and gaps are looked up among them.
    needs_all = plan.shrinks_start or model.takes_gaps or not criterion.validates
    if needs_all or (part := X.narrowed(columns)) is None:
        return [make() for make in model.engines(problems, plan)]
    groups = [columns.searchsorted(g) for g in plan.feature_groups if np.isin(g[0], columns)]
    narrow = plan._replace(feature_groups=groups, moves_tuples=False, excluded=NO_COLUMNS)
    makers = model.engines([problem._replace(X=part) for problem in problems], narrow)
    wide = cache(lambda: model.engines(problems, plan))
    return [_Narrowed(make(), columns, wide, index) for index, make in enumerate(makers)]


class _Narrowed(Engine):
    """An engine on some columns. It is replaced by one on all, if a move needs another."""

    def __init__(
        self,
        engine: Engine,
        columns: Indices,
        wide: Callable[[], list[EngineMaker]],
        index: int,
    ) -> None:
        super().__init__(engine.problem)
        self._engine, self._columns, self._wide, self._index = engine, columns, wide, index
        self._subset: dict[int, None] = {}  # in order of entry
        self.name, self.fits_afresh = engine.name, engine.fits_afresh

    def _local(self, columns: Indices) -> Indices:
        if (self._columns.take(self._columns.searchsorted(columns), mode="clip") != columns).any():
            self._engine = self._wide()[self._index]()
            self._engine.apply(np.fromiter(self._subset, np.intp))
            self._columns = np.arange(self._engine.problem.X.shape[1])
        return self._columns.searchsorted(columns)

    def apply(self, joining: Indices, leaving: Indices = NO_COLUMNS) -> None:
        local = self._local(joining), self._local(leaving)
        self._engine.apply(*local)
        for column in leaving.tolist():
            del self._subset[column]
        self._subset.update(dict.fromkeys(joining.tolist()))

    def fold_scores(self) -> Floats:
        scores, self.name = self._engine.fold_scores(), self._engine.name
        return scores

    def scores(self, moves: Moves) -> Iterator[Floats]:
        local = Moves(self._local(moves.columns), moves.n_leaving)
        return self._engine.scores(local)

    def scores_and_predictions(self) -> tuple[Floats, Floats | LinearRule]:
        scores, found = self._engine.scores_and_predictions()
        if isinstance(found, LinearRule):
            found = found._replace(columns=self._columns[found.columns])
        return scores, found

    def failure(self) -> Exception:
        return self._engine.failure()

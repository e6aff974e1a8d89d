"""A search's results in the user's terms: X's own columns, under their names."""

from collections.abc import Collection

from fastdimred._data.table.column_map import ColumnMap
from fastdimred._search.results import Move, Names, Path, Step


class Translator:
    """From coded columns to input columns."""

    def __init__(self, columns: ColumnMap, group_names: dict[int, str]) -> None:
        self._owners = columns.owners.tolist() if columns.levels else None
        labels = None if columns.labels is None else tuple(map(str, columns.labels))
        self._labels, self._names = labels, Names(labels, group_names)

    def _inputs(self, columns: Collection[int]) -> tuple[int, ...]:
        owners = self._owners
        return tuple(columns if owners is None else dict.fromkeys(owners[j] for j in columns))

    def _move(self, move: Move | Step) -> Move:
        added, removed = self._inputs(move.added), self._inputs(move.removed)
        return Move(added, removed, move.score, move.fold_scores)

    def step(self, step: Step) -> Step:
        return self._names.step(self._inputs(step.features), self._move(step))

    def path(self, path: Path, chosen: int) -> Path:
        moves = path.moves if self._owners is None else list(map(self._move, path.moves))
        return Path(self.step(path.start), moves, self._labels, self._names.groups, chosen)

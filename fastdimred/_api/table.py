"""The tables that the library returns."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from fastdimred._pickles import Stored


class Table(Stored, Sequence[Any]):
    """Rows of named values. It prints as text, shows as HTML, and `pandas.DataFrame` takes it.

    `table[0]` is a row, as a dict, and `table["coef"]` is a column, as an array.

    Attributes
    ----------
    columns : dict
        Name → list of values. None is a value that does not apply.
    note : str
        Shown below the rows.
    """

    def __init__(self, columns: dict[str, list[Any]], note: str = "") -> None:
        self.columns, self.note = columns, note

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return np.array([np.nan if value is None else value for value in self.columns[key]])
        if isinstance(key, slice):
            return Table({name: values[key] for name, values in self.columns.items()}, self.note)
        return {name: values[key] for name, values in self.columns.items()}

    def _cells(self) -> list[list[str]]:
        """Each column as text, under its name."""
        return [[name, *map(_text, values)] for name, values in self.columns.items()]

    def __repr__(self) -> str:
        padded = []
        for cells, values in zip(self._cells(), self.columns.values(), strict=True):
            pad = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
            width = max(map(len, cells))
            padded.append([pad(cell, width) for cell in cells])
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join([*lines, self.note]).rstrip()

    def _repr_html_(self) -> str:
        header, *rows = zip(*self._cells(), strict=True)
        body = _html_row("th", header) + "".join(_html_row("td", row) for row in rows)
        # These classes keep a notebook from typesetting names that hold dollar signs.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<table>{body}</table><p>{escape(self.note)}</p></div>"


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _text(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

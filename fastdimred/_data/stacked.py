"""Matrices one below the other, such as training and validation rows, without joining them."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastdimred._data.matrix import Matrix, Products, Request
from fastdimred._types import Floats, Indices


class Stacked(Matrix):
    def __init__(self, parts: Sequence[Matrix]) -> None:
        self.parts = parts
        self.bounds = list(pairwise(accumulate((part.shape[0] for part in parts), initial=0)))
        self.shape = self.bounds[-1][1], parts[0].shape[1]

    def gather(self) -> Any:
        parts = [part.gather() for part in self.parts]
        return sparse.vstack(parts, "csr") if any(map(sparse.issparse, parts)) else np.vstack(parts)

    def take(self, columns: Indices) -> Matrix:
        return Stacked([part.take(columns) for part in self.parts])

    def read(self, columns: Indices) -> Floats:
        return np.hstack([part.read(columns) for part in self.parts])

    def rows(self, rows: Indices) -> Floats:
        result = np.empty((len(rows), self.shape[1]))
        for part, (start, stop) in zip(self.parts, self.bounds, strict=True):
            inside = (start <= rows) & (rows < stop)
            if inside.any():
                result[inside] = part.rows(rows[inside] - start)
        return result

    def products(self, request: Request) -> Products:
        pieces = zip(self.parts, self.bounds, strict=True)
        return reduce(Products.merge, (part.products(request.between(*at)) for part, at in pieces))

"""Dask arrays. Each block runs the usual kernels where it lives, and only summaries travel."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import dask
import numpy as np

from fastdimred._data.dense import Dense
from fastdimred._data.matrix import Block, Storage, Summary, output_dtype
from fastdimred._kernels.threads import kernel_threads
from fastdimred._types import Array, Floats, Indices

MERGE_WIDTH = 4  # summaries that one task merges; they may be d × d each


def _on_block(function: Callable[..., Any], values: Array, *arguments: Any) -> Any:
    with kernel_threads(1):  # Dask already keeps every core busy
        return function(Dense(np.asarray(values)), *arguments)


def _merge_all(merge: Callable[[Any, Any], Any], *summaries: Any) -> Any:
    return reduce(merge, summaries)


class _Opaque:
    """Keeps Dask from taking a named tuple apart, and from hashing its arrays."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _summarise(summarise: Callable[..., Any], values: Array, part: _Opaque) -> Any:
    return _on_block(summarise, values, part.value)


def _map(function: Callable[[Block], Any], dtype: np.dtype, values: Array) -> Array:
    return np.asarray(_on_block(function, values), dtype)


class Distributed(Storage):
    kind = "a Dask array"
    local = False
    has_gram = False

    def __init__(self, values: Any) -> None:
        if np.isnan(values.shape).any():
            raise ValueError("X has chunks of unknown size. Call X.compute_chunk_sizes() first.")
        self.values, self.shape, self.dtype = values, values.shape, output_dtype(values.dtype)
        # A block needs whole rows; blocks are cut lower where that would make them too large.
        heights = values.chunks[0]
        if values.numblocks[1] > 1 and max(heights) * self.shape[1] > 2**25:
            heights = max(2**25 // self.shape[1], 1)
        self._by_rows = values.rechunk((heights, -1))
        if 0 in self._by_rows.chunks[0]:
            self._by_rows = self._by_rows.rechunk(
                (tuple(filter(None, self._by_rows.chunks[0])), -1)
            )

    def native(self) -> Any:
        return self.values

    def take(self, columns: Indices) -> Storage:
        return Distributed(self.values[:, columns])

    def take_rows(self, rows: Indices) -> Storage:
        return Distributed(self.values[rows])

    def rows(self, rows: Indices) -> Floats:
        return self._by_rows[rows].compute().astype(np.float64)

    def typical_row(self) -> Floats:
        first = self._by_rows.to_delayed()[0, 0]  # sampling every block would be a pass
        return dask.delayed(_on_block)(Dense.typical_row, first).compute()

    def reduce_rows(
        self,
        summarise: Callable[[Block, Any], Summary],
        merge: Callable[[Summary, Summary], Summary],
        part: Callable[[int, int], Any],
    ) -> Summary:
        spans = pairwise(np.cumsum([0, *self._by_rows.chunks[0]]).tolist())
        tasks = [
            dask.delayed(_summarise)(summarise, block, _Opaque(part(*span)))
            for block, span in zip(self._by_rows.to_delayed().ravel(), spans, strict=True)
        ]
        while len(tasks) > 1:
            batches = (tasks[at : at + MERGE_WIDTH] for at in range(0, len(tasks), MERGE_WIDTH))
            tasks = [dask.delayed(_merge_all)(merge, *batch) for batch in batches]
        return tasks[0].compute()

    def map_rows(self, function: Callable[[Block], Any], like: Array) -> Any:
        return self._by_rows.map_blocks(
            partial(_map, function, like.dtype),
            chunks=(self._by_rows.chunks[0], *((size,) for size in like.shape)),
            drop_axis=[] if like.ndim else [1],
            meta=np.empty((0,) * (1 + like.ndim), like.dtype),
        )

    def fetch_size(self, expected_columns: int) -> int:
        return max(64, 2 * min(expected_columns, 128))  # each pass is a trip round the cluster

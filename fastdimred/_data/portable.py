"""The passes over X in the array API standard, block by block.

They serve GPU arrays, and the NumPy arrays that are too small or too unusual for the kernels.
"""

from typing import Any

import numpy as np

from fastdimred._data.matrix import Products, Request
from fastdimred._types import Array

BLOCK_VALUES = 2**21  # of a block that is converted to float64 at once: 16 MB


def to_host(array: Any) -> Array:
    """Copy a summary from its device."""
    return array if isinstance(array, np.ndarray) else np.from_dlpack(array, device="cpu").copy()


def products(xp: Any, values: Any, request: Request, block: int = BLOCK_VALUES) -> Products:
    """See `Matrix.products`; `xp` is the namespace of `values`."""

    def send(array: Array) -> Any:
        return xp.asarray(array, device=values.device)

    groups, shifts = request.groups, send(request.shift)
    n, d = values.shape
    width = d + len(request.extra)
    picked = None if request.picked is None else send(request.picked)
    shape = (width if request.picked is None else len(request.picked)), width
    cross = xp.zeros(
        (1 if request.pooled else groups.count, *shape), dtype=xp.float64, device=values.device
    )
    totals = xp.zeros((2, groups.count, width), dtype=xp.float64, device=values.device)
    step = max(block // width, 1)
    with np.errstate(all="ignore"):  # the caller finds NaN and overflow in the totals
        for start in range(0, n, step):
            stop = min(start + step, n)
            part = request.between(start, stop)
            for group, rows in enumerate(part.groups.members(stop - start)):
                stored = values[start:stop, :][send(rows), ...] if xp is np else xp.take(
                    values[start:stop, :], send(rows), axis=0
                )
                tile = xp.empty((len(rows), width), dtype=xp.float64, device=values.device)
                tile[:, :d] = xp.astype(stored, xp.float64, copy=False)
                tile[:, d:] = send(part.extra[:, rows].T)
                tile[:, :d] -= shifts[group if len(request.shift) > 1 else 0, :]
                weights = part.groups.weights
                roots = send(np.ones(len(rows)) if weights is None else np.sqrt(weights[rows]))
                if weights is not None:
                    tile *= roots[:, None]
                left = tile if picked is None else xp.take(tile, picked, axis=1)
                cross[0 if request.pooled else group, ...] += left.T @ tile
                if request.totals:
                    totals[0, group, :] += roots @ tile
                    tile *= tile
                    totals[1, group, :] += xp.ones_like(roots) @ tile
    return Products(to_host(cross), *to_host(totals))

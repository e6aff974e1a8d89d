"""The pass over X in the array API standard.

It serves GPU arrays, and the NumPy arrays that are too small or too unusual for the kernels.
"""

import numpy as np

from fastdimred._data import memory
from fastdimred._data.matrix import Block, Products, Request


def products(block: Block, request: Request, tile_values: int) -> Products:
    """See `Matrix.products`; up to `tile_values` are converted to float64 at once."""
    xp, values, send, (n, d) = block.xp, block.native(), block.send, block.shape
    groups, shifts, width = request.groups, send(request.shift), d + len(request.extra)
    picked = None if request.picked is None else send(request.picked)
    shape = (width if request.picked is None else len(request.picked)), width
    step = max((memory.batch_values(tile_values) if block.readable else tile_values) // width, 1)
    memory.require(8.0 * width * ((groups.size + 1) * shape[0] + 4 * groups.size))
    where = {"dtype": xp.float64, "device": shifts.device}
    cross = xp.zeros((1 if request.pooled else groups.size, *shape), **where)
    totals = xp.zeros((2, groups.size, width), **where)
    with np.errstate(all="ignore"):  # the caller finds NaN and overflow in the totals
        for start in range(0, n, step):
            stop = min(start + step, n)
            part, stored = request.between(start, stop), values[start:stop, :]
            weights = part.groups.weights
            for group, rows in enumerate(part.groups.members(stop - start)):
                if not len(rows):
                    continue
                if rows[-1] - rows[0] == len(rows) - 1:
                    chosen = stored[int(rows[0]) : int(rows[-1]) + 1, :]
                else:
                    chosen = xp.take(stored, send(rows), axis=0)
                shift = shifts[group if len(request.shift) > 1 else 0, :]
                tile = xp.astype(chosen, xp.float64, copy=False) - shift
                if width > d:
                    tile = xp.concat([tile, send(part.extra[:, rows].T)], axis=1)
                roots = send(np.ones(len(rows)) if weights is None else np.sqrt(weights[rows]))
                if weights is not None:
                    tile *= roots[:, None]
                left = tile if picked is None else xp.take(tile, picked, axis=1)
                product = left.T @ tile
                cross[0 if request.pooled else group, ...] += product
                if request.totals:
                    totals[0, group, :] += roots @ tile
                    totals[1, group, :] += (
                        xp.linalg.diagonal(product)
                        if picked is None
                        else xp.ones_like(roots) @ (tile * tile)
                    )
    return Products(block.fetch(cross), *block.fetch(totals))

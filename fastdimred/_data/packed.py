"""A copy of a small X, laid out for the many products of a forward search."""

import numpy as np

from fastdimred._data import buffers, memory
from fastdimred._data.matrix import Matrix
from fastdimred._data.storage.dense import Dense
from fastdimred._kernels import panels
from fastdimred._kernels.simd import STRIP
from fastdimred._kernels.source import Source, is_readable
from fastdimred._types import Floats


class Packed:
    """Z = [X − shift, extra] · √weight, in the `panels` of `_kernels.panels`."""

    def __init__(self, X: Matrix, shift: Floats, extra: Floats, weights: Floats | None) -> None:
        (n, d), self.width = X.shape, X.shape[1] + len(extra)
        in_place = isinstance(X, Dense) and is_readable(X.native())
        values = X.native() if in_place else X.read(np.arange(d)).T
        self.panels = memory.track(buffers.empty((-(-self.width // STRIP), n * STRIP)))
        self.offsets, self.padded_width = panels.line_offsets(n), len(self.panels) * STRIP
        source = Source.of(values, shift[None], extra, weights)
        panels.pack_all(source, np.arange(n), self.panels, work=4 * self.panels.size)

    def times(self, vectors: Floats, squared: bool = False) -> Floats:
        """`vectors` (m, n) times Z, or times its squares."""
        out, work = np.empty((len(vectors), self.padded_width)), self.panels.size * len(vectors)
        panels.multiply(self.panels, self.offsets, vectors, squared, out, work=work)
        return out[:, : self.width]

"""Which kind of `Matrix` an array is. The optional kinds are imported only when they are met."""

from typing import Any

import numpy as np
from scipy import sparse

from fastdimred._data.dense import Dense
from fastdimred._data.matrix import Storage
from fastdimred._data.sparse import Sparse
from fastdimred._types import Array


def _is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "chunks")


def _is_on_device(X: Any) -> bool:
    return hasattr(X, "__dlpack__") and hasattr(X, "device") and not isinstance(X, np.ndarray)


def is_storage(X: Any) -> bool:
    """Whether X is held in some other way than as a NumPy array, and must stay so."""
    return sparse.issparse(X) or _is_dask(X) or _is_on_device(X)


def wrap(X: Any) -> Storage:
    if isinstance(X, np.ndarray):
        return Dense(X)
    if sparse.issparse(X):
        return Sparse(X)
    if _is_dask(X):
        from fastdimred._data.distributed import Distributed

        return Distributed(X)
    from fastdimred._data.device import Device

    return Device(X)


def host_array(values: Any) -> Array:
    """One value a row, such as y, in this process's memory."""
    if _is_on_device(values):
        from fastdimred._data.device import to_host

        return to_host(values)
    return values.toarray() if sparse.issparse(values) else np.asarray(values)

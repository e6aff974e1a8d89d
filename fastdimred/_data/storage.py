"""Which kind of `Matrix` an array is."""

from typing import Any

import numpy as np

from fastdimred._data.dense import Dense
from fastdimred._data.matrix import Matrix
from fastdimred._types import Array


def is_storage(X: Any) -> bool:
    return False


def wrap(X: Any) -> Matrix:
    return Dense(X)


def host_array(values: Any) -> Array:
    return np.asarray(values)

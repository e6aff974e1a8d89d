"""The disk cache of compiled kernels. A stale, damaged or unwritable entry only costs compiling.

numba's own store checks just the file that defines a kernel, although the kernel contains helpers
and constants from other files, and it raises on any file that it cannot read or write.
"""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

# Read at import, so that an upgrade under a running process cannot relabel its old kernels.
_SOURCES = sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).digest()


def cached(compiled: Any, function: Callable[..., Any]) -> Any:
    """Have a numba function keep its code on disk, under the name of this Python function."""
    with suppress(RuntimeError):  # numba found no writable cache folder
        compiled._cache = _KernelCache(function)
    return compiled


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = repr((numba.__version__, self._impl.locator.get_source_stamp())).encode()
        self._cache_file = _Entries(Path(self.cache_path), self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _Entries:
    """One file for each signature and processor: a checksum, then the compiled code.

    The checksum covers the package's sources too, so a stale file looks damaged, and is replaced.
    """

    def __init__(self, folder: Path, name: str, stamp: bytes) -> None:
        self._folder, self._name, self._stamp = folder, name, stamp

    def _path(self, key: Any) -> Path:
        label = repr((key, numba.config.BOUNDSCHECK))  # type: ignore[attr-defined]
        return self._folder / f"{self._name}.{sha256(label.encode()).hexdigest()[:16]}.nbc"

    def load(self, key: Any) -> Any:
        path = self._path(key)
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:32] == self._checksum(path, stored[32:]):
                return pickle.loads(stored[32:])
        return None

    def save(self, key: Any, data: Any) -> None:
        path, code = self._path(key), dumps(data)
        draft = path.with_suffix(f".{uuid4().hex[:8]}")  # other processes may be reading or writing
        try:
            draft.write_bytes(self._checksum(path, code) + code)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)

    def _checksum(self, path: Path, code: bytes) -> bytes:
        return sha256(_SOURCES + self._stamp + path.name.encode() + code).digest()

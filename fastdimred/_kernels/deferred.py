"""Helpers stay as LLVM code until a kernel includes them.

numba optimises every function and makes machine code for it, and then does both again in each of
its callers. For helpers that only kernels call, that was most of the time of a first fit.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Codegen:
    """Stands in for the JIT engine, which never sees a helper by itself."""

    def set_env(self, *_: Any) -> None:
        pass


class _Library(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        return _Codegen() if self._finalized else self._codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class Deferred(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Library(target.codegen(), "helper"), *rest)

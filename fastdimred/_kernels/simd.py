"""Vector registers for kernels: numba vectorises simple loops, but keeps no block of sums in them.

A strip is REGISTERS registers of LANES float64 each; register r stands for the LANES values from
`array[at + r · gap]` on. Arrays must have unit stride, and no index is checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

from fastdimred._kernels.jit import allocating_helper
from fastdimred._types import Floats

# Five strips of sums must fit beside the data: AVX-512 has 32 registers, and AVX2 16 half as wide.
_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_WIDE = "+avx512f" in (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES)
REGISTERS, LANES = (4, 8) if _WIDE else (2, 4)

_REGISTER, _INT32 = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


@allocating_helper
def aligned(size: int) -> Floats:
    """An empty array that starts on a cache line, where vectors load twice as fast."""
    values = np.empty(size + 8)
    return values[-np.intp(values.ctypes.data) % 64 // 8 :][:size]


class _StripType(types.Type):
    pass


_STRIP = _StripType("strip")
register_model(_StripType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.ArrayType(_REGISTER, REGISTERS))
)


class _Code:
    """Writes the LLVM code for one register's share of an operation."""

    def __init__(self, context: Any, builder: Any, register: int) -> None:
        self.context, self.builder, self.register = context, builder, register

    def operand(self, value: Any, kind: Any) -> Any:
        if kind == _STRIP:
            return self.builder.extract_value(value, self.register)
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.builder, value).data, kind.dtype
        return value

    def address(self, array: Any, at: Any, gap: Any, line: int | None = None) -> Any:
        times = gap.type(self.register if line is None else line)
        first = self.builder.gep(array[0], [self.builder.add(at, self.builder.mul(gap, times))])
        values = ir.VectorType(self.context.get_data_type(array[1]), LANES)
        return self.builder.bitcast(first, values.as_pointer())

    def load(self, array: Any, at: Any, gap: Any, line: int | None = None) -> Any:
        builder, dtype = self.builder, array[1]
        values = builder.load(self.address(array, at, gap, line), align=1)
        if isinstance(dtype, types.Integer):
            return (builder.uitofp if dtype in types.unsigned_domain else builder.sitofp)(
                values, _REGISTER
            )
        return builder.fpext(values, _REGISTER)

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT32, LANES)(lanes))

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, values)


def _operation(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function of strips from one that writes the code for a single register."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typed(_: Any, *kinds: Any) -> Any:
            def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                codes = [_Code(context, builder, register) for register in range(REGISTERS)]
                parts = [emit(code, *map(code.operand, values, kinds)) for code in codes]
                return cgutils.pack_array(builder, parts) if result == _STRIP else None

            kinds = tuple(map(types.unliteral, kinds))
            return result(types.StarArgTuple(kinds)), generate

        operation: Callable[..., Any] = intrinsic(typed)
        return operation

    return define


@_operation(_STRIP)
def load(code: _Code, array: Any, at: Any, gap: Any) -> Any:
    """From an array of any real dtype."""
    return code.load(array, at, gap)


@_operation(_STRIP)
def spread(code: _Code, value: Any) -> Any:
    """One float64 in every lane."""
    first = code.builder.insert_element(_REGISTER(None), value, _INT32(0))
    return code.shuffle(first, first, [0] * LANES)


@_operation(_STRIP)
def subtract(code: _Code, first: Any, second: Any) -> Any:
    return code.builder.fsub(first, second)


@_operation(_STRIP)
def multiply(code: _Code, first: Any, second: Any) -> Any:
    return code.builder.fmul(first, second)


@_operation(_STRIP)
def multiply_add(code: _Code, first: Any, second: Any, total: Any) -> Any:
    return code.call(f"fmuladd.v{LANES}f64", _REGISTER, first, second, total)


@_operation(types.void)
def add_to(code: _Code, array: Any, at: Any, gap: Any, strip: Any) -> None:
    total = code.builder.fadd(code.load(array, at, gap), strip)
    code.builder.store(total, code.address(array, at, gap), align=8)


@_operation(types.void)
def prefetch(code: _Code, array: Any, at: Any, gap: Any) -> None:
    """Ask for a strip to be brought into the L2 cache. Any address will do."""
    address = code.builder.bitcast(code.address(array, at, gap), cgutils.voidptr_t)
    code.call("prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(2), _INT32(1))


@_operation(types.void)
def transpose(code: _Code, array: Any, at: Any, step: Any, out: Any, to: Any) -> None:
    """Write to `out` the LANES strips that lie across the runs array[at + j · step :][:LANES]."""
    first, half = code.register * LANES, LANES // 2
    lines = [code.load(array, at, step, first + line) for line in range(LANES)]
    zipped = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    for _ in range(half.bit_length()):  # each perfect shuffle rotates a value's index by one bit
        lines = [
            code.shuffle(lines[line], lines[line + half], [start + lane for lane in zipped])
            for line in range(half)
            for start in (0, half)
        ]
    for line, values in enumerate(lines):
        address = code.address(out, to, to.type(LANES), line * REGISTERS + code.register)
        code.builder.store(values, address, align=8)

"""WIDTH numbers as one value, for kernels that treat so many cases alike and without branches.

Left to itself, LLVM vectorises such short loops for some processors and not for others.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastdimred._kernels.simd import call, operation, splat

WIDTH = 16
Lanes = Any  # in annotations

_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(builder: Any, array: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(array, [at]), _FLOATS.as_pointer())


@operation(_LANES)
def load(builder: Any, array: Any, at: Any) -> Any:
    return builder.load(_address(builder, array, at), align=8)


@operation(types.void)
def store(builder: Any, array: Any, at: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, array, at), align=8)


@operation(_LANES)
def spread(builder: Any, value: Any) -> Any:
    """One float64 in every lane."""
    return splat(builder, value, WIDTH)


def _multiply_add(builder: Any, first: Any, second: Any, total: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{WIDTH}f64", _FLOATS, first, second, total)


multiply_add = operation(_LANES)(_multiply_add)


@operation(_LANES)
def add(builder: Any, first: Any, second: Any) -> Any:
    return builder.fadd(first, second)


@operation(_LANES)
def add_square(builder: Any, total: Any, scale: Any, first: Any, second: Any) -> Any:
    """total + scale · (first − second)²"""
    gap = builder.fsub(first, second)
    return _multiply_add(builder, scale, builder.fmul(gap, gap), total)


@operation(_LANES)
def least(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


@operation(_LANES)
def greatest(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@operation(_LANES)
def where_equal(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", first, second), then, otherwise)


@operation(_LANES)
def where_less(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), then, otherwise)


@operation(types.intp)
def count_less(builder: Any, first: Any, second: Any) -> Any:
    """In how many lanes first < second."""
    bits = builder.bitcast(builder.fcmp_ordered("<", first, second), ir.IntType(WIDTH))
    return builder.zext(builder.ctpop(bits), ir.IntType(64))


@operation(_LANES)
def with_low_bits(builder: Any, lanes: Any, offset: Any, mask: Any, low: Any) -> Any:
    """On the bits of each number: (lanes + offset) & ~mask | low."""
    bits = builder.add(builder.bitcast(lanes, _BITS), splat(builder, offset, WIDTH))
    bits = builder.and_(bits, splat(builder, builder.not_(mask), WIDTH))
    return builder.bitcast(builder.or_(bits, splat(builder, low, WIDTH)), _FLOATS)

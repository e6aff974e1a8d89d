"""WIDTH numbers as one value, for kernels that treat so many cases alike and without branches.

Left to itself, LLVM vectorises such short loops for some processors and not for others.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_cast, models, register_model

from fastdimred._kernels.simd import call, operation, splat

WIDTH = 16
Lanes = Any  # in annotations

_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    """A plain number converts to it, as the same in every lane."""

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float | types.Integer) else None

    def unify(self, typing: Any, other: Any) -> Any:
        return self if self.can_convert_from(typing, other) else None


BUNDLE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def elementwise(emit: Callable[..., Any], result: Any = None) -> Callable[..., Any]:
    """Like `operation`, on bundles if any argument is one, and otherwise on floats."""

    def typed(_: Any, *kinds: Any) -> Any:
        kinds = tuple(map(types.unliteral, kinds))
        common = BUNDLE if BUNDLE in kinds else types.float64

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            pairs = zip(cgutils.unpack_tuple(builder, packed[0]), kinds, strict=True)
            return emit(builder, *(context.cast(builder, *pair, common) for pair in pairs))

        return (result or common)(types.StarArgTuple(kinds)), generate

    compiled: Callable[..., Any] = intrinsic(typed)
    return compiled


@lower_cast(types.Number, BUNDLE)
def _from_number(context: Any, builder: Any, kind: Any, _: Any, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, kind, types.float64), WIDTH)


def _address(builder: Any, array: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(array, [at]), _FLOATS.as_pointer())


@operation(BUNDLE)
def load(builder: Any, array: Any, at: Any) -> Any:
    return builder.load(_address(builder, array, at), align=8)


@operation(types.void)
def store(builder: Any, array: Any, at: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, array, at), align=8)


@operation(BUNDLE)
def spread(builder: Any, value: Any) -> Any:
    """One float64 in every lane."""
    return splat(builder, value, WIDTH)


def _multiply_add(builder: Any, first: Any, second: Any, total: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{WIDTH}f64", _FLOATS, first, second, total)


multiply_add = operation(BUNDLE)(_multiply_add)


@operation(BUNDLE)
def add(builder: Any, first: Any, second: Any) -> Any:
    return builder.fadd(first, second)


@operation(BUNDLE)
def add_square(builder: Any, total: Any, scale: Any, first: Any, second: Any) -> Any:
    """total + scale · (first − second)²"""
    gap = builder.fsub(first, second)
    return _multiply_add(builder, scale, builder.fmul(gap, gap), total)


@elementwise
def least(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


@elementwise
def greatest(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@operation(BUNDLE)
def where_equal(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", first, second), then, otherwise)


@elementwise
def where_less(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), then, otherwise)


@partial(elementwise, result=types.intp)
def count_less(builder: Any, first: Any, second: Any) -> Any:
    """In how many lanes first < second."""
    lanes = ir.IntType(getattr(first.type, "count", 1))
    bits = builder.bitcast(builder.fcmp_ordered("<", first, second), lanes)
    return builder.zext(builder.ctpop(bits), ir.IntType(64))


@operation(BUNDLE)
def with_low_bits(builder: Any, lanes: Any, offset: Any, mask: Any, low: Any) -> Any:
    """On the bits of each number: (lanes + offset) & ~mask | low."""
    bits = builder.add(builder.bitcast(lanes, _BITS), splat(builder, offset, WIDTH))
    bits = builder.and_(bits, splat(builder, builder.not_(mask), WIDTH))
    return builder.bitcast(builder.or_(bits, splat(builder, low, WIDTH)), _FLOATS)

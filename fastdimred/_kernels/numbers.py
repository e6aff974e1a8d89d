"""Arithmetic that is written once, for one float or for a bundle of `lanes`.

An array of floats has the shape (n,), and one of bundles (n, WIDTH). `get` and `put` take either.
A float stands for itself in every lane. On floats, LLVM vectorises the loops around these instead.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from fastdimred._kernels.jit import inlined, reduction
from fastdimred._kernels.lanes import BUNDLE, WIDTH, elementwise, greatest, least, where_less
from fastdimred._kernels.simd import call
from fastdimred._types import Floats

Number = Any  # in annotations

EXP_RANGE = 700.0  # of the argument, within which the result is a normal float
_ROUNDER = 1.5 * 2**52  # adding it leaves a small number's nearest integer in the low bits
_LOG_2, _LOG_2_HIGH = (
    float(np.log(2)),
    0.693359375,
)  # the second has few bits, so it multiplies exactly
_LOG_2_LOW = -21_219_444_005_469_058 / 10**20  # and this is the rest


def _define(function: Any, instruction: str) -> None:
    class Template(AbstractTemplate):
        def generic(self, kinds: Any, _: Any) -> Any:
            return BUNDLE(BUNDLE, BUNDLE) if BUNDLE in kinds else None

    infer_global(function)(Template)
    lower_builtin(function, BUNDLE, BUNDLE)(
        lambda _, builder, __, values: getattr(builder, instruction)(*values)
    )


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _place(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    array = context.make_array(kind)(context, builder, array)
    if kind.ndim == 1:
        return cgutils.get_item_pointer(context, builder, kind, array, [at])
    assert kind.layout == "C"
    return builder.gep(
        builder.bitcast(array.data, context.get_value_type(BUNDLE).as_pointer()), [at]
    )


def _element(kind: Any) -> Any:
    return BUNDLE if kind.ndim == 2 else types.float64


def _get(_: Any, kind: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, kind, *values), align=8)

    return _element(kind)(kind, types.intp), generate


def _put(_: Any, kind: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _place(context, builder, kind, *values[:2]), align=8)

    return types.void(kind, types.intp, _element(kind)), generate


get: Callable[..., Number] = intrinsic(_get)
put: Callable[..., None] = intrinsic(_put)


def method(name: str) -> Callable[..., Any]:
    """Call the helper of this name in the class of the first argument, which is a named tuple.

    Only the helpers of the classes in use are compiled.
    """

    def typed(typing: Any, *kinds: Any) -> Any:
        function = types.Dispatcher(getattr(kinds[0].instance_class, name))
        signature = typing.resolve_function_type(function, kinds, {})

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            compiled = context.get_function(function, signature)
            context.add_linking_libs(getattr(compiled, "libs", ()))
            return compiled(builder, cgutils.unpack_tuple(builder, packed[0]))

        return signature.return_type(types.StarArgTuple(kinds)), generate

    compiled: Callable[..., Any] = intrinsic(typed)
    return compiled


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, WIDTH) if isinstance(value.type, ir.VectorType) else element


def _bits(builder: Any, value: Any) -> tuple[Any, Callable[[int], Any]]:
    kind = _like(value, ir.IntType(64))
    repeat = isinstance(kind, ir.VectorType)
    return builder.bitcast(value, kind), lambda bits: kind([bits] * WIDTH if repeat else bits)


@elementwise
def sqrt(builder: Any, value: Any) -> Any:
    width = f"v{WIDTH}" * isinstance(value.type, ir.VectorType)
    return call(builder, f"llvm.sqrt.{width}f64", value.type, value)


@elementwise
def _power_of_two(builder: Any, rounded: Any) -> Any:
    """2ᵏ, from k + _ROUNDER."""
    bits, constant = _bits(builder, rounded)
    return builder.bitcast(
        builder.shl(builder.add(bits, constant(1023)), constant(52)), rounded.type
    )


@elementwise
def _exponent(builder: Any, value: Any) -> Any:
    """⌊log₂ value⌋ + _ROUNDER"""
    bits, constant = _bits(builder, value)
    rounder = int(np.float64(_ROUNDER).view(np.int64))
    return builder.bitcast(
        builder.add(builder.lshr(bits, constant(52)), constant(rounder - 1023)), value.type
    )


@inlined
def exp(x: Number) -> Number:
    """To 1e-14, in plain arithmetic: a call to libm would not vectorise."""
    x = least(greatest(x, -EXP_RANGE), EXP_RANGE)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG_2_HIGH - (rounded - _ROUNDER) * _LOG_2_LOW
    square = r * r  # Taylor's series, in two halves that do not wait for each other
    odd = (square * (1 / 39_916_800) + 1 / 362_880) * square + 1 / 5040
    even = (square * (1 / 3_628_800) + 1 / 40_320) * square + 1 / 720
    odd = ((odd * square + 1 / 120) * square + 1 / 6) * square + 1.0
    even = ((even * square + 1 / 24) * square + 0.5) * square + 1.0
    return (odd * r + even) * _power_of_two(rounded)


@inlined
def log(x: Number) -> Number:
    """Of a positive x = 2ᵏ·m, where log m = 2·artanh((m − 1) / (m + 1)) and m is near 1."""
    k = _exponent(x * 2**0.5) - _ROUNDER
    m = x * _power_of_two(_ROUNDER - k)
    t = (m - 1.0) / (m + 1.0)
    square = t * t
    series = ((square * (1 / 17) + 1 / 15) * square + 1 / 13) * square + 1 / 11
    series = (((series * square + 1 / 9) * square + 1 / 7) * square + 1 / 5) * square + 1 / 3
    return k * _LOG_2 + (t + t) * (series * square + 1.0)


@inlined
def absolute(x: Number) -> Number:
    return where_less(x, 0.0, 0.0 - x, x)


@reduction
def dot(first: Floats, second: Floats) -> Number:
    """For short vectors, where calling BLAS would cost more than the sum."""
    total = 0.0
    for i in range(len(first)):
        total = total + get(first, i) * get(second, i)
    return total

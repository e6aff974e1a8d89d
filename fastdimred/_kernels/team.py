"""The one `prange` loop, which runs every kernel on a team of threads.

numba compiles a parallel function apart from the serial one, and optimises all that it calls three
more times, which takes seconds. So a kernel is compiled once, and this loop calls it by address.
"""

from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from fastdimred._kernels.cache import cached

# A kernel is reached through a stub, which takes the address of its arguments, the thread's number
# and the number of threads. The team takes the addresses of the stub and the arguments, and that
# number too.
_THREE_INTEGERS = (types.intp,) * 3


def _stub_type(context: Any) -> Any:
    return context.call_conv.get_function_type(types.none, _THREE_INTEGERS)


def _call_stub(context: Any, builder: Any, stub: Any, values: Any) -> Any:
    return context.call_conv.call_function(builder, stub, types.none, _THREE_INTEGERS, values)[0]


@intrinsic
def _stub_fails(_: Any, stub: Any, arguments: Any, number: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stub = builder.inttoptr(values[0], _stub_type(context).as_pointer())
        return _call_stub(context, builder, stub, values[1:]).is_error

    return types.boolean(types.intp, *_THREE_INTEGERS), generate


def _team(stub: int, arguments: int, count: int) -> int:
    """Returns how many threads raised."""
    failures = 0
    for number in numba.prange(count):  # type: ignore[attr-defined]
        failures += _stub_fails(stub, arguments, number, count)  # type: ignore[call-arg]
    return failures


@cache
def compiled_team() -> Any:
    team = cached(CFunc(_team, (_THREE_INTEGERS, types.intp), {}, {"parallel": True}), _team)
    team.compile()
    return team


@intrinsic
def run(typing: Any, kernel: Any, team: Any, count: Any, arguments: Any) -> Any:
    """Call kernel((number, count), *arguments) on `count` threads; return how many raised.

    `team` is the address of `compiled_team`. One thread does without it, and raises as usual.
    """
    thread = types.UniTuple(types.intp, 2)
    signature = kernel.get_call_type(typing, (thread, *arguments), {})

    def write_stub(context: Any, module: Any) -> Any:
        stub = ir.Function(module, _stub_type(context), module.get_unique_name("stub"))
        stub.linkage = "internal"
        stub.attributes.add("noinline")
        builder = ir.IRBuilder(stub.append_basic_block())
        address, *position = context.call_conv.get_arguments(stub)
        stored = builder.inttoptr(address, context.get_value_type(arguments).as_pointer())
        values = cgutils.unpack_tuple(builder, builder.load(stored), len(arguments))
        call = context.get_function(kernel, signature)
        call(builder, [context.make_tuple(builder, thread, position), *values])
        context.call_conv.return_native_none(builder)
        return stub

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _, team, count, arguments = values
        stub, integer = write_stub(context, builder.module), count.type
        address = builder.ptrtoint(cgutils.alloca_once_value(builder, arguments), integer)
        failures = cgutils.alloca_once_value(builder, integer(0))
        with builder.if_else(builder.icmp_signed("==", count, integer(1))) as (alone, together):
            with alone:
                status = _call_stub(context, builder, stub, [address, integer(0), count])
                with builder.if_then(status.is_error):
                    context.call_conv.return_status_propagate(builder, status)
            with together:
                team = builder.inttoptr(team, ir.FunctionType(integer, [integer] * 3).as_pointer())
                found = builder.call(team, [builder.ptrtoint(stub, integer), address, count])
                builder.store(found, failures)
        return builder.load(failures)

    return types.intp(kernel, types.intp, types.intp, arguments), generate

"""Processor instructions that Numba has no name for, and an exponential that is vectorised."""

import ctypes
import inspect
import math
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reweigh.runtime.jit import inline

AHEAD = 48  # items: how early a prefetch must be, for memory to answer in time

_TIME_UTC = cgutils.int32_t(1)

Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)  # for `call_back`

yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.intc()
)
_LN_2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_EXPONENT_BIAS = 2.0**52 + 1023  # added to a whole number, it leaves that in the lowest bits


def instruction(typed: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function that writes LLVM's instructions in place of the call.

    `typed(typing_context, *argument_types)` names the arguments, and gives the call's signature.
    """

    def decorate(generate: Callable[..., Any]) -> Any:
        define: Any = wraps(generate)(lambda *given: (typed(*given), generate))
        define.__signature__ = inspect.signature(typed)
        return intrinsic(define)

    return decorate


def call_by_name(builder: Any, name: str, returns: Any, *arguments: Any, **options: Any) -> Any:
    """Write a call to a function of C's or of LLVM's."""
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, **options)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point at `array[index]`, for a call that begins with those two arguments."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    axes = [(arguments[1], signature.args[1])]
    if kind.ndim > 1:
        axes = [*zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)]
    index = [context.cast(builder, *axis, types.intp) for axis in axes]
    return cgutils.get_item_pointer(context, builder, kind, array, index)


@instruction(lambda _: types.float64())
def clock(context: Any, builder: Any, *_: Any) -> Any:
    """Read C's clock, in seconds, without the GIL. Like `time.time`, it can be set back."""
    name = "_timespec64_get" if sys.platform == "win32" else "timespec_get"
    word, double = cgutils.int32_t, ir.DoubleType()
    # The nanoseconds fit the low half of their `long`, which is all that Windows has.
    time = cgutils.alloca_once(builder, ir.LiteralStructType([ir.IntType(64), word, word]))
    call_by_name(builder, name, word, time, _TIME_UTC)
    parts = cgutils.unpack_tuple(builder, builder.load(time), 2)
    seconds, nanoseconds = (builder.sitofp(part, double) for part in parts)
    return builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))


@instruction(lambda _, array, index: types.int64(array, index))
def atomic_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Read `array[index]`, and see all that was written before it was last changed."""
    return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)


@instruction(lambda _, array, index, amount: types.int64(array, index, types.int64))
def atomic_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Add to `array[index]` and return its earlier value."""
    address = _address(context, builder, signature, arguments)
    return builder.atomic_rmw("add", address, arguments[2], "acq_rel")


@instruction(lambda _, array, index, value: types.float64(array, index, types.float64))
def atomic_min(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Lower `array[index]` to a value, unless it is lower already, and return its earlier value."""
    address = _address(context, builder, signature, arguments)
    return builder.atomic_rmw("fmin", address, arguments[2], "monotonic")


@instruction(lambda _, array, index, value: types.int64(array, index, types.int64))
def atomic_swap(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Set `array[index]` and return its earlier value."""
    address = _address(context, builder, signature, arguments)
    return builder.atomic_rmw("xchg", address, arguments[2], "acq_rel")


@instruction(lambda _, array, index: types.void(array, index))
def prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Start loading `array[index]` into the cache. The index may be out of range."""
    address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
    read, all_levels, data_cache = map(cgutils.int32_t, (0, 3, 1))
    call_by_name(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, all_levels, data_cache)


@instruction(lambda _, array, at, add: types.void(array, at, types.UniTuple(types.int64, len(add))))
def add_items(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Add a tuple of integers to the items from `array[at]` on, in one instruction."""
    amounts = cgutils.unpack_tuple(builder, arguments[2])
    vector = ir.Constant(ir.VectorType(ir.IntType(64), len(amounts)), ir.Undefined)
    for place, item in enumerate(amounts):
        vector = builder.insert_element(vector, item, cgutils.int32_t(place))
    address = _address(context, builder, signature, arguments)
    address = builder.bitcast(address, vector.type.as_pointer())
    builder.store(builder.add(builder.load(address, align=8), vector), address, align=8)


@instruction(lambda _, address, first, second: types.void(types.int64, types.int64, types.int64))
def call_back(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Call the C function of two integers that is at an address."""
    kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 2)
    builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])


@instruction(lambda _: types.void())
def check_for_ctrl_c(context: Any, builder: Any, *_: Any) -> None:
    """Run Python's signal handlers, and leave the kernel with the exception if one raises."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    status = call_by_name(builder, "PyErr_CheckSignals", cgutils.int32_t)
    python.gil_release(gil)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
        context.call_conv.return_exc(builder)


@instruction(lambda _, number: types.int64(types.float64))
def bits_of(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Read a float64's bits as an int64."""
    return builder.bitcast(arguments[0], ir.IntType(64))


@instruction(lambda _, bits: types.float64(types.int64))
def from_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Read an int64's bits as a float64."""
    return builder.bitcast(arguments[0], ir.DoubleType())


@inline
def exp(x: float) -> float:
    """Give e to a power, which is clipped to ±700. Unlike `math.exp`, it is vectorised in loops."""
    x = -700.0 if x < -700.0 else 700.0 if x > 700.0 else x
    doublings = np.floor(x * (1 / _LN_2) + 0.5)
    rest, series = x - doublings * _LN_2, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * from_bits(bits_of(doublings + _EXPONENT_BIAS) << 52)

"""Processor instructions that Numba has no name for, and an exponential that is vectorised."""

import ctypes
import math
import sys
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


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point at `array[index]`, for a call that begins with those two arguments."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    axes = [(arguments[1], signature.args[1])]
    if kind.ndim > 1:
        axes = [*zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)]
    index = [context.cast(builder, *axis, types.intp) for axis in axes]
    return cgutils.get_item_pointer(context, builder, kind, array, index)


@intrinsic
def clock(_: Any) -> Any:
    """Read C's clock, in seconds, without the GIL. Like `time.time`, it can be set back."""
    name = "_timespec64_get" if sys.platform == "win32" else "timespec_get"

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        word, double = cgutils.int32_t, ir.DoubleType()
        # The nanoseconds fit the low half of their `long`, which is all that Windows has.
        time = cgutils.alloca_once(builder, ir.LiteralStructType([ir.IntType(64), word, word]))
        kind = ir.FunctionType(word, [time.type, word])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [time, _TIME_UTC])
        parts = cgutils.unpack_tuple(builder, builder.load(time), 2)
        seconds, nanoseconds = (builder.sitofp(part, double) for part in parts)
        return builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))

    return types.float64(), generate


@intrinsic
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    """Read `array[index]`, and see all that was written before it was last changed."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, index), generate


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to `array[index]` and return its earlier value."""
    return types.int64(array, index, types.int64), _update("add")


@intrinsic
def atomic_swap(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set `array[index]` and return its earlier value."""
    return types.int64(array, index, types.int64), _update("xchg")


def _update(operation: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.atomic_rmw(operation, address, arguments[2], "acq_rel")

    return generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. The index may be out of range."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        byte_pointer, word = cgutils.voidptr_t, cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, byte_pointer), word(0), word(3), word(1)])

    return types.void(array, index), generate


@intrinsic
def add_items(_: Any, array: Any, index: Any, amounts: Any) -> Any:
    """Add a tuple of integers to the items from `array[index]` on, in one instruction."""
    width = len(amounts)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(ir.VectorType(ir.IntType(64), width), ir.Undefined)
        for place, item in enumerate(cgutils.unpack_tuple(builder, arguments[2], width)):
            vector = builder.insert_element(vector, item, cgutils.int32_t(place))
        address = _address(context, builder, signature, arguments)
        address = builder.bitcast(address, vector.type.as_pointer())
        builder.store(builder.add(builder.load(address, align=8), vector), address, align=8)

    return types.void(array, index, types.UniTuple(types.int64, width)), generate


@intrinsic
def call_back(_: Any, address: Any, first: Any, second: Any) -> Any:
    """Call the C function of two integers that is at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 2)
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def check_for_ctrl_c(_: Any) -> Any:
    """Run Python's signal handlers, and leave the kernel with the exception if one raises."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        python, kind = context.get_python_api(builder), ir.FunctionType(cgutils.int32_t, [])
        check = cgutils.get_or_insert_function(builder.module, kind, "PyErr_CheckSignals")
        gil = python.gil_ensure()
        status = builder.call(check, [])
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            context.call_conv.return_exc(builder)

    return types.void(), generate


@intrinsic
def bits_of(_: Any, number: Any) -> Any:
    """Read a float64's bits as an int64."""
    return types.int64(types.float64), lambda _, builder, __, arguments: builder.bitcast(
        arguments[0], ir.IntType(64)
    )


@intrinsic
def from_bits(_: Any, bits: Any) -> Any:
    """Read an int64's bits as a float64."""
    return types.float64(types.int64), lambda _, builder, __, arguments: builder.bitcast(
        arguments[0], ir.DoubleType()
    )


@inline
def exp(x: float) -> float:
    """Give e to a power, which is clipped to ±700. Unlike `math.exp`, it is vectorised in loops."""
    x = -700.0 if x < -700.0 else 700.0 if x > 700.0 else x
    doublings = np.floor(x * (1 / _LN_2) + 0.5)
    rest, series = x - doublings * _LN_2, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * from_bits(bits_of(doublings + _EXPONENT_BIAS) << 52)

"""Vectors of `WIDTH` numbers, which kernels keep in registers and treat as they would one number.

LLVM cuts them to fit the processor. They run faster than the loops that it vectorises by itself,
and compile far sooner. A scalar operand takes the type of the vector that it meets.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from reweigh.runtime.jit import inline

WIDTH = 64
_CACHE_LINE = 64  # bytes

# The builder's instruction for floats, and for integers and booleans.
_ARITHMETIC = {
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.and_: (None, "and_"),
    operator.or_: (None, "or_"),
    operator.xor: (None, "xor"),
}
_COMPARISONS = {operator.gt: ">", operator.lt: "<", operator.eq: "==", operator.ne: "!="}


def aligned_empty(dtype: type, *shape: int, lanes: int = WIDTH) -> np.ndarray:
    """Make an array of shape (*shape, lanes) that starts on a cache line, to load fastest."""
    buffer = np.empty(np.dtype(dtype).itemsize * lanes * math.prod(shape) + _CACHE_LINE, np.uint8)
    return np.ndarray((*shape, lanes), dtype, buffer, -buffer.ctypes.data % _CACHE_LINE)


def count_blocks(n_rows: int) -> int:
    """Say how many vectors it takes to hold a number for each row."""
    return -(-n_rows // WIDTH)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Any) -> None:
        item = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, WIDTH))


def _common(*kinds: Any) -> Any:
    """Give the type of the first vector or, if there is none, a vector of the first scalar."""
    vectors = (kind for kind in kinds if isinstance(kind, _Lanes))
    return next(vectors, None) or _Lanes(types.unliteral(kinds[0]))


def _spread(context: Any, builder: Any, values: Any, kinds: Any) -> list[Any]:
    """Make vectors of one type of all the operands."""
    lanes = _common(*kinds)
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    firsts = ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None)

    def spread(value: Any, kind: Any) -> Any:
        if kind == lanes:
            return value
        item = context.cast(builder, value, kind, lanes.dtype)
        one = builder.insert_element(blank, item, cgutils.int32_t(0))
        return builder.shuffle_vector(one, blank, firsts)

    return list(map(spread, values, kinds))


def _define(operation: Any) -> None:
    @type_callable(operation)
    def _(_: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if not isinstance(left, _Lanes):
                return None
            return left if operation in _ARITHMETIC else _Lanes(types.boolean)

        return result

    @lower_builtin(operation, _Lanes, types.Any)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _spread(context, builder, arguments, signature.args)
        dtype = signature.args[0].dtype
        is_float = isinstance(dtype, types.Float)
        if operation in _ARITHMETIC:
            return getattr(builder, str(_ARITHMETIC[operation][not is_float]))(*operands)
        if is_float:  # of the comparisons, only != holds for NaN
            compare = builder.fcmp_unordered if operation is operator.ne else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if getattr(dtype, "signed", 0) else builder.icmp_unsigned
        return compare(_COMPARISONS[operation], *operands)


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _define(_operation)


def _pointer(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    assert (kind.ndim, kind.layout) == (1, "C")
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, context.get_value_type(_Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any) -> Any:
    """Read the first `WIDTH` items of an array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, array, arguments[0]), align=1)

    return _Lanes(array.dtype)(array), generate


@intrinsic
def store(_: Any, array: Any, value: Any) -> Any:
    """Write a vector or a scalar to the first `WIDTH` items of an array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds = value, _Lanes(array.dtype)
        (vector,) = _spread(context, builder, arguments[1:], kinds)
        builder.store(vector, _pointer(context, builder, array, arguments[0]), align=1)

    return types.void(array, value), generate


@inline
def add_to(array: np.ndarray, value: Any) -> None:
    """Add a vector to the first `WIDTH` items of an array."""
    store(array, load(array) + value)


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Put a scalar in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments, signature.args)[0]

    return _common(value)(value), generate


@intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Choose lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choices = _spread(context, builder, arguments[1:], signature.args[1:])
        return builder.select(arguments[0], *choices)

    return _common(chosen, other)(condition, chosen, other), generate


@intrinsic
def running_sum(_: Any, integers: Any) -> Any:
    """Add to each lane all those before it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        zeros = ir.Constant(sums.type, None)
        for power in range(WIDTH.bit_length() - 1):
            # In each run of lanes, the second half gains the last lane of the first.
            places = [(i >> power << power) - 1 if i >> power & 1 else WIDTH for i in range(WIDTH)]
            mask = ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), places)
            sums = builder.add(sums, builder.shuffle_vector(sums, zeros, mask))
        return sums

    return integers(integers), generate


@intrinsic
def total(_: Any, floats: Any) -> Any:
    """Add up the lanes, in whatever order suits the processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double, name = ir.DoubleType(), f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        kind = ir.FunctionType(double, [double, arguments[0].type])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [double(0), arguments[0]], fastmath=("reassoc",))

    return types.float64(floats), generate

"""SIMD vectors, which kernels keep in registers and use as they would one number.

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
    operator.truediv: ("fdiv", None),
    operator.and_: (None, "and_"),
    operator.or_: (None, "or_"),
    operator.xor: (None, "xor"),
}
_COMPARISONS = {operator.gt: ">", operator.lt: "<", operator.eq: "==", operator.ne: "!="}


def aligned_empty(dtype: type, *shape: int, width: int = WIDTH) -> np.ndarray:
    """Make an array of shape (*shape, width) that starts on a cache line, to load fastest."""
    buffer = np.empty(np.dtype(dtype).itemsize * width * math.prod(shape) + _CACHE_LINE, np.uint8)
    return np.ndarray((*shape, width), dtype, buffer, -buffer.ctypes.data % _CACHE_LINE)


def count_blocks(n_rows: int) -> int:
    """Say how many vectors it takes to hold a number for each row."""
    return -(-n_rows // WIDTH)


class _Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = types.unliteral(dtype), width
        super().__init__(f"vector({self.dtype}, {width})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Any) -> None:
        item = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.width))


def _convert(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    """Give a value of type `kind` as a `vector`. A scalar is repeated."""
    if kind == vector:
        return value
    zeros = context.get_constant_null(vector)
    item = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(zeros, item, cgutils.int32_t(0))
    return builder.shuffle_vector(first, zeros, ir.VectorType(cgutils.int32_t, vector.width)(None))


def _define(operation: Any) -> None:
    @type_callable(operation)
    def _(_: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if not isinstance(left, _Vector):
                return None
            return left if operation in _ARITHMETIC else _Vector(types.boolean, left.width)

        return result

    @lower_builtin(operation, _Vector, types.Any)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, other = signature.args
        dtype = vector.dtype
        operands = arguments[0], _convert(context, builder, arguments[1], other, vector)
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


def _pointer(context: Any, builder: Any, kind: Any, array: Any, vector: _Vector) -> Any:
    assert (kind.ndim, kind.layout) == (1, "C")
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, context.get_value_type(vector).as_pointer())


def constructors(width: int) -> tuple[Any, Any]:
    """Give `load` and `broadcast` for vectors of a width. All else takes any width."""

    @intrinsic
    def load(_: Any, array: Any) -> Any:
        """Read the first items of an array."""
        vector = _Vector(array.dtype, width)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.load(_pointer(context, builder, array, arguments[0], vector), align=1)

        return vector(array), generate

    @intrinsic
    def broadcast(_: Any, value: Any) -> Any:
        """Repeat a scalar."""
        vector = _Vector(value, width)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return _convert(context, builder, arguments[0], value, vector)

        return vector(value), generate

    return load, broadcast


load, broadcast = constructors(WIDTH)


@intrinsic
def store(_: Any, array: Any, value: Any) -> Any:
    """Write a vector to the first items of an array, or a scalar to the first `WIDTH`."""
    vector = _Vector(array.dtype, getattr(value, "width", WIDTH))

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        items = _convert(context, builder, arguments[1], value, vector)
        builder.store(items, _pointer(context, builder, array, arguments[0], vector), align=1)

    return types.void(array, value), generate


@inline
def add_to(array: np.ndarray, value: Any) -> None:
    """Add a vector to the first `WIDTH` items of an array."""
    store(array, load(array) + value)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Choose item by item. Of two scalars, the first decides the type."""
    vectors = [kind for kind in (chosen, other) if isinstance(kind, _Vector)]
    vector = vectors[0] if vectors else _Vector(chosen, condition.width)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if_true = _convert(context, builder, arguments[1], chosen, vector)
        if_false = _convert(context, builder, arguments[2], other, vector)
        return builder.select(arguments[0], if_true, if_false)

    return vector(condition, chosen, other), generate


@intrinsic
def running_sum(_: Any, integers: Any) -> Any:
    """Add to each item all those before it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        zeros, width = ir.Constant(sums.type, None), integers.width
        for power in range(width.bit_length() - 1):
            # In each run of 2 << power items, the second half gains the last item of the first.
            places = [(i >> power << power) - 1 if i >> power & 1 else width for i in range(width)]
            mask = ir.Constant(ir.VectorType(cgutils.int32_t, width), places)
            sums = builder.add(sums, builder.shuffle_vector(sums, zeros, mask))
        return sums

    return integers(integers), generate


@intrinsic
def total(_: Any, floats: Any) -> Any:
    """Add up the items, in whatever order suits the processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double, name = ir.DoubleType(), f"llvm.vector.reduce.fadd.v{floats.width}f64"
        kind = ir.FunctionType(double, [double, arguments[0].type])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [double(0), arguments[0]], fastmath=("reassoc",))

    return types.float64(floats), generate


@intrinsic
def unit_scale(_: Any, floats: Any) -> Any:
    """For positive normal float64s, give the e that puts `floats * 2**e` in [1, 2), and `2**e`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers, doubles = ir.VectorType(ir.IntType(64), floats.width), arguments[0].type
        bias, n_fraction_bits = integers([1023] * floats.width), integers([52] * floats.width)
        biased = builder.lshr(builder.bitcast(arguments[0], integers), n_fraction_bits)
        exponent = builder.sub(bias, biased)
        power = builder.shl(builder.add(exponent, bias), n_fraction_bits)
        both = builder.sitofp(exponent, doubles), builder.bitcast(power, doubles)
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(floats, 2)(floats), generate

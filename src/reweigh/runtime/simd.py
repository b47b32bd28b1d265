"""SIMD vectors, which kernels keep in registers and use as they would one number.

LLVM cuts them to fit the processor. They run faster than the loops that it vectorises by itself,
and compile far sooner. A scalar operand takes the type of the vector that it meets.

LLVM has made wrong vector code for some processors. So before a process compiles any, it tries
every operation against NumPy. A process that finds its kernels in the cache does neither.
"""

import math
import operator
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from reweigh.runtime.intrinsics import add_items, call_by_name, instruction
from reweigh.runtime.jit import Array, inline, kernel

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


def aligned_empty(dtype: type, *shape: int, width: int = WIDTH) -> Array:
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
    if (kind.ndim, kind.layout) != (1, "C") or kind.dtype == types.boolean:  # which LLVM packs
        raise TypeError(f"A vector needs a contiguous 1-D array of numbers, not {kind}.")
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, context.get_value_type(vector).as_pointer())


def constructors(width: int, checked: bool = True) -> tuple[Any, Any]:
    """Give `load` and `broadcast` for vectors of a width. All else takes any width."""

    def vector_of(dtype: Any) -> _Vector:
        if checked:  # all vector code begins with one of these two
            _check_this_machine()
        return _Vector(dtype, width)

    @instruction(lambda _, array: vector_of(array.dtype)(array))
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Read the first items of an array."""
        (kind,), vector = signature.args, signature.return_type
        return builder.load(_pointer(context, builder, kind, arguments[0], vector), align=1)

    @instruction(lambda _, value: vector_of(value)(value))
    def broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Repeat a scalar."""
        return _convert(context, builder, arguments[0], signature.args[0], signature.return_type)

    return load, broadcast


load, broadcast = constructors(WIDTH)
_load, _broadcast = constructors(WIDTH, checked=False)


@instruction(lambda _, array, value: types.void(array, value))
def store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Write a vector to the first items of an array, or a scalar to the first `WIDTH`."""
    array, value = signature.args
    vector = _Vector(array.dtype, getattr(value, "width", WIDTH))
    items = _convert(context, builder, arguments[1], value, vector)
    builder.store(items, _pointer(context, builder, array, arguments[0], vector), align=1)


@inline
def add_to(array: Array, value: Any) -> None:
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


@instruction(lambda _, integers: integers(integers))
def running_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Add to each item all those before it."""
    (sums,) = arguments
    zeros, width = ir.Constant(sums.type, None), sums.type.count
    for power in range(width.bit_length() - 1):
        # In each run of 2 << power items, the second half gains the last item of the first.
        places = [(i >> power << power) - 1 if i >> power & 1 else width for i in range(width)]
        mask = ir.Constant(ir.VectorType(cgutils.int32_t, width), places)
        sums = builder.add(sums, builder.shuffle_vector(sums, zeros, mask))
    return sums


@instruction(lambda _, floats: types.float64(floats))
def total(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Add up the items, in whatever order suits the processor."""
    double, name = ir.DoubleType(), f"llvm.vector.reduce.fadd.v{arguments[0].type.count}f64"
    return call_by_name(builder, name, double, double(0), arguments[0], fastmath=("reassoc",))


@instruction(lambda _, floats: types.UniTuple(floats, 2)(floats))
def unit_scale(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """For positive normal float64s, give the e that puts `floats * 2**e` in [1, 2), and `2**e`."""
    doubles = arguments[0].type
    integers = ir.VectorType(ir.IntType(64), doubles.count)
    bias, n_fraction_bits = integers([1023] * doubles.count), integers([52] * doubles.count)
    biased = builder.lshr(builder.bitcast(arguments[0], integers), n_fraction_bits)
    exponent = builder.sub(bias, biased)
    power = builder.shl(builder.add(exponent, bias), n_fraction_bits)
    both = builder.sitofp(exponent, doubles), builder.bitcast(power, doubles)
    return context.make_tuple(builder, signature.return_type, both)


@inline
def _try_operators(table: Array) -> None:
    x, y = _load(table[0]), _load(table[1])
    store(table[2], where((x > y) ^ (y == 1), x + y, where((x < y) & (x != 2), x - y, 7)))


@partial(kernel, fastmath=False)  # or it would inherit that of the kernel that waits for it
def _try_everything(f8: Any, i8: Any, u8: Any, u4: Any, u1: Any) -> None:
    """Each table has the operands in its first two rows, and receives results in the others."""
    _try_operators(f8)
    _try_operators(i8)
    _try_operators(u8)
    _try_operators(u4)
    _try_operators(u1)
    exponent, power = unit_scale(_load(f8[0]))
    store(f8[3], power * exponent / _load(f8[0]) + _broadcast(total(_load(f8[0]))))
    store(i8[3], running_sum(_load(i8[0])))
    store(u8[3], (_load(u8[0]) | _load(u8[1])) ^ (_load(u8[0]) & 6))
    add_items(i8[3], 1, (i8[0, 0], i8[0, 1], i8[0, 2], i8[0, 3]))


@cache
def _check_this_machine() -> None:
    """Refuse to go on if vector code, as compiled here, does not do what NumPy does."""
    operands = np.zeros((4, WIDTH), np.int64)
    operands[:2] = np.random.default_rng(0).integers(-3, 5, (2, WIDTH))  # -3 is large, if unsigned
    f8, i8, u8, _, _ = found = [operands.astype(dtype) for dtype in ("f8", "i8", "u8", "u4", "u1")]
    f8[0], f8[1, ::7] = f8[0] + 4, np.nan
    expected = [table.copy() for table in found]
    for x, y, out, _ in expected:
        out[:] = np.where((x > y) ^ (y == 1), x + y, np.where((x < y) & (x != 2), x - y, 7))
    exponent = 1 - np.frexp(f8[0])[1]
    expected[0][3] = np.ldexp(1.0, exponent) * exponent / f8[0] + f8[0].sum()
    expected[1][3] = i8[0].cumsum()
    expected[1][3, 1:5] += i8[0, :4]
    expected[2][3] = (u8[0] | u8[1]) ^ (u8[0] & 6)
    _try_everything(*found)
    if not all(np.array_equal(*pair, equal_nan=True) for pair in zip(found, expected, strict=True)):
        raise RuntimeError(
            "Numba makes wrong vector code for this processor, so reweigh will not use it. Set "
            "the environment variable NUMBA_CPU_NAME=generic, and please report the processor."
        )

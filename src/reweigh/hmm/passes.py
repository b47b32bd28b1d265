"""The forward and backward passes, with one model in each vector lane.

Every array ends in an axis of `WIDTH` models. `Lanes` is that axis as one value, which LLVM
spreads over whatever vector registers the processor has. Unlike those of `engine.lanes`, these
vectors are 32 wide, divide, and fuse a product with a sum.

The models come as one table, and their expected counts go to another of the same shape. With N
states, row `i < N` holds the transitions from state i, row N the start, and row `N + 1 + s` each
state's emission of symbol s.

Nothing underflows while no probability is below `FLOOR`: each step is scaled by a power of two,
which needs neither a division nor a logarithm, and loses no bits.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from reweigh.runtime.jit import inline, kernel

WIDTH = 32
FLOOR = 1e-40

_FLOATS, _INTEGERS = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64)))


class Lanes(types.Type):
    """`WIDTH` floats, which can be added and multiplied."""


_LANES = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(operation, Lanes, Lanes)(
        lambda _, builder, __, pair: getattr(builder, instruction)(*pair, flags=["contract"])
    )


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, _FLOATS.as_pointer()), [arguments[1]])


@intrinsic
def _load(_: Any, array: Any, index: Any) -> Any:
    """Read `array.reshape(-1, WIDTH)[index]`."""
    return _LANES(array, types.intp), lambda *call: call[1].load(_pointer(*call), align=8)


@intrinsic
def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, value), generate


@intrinsic
def _spread(_: Any, number: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))

    return _LANES(types.float64), generate


@intrinsic
def _rescale(_: Any, total: Any) -> Any:
    """Give the e for which `total * 2**e` is in [1, 2), and `2**e`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def each(number: int) -> Any:
            return _INTEGERS([number] * WIDTH)

        biased = builder.lshr(builder.bitcast(arguments[0], _INTEGERS), each(52))
        exponent = builder.sitofp(builder.sub(each(1023), biased), _FLOATS)
        power = builder.bitcast(builder.shl(builder.sub(each(2046), biased), each(52)), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [exponent, power])

    return types.UniTuple(_LANES, 2)(total), generate


@inline
def _add(array: np.ndarray, index: int, value: Any) -> None:
    _store(array, index, _load(array, index) + value)


@inline
def _total(states: tuple, array: np.ndarray, row: int) -> Any:
    n = len(states)
    total = _load(array, row * n)
    for i in range(1, n):
        total = total + _load(array, row * n + i)
    return total


@inline
def _copy(states: tuple, source: np.ndarray, row: int, out: np.ndarray, out_row: int) -> None:
    n = len(states)
    for i in range(n):
        _store(out, out_row * n + i, _load(source, row * n + i))


@inline
def _forward(
    states: tuple, table: np.ndarray, symbols: np.ndarray, start: int, stop: int, alpha: np.ndarray
) -> Any:
    """Fill a row of alpha for each of `symbols[start:stop]`, after row 0; sum the exponents."""
    n, exponents = len(states), _spread(0.0)
    for row in range(stop - start):
        exponent, scale = _rescale(_total(states, alpha, row))
        exponents = exponents + exponent
        emission = (n + 1 + symbols[start + row]) * n
        for j in range(n):
            reached = _load(alpha, row * n) * _load(table, j)
            for i in range(1, n):
                reached = reached + _load(alpha, row * n + i) * _load(table, i * n + j)
            _store(alpha, (row + 1) * n + j, reached * (scale * _load(table, emission + j)))
    return exponents


@inline
def _backward(
    states: tuple,
    table: np.ndarray,
    symbols: np.ndarray,
    start: int,
    stop: int,
    alpha: np.ndarray,
    beta: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Undo `_forward`'s steps, counting. Row 0 of beta is carried, and row 1 is room to work."""
    n = len(states)
    for row in range(stop - start - 1, -1, -1):
        _, scale = _rescale(_total(states, alpha, row))
        emission = (n + 1 + symbols[start + row]) * n
        for j in range(n):
            later = _load(beta, j)
            _store(beta, n + j, later * (scale * _load(table, emission + j)))
            _add(counts, emission + j, later * _load(alpha, (row + 1) * n + j))
        for i in range(n):
            here, earlier = _load(alpha, row * n + i), _spread(0.0)
            for j in range(n):
                path = _load(table, i * n + j) * _load(beta, n + j)
                _add(counts, i * n + j, here * path)
                earlier = earlier + path
            _store(beta, i, earlier)


@kernel
def forward_backward(
    states: tuple,
    table: np.ndarray,
    symbols: np.ndarray,
    bounds: np.ndarray,
    weight: np.ndarray,
    alpha: np.ndarray,
    marks: np.ndarray,
    beta: np.ndarray,
    counts: np.ndarray,
    likelihood: np.ndarray,
) -> None:
    """Find each sequence's likelihood, and add to the expected counts of those with weight.

    states : tuple of N zeros, so that N is known when the loops are compiled
    table, counts : (N + 1 + n_symbols, N, WIDTH)
    symbols, bounds, weight : sequence s is `symbols[bounds[s]:bounds[s + 1]]`
    alpha : (span + 1, N, WIDTH)
        A longer sequence is taken a span at a time, and its spans are run again on the way back.
    marks : (the most spans in a sequence, N, WIDTH), for the alpha before each span
    beta : (2, N, WIDTH)
    likelihood : (n_sequences, 2, WIDTH)
        Receives m and e, for a likelihood of `m / 2**e`. Empty sequences are passed over.
    """
    n, span = len(states), len(alpha) - 1
    for s in range(len(weight)):
        first, end = bounds[s], bounds[s + 1]
        if first == end:
            continue
        opening = (n + 1 + symbols[first]) * n
        for j in range(n):
            _store(alpha, j, _load(table, n * n + j) * _load(table, opening + j))
        n_spans, exponents, last = (end - first + span - 2) // span, _spread(0.0), 0
        for part in range(n_spans):
            start = first + 1 + part * span
            _copy(states, alpha, last, alpha, 0)
            _copy(states, alpha, 0, marks, part)
            last = min(span, end - start)
            exponents = exponents + _forward(states, table, symbols, start, start + last, alpha)
        total = _total(states, alpha, last)
        _store(likelihood, 2 * s, total)
        _store(likelihood, 2 * s + 1, exponents)
        if not weight[s]:
            continue
        for j in range(n):
            _store(beta, j, _spread(weight[s]) / total)
        for part in range(n_spans - 1, -1, -1):
            start = first + 1 + part * span
            stop = min(start + span, end)
            if stop < end:
                _copy(states, marks, part, alpha, 0)
                _forward(states, table, symbols, start, stop, alpha)
            _backward(states, table, symbols, start, stop, alpha, beta, counts)
        for j in range(n):
            share = _load(alpha, j) * _load(beta, j)
            _add(counts, n * n + j, share)
            _add(counts, opening + j, share)

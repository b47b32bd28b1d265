"""Lowering typed code to LLVM's instructions, for kernels that never use a negative index.

Numba tests every index for a negative value, which slows tight loops. It also writes dozens of
instructions for each subscript, range and variable, and every later stage pays for them.
"""

from collections import Counter
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils, config
from numba.core.ir import Assign
from numba.core.lowering import Lower
from numba.np.arrayobj import load_item, store_item

from reweigh.runtime.kernel_struct import array_of

_WORD = cgutils.intp_t


class Lowering(Lower):
    """Lowers a function that counts no references, and so never deletes a variable."""

    def _find_singly_assigned_variable(self) -> None:
        # These need no memory: in SSA form, the one assignment comes before every use.
        blocks = self.blocks.values()
        counts = Counter(line.target.name for block in blocks for line in block.find_insts(Assign))
        self._singly_assigned_vars = {name for name, count in counts.items() if count == 1}
        self._blk_local_varmap: dict[str, Any] = {}

    def lower_block(self, block: Any) -> None:
        for line in block.body:
            self.loc = line.loc
            self.lower_inst(line)

    def lower_expr(self, result: Any, expr: Any) -> Any:
        if expr.op != "getiter" or self.typeof(expr.value.name) != types.range_state64_type:
            return super().lower_expr(result, expr)
        builder, iterator = self.builder, self.context.make_helper(self.builder, result)
        start, stop, step = cgutils.unpack_tuple(builder, self.loadvar(expr.value.name), 3)
        sign = builder.select(builder.icmp_signed("<", step, _WORD(0)), _WORD(-1), _WORD(1))
        count = builder.sdiv(builder.add(builder.sub(stop, start), builder.sub(step, sign)), step)
        iterator.iter = cgutils.alloca_once_value(builder, start)
        iterator.count = cgutils.alloca_once_value(builder, count)  # a negative count acts as 0
        iterator.stop, iterator.step = stop, step
        return iterator._getvalue()

    def lower_getitem(self, result: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        signature = _unsigned_index(signature)
        if _is_plain_view(signature):
            return self._view(array, index, signature)
        if not _is_one_item(signature):
            return super().lower_getitem(result, expr, array, index, signature)
        pointer = self._item_pointer(array, index, signature)
        item = load_item(self.context, self.builder, signature.args[0], pointer)
        return self.context.cast(self.builder, item, signature.return_type, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        signature = _unsigned_index(signature)
        if not _is_one_item(signature):
            return super().lower_setitem(array, index, value, signature)
        item = self._cast_var(value, signature.args[0].dtype)
        pointer = self._item_pointer(array, index, signature)
        store_item(self.context, self.builder, signature.args[0], item, pointer)

    def _view(self, array: Any, index: Any, signature: Any) -> Any:
        context, builder = self.context, self.builder
        data, shape, strides, starts = self._operands(array, index, signature)
        first_kept, kept_shape = len(starts), shape[len(starts) :]
        if _axes(signature.args[1])[-1] == types.slice2_type:
            first_kept -= 1
            start, stop = cgutils.unpack_tuple(builder, starts[-1], 2)
            stop = _least(builder, stop, shape[first_kept])
            starts[-1] = _least(builder, start, stop)
            kept_shape.insert(0, builder.sub(stop, starts[-1]))
        starts += [_WORD(0)] * (len(shape) - len(starts))
        data = cgutils.get_item_pointer2(context, builder, data, shape, strides, "C", starts)
        kept_strides = strides[first_kept:]
        return array_of(context, builder, signature.return_type, data, kept_shape, kept_strides)

    def _item_pointer(self, array: Any, index: Any, signature: Any) -> Any:
        *parts, indices = self._operands(array, index, signature)
        layout, checked = signature.args[0].layout, config.BOUNDSCHECK
        return cgutils.get_item_pointer2(
            self.context, self.builder, *parts, layout, indices, boundscheck=checked
        )

    def _operands(self, array: Any, index: Any, signature: Any) -> tuple[Any, list, list, list]:
        """Give an array's data, shape and strides, and the subscript's value for each axis."""
        (kind, index_kind), unpack = signature.args[:2], partial(cgutils.unpack_tuple, self.builder)
        model = self.context.data_model_manager[kind]
        get = partial(model.get, self.builder, self.loadvar(array.name))
        given = self._cast_var(index, index_kind)
        indices = unpack(given) if isinstance(index_kind, types.BaseTuple) else [given]
        return get("data"), unpack(get("shape")), unpack(get("strides")), indices


def _unsigned_index(subscript: Any) -> Any:
    """Retype an array's integer indices as unsigned, so that none is tested for a negative."""
    array, index, *value = subscript.args
    if not isinstance(array, types.Array):
        return subscript

    def convert(axis: Any) -> Any:
        return types.uintp if isinstance(axis, types.Integer) else axis

    is_tuple = isinstance(index, types.BaseTuple)
    index = types.Tuple.from_types(list(map(convert, index))) if is_tuple else convert(index)
    return subscript.replace(args=(array, index, *value))


def _is_one_item(subscript: Any) -> bool:
    """Say whether a subscript gives an integer for every axis of an array."""
    array, index = subscript.args[:2]
    return isinstance(array, types.Array) and _axes(index) == [types.uintp] * array.ndim


def _is_plain_view(subscript: Any) -> bool:
    """Say whether a subscript gives a contiguous array, by integers and perhaps a last slice."""
    kinds, (*leading, last) = (subscript.args[0], subscript.return_type), _axes(subscript.args[1])
    return (
        all(isinstance(kind, types.Array) and kind.layout == "C" for kind in kinds)
        and leading == [types.uintp] * len(leading)
        and last in (types.uintp, types.slice2_type)
        and not config.BOUNDSCHECK
    )


def _axes(index: Any) -> list[Any]:
    return list(map(types.unliteral, index if isinstance(index, types.BaseTuple) else [index]))


def _least(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.icmp_signed("<", one, other), one, other)

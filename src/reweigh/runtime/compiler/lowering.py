"""Lowering typed code to LLVM's instructions, for kernels that never use a negative index.

Numba tests every index for a negative value, which slows tight loops. It also writes dozens of
instructions for each subscript, range and variable, and every later stage pays for them.
"""

from collections import Counter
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
        start, stop, step = (
            builder.extract_value(self.loadvar(expr.value.name), i) for i in range(3)
        )
        sign = builder.select(builder.icmp_signed("<", step, _WORD(0)), _WORD(-1), _WORD(1))
        count = builder.sdiv(builder.add(builder.sub(stop, start), builder.sub(step, sign)), step)
        iterator.iter = cgutils.alloca_once_value(builder, start)
        iterator.count = cgutils.alloca_once_value(
            builder, count
        )  # none are left if it is negative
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
        kind = signature.args[0]
        item, pointer = (
            self._cast_var(value, kind.dtype),
            self._item_pointer(array, index, signature),
        )
        store_item(self.context, self.builder, kind, item, pointer)

    def _view(self, array: Any, index: Any, signature: Any) -> Any:
        (kind, index_kind), builder = signature.args, self.builder
        model, axes = self.context.data_model_manager[kind], _axes(index_kind)
        data, shape, strides = (
            model.get(builder, self.loadvar(array.name), field)
            for field in ("data", "shape", "strides")
        )
        shape, strides = (cgutils.unpack_tuple(builder, both) for both in (shape, strides))
        given = self._cast_var(index, index_kind)
        starts = (
            cgutils.unpack_tuple(builder, given)
            if isinstance(index_kind, types.BaseTuple)
            else [given]
        )
        if has_slice := axes[-1] == types.slice2_type:
            length = shape[len(axes) - 1]
            start, stop = (builder.extract_value(starts[-1], i) for i in range(2))
            stop = _least(builder, stop, length)
            starts[-1] = _least(builder, start, stop)
            shape[len(axes) - 1] = builder.sub(stop, starts[-1])
        starts += [_WORD(0)] * (kind.ndim - len(axes))
        whole = cgutils.unpack_tuple(builder, model.get(builder, self.loadvar(array.name), "shape"))
        pointer = cgutils.get_item_pointer2(
            self.context, builder, data, whole, strides, "C", starts
        )
        kept = slice(len(axes) - has_slice, None)
        return array_of(
            self.context, builder, signature.return_type, pointer, shape[kept], strides[kept]
        )

    def _item_pointer(self, array: Any, index: Any, signature: Any) -> Any:
        kind, index_kind = signature.args[:2]
        builder, model = self.builder, self.context.data_model_manager[kind]
        data, shape, strides = (
            model.get(builder, self.loadvar(array.name), field)
            for field in ("data", "shape", "strides")
        )
        indices = self._cast_var(index, index_kind)
        return cgutils.get_item_pointer2(
            self.context,
            builder,
            data,
            cgutils.unpack_tuple(builder, shape),
            cgutils.unpack_tuple(builder, strides),
            kind.layout,
            [indices] if index_kind == types.uintp else cgutils.unpack_tuple(builder, indices),
            boundscheck=config.BOUNDSCHECK,
        )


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
    return [
        types.unliteral(axis) for axis in (index if isinstance(index, types.BaseTuple) else [index])
    ]


def _least(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.icmp_signed("<", one, other), one, other)

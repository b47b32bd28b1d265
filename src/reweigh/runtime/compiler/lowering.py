"""Lowering typed code to LLVM's instructions, for kernels that never use a negative index.

Numba tests every index for a negative value, which slows tight loops. It also writes dozens of
instructions for each subscript and variable, and every later stage of compiling pays for them.
"""

from collections import Counter
from typing import Any

from numba import types
from numba.core import cgutils, config
from numba.core.ir import Assign
from numba.core.lowering import Lower
from numba.np.arrayobj import load_item, store_item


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

    def lower_getitem(self, result: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        signature = _unsigned_index(signature)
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
    axes = list(index) if isinstance(index, types.BaseTuple) else [index]
    return isinstance(array, types.Array) and axes == [types.uintp] * array.ndim

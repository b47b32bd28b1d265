"""Turning typed code into as few LLVM instructions as will do.

Numba writes dozens for each subscript, field and turn of a loop, and every later stage pays for
them. Here each such *step* is written once for its types, as a function that LLVM simplifies
and then inlines.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.cpu import CPUContext
from numba.core.ir import Assign
from numba.core.lowering import Lower

from reweigh.runtime.compiler.linking import IRLibrary

_FIELDS = types.Array, types.Number, types.Boolean, types.UniTuple

_steps: dict[tuple[Any, ...], IRLibrary] = {}


class TargetContext(CPUContext):
    """Spares two slow look-ups."""

    def get_function(self, fn: Any, sig: Any, _firstcall: bool = True) -> Any:
        # Named operations are optional hooks, and each miss would reload Numba's registries.
        return super().get_function(fn, sig, _firstcall and not isinstance(fn, str))

    def get_abi_sizeof(self, kind: Any) -> int:
        return _size(kind, self.target_data)


_size = cache(ir.Type.get_abi_size)


def _without_wrapping(subscript: Any) -> Any:
    """Take an array's indices as unsigned, which spares every subscript the test for a negative."""
    array, index, *value = subscript.args
    if not isinstance(array, types.Array):
        return subscript

    def convert(axis: Any) -> Any:
        return types.uintp if isinstance(axis, types.Integer) else axis

    is_tuple = isinstance(index, types.BaseTuple)
    index = types.Tuple.from_types(list(map(convert, index))) if is_tuple else convert(index)
    return subscript.replace(args=(array, index, *value))


class Lowering(Lower):
    """Lowers a function that counts no references, and so never deletes a variable."""

    builder: ir.IRBuilder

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
        lower = partial(super().lower_expr, result, expr)
        match expr.op:
            case "call" if function := self._plain_built_in(expr):
                return self._step(function, expr.args, result, lower)
            case "call" if self._is_plain_view(expr.func):
                return self._view(expr.func, result)
            case "getattr" if isinstance(result, _FIELDS) and not self._is(
                expr.value, types.Module
            ):
                return self._step((expr.op, expr.attr), [expr.value], result, lower)
            case "getitem" if self._cannot_fail(expr.value, expr.index):
                return self._step(expr.op, [expr.value, expr.index], result, lower)
            case "static_getitem" if self._cannot_fail(expr.value, expr.index_var):
                return self._step(expr.op, [expr.value, expr.index_var], result, lower)
            case "getiter" if self._is_unit_range(expr.value):
                return self._iterate(expr.value)
            case "iternext" if self._is(expr.value, types.RangeIteratorType, types.ArrayIterator):
                return self._step(expr.op, [expr.value], result, lower)
            case "pair_first" | "pair_second":
                return self._step(expr.op, [expr.value], result, lower)
        return lower()

    def lower_getitem(self, result: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(result, expr, array, index, _without_wrapping(signature))

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        lower = partial(super().lower_setitem, array, index, value, _without_wrapping(signature))
        if self._cannot_fail(array, index) and self._is(value, types.Number, types.Boolean):
            self._step("setitem", [array, index, value], None, lower)
        else:
            lower()

    def _lower_call_normal(self, callee: Any, expr: Any, signature: Any) -> Any:
        """Call a compiled function. Its error, if any, is handed up as it is."""
        returned = signature.return_type
        if not isinstance(callee, types.Dispatcher) or isinstance(returned, types.Optional):
            return super()._lower_call_normal(callee, expr, signature)
        context, builder = self.context, self.builder
        compiled = callee.dispatcher.overloads[signature.args]
        self.library.add_linking_library(compiled.library)
        values = self.fold_call_args(callee, signature, expr.args, expr.vararg, expr.kws)
        arguments = context.get_arg_packer(signature.args).as_arguments(builder, values)
        out = cgutils.alloca_once(builder, self.call_conv.get_return_type(returned).pointee)
        function = context.declare_function(self.module, compiled.fndesc)
        status = builder.call(function, [out, self.function.args[1], *arguments])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            builder.ret(status)
        return context.get_returned_value(builder, returned, builder.load(out))

    def _is(self, variable: Any, *kinds: type) -> bool:
        return isinstance(self.typeof(variable.name), kinds)

    def _plain_built_in(self, call: Any) -> Any:
        function = getattr(self.typeof(call.func.name), "typing_key", None)
        if function not in (len, range, slice) or call.vararg:
            return None
        return function if function is not len or self._is(call.args[0], types.Array) else None

    def _cannot_fail(self, array: Any, index: Any) -> bool:
        """Say whether a subscript is of an array, unchecked, by numbers and slices of step 1."""
        if config.BOUNDSCHECK or not self._is(array, types.Array):
            return False
        kind = self.typeof(index.name)
        axes = map(types.unliteral, kind if isinstance(kind, types.BaseTuple) else [kind])
        return all(isinstance(axis, types.Integer) or axis == types.slice2_type for axis in axes)

    def _is_unit_range(self, variable: Any) -> bool:
        if not self._is(variable, types.RangeType):
            return False
        made = self.func_ir._definitions[variable.name]
        return len(made) == 1 and getattr(made[0], "op", "") == "call" and 0 < len(made[0].args) < 3

    def _iterate(self, unit_range: Any) -> Any:
        """Start Numba's iterator, without the division that a range of another step needs."""
        builder, cell = self.builder, partial(cgutils.alloca_once_value, self.builder)
        start, stop, step = cgutils.unpack_tuple(builder, self.loadvar(unit_range.name), 3)
        members = [cell(start), stop, step, cell(builder.sub(stop, start))]
        return cgutils.make_anonymous_struct(builder, members)

    def _is_plain_view(self, method: Any) -> bool:
        kind = self.typeof(method.name)
        return getattr(kind, "typing_key", None) == "array.view" and kind.this.layout == "C"

    def _view(self, method: Any, result: Any) -> Any:
        """Read an array's last axis as another dtype. Numba would compile three functions first."""
        context, builder, kind = self.context, self.builder, self.typeof(method.name).this
        old = context.make_array(kind)(context, builder, self.loadvar(method.name))
        new, item = (
            context.make_array(result)(context, builder),
            context.get_data_type(result.dtype),
        )
        size = cgutils.intp_t(context.get_abi_sizeof(item))
        shape, strides = (cgutils.unpack_tuple(builder, axes) for axes in (old.shape, old.strides))
        shape[-1], strides[-1] = builder.udiv(builder.mul(shape[-1], old.itemsize), size), size
        data = builder.bitcast(old.data, item.as_pointer())
        context.populate_array(
            new, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
        )
        return new._getvalue()

    def _step(self, name: Any, variables: list[Any], result: Any, lower: Callable[[], Any]) -> Any:
        """Call the function that holds what `lower` writes.

        That must read only `variables`, raise no error, and return no pointer to its own stack.
        """
        names = [variable.name for variable in variables]
        values = [self.loadvar(name) for name in names]
        returned = ir.VoidType() if result is None else self.context.get_value_type(result)
        kind = ir.FunctionType(returned, [value.type for value in values])
        key = name, result, *map(self.typeof, names), *map(names.index, names)
        if key not in _steps:
            part = IRLibrary(self.context.codegen(), f"step{len(_steps)}", ("alwaysinline",))
            function = ir.Function(part.create_ir_module(part.name), kind, part.name)
            outer = self.builder, self._blk_local_varmap
            self.builder = ir.IRBuilder(function.append_basic_block())
            self._blk_local_varmap = dict(zip(names, function.args, strict=True))
            with self.context.push_code_library(part):
                value = lower()
            self.builder.ret_void() if result is None else self.builder.ret(value)
            self.builder, self._blk_local_varmap = outer
            part.add_ir_module(function.module)
            _steps[key] = part
        self.library.add_linking_library(_steps[key])
        function = cgutils.get_or_insert_function(self.module, kind, _steps[key].name)
        return self.builder.call(function, values)

"""The few of Numba's passes that loops over arrays need.

Left out are closures, generators, `with`, `try`, array expressions and reference counting. Type
inference remembers its results, and compiles no function for `min`, `max` or `int`.
"""

import gc
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, typing
from numba.core.analysis import dead_branch_prune
from numba.core.compiler import CompilerBase
from numba.core.interpreter import Interpreter
from numba.core.ir_utils import build_definitions
from numba.core.rewrites import rewrite_registry
from numba.core.ssa import reconstruct_ssa
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import (
    NativeLowering,
    NoPythonBackend,
    PreLowerStripPhis,
    type_inference_stage,
)
from numba.extending import intrinsic, models, register_model

from reweigh.runtime.compiler.linking import IRLibrary, LinkedLibrary
from reweigh.runtime.compiler.lowering import Lowering


def _extreme(beats: Callable[[Any, Any], bool]) -> Any:
    """Make `min` or `max` of some numbers. As in Python, the first stays unless it is beaten."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = signature.return_type
        given = zip(cgutils.unpack_tuple(builder, arguments[0]), signature.args[0], strict=True)
        best, *others = (context.cast(builder, *value, kind) for value in given)
        compare = context.get_function(beats, types.boolean(kind, kind))
        for other in others:
            best = builder.select(compare(builder, (other, best)), other, best)
        return best

    @intrinsic
    def extreme(context: Any, *values: Any) -> Any:
        return context.unify_types(*values)(types.StarArgTuple.from_types(values)), generate

    return extreme


# What we compile in place of a Python function. Each callee is added as it is defined. For these
# built-ins, Numba would compile a function for each mix of types.
STAND_INS: dict[Any, Any] = {min: _extreme(operator.lt), max: _extreme(operator.gt), int: np.int64}


class _Function(types.Function):
    """A function or operator that tries Numba's native forms first, and remembers which fits."""

    def __init__(self, templates: tuple[type, ...]) -> None:
        super().__init__(sorted(templates, key=lambda form: hasattr(form, "_overload_func")))
        self.native: dict[tuple[Any, ...], Any] = {}

    def get_call_type(self, context: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        call = (*arguments, *keywords.items())
        if call in self.native:
            return self.native[call]
        signature = super().get_call_type(context, arguments, keywords)
        if self.get_impl_key(signature) is self.typing_key:  # overloads depend on the caller
            self.native[call] = signature
        return signature


register_model(_Function)(models.OpaqueModel)
_function = cache(_Function)


class TypingContext(typing.Context):
    """Gives the functions that kernels use their quicker types."""

    def resolve_value_type(self, value: Any) -> Any:
        kind = super().resolve_value_type(STAND_INS.get(value, value) if callable(value) else value)
        return _function(kind.templates) if type(kind) is types.Function else kind


class _LoweringPass(NativeLowering):
    lowering_class = Lowering


@contextmanager
def _without_collections() -> Iterator[None]:
    """Compiling makes so many objects that the collector would search the whole heap repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Pipeline(CompilerBase):
    """Compiles a kernel or, given LLVM's `attributes` for it, a function that only kernels call."""

    def __init__(self, *arguments: Any, attributes: tuple[str, ...] | None = None) -> None:
        super().__init__(*arguments)
        state, codegen = self.state, self.state.targetctx.codegen()
        # A copy shares the tables of Numba's own context, which are slow to fill.
        state.typingctx = copy(state.typingctx)
        state.typingctx.__class__ = TypingContext
        state.targetctx = copy(state.targetctx)
        state.targetctx.typing_context = state.typingctx
        if attributes is None:
            state.library = LinkedLibrary(codegen, "kernel")
        else:
            state.library = IRLibrary(codegen, "callee", attributes)

    def _compile_core(self) -> Any:
        state = self.state
        with ConfigStack().enter(state.flags.copy()), _without_collections():
            state.func_ir = Interpreter(state.func_id).interpret(state.bc)
            dead_branch_prune(state.func_ir, state.args)
            rewrite_registry.apply("before-inference", state)  # finds constant subscripts
            code = reconstruct_ssa(state.func_ir)
            code._definitions = build_definitions(code.blocks)
            state.typemap, state.return_type, state.calltypes, _ = type_inference_stage(
                state.typingctx, state.targetctx, code, state.args, state.return_type
            )
            state.func_ir = PreLowerStripPhis()._strip_phi_nodes(code)
            _LoweringPass().run_pass(state)
            NoPythonBackend().run_pass(state)
        return state.cr

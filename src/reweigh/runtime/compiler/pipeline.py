"""The few of Numba's passes that loops over arrays need.

Left out are closures, generators, `with`, `try`, array expressions and reference counting.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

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

from reweigh.runtime.compiler.inference import TypingContext
from reweigh.runtime.compiler.linking import IRLibrary, LinkedLibrary
from reweigh.runtime.compiler.lowering import Lowering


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
        state.library = (
            LinkedLibrary(codegen, "kernel")
            if attributes is None
            else IRLibrary(codegen, "callee", attributes)
        )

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

"""Numba's compiler, cut down to what kernels need, so that the first fit waits far less.

This package subclasses Numba's internals, so `jit` loads it only for versions of Numba that were
tested. `plain` does the same job without it, and takes over whatever fails to compile here. Other
users of Numba in the process compile as they always do, with one difference: every `fork` first
waits for any compile that is under way.
"""

import inspect
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numba import njit
from numba.core.compiler_lock import global_compiler_lock

from reweigh.runtime import plain
from reweigh.runtime.compiler.cache import KernelCache
from reweigh.runtime.compiler.lazy import make_lazy as make_lazy
from reweigh.runtime.compiler.pipeline import STAND_INS, Pipeline
from reweigh.runtime.interrupts import ctrl_c_put_off

# Kernels never allocate, so they can do without Numba's runtime and its reference counting.
_njit = partial(njit, _nrt=False, no_cfunc_wrapper=True)

if hasattr(os, "register_at_fork"):  # or a child could wait for ever on a thread that it lacks
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, and keep it in our own cache."""
    compiled = _njit(function, pipeline_class=Pipeline, **options)
    compiled._cache = KernelCache(function)
    compile_ours = compiled.compile

    @global_compiler_lock
    @ctrl_c_put_off()
    def compile_either(signature: Any) -> Any:
        try:
            return compile_ours(signature)
        except Exception as error:
            plain.compiler_failed(error)
        stock = plain.compile_now(function, signature, **options)
        compiled.add_overload(stock)
        return stock.entry_point

    compiled.compile = compile_either
    return compiled


def add_callee(
    function: Callable[..., Any], scalars: dict[str, Any], attributes: Any, **options: Any
) -> None:
    """Compile a function that only kernels call, with some of LLVM's `attributes`."""
    pipeline = partial(Pipeline, attributes=attributes)
    compiled = _njit(function, pipeline_class=pipeline, no_cpython_wrapper=True, **options)
    resolve = compiled.get_call_template

    def argument_types(given: Sequence[Any]) -> tuple[Any, ...]:
        # Otherwise each literal and each width of integer would be compiled apart.
        return tuple(map(scalars.get, inspect.getargs(function.__code__).args, given))

    compiled.argument_types = argument_types
    compiled.get_call_template = lambda given, keywords: resolve(argument_types(given), keywords)
    compiled.compile_with_stock = partial(plain.compile_now, function, locals=scalars, **options)
    STAND_INS[function] = compiled

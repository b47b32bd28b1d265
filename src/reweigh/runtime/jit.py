"""The decorators that make kernels.

Kernels never allocate: callers hand them every array. That lets Numba leave out reference
counting, which is slow to run and slower to compile. Indices are not checked, and are
never negative.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from reweigh.runtime.compiler import lazy as deferring
from reweigh.runtime.compiler.cache import KernelCache
from reweigh.runtime.compiler.pipeline import Pipeline

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": False}
_RELAXED = {"nnan", "nsz", "reassoc", "contract"}
_SCALARS: dict[Any, Any] = {int: types.int64, float: types.float64, bool: types.boolean}

if hasattr(os, "register_at_fork"):  # or a child could wait for ever on a thread that it lacks
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )

# Casts for kernels.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = njit(nogil=True, pipeline_class=Pipeline, **_OPTIONS, **options)(function)
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


def relaxed_kernel(function: F) -> F:
    """Compile a kernel that never meets NaN, and may add in any order. Its sums are vectorised."""
    return kernel(function, fastmath=_RELAXED)


def _settled(function: Callable[..., Any], given: Sequence[Any]) -> tuple[Any, ...]:
    """Give scalars their annotated types, or each literal and width would be compiled apart."""
    annotated = zip(function.__annotations__.values(), given, strict=False)
    return tuple(_SCALARS.get(annotation, kind) for annotation, kind in annotated)


def _callee(*attributes: str, **options: Any) -> Callable[[F], F]:
    pipeline = partial(Pipeline, attributes=attributes)
    options = _OPTIONS | {"no_cpython_wrapper": True} | options

    def compile_later(function: F) -> F:
        callee = njit(pipeline_class=pipeline, **options)(function)
        resolve = callee.get_call_template
        callee.get_call_template = lambda given, keywords: resolve(
            _settled(function, given), keywords
        )
        return cast(F, callee)

    return compile_later


# Functions that only kernels call:
inner = _callee("noinline", "optsize")  # compact code, for bookkeeping and short loops
hot = _callee("noinline")  # loops are unrolled and vectorised
relaxed = _callee("noinline", fastmath=_RELAXED)  # never meets NaN
inline = _callee(forceinline=True)


def lazy(callee: F) -> F:
    """Compile a callee apart, when a call first reaches it. Put this above `inner` or its like.

    It suits code that many fits never run, and large code that several kernels share. The callee
    takes its arguments by position, and returns None or an int, float or bool. It is never
    inlined, and has its own copy of whatever it calls that is not lazy.
    """
    name, function = deferring.register(callee), cast(Any, callee).py_func
    returned = (_SCALARS | {None: types.none})[function.__annotations__["return"]]

    @intrinsic
    def call(_: Any, *given: Any) -> Any:
        wanted = returned(*_settled(function, given))

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = zip(
                cgutils.unpack_tuple(builder, arguments[0]), given, wanted.args, strict=True
            )
            converted = [context.cast(builder, *value) for value in values]
            return deferring.call(context, builder, name, wanted, converted)

        return returned(types.StarArgTuple.from_types(given)), generate

    return cast(F, call)


@contextmanager
def on_compile(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` once if a kernel has to be compiled within the block."""
    waiting = [callback]

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            if waiting:
                waiting.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield

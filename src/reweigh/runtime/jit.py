"""The decorators that make kernels.

Kernels never allocate: callers hand them every array. Their indices and slices are not checked,
and must never be negative. Arguments of callees that are annotated `int`, `float` or `bool` are
converted to 64-bit integers, 64-bit floats and booleans.

Each callee stays a Python function that stock Numba can compile, and our compiler keeps its own
form of it apart. So stock Numba can take over any kernel, at any time.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.extending import register_jitable

from reweigh.runtime import plain

F = TypeVar("F", bound=Callable[..., Any])

_TESTED_NUMBA = {f"0.{minor}" for minor in range(62, 69)}  # with `compiler`
_OPTIONS = {"error_model": "numpy", "forceinline": False, "debug": False}
_RELAXED = {"nnan", "nsz", "reassoc", "contract"}
_SCALARS: dict[Any, Any] = {int: types.int64, float: types.float64, bool: types.boolean}
_callee: Any = None  # stands for the function that `bound` is given

Array: TypeAlias = np.ndarray  # keeps kernels' signatures short

# Casts for kernels.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)


def _load_compiler() -> Any:
    """Give the `compiler` package where it is known to work, and otherwise None."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("reweigh runs only as compiled code. Please unset NUMBA_DISABLE_JIT.")
    is_tested = ".".join(numba.__version__.split(".")[:2]) in _TESTED_NUMBA
    if is_tested and os.environ.get("REWEIGH_PLAIN_NUMBA", "") in ("", "0"):
        with _or_stock_numba():
            return import_module("reweigh.runtime.compiler")
    return None


@contextmanager
def _or_stock_numba() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        plain.compiler_failed(error)


_compiler = _load_compiler()


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    options = _OPTIONS | {"nogil": True} | options
    if _compiler:
        with _or_stock_numba():
            return _compiler.kernel(function, **options)
    return plain.kernel(function, **options)


def relaxed_kernel(function: F) -> F:
    """Compile a kernel that never meets NaN, and may add in any order. Its sums are vectorised."""
    return kernel(function, fastmath=_RELAXED)


def _decorator(*attributes: str, **options: Any) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        annotated = function.__annotations__.items()
        scalars = {name: _SCALARS[kind] for name, kind in annotated if kind in _SCALARS}
        scalars.pop("return", None)
        if _compiler:
            with _or_stock_numba():
                _compiler.add_callee(function, scalars, attributes, **_OPTIONS | options)
        return register_jitable(locals=scalars, **_OPTIONS | options)(function)

    return decorate


# Functions that only kernels call:
inner = _decorator("noinline", "optsize")  # compact code, for bookkeeping and short loops
hot = _decorator("noinline")  # loops are unrolled and vectorised
relaxed = _decorator("noinline", fastmath=_RELAXED)  # never meets NaN
inline = _decorator(forceinline=True)


def lazy(callee: F) -> F:
    """Compile a callee apart, when a call first reaches it. Put this above `inner` or its like.

    It suits code that many fits never run, and large code that several kernels share. The callee
    takes its arguments by position, and returns None or an int, float or bool. It is never
    inlined, and has its own copy of whatever it calls that is not lazy.
    """
    returned = callee.__annotations__["return"]
    kind = types.none if returned is None else _SCALARS[returned]
    if _compiler:
        with _or_stock_numba():
            _compiler.make_lazy(callee, kind)
    return callee


def bound(function: Any, callee: Any, name: str) -> Any:
    """Copy a function whose global `_callee` is to be a callee, under a name of its own."""
    # A closure would do, but stock Numba cannot cache one that holds compiled code.
    module, _, name = name.rpartition(".")
    copy = FunctionType(function.__code__, {"__name__": module, "_callee": callee})
    copy.__qualname__ = name + function.__name__
    return copy


def for_python(callee: F) -> F:
    """Make a kernel that does nothing but call a callee.

    Only the first argument may be a struct, as Numba is slow to find the type of one in a tuple.
    """
    return kernel(bound(_call, callee, f"{callee.__module__}.{callee.__name__}"))


def _call(first: Any, *others: Any) -> Any:
    return _callee(first, *others)


_compiling = event.TimingListener()
event.register("numba:compile", _compiling)


def working_time() -> float:
    """Read a clock, in seconds, that does not count the time spent on compiling."""
    return time.monotonic() - (_compiling.duration if _compiling.done else 0.0)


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

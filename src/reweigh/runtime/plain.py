"""Kernels on stock `njit`. They take far longer to compile than with `compiler`.

This uses only Numba's public interface, so it should hold for versions that are yet to come.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from reweigh.runtime.source import hash_kernel, hash_package

_SOURCE = hash_package()


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, and keep it in Numba's cache."""
    # That cache sees neither edits to other files nor a change of bounds checking. But it names
    # its files after the function, so both go into the name.
    checked = "_checked" if numba.config.BOUNDSCHECK else ""
    function.__qualname__ += f"_{hash_kernel(_SOURCE, function)}{checked}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # none of Numba's cache folders is writable
        return numba.njit(**options)(function)


def callee(
    function: Callable[..., Any], scalars: dict[str, Any], attributes: Any, **options: Any
) -> Any:
    """Compile a function that only kernels call. LLVM's `attributes` cannot be set from here."""
    return register_jitable(locals=scalars, **options)(function)


def lazy_callee(compiled: Any, returned: Any) -> Any:
    """Leave a callee to be compiled with its callers."""
    return compiled

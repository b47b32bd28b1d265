"""Kernels on stock `njit`, and the warnings that tell a user why compiling takes longer than usual.

This uses only Numba's public interface, so it should hold for versions that are yet to come.
"""

import logging
from collections.abc import Callable
from typing import Any

import numba

from reweigh.runtime.source import hash_kernel, hash_package

_SOURCE = hash_package()

_logged: set[str] = set()


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, and keep it in Numba's cache."""
    # That cache sees neither edits to other files nor a change of bounds checking. But it names
    # its files after the function, so both go into the name.
    checked = "_checked" if numba.config.BOUNDSCHECK else ""
    suffix = f"_{hash_kernel(_SOURCE, function)}{checked}"
    function.__qualname__ = function.__qualname__.removesuffix(suffix) + suffix
    if not (is_cached := can_cache(function)):
        cannot_cache()
    return numba.njit(cache=is_cached, **options)(function)


def compile_now(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    """Compile a function for one signature, with all that it calls, and give Numba's result."""
    dispatcher = kernel(function, **options)
    dispatcher.compile(signature)
    (compiled,) = dispatcher.overloads.values()
    return compiled


def can_cache(function: Callable[..., Any] = kernel) -> bool:
    """Say whether Numba has a folder in which it can keep a function's compiled code."""
    try:
        numba.njit(cache=True)(function)
    except RuntimeError:
        return False
    return True


def compiler_failed(error: Exception) -> None:
    """Say that stock Numba takes over."""
    _log_once("reweigh's compiler failed, so it uses stock Numba, which takes longer: %r", error)


def cannot_cache() -> None:
    """Say that compiled code is not kept."""
    _log_once(
        "reweigh cannot save its compiled code, so every run compiles it again. "
        "Set the environment variable NUMBA_CACHE_DIR to a folder that it can write to."
    )


def _log_once(message: str, *values: object) -> None:
    if message not in _logged:
        _logged.add(message)
        logging.getLogger(__name__).warning(message, *values)

"""Compiled kernels on disk: one file each, named after all that its code depends on.

Numba's own cache misses edits to a callee in another file, and a change of bounds checking. It
numbers its files, so two processes that compile at once can give one's code the other's types.
And before it reads anything it loads the whole compiler.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from reweigh.files import atomic_write
from reweigh.runtime.source import hash_kernel, hash_package

_SOURCE = hash_package()


class KernelCache(NullCache):
    """One kernel's files. Where they cannot be read or written, it is compiled afresh."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, f"{function.__module__}.{function.__qualname__}"
        self.source = hash_kernel(_SOURCE, function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        stored = self.read(signature, context)
        return stored and CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self.write(signature, compiled.target_context, compiled._reduce())

    def read(self, signature: Any, context: Any) -> Any:
        """Give what was written for these types, or None."""
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            stored = self._path(signature, context).read_bytes()
            if b"NRT_" in stored:  # it calls Numba's runtime, which comes with the compiler
                context.refresh()
            return pickle.loads(stored)
        return None

    def write(self, signature: Any, context: Any, code: Any) -> None:
        """Keep the code for these types, if the disk will take it."""
        with suppress(OSError), atomic_write(self._path(signature, context)) as file:
            file.write(dumps(code))

    def _path(self, signature: Any, context: Any) -> Path:
        try:
            folder = CompileResultCacheImpl(self.function).locator.get_cache_path()
        except RuntimeError as error:
            raise PermissionError("none of Numba's cache folders is writable") from error
        settings = numba.__version__, numba.config.BOUNDSCHECK, numba.config.OPT, sys.version
        key = self.source, signature, settings, context.codegen().magic_tuple()
        digest = hashlib.sha256(repr(key).encode())
        return Path(folder, f"{self.name}-{digest.hexdigest()[:16]}.nbc")

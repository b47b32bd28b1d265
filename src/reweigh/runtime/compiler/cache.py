"""Compiled kernels on disk: one file each, named after all that its code depends on.

Numba's own cache misses edits to a callee in another file, and a change of bounds checking. It
numbers its files, so two processes that compile at once can give one's code the other's types.
It runs damaged files, reads no folder that it cannot write, and before it reads anything it loads
the whole compiler.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from reweigh.files import atomic_write
from reweigh.runtime import plain
from reweigh.runtime.source import hash_kernel, hash_package

_SOURCE = hash_package()
_CHECKSUM_SIZE = hashlib.sha256().digest_size  # each file begins with one


class KernelCache(caching.NullCache):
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
        for path in self._paths(signature, context):
            with suppress(OSError):
                content = path.read_bytes()
                checksum, stored = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
                if checksum == hashlib.sha256(stored).digest():
                    if b"NRT_" in stored:  # it calls Numba's runtime, which comes with the compiler
                        context.refresh()
                    return pickle.loads(stored)
        return None

    def write(self, signature: Any, context: Any, code: Any) -> None:
        """Keep the code for these types, if the disk will take it."""
        *_, path = self._paths(signature, context)
        stored = dumps(code)
        try:
            with atomic_write(path) as file:
                file.write(hashlib.sha256(stored).digest() + stored)
        except OSError:
            plain.cannot_cache()

    def _paths(self, signature: Any, context: Any) -> Iterator[Path]:
        """Name the file in each of Numba's cache folders, up to the first that can be written."""
        settings = numba.__version__, numba.config.BOUNDSCHECK, numba.config.OPT, sys.version
        key = self.source, signature, settings, context.codegen().magic_tuple()
        name = f"{self.name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"
        chosen = [caching.UserProvidedCacheLocator] if numba.config.CACHE_DIR else []
        for locate in (*chosen, caching.InTreeCacheLocator, caching.UserWideCacheLocator):
            locator = locate(self.function, inspect.getfile(self.function))
            yield Path(locator.get_cache_path(), name)
            with suppress(OSError):
                locator.ensure_cache_path()
                return

"""The source code that kernels are compiled from, on which any cache of them must be keyed."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any


@cache
def hash_package() -> Any:
    """Hash all of reweigh: kernels lie in several layers, and compile in what they import.

    Call it on import. Should the files change later, the running code is still the old.
    """
    return hashlib.sha256(b"".join(_read_folder(files("reweigh"))))


def hash_kernel(package: Any, function: Callable[..., Any]) -> str:
    """Add to `hash_package()` a kernel's own file, which may lie outside the package."""
    digest = package.copy()
    digest.update(_read_module(function.__module__))
    return digest.hexdigest()[:16]


# Both read through the import system, as the files may be in a zip archive.
def _read_folder(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _read_folder(entry)


@cache
def _read_module(name: str) -> bytes:
    module: Any = sys.modules[name]
    return module.__loader__.get_data(module.__file__)

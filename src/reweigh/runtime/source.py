"""The source code that kernels are compiled from, on which any cache of them must be keyed."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import reweigh

_read = cache(Path.read_bytes)


def hash_package() -> Any:
    """Hash all of reweigh: kernels lie in several layers, and compile in what they import.

    Call it on import. Should the files change later, the running code is still the old.
    """
    files = sorted(Path(reweigh.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files)))


def hash_kernel(package: Any, function: Callable[..., Any]) -> str:
    """Add to `hash_package()` a kernel's own file, which may lie outside the package."""
    digest = package.copy()
    digest.update(_read(Path(inspect.getfile(function))))
    return digest.hexdigest()[:16]

"""Keeping a worker's freed memory at hand while it fits."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_USUAL_MMAP_THRESHOLD = 128 * 2**10


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Suspend a nanny's setting, by which glibc hands every freed array back to the system.

    Under it each histogram and message lands on new pages, whose faults take a quarter of the time.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    is_tuned = "MALLOC_MMAP_THRESHOLD_" in os.environ  # by the user, who knows better
    if not trim.isdecimal() or is_tuned or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_TRIM_THRESHOLD, 64 * 2**20)
    libc.mallopt(_MMAP_THRESHOLD, 8 * 2**20)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, int(trim))
        libc.mallopt(_MMAP_THRESHOLD, _USUAL_MMAP_THRESHOLD)
        libc.malloc_trim(0)

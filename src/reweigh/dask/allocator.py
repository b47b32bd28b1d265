"""Letting glibc's malloc reuse freed memory while a worker fits.

Dask starts its workers with MALLOC_TRIM_THRESHOLD_=65536, so glibc hands each freed array straight
back to the system. Every histogram and message then lands on new pages, and the page faults make a
fit take about 40% longer. Dask's own setting can only be changed before the workers start.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_DEFAULT_MMAP_THRESHOLD = 128 * 2**10


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Raise glibc's thresholds within the block, and then restore them and trim the heap."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    is_tuned = "MALLOC_MMAP_THRESHOLD_" in os.environ  # then the user's choice stands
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
        libc.mallopt(_MMAP_THRESHOLD, _DEFAULT_MMAP_THRESHOLD)
        libc.malloc_trim(0)

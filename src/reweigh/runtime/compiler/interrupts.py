"""Keeping Ctrl-C out of LLVM's calls to Python, where an exception loses the machine code."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def ctrl_c_put_off() -> Iterator[None]:
    """Raise any KeyboardInterrupt when the block ends. Another handler is not ours to change."""
    usual, heard = signal.default_int_handler, list[int]()
    is_main = threading.current_thread() is threading.main_thread()
    if is_ours := is_main and signal.getsignal(signal.SIGINT) is usual:
        signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, usual)
        if heard:
            raise KeyboardInterrupt

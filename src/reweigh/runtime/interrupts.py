"""Changing what Ctrl-C does, for the length of a block."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def on_ctrl_c(usual: Any, handler: Any) -> Iterator[None]:
    """Replace the usual handler for a while. Another one is not ours to change."""
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        if is_main and signal.getsignal(signal.SIGINT) is usual:
            signal.signal(signal.SIGINT, handler)
            stack.callback(signal.signal, signal.SIGINT, usual)
        yield


@contextmanager
def ctrl_c_put_off() -> Iterator[None]:
    """Raise any KeyboardInterrupt at the end. One in LLVM's calls to Python loses machine code."""
    heard: list[int] = []
    try:
        with on_ctrl_c(signal.default_int_handler, lambda number, _: heard.append(number)):
            yield
    finally:
        if heard:
            raise KeyboardInterrupt

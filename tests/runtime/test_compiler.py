"""Our cut-down compiler against plain Python, and the cache of compiled code in new processes."""

import math
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reweigh.runtime.compiler import lazy as deferring
from reweigh.runtime.jit import inline, inner, kernel, lazy, relaxed


@inline
def ends(values: np.ndarray) -> tuple[float, float]:
    return values[0], values[len(values) - 1]


@relaxed
def fast_least(a: float, b: float) -> float:
    return min(a, b)


@kernel
def mixture(table, start, stop, out):
    first, last = ends(table[3, 1:])
    out[0], out[1], out[2] = max(first, last, 0), min(math.nan, first), min(first, math.nan)
    out[3] = int(-last) + len(table[start:stop]) + fast_least(first, last) ** 2
    for step in (1, -2):
        for i in range(start, stop, step):
            out[4] += i
    for i in range(start, stop):
        for j, value in enumerate(table[i, ::2]):
            out[5 + j] += value * table.shape[1]
    out[8:] = stop
    out[9] = table.view(np.uint32)[2, 5] + len(table[1].view(np.uint16))
    for value in table.flat:
        out[8] += value
    while start < stop and table[start, start] < 9:
        start += 1
    out[10] = start


@pytest.mark.parametrize(("start", "stop"), [(0, 4), (3, -3), (1, 3), (2, 2)])
def test_a_kernel_does_what_python_does(start, stop):
    table, ours, expected = np.arange(20.0).reshape(4, 5) + 0.5, np.zeros(11), np.zeros(11)
    mixture(table, start, stop, ours)
    plain = {"ends": ends.py_func, "fast_least": min, "math": math, "np": np}
    type(ends.py_func)(mixture.py_func.__code__, plain)(table, start, stop, expected)
    assert_array_equal(ours, expected)


@inner
def count(stop: int, step: int) -> int:
    return len(range(0, stop, step))


@inner
def count_twice(stop: int, step: int) -> int:
    return 2 * count(stop, step)


@lazy
@inner
def later(values: np.ndarray, step: int) -> float:
    return values[0] * count_twice(10, step)


@kernel
def perhaps(values, step):
    return later(values, step) if step >= 0 else -1.0


def test_a_lazy_callee_is_compiled_when_reached_and_hands_errors_up():
    before = deferring._address.__wrapped__.cache_info().currsize
    assert perhaps(np.ones(1), -1) == -1
    assert deferring._address.__wrapped__.cache_info().currsize == before
    assert perhaps(np.ones(1), 3) == 8
    assert deferring._address.__wrapped__.cache_info().currsize == before + 1
    with pytest.raises(ValueError, match="must not be zero"):
        perhaps(np.ones(1), 0)


@lazy
@inner
def mark(values: np.ndarray) -> None:
    values[0] = 1


@kernel
def mark_both(values):
    mark(values)
    values[1] = 1


def test_ctrl_c_while_a_lazy_callee_compiles_lets_the_kernel_finish(monkeypatch):
    def interrupted(*_):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(deferring._callees[f"{__name__}.mark"][1], "read", interrupted)
    values = np.zeros(2)
    with pytest.raises(KeyboardInterrupt):
        mark_both(values)
    assert values.all()


# Small kernels, so that each new process is quick. It prints a result, and whether it compiled.
KERNELS = """
import numpy as np
from reweigh.runtime.jit import inner
from reweigh.runtime.jit import kernel
from reweigh.runtime.jit import lazy

@lazy
@inner
def read(values: np.ndarray, i: int) -> float:
    return values[i]

@kernel
def twice(values, i):
    return 2 * read(values, i)
"""
SCRIPT = """
import sys, numpy as np, small
from reweigh.runtime.jit import on_compile
compiled = []
with on_compile(lambda: compiled.append(1)):
    try:
        print(small.twice(np.arange(9, dtype=sys.argv[1])[:3], 4), bool(compiled))
    except IndexError:
        print("checked")
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "small.py").write_text(KERNELS)

    def start(dtype="f8", script=SCRIPT, **settings):
        usual = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "0"}
        command = [sys.executable, "-B", "-c", script, dtype]
        environment = os.environ | usual | settings
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)

    return start


def said(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return output.decode().strip()


def test_processes_that_compile_at_once_keep_their_code_apart(start):
    for compiles in (True, False):
        processes = [start(dtype) for dtype in ("f8", "i2")]
        assert [said(process) for process in processes] == [f"8.0 {compiles}"] * 2


def test_code_is_compiled_afresh_when_it_must_be(start, tmp_path):
    assert said(start()) == "8.0 True"
    assert said(start(NUMBA_BOUNDSCHECK="1")) == "checked"
    assert said(start()) == "8.0 False"
    for file in (tmp_path / "cache").rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    assert said(start()) == "8.0 True"
    (tmp_path / "small.py").write_text(KERNELS.replace("values[i]", "values[i] + 1"))
    assert said(start()) == "10.0 True"


def test_with_no_writable_folder(start, tmp_path):
    # A file where each folder would be stops even the superuser.
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert said(start(**places)) == "8.0 True"
    assert not list(tmp_path.rglob("*.nbc"))


FORKING = """
import os, signal, threading, time, numpy as np, small
from reweigh.runtime.jit import on_compile
compiling = threading.Event()
with on_compile(lambda: (compiling.set(), time.sleep(0.2))):
    threading.Thread(target=small.twice, args=(np.ones(1), 0)).start()
    compiling.wait()
    if not os.fork():
        signal.alarm(60)
        print(small.twice(np.ones(1, "f4"), 0), flush=True)
        os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_compiles(start):
    assert said(start(script=FORKING)) == "2.0"

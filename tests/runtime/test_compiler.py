"""Our cut-down compiler against plain Python."""

import math
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reweigh.runtime.jit import inline, inner, kernel, lazy, relaxed

if "reweigh.runtime.compiler" not in sys.modules:
    pytest.skip("stock Numba is in use", allow_module_level=True)

from reweigh.runtime.compiler.lazy import _address, _callees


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
    plain = {"ends": ends, "fast_least": min, "math": math, "np": np}
    type(ends)(mixture.py_func.__code__, plain)(table, start, stop, expected)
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
    before = _address.__wrapped__.__wrapped__.cache_info().currsize
    assert perhaps(np.ones(1), -1) == -1
    assert _address.__wrapped__.__wrapped__.cache_info().currsize == before
    assert perhaps(np.ones(1), 3) == 8
    assert _address.__wrapped__.__wrapped__.cache_info().currsize == before + 1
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

    monkeypatch.setattr(_callees[f"{__name__}.mark"][1], "read", interrupted)
    values = np.zeros(2)
    with pytest.raises(KeyboardInterrupt):
        mark_both(values)
    assert values.all()


_INTERRUPTED_FITS = """
import signal, sys
from reweigh import AdaBoostClassifier

def interrupt(frame, event, _):
    if event == "call" and frame.f_code.co_name.startswith("_raw_object_cache"):
        sent.append(1)
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

X, y, sent, heard = [[0], [1], [2], [3]], [0, 1, 1, 0], [], 0
while True:
    try:
        sys.setprofile(interrupt)
        assert AdaBoostClassifier().fit(X, y).predict(X).tolist() == y
        break
    except KeyboardInterrupt:
        heard += 1
assert heard == len(sent) > 3
"""


def test_ctrl_c_while_llvm_calls_python_is_heard_and_does_no_harm():
    done = subprocess.run([sys.executable, "-c", _INTERRUPTED_FITS], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

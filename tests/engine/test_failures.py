"""An error on any thread is raised, and nothing waits for ever."""

import subprocess
import sys
from pathlib import Path

from reweigh.runtime import jit


def test_failures_at_random_points():
    script = Path(__file__).with_name("inject_failures.py")
    done = subprocess.run([sys.executable, script, "20", "0"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if jit._compiler:  # stock Numba has no lazy compiles
        assert "CompileFailed compile worker" in done.stdout
        assert "KeyboardInterrupt compile worker" in done.stdout

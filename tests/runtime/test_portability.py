"""What must hold for kernels to install and run rightly on machines other than this one."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

import reweigh

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
REQUIRED = [Requirement(line) for line in PROJECT["project"]["dependencies"]]


def test_no_kernel_uses_an_experimental_intrinsic():
    # One of them gave wrong models on ARM with SVE, which only an emulator can show from here.
    for file in Path(reweigh.__file__).parent.rglob("*.py"):
        assert not re.search(rb"llvm\.experimental", file.read_bytes()), file


def test_llvmlite_is_declared():
    assert "llvmlite" in {requirement.name for requirement in REQUIRED}


def test_only_intel_macs_are_held_to_the_last_numba_with_wheels_for_them():
    def allows(version, system, machine):
        here = {"sys_platform": system, "platform_machine": machine}
        rules = [
            r for r in REQUIRED if r.name == "numba" and (not r.marker or r.marker.evaluate(here))
        ]
        return all(version in rule.specifier for rule in rules)

    assert allows("0.62.1", "darwin", "x86_64")
    assert not allows("0.63.0", "darwin", "x86_64")
    assert allows("0.99.0", "darwin", "arm64")
    assert allows("0.99.0", "linux", "x86_64")


STRIDED = """
import dataclasses, numpy as np
from reweigh.runtime.kernel_struct import KernelStruct

class Pair(KernelStruct):
    values: np.ndarray

Pair(np.arange(4)[::-1])
"""


def test_a_struct_refuses_a_strided_array_even_without_asserts():
    done = subprocess.run([sys.executable, "-O", "-c", STRIDED], capture_output=True, timeout=600)
    assert b"ValueError: Pair.values must be C-contiguous" in done.stderr

import subprocess
import sys

import pytest

import reweigh

LAZY = """
import sys
import reweigh

assert not {"dask", "matplotlib", "numba", "sklearn"} & set(sys.modules)
assert not hasattr(reweigh, "plots")
from reweigh import *

assert "dask" not in sys.modules
assert reweigh.plot.error_curve and reweigh.export.to_sql and reweigh.dask.ClusterError
"""

NAMES = """
import importlib, pkgutil, types
import reweigh

for module in pkgutil.walk_packages(reweigh.__path__, "reweigh."):
    assert module.name.removeprefix("reweigh.") not in reweigh.__all__, module.name
importlib.import_module("reweigh.cli.commands.trace")
assert isinstance(reweigh.trace, types.FunctionType)
"""


def test_no_submodule_hides_a_public_name():
    subprocess.run([sys.executable, "-c", NAMES], check=True)


def test_subpackages_are_imported_on_first_use():
    subprocess.run([sys.executable, "-c", LAZY], check=True)


@pytest.mark.parametrize("name", ["AdaBoostClassifier", "plot"])
@pytest.mark.parametrize("kind", [AttributeError, ImportError, RuntimeError])
def test_an_error_while_importing_is_not_hidden(monkeypatch, name, kind):
    def fail(_):
        raise kind("the cause")

    monkeypatch.delitem(vars(reweigh), name, raising=False)
    monkeypatch.setattr(reweigh, "import_module", fail)
    with pytest.raises((ImportError, RuntimeError), match="the cause"):
        exec(f"from reweigh import {name}")

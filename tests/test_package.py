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

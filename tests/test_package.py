import subprocess
import sys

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

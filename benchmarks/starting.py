"""Time a small script in a new process, beside the same script with scikit-learn.

Run ``python benchmarks/starting.py``. The script imports the library, fits 50 stumps to 569 rows
and predicts them. Times are for the whole process: the best of a few runs, taken in turns.
Set ``REWEIGH_PLAIN_NUMBA=1`` to time stock Numba's compiler.
"""

import os
import subprocess
import sys
import tempfile
import time

SCRIPT = """
from sklearn.datasets import load_breast_cancer
from {} import AdaBoostClassifier
X, y = load_breast_cancer(return_X_y=True)
AdaBoostClassifier(n_estimators=50).fit(X, y).predict(X)
"""
HELP = """
import sys
from reweigh.cli import main
main(["--help"])
assert not {"numba", "sklearn"} & set(sys.modules), "--help imports Numba or scikit-learn"
"""


def run(code: str, cache: str) -> float:
    """Give the seconds that a new process takes, with compiled code kept in `cache`."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, check=True
    )
    return time.perf_counter() - start


def main() -> None:
    """Print each time, and its ratio to scikit-learn's."""
    theirs, first, cached, helps = [], [], [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            first.append(run(SCRIPT.format("reweigh"), cache))
            for _ in range(2):
                theirs.append(run(SCRIPT.format("sklearn.ensemble"), cache))
                cached.append(run(SCRIPT.format("reweigh"), cache))
            helps.append(run(HELP, cache))
    for name, seconds in {
        "scikit-learn": theirs,
        "reweigh, compiled code cached": cached,
        "reweigh, the very first run": first,
        "reweigh --help, without Numba or scikit-learn": helps,
    }.items():
        print(f"{name:46} {min(seconds):5.2f} s  {min(seconds) / min(theirs):.2f}x")


if __name__ == "__main__":
    main()

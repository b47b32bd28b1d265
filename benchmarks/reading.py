"""Time the command line's reader beside a bare Polars read, on generated CSV files.

Run ``python benchmarks/reading.py [MEGABYTES]``. Our side is all that `reweigh fit` does before it
fits: it finds the layout, checks every cell, tells the kinds of column and reads the labels.
"""

import io
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from reweigh.cli.dataset.training_set import read_training_set
from reweigh.cli.options import ColumnChoice
from reweigh.cli.read_options import ReadOptions

REPEATS = 5


def numbers(rows: int) -> pl.DataFrame:
    """28 columns of numbers, and a label."""
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(rows, 28)).round(6))
    return table.with_columns(label=random.integers(0, 2, rows))


def mixed(rows: int) -> pl.DataFrame:
    """20 columns of numbers, a twentieth of them empty, 8 of categories, and a label of text."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, 20)).round(6)
    values[random.random(values.shape) < 0.05] = np.nan
    levels = pl.Series([f"level {number}" for number in range(30)])
    categories = {f"kind {at}": levels[random.integers(0, 30, rows)] for at in range(8)}
    label = pl.Series(["no", "yes"])[random.integers(0, 2, rows)]
    return pl.DataFrame(values).fill_nan(None).with_columns(**categories, label=label)


def seconds(read: Callable[[], object]) -> float:
    start = time.perf_counter()
    with redirect_stderr(io.StringIO()):
        read()
    return time.perf_counter() - start


def main(megabytes: float) -> None:
    print(f"{'file':10}{'MB':>6}{'Polars':>10}{'reweigh':>10}{'ratio':>8}   (best of {REPEATS})")
    for make in numbers, mixed:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            make(int(megabytes * 1e6 / len(make(1000).write_csv()) * 1000)).write_csv(path)
            bare = partial(pl.read_csv, path)
            ours = partial(read_training_set, str(path), ReadOptions(), ColumnChoice())
            times = np.min([(seconds(bare), seconds(ours)) for _ in range(REPEATS)], axis=0)
            print(
                f"{make.__name__:10}{path.stat().st_size / 1e6:6.0f}"
                f"{times[0]:9.2f}s{times[1]:9.2f}s{times[1] / times[0]:7.2f}x"
            )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 200)

"""Time one row's answer, by each way of serving a model.

    python benchmarks/serving.py [--cpu]

It needs the `test` extra and a C compiler. Each model has 200 trees of depth 3 on 20 generated
columns. A time is the mean over 200 different rows, in the best of 15 passes, which take turns. A
record is as `json.loads` gives it. ONNX and C get their inputs ready made; C is timed without
Python. `--cpu` counts processor time, which suits a busy machine.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.datasets import make_classification

from reweigh import AdaBoostClassifier
from reweigh.export import to_c, to_onnx

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from runtimes import c_rows, compile_c, onnx_feeds

N_ROWS, N_PASSES = 200, 15
C_LOOP = """
void predict_each(const double *rows, int n_rows, double *probabilities)
{
    for (int i = 0; i < n_rows; i++)
        model_predict(rows + i * model_row_length, probabilities + 2 * i);
}
"""


def tables() -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    """Give a table of numbers, and the same with five columns as categories and two as dates."""
    X, y = make_classification(5000, 20, n_informative=15, random_state=7)
    numbers = pd.DataFrame(X).add_prefix("x")
    levels = "level " + numbers.iloc[:, :5].round().astype(str)
    seconds = (numbers.iloc[:, 5:7] * 1e7 + 1.6e9).astype(int)
    dates = seconds.apply(pd.to_datetime, unit="s")
    dates["x6"] = dates["x6"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    return {"Numbers": (numbers, y), "Mixed": (numbers.assign(**levels, **dates), y)}


def ways(model: Any, X: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    """Give each way's pass over the rows of X."""
    dicts, frames = X.to_dict("records"), [X[row : row + 1].copy() for row in range(len(X))]
    records = json.loads(json.dumps(dicts, default=pd.Timestamp.isoformat))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString(), options)
    feeds = [onnx_feeds(model, session, frame) for frame in frames]
    library = compile_c((source := to_c(model)) + C_LOOP)
    rows, chances = c_rows(library, source, X), np.empty((len(X), 2))

    def in_c() -> np.ndarray:
        library.predict_each(rows.ctypes, len(rows), chances.ctypes)
        return chances

    found = {
        "A record": lambda: [*map(model.predict_proba, records)],
        "A ready pandas frame": lambda: [*map(model.predict_proba, frames)],
        "A frame made of the record": lambda: [
            model.predict_proba(pd.DataFrame([each])) for each in dicts
        ],
        "onnxruntime": lambda: [session.run(None, each)[1] for each in feeds],
        "C": in_c,
    }
    for run in found.values():
        np.testing.assert_allclose(np.vstack(run()), model.predict_proba(X))
    return found | {
        "A record, predict": lambda: [*map(model.predict, records)],
        "A ready frame, predict": lambda: [*map(model.predict, frames)],
    }


def main() -> None:
    """Print microseconds for a row's probabilities, and then for its class alone."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    clock = time.process_time if parser.parse_args().cpu else time.perf_counter
    times: dict[str, dict[str, float]] = {}
    for title, (X, y) in tables().items():
        model = AdaBoostClassifier(n_estimators=200, max_depth=3).fit(X[N_ROWS:], y[N_ROWS:])
        runs = ways(model, X[:N_ROWS])
        best = times[title] = dict.fromkeys(runs, np.inf)
        for name, run in [*runs.items()] * N_PASSES:
            start = clock()
            run()
            best[name] = min(best[name], (clock() - start) / N_ROWS * 1e6)
    print(pd.DataFrame(times).round(1))


if __name__ == "__main__":
    main()

"""Tuned stumps against InterpretML's explainable boosting machine, with main effects only.

    python benchmarks/curves.py [TABLE ...] [--keep ebm.json]

Each is fitted with its defaults, on one thread, to one split of each business table. The loss on
the test rows is the log loss or the mean squared error. EBM is slow, so --keep stores its results.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from business import NUMBERS, TABLES, load
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error

from reweigh import AdaBoostClassifierCV, AdaBoostRegressorCV


def measure(model: Any, name: str) -> dict[str, float]:
    X, y, X_test, y_test = load(name)
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    if name in NUMBERS:
        return {"loss": mean_squared_error(y_test, model.predict(X_test)), "seconds": seconds}
    return {"loss": log_loss(y_test, model.predict_proba(X_test)), "seconds": seconds}


def ours(name: str) -> dict[str, float]:
    model = (AdaBoostRegressorCV if name in NUMBERS else AdaBoostClassifierCV)(
        max_depth=1, n_jobs=1
    )
    return measure(model, name) | {"steps": len(model.scorecard().to_frame()) - 1}


def theirs(name: str) -> dict[str, float]:
    kind = ExplainableBoostingRegressor if name in NUMBERS else ExplainableBoostingClassifier
    result = measure(model := kind(interactions=0, n_jobs=1), name)
    # A curve's first and last items are for missing and unknown values. They count as one step.
    steps = sum(len(np.unique(curve[1:-1], axis=0)) + 1 for curve in model.term_scores_)
    return result | {"steps": steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    for name in ("CreditCard", "BEPS", "RecreationDemand"):  # compiles the kernels
        ours(name)
    for name in options.tables:
        kept[name] = kept.get(name) or theirs(name)
        if options.keep:
            options.keep.write_text(json.dumps(kept))
    us = pd.DataFrame({name: ours(name) for name in options.tables}).T
    ebm = pd.DataFrame(kept).T.loc[us.index]
    table = pd.concat({"reweigh": us, "EBM": ebm, "ratio": us / ebm}, axis=1)
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()

"""How SAMME.R should guard its logs against empty classes, judged on training rows alone.

python benchmarks/samme_r.py DATA
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from datasets import load
from scipy.stats import gmean
from sklearn.model_selection import GroupKFold, StratifiedShuffleSplit, cross_val_score

from reweigh import AdaBoostClassifier
from reweigh.boosting.rules import confident

LEAVES = {"letter": (64, 1024), "pendigits": (16, 128), "satimage": (16, 128), "vowel": (8, 32)}
FLOORS = {"half a row": 0.0, "floor 1e-8": 1e-8, "original": 2.2e-16}
log_shares = confident.log_shares


def guarded(fit, rate, bonus=0.0, *, chosen, n_rows, **_):
    return log_shares(fit, rate, 0.0 if chosen else 0.5 / n_rows, chosen, bonus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder, rows = parser.parse_args().data, []
    warnings.simplefilter("ignore")
    print(f"{'error in percent':24}", *(f"{name:>11}" for name in FLOORS))
    for name, sizes in LEAVES.items():
        X, y, *_ = load(folder, name)
        # Vowel's test speakers are new, so its folds keep together the 66 rows of each speaker.
        speakers = np.arange(len(y)) // 66 if name == "vowel" else None
        folds = (
            GroupKFold(8)
            if name == "vowel"
            else StratifiedShuffleSplit(1, test_size=0.3, random_state=0)
        )
        for size in sizes:
            model = AdaBoostClassifier(
                algorithm="samme.r", n_estimators=200, max_leaf_nodes=size, calibration=None
            )
            rows.append([])
            for floor in FLOORS.values():
                with patch.object(
                    confident, "log_shares", partial(guarded, chosen=floor, n_rows=len(y))
                ):
                    scores = cross_val_score(model, X, y, groups=speakers, cv=folds)
                rows[-1].append(100 * (1 - scores.mean()))
            print(f"{f'{name}, {size} leaves':24}", *(f"{error:11.2f}" for error in rows[-1]))
    for title, part in ("small trees", rows[::2]), ("large trees", rows[1::2]):
        print(f"{title:24}", *(f"{error:11.2f}" for error in gmean(part)))


if __name__ == "__main__":
    main()

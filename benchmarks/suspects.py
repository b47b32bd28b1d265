"""How many of Spambase's labels, flipped on purpose, `suspects` finds.

Usage: python benchmarks/suspects.py DATA_FOLDER
"""

import argparse
from pathlib import Path

import numpy as np

from reweigh import AdaBoostClassifier

SHARE, SEEDS = 0.05, range(5)
SETTINGS = [
    {},
    {"n_estimators": 200},
    {"n_estimators": 200, "algorithm": "gentle"},
    {"n_estimators": 200, "max_depth": 3},
    {"n_estimators": 200, "max_depth": 8},
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds spambase/spambase.data")
    table = np.loadtxt(parser.parse_args().folder / "spambase" / "spambase.data", delimiter=",")
    X, clean = table[:, :-1], table[:, -1].astype(int)
    count = round(SHARE * len(X))
    print(f"{count} of {len(X)} labels flipped. Of the top {count} suspects, the share flipped")
    print("is both the precision and the recall.\n")
    print("  mean  least   most  settings")
    for settings in SETTINGS:
        shares = []
        for seed in SEEDS:
            flipped = np.random.default_rng(seed).choice(len(X), count, replace=False)
            y = clean.copy()
            y[flipped] ^= 1
            model = AdaBoostClassifier(**settings).fit(X, y)
            shares.append(np.isin(model.suspects(X, y)[:count], flipped).mean())
        figures = " ".join(f"{summary(shares):6.1%}" for summary in (np.mean, min, max))
        print(f"{figures}  {settings or 'the defaults'}")


if __name__ == "__main__":
    main()

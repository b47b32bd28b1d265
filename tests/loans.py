"""Generated loans, whose true effects are monotone."""

import numpy as np
import pandas as pd

from reweigh import AdaBoostClassifier

GRADES = list("EDCBA")
DIRECTIONS = {"income": 1, "debt": -1, "late payments": -1, "grade": 1}


def loans(n_rows=600, seed=0):
    """Give a frame, and "bad" or "good" for each row."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.lognormal(4, 0.5, n_rows).round(),
            "debt": random.beta(2, 4, n_rows),
            "late payments": random.poisson(0.6, n_rows),
            "grade": pd.Categorical.from_codes(random.integers(5, size=n_rows), GRADES, True),
            "purpose": random.choice(["car", "home", "travel", "business"], n_rows),
            "owner": random.random(n_rows) < 0.4,
            "noise": random.normal(size=n_rows),
        }
    )
    log_odds = 1.2 * np.log(X["income"] / 55) - 3 * X["debt"] - 0.6 * X["late payments"] + 2
    log_odds += 0.4 * X["grade"].cat.codes - (X["purpose"] == "business") + 0.7 * X["owner"]
    for name in ("income", "grade"):
        X.loc[random.random(n_rows) < 0.1, name] = None
    return X, np.where(random.logistic(size=n_rows) < log_odds, "good", "bad")


def held_model(X, y):
    """Fit stumps so slowly that the link needs an intercept, and holds some rows at even odds."""
    model = AdaBoostClassifier(algorithm="logit", learning_rate=0.02, calibration="train")
    assert (abs(model.fit(X, y).predict_proba(X)[:, 1] - 0.5) < 1e-5).any()
    return model

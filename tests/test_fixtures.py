"""Models saved by each format version keep opening, whole.

Never rewrite a fixture. `python tests/test_fixtures.py` adds those that the current version lacks.
"""

import json
import pickle
from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import reweigh
import reweigh.dask
from reweigh.cli import main
from reweigh.model.document import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
ROWS = np.arange(60)
TABLE = pd.DataFrame(
    {
        "size": np.where(ROWS % 11 == 0, np.nan, ROWS * 37 % 23 / 4),
        "colour": np.array(["red", "green", "blue"])[ROWS * 7 % 10 % 3],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS * 13 % 31, "D"),
    }
)
AMOUNT = ROWS * 37 % 23 + 9 * (TABLE["colour"] == "red") + ROWS * 13 % 31 / 3 + ROWS % 7
CLASSES = np.array(["low", "middle", "high"])[np.digitize(AMOUNT, [18, 27])]
SIGN = (AMOUNT > 22).to_numpy()
VOTES = np.column_stack([SIGN ^ (ROWS % step == 0) for step in (3, 4, 5)] + [AMOUNT + ROWS % 19])
SEQUENCES = [list("aab" * 4 + "cb" * (2 + 3 * k + i % 4)) for i, k in enumerate(SIGN.tolist())]
NOTES = TABLE.assign(
    day=pd.date_range("2023", periods=60, freq="173h", tz="Europe/Paris"),
    note=[f"Row {i} is {word}, and no mistake" for i, word in enumerate(CLASSES[ROWS - ROWS % 2])],
)

# Each kind's estimator, options, X and y.
KINDS = {
    "stumps": ("AdaBoostClassifier", {}, TABLE, SIGN),
    **{
        name: ("AdaBoostClassifier", {"algorithm": name, "max_depth": 2}, TABLE, CLASSES)
        for name in ("samme", "samme.r", "real", "gentle", "logit", "mh", "mada", "robust")
    },
    "multilabel": ("AdaBoostClassifier", {"algorithm": "mh"}, TABLE, np.c_[SIGN, AMOUNT > 15]),
    "r2": ("AdaBoostRegressor", {}, TABLE, AMOUNT),
    "residual": ("AdaBoostRegressor", {"algorithm": "residual"}, TABLE, AMOUNT),
    "pool": ("PoolBoostClassifier", {}, VOTES, SIGN),
    "hmm": ("HMMBoostClassifier", {"n_restarts": 3, "random_state": 0}, SEQUENCES, SIGN),
}

# Those that version 2 added.
GRADED = TABLE.assign(grade=pd.Categorical(ROWS * 37 % 23 // 5, ordered=True))
WEEKLY = pd.DataFrame({"when": pd.date_range("2024", periods=400, freq="31h", tz="Europe/Paris")})
AVERAGE = {"algorithm": "logit", "average_with": [{"share": 0.4, "max_depth": 2}]}
NEW_KINDS = {
    "rare": ("AdaBoostClassifier", {"max_depth": 2}, GRADED, (AMOUNT > 33).to_numpy()),
    "threshold": ("AdaBoostClassifier", {}, TABLE, SIGN),
    "monotone": ("AdaBoostClassifier", {"monotonic_cst": {"size": 1}}, TABLE, SIGN),
    "average": ("AdaBoostClassifier", AVERAGE, TABLE, CLASSES),
    "derived": ("AdaBoostClassifier", {"max_depth": 3}, NOTES, CLASSES),
    "poisson": ("AdaBoostRegressor", {"algorithm": "residual", "loss": "poisson"}, TABLE, AMOUNT),
    "intervals": ("AdaBoostRegressor", {}, WEEKLY, np.sin(WEEKLY.index) * (WEEKLY.index // 99)),
}
MANY = np.arange(600)
RANDOM = np.random.RandomState(0)  # whose stream never changes
LEVELS = pd.DataFrame(
    {
        "grouped": [f"g{i}" if i > 590 else f"g{i % 40}" for i in MANY * 7 % 600],
        "noise": [f"n{i}" for i in RANDOM.randint(30, size=600)],
        "size": RANDOM.rand(600),
    }
)
EFFECT = MANY * 7 % 600 % 40 % 3 + LEVELS["size"] + RANDOM.rand(600)
WORDS = [list(("ab", "abc", "cca")[k] * (5 + i % 4)) for i, k in enumerate(ROWS % 3)]
SPARSE = csr_array(np.c_[ROWS * 37 % 23 // 9, ROWS * 13 % 31 // 20, ROWS % 7 // 5].astype(float))
RESIDUAL, HMM = {"algorithm": "residual"}, {"n_restarts": 3, "random_state": 0}
NEW_KINDS |= {
    "levels": ("AdaBoostClassifier", {"max_depth": 2}, LEVELS, (EFFECT > 2).to_numpy()),
    "trim": ("AdaBoostRegressor", RESIDUAL | {"trim": True}, TABLE, AMOUNT + 9e3 * (ROWS == 5)),
    "quantile": (
        "AdaBoostRegressor",
        RESIDUAL | {"loss": "quantile", "quantile": 0.8},
        TABLE,
        AMOUNT,
    ),
    "huber": ("AdaBoostRegressor", RESIDUAL | {"loss": "huber"}, TABLE, AMOUNT),
    "absolute": ("AdaBoostRegressor", RESIDUAL | {"loss": "absolute_error"}, TABLE, AMOUNT),
    "unused-quantile": (
        "AdaBoostRegressor",
        RESIDUAL | {"loss": "huber", "quantile": 0.9},
        TABLE,
        AMOUNT,
    ),
    "max-bins": ("AdaBoostClassifier", {"max_bins": 4, "max_depth": 2}, TABLE, SIGN),
    "regressor-average": ("AdaBoostRegressor", AVERAGE | RESIDUAL, TABLE, AMOUNT),
    "sparse": ("AdaBoostClassifier", {"max_depth": 2}, SPARSE, SIGN),
    "hmm-best-restart": ("HMMBoostClassifier", HMM, WORDS, ROWS % 3 == 0),
    "hmm-three-classes": ("HMMBoostClassifier", HMM | {"fallback": False}, WORDS, ROWS % 3),
}
SAVED = [(1, kind) for kind in KINDS] + [(2, kind) for kind in KINDS | NEW_KINDS]
KINDS |= NEW_KINDS

# Those that version 3 added.
NEWTON = {"algorithm": "newton", "max_depth": 2, "level_penalty": 0.64}
KINDS |= {
    "newton": ("AdaBoostClassifier", NEWTON, TABLE, CLASSES),
    "cap": ("AdaBoostRegressor", RESIDUAL | {"trim": "cap"}, TABLE, AMOUNT + 9e3 * (ROWS == 5)),
    "tweedie": ("AdaBoostRegressor", RESIDUAL | {"loss": "tweedie", "power": 1.3}, TABLE, AMOUNT),
    "gamma": ("AdaBoostRegressor", RESIDUAL | {"loss": "gamma"}, TABLE, AMOUNT + 1),
    "scorecard": ("ScorecardClassifier", {"pdo": -30}, GRADED, SIGN),
}
SAVED += [(3, kind) for kind in KINDS if kind != "unused-quantile"]

NUMBERS = np.c_[ROWS * 37 % 23, ROWS * 13 % 31, ROWS % 7].astype(float)
CONSTANT, APART = np.c_[ROWS // 2 % 2, ROWS // 4 % 3], NUMBERS + 100 * SIGN[:, None]


def over(learner, algorithm, estimator=reweigh.AdaBoostClassifier):
    return estimator(learner, algorithm=algorithm, n_estimators=3)


# The kinds that only a pickle can hold: an unfitted estimator, X and y.
PICKLED = {
    **{
        f"{name}-over-another": (over(GaussianNB(), name), NUMBERS, CLASSES)
        for name in ("samme", "samme.r", "real", "gentle", "mada", "robust")
    },
    "logit-over-another": (over(Ridge(), "logit"), NUMBERS, CLASSES),
    "r2-over-another": (over(Ridge(), "r2", reweigh.AdaBoostRegressor), NUMBERS, AMOUNT),
    "residual-over-another": (
        over(Ridge(), "residual", reweigh.AdaBoostRegressor),
        NUMBERS,
        AMOUNT,
    ),
    "perfect-over-another": (over(GaussianNB(), "samme.r"), APART, SIGN),
    "chance-over-another": (over(GaussianNB(), "gentle"), CONSTANT, ROWS % 2),
    "classifier-cv": (reweigh.AdaBoostClassifierCV(max_estimators=3), TABLE, CLASSES),
    "regressor-cv": (reweigh.AdaBoostRegressorCV(max_estimators=3), TABLE, AMOUNT),
    "classifier-tree": (reweigh.AdaBoostClassifier(n_estimators=1, max_depth=2), TABLE, CLASSES),
    "regressor-tree": (reweigh.AdaBoostRegressor(n_estimators=1), TABLE, AMOUNT),
    "pool-of-estimators": (
        reweigh.PoolBoostClassifier([GaussianNB().fit(NUMBERS[k::3], SIGN[k::3]) for k in (0, 1)]),
        NUMBERS,
        SIGN,
    ),
    "dask-classifier": (reweigh.dask.AdaBoostClassifier(n_estimators=3), TABLE, CLASSES),
    "dask-regressor": (reweigh.dask.AdaBoostRegressor(n_estimators=3), TABLE, AMOUNT),
}

# Models that `reweigh fit` saved: its options, and a cell and its target for each kind of row.
# A file of those cells is predicted, and so is a frame of the last values, which need no parsing.
HOURS = pd.date_range("2023-03-01", periods=40, freq="31h", tz="America/Denver")
DAYS = pd.date_range("1925-01-05", periods=40, freq="405D")
PHRASES = [
    "I don\u2019t want",
    "I don't want",
    "한국 Việt is",
    normalize("NFD", "한국 Việt was"),
    "İNDİRİM on",
]
TEXTS = [f"{phrase} {word} at all" for word in "abcdefgh" for phrase in PHRASES]
NAMES = ["Zürich", normalize("NFD", "Köln"), "L\u2019Aquila", "L'Aquila", "Bonn"]
COMMANDS = {
    "missing-number": ("--missing=-999", ["-999", "-5", "3", ""], [9, 0, 4, 9], [-999, -5, None]),
    "missing-word": ("--missing=none", ["none", "a", "b", "NA"], [9, 0, 4, 9], ["none", "a", "NA"]),
    "not-missing": ("--not-missing=NA", ["NA", "EU", "AS", ""], [9, 0, 4, 2], ["NA", "EU", None]),
    "first-year": ("--first-year=1920", DAYS.strftime("%m/%d/%y"), DAYS.year, DAYS),
    "day-first": ("--dates=day-first", DAYS.strftime("%d/%m/%Y"), DAYS.month, DAYS),
    "levels": ("", NAMES, [0, 2, 5, 9, 14], [*NAMES, "Köln", normalize("NFD", "Zürich")]),
    "text": ("--text=x", TEXTS, [0, 2, 5, 9, 14] * 8, [*TEXTS[:5], "indirim", "한국 Việt was"]),
    "zoned": ("", [*map(str, HOURS)], HOURS.hour // 8, HOURS),
}


def run(words, cells, targets):
    """Run a command on a file of some cells, each many times, and give what it prints."""
    with TemporaryDirectory() as folder, redirect_stdout(TextIOWrapper(BytesIO())) as out:
        pd.DataFrame({"x": [*cells] * 12, "y": [*targets] * 12}).to_csv(
            f"{folder}/t.csv", index=False
        )
        assert main([*words, f"{folder}/t.csv"]) == 0
        out.seek(0)
        return out.read()


def answers(path):
    _, cells, targets, values = COMMANDS[path.stem]
    printed = run(["predict", str(path)], cells, targets).split()[1 : 1 + len(cells)]
    in_python = reweigh.load(path).predict(pd.DataFrame({"x": values}))
    return {"command": [*map(float, printed)], "python": in_python.tolist()}


def predictions(model, X):
    return (model.predict_proba if hasattr(model, "predict_proba") else model.predict)(X[:8])


def outputs(model, kind):
    X, more = KINDS[kind][2], {}
    if kind == "intervals":
        more["intervals"] = model.predict_interval(X[::50]).tolist()
    if kind == "levels":
        more["all"] = model.predict_proba(X[::7]).tolist()
    if kind == "scorecard":
        more["card"] = model.scorecard().to_frame()[["points", "count"]].to_numpy().tolist()
    if kind == "sparse":
        more["named"] = [name in model.feature_names_in_ for name in "abc"]
    if kind == "threshold":
        more["labels"] = model.predict(X).astype(int).tolist()
    return more | {
        "predictions": predictions(model, X).tolist(),
        "weights": model.estimator_weights_.tolist(),
        "importances": model.feature_importances_.tolist(),
    }


@pytest.mark.parametrize("form", ["json", "pickle"])
@pytest.mark.parametrize(("version", "kind"), SAVED)
def test_a_saved_model_gives_what_it_gave(version, kind, form):
    path = FIXTURES / f"v{version}" / f"{kind}.{form}"
    model = reweigh.load(path) if form == "json" else pickle.loads(path.read_bytes())
    assert type(model).__name__ == KINDS[kind][0]
    expected = json.loads(path.with_name(f"{kind}.expected.json").read_text())
    for name, values in outputs(model, kind).items():
        assert_allclose(values, expected[name], rtol=1e-12, err_msg=name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("kind", PICKLED)
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_pickle_gives_what_it_gave(version, kind):
    path = FIXTURES / f"v{version}" / "pickled" / f"{kind}.pickle"
    model, expected = pickle.loads(path.read_bytes())
    for opened in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(predictions(opened, PICKLED[kind][1]), expected, rtol=1e-12)
        assert repr(opened)  # which reads every parameter


@pytest.mark.parametrize("kind", COMMANDS)
@pytest.mark.parametrize("version", [2, 3])
def test_a_model_from_the_command_line_gives_what_it_gave(version, kind):
    path = FIXTURES / f"v{version}" / "command-line" / f"{kind}.json"
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    for name, values in answers(path).items():
        assert_allclose(values, expected[name], rtol=1e-12, err_msg=name)


if __name__ == "__main__":
    folder = FIXTURES / f"v{VERSION}"
    (folder / "pickled").mkdir(parents=True, exist_ok=True)
    for kind, (estimator, X, y) in PICKLED.items():
        if not (path := folder / "pickled" / f"{kind}.pickle").exists():
            model = estimator.fit(X, y)[0] if kind.endswith("-tree") else estimator.fit(X, y)
            path.write_bytes(pickle.dumps((model, predictions(model, X).tolist())))
    for kind, (estimator, options, X, y) in KINDS.items():
        if kind != "unused-quantile" and not (folder / f"{kind}.json").exists():  # now refused
            rounds = {} if kind == "scorecard" else {"n_estimators": 3}
            model = getattr(reweigh, estimator)(**rounds, **options).fit(X, y)
            if kind == "intervals":
                model = reweigh.AdaBoostRegressorCV(max_estimators=3).fit(X, y).best_estimator_
            if kind == "sparse":
                model.set_feature_names(list("abc"))
            if kind == "threshold":
                model.set_threshold(0.3)
            model.save(folder / f"{kind}.json")
            (folder / f"{kind}.pickle").write_bytes(pickle.dumps(model))
            (folder / f"{kind}.expected.json").write_text(json.dumps(outputs(model, kind)) + "\n")
    (folder / "command-line").mkdir(exist_ok=True)
    for kind, (options, cells, targets, _) in COMMANDS.items():
        if not (path := folder / "command-line" / f"{kind}.json").exists():
            settings = "--task regression --algorithm residual --rounds 2 --depth 3 --holdout 0"
            run(
                ["fit", "-o", str(path), *f"{options} {settings} --no-tuning".split()],
                cells,
                targets,
            )
            path.with_suffix(".expected.json").write_text(json.dumps(answers(path)) + "\n")

"""`reweigh demo`."""

import tempfile
from contextlib import chdir

import polars as pl
from sklearn.datasets import load_breast_cancer

from reweigh.cli.commands import fit
from reweigh.cli.fit_options import FitOptions
from reweigh.cli.messages import say
from reweigh.cli.read_options import ReadOptions

_FILE = "breast-cancer.csv"


def run() -> None:
    """Run `fit` on a table that scikit-learn bundles."""
    say("Telling malignant from benign tumours in the Wisconsin diagnostic breast cancer data")
    say(f"$ reweigh fit {_FILE}")
    tumours = load_breast_cancer()
    table = pl.DataFrame(tumours.data, schema=tumours.feature_names.tolist(), orient="row")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table.with_columns(diagnosis=tumours.target_names[tumours.target]).write_csv(_FILE)
        fit.run(_FILE, FitOptions(), ReadOptions())
    say("On your own table: reweigh fit DATA -o model.json, then reweigh predict model.json NEW")

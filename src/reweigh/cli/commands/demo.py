"""`reweigh demo`: how boosting turns weak rules into a good model."""

from itertools import islice

import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from reweigh import AdaBoostClassifier, trace
from reweigh.cli.results.scores import score_rows
from reweigh.cli.results.summary import print_scores
from reweigh.cli.terminal import computing, show, show_table

_SHOWN_ROUNDS = [1, 2, 3, 5, 10, 20, 50, 100]
_SCORECARD_LINES = 12


def run() -> None:
    """Boost stumps on a table that scikit-learn bundles, and show the steps."""
    tumours = load_breast_cancer()
    table = pl.DataFrame(tumours.data, schema=tumours.feature_names.tolist(), orient="row")
    labels = tumours.target_names[tumours.target]
    X, X_held, y, y_held = train_test_split(table, labels, stratify=labels, random_state=0)
    show("Telling malignant from benign tumours in the Wisconsin diagnostic breast cancer data.")
    show(f"The model learns from {len(y)} tumours, and {len(y_held)} are held out to test it.")
    with computing():
        model = AdaBoostClassifier(n_estimators=_SHOWN_ROUNDS[-1], random_state=0).fit(X, y)
        show()
        show("Each round adds a stump: one question about one column. The first is")
        for condition, vote in trace(X, y, n_estimators=1).rounds[0].stump.sides:
            show(f"  {condition}: {vote}")
        show()
        show("The rows that a stump gets wrong weigh more in the next round. All the stumps vote.")
        scores = zip(model.staged_score(X, y), model.staged_score(X_held, y_held), strict=True)
        errors = [[f"{1 - score:.1%}" for score in pair] for pair in scores]
        asked = [X.columns[stump.column_] for stump in model.estimators_]
        rows = ([n, asked[n - 1], *errors[n - 1]] for n in _SHOWN_ROUNDS)
        show_table(["round", "its stump asks about", "training error", "holdout error"], rows)
        show("The stumps add up to a scorecard, which begins:")
        for line in islice(model.scorecard().lines(1), _SCORECARD_LINES):
            show(f"  {line}".rstrip())
        show()
        print_scores({"Holdout": score_rows(model, X_held, y_held)})
    show("Every step on eight rows: reweigh trace")
    show("On your own table: reweigh fit DATA -o model.json, then reweigh predict model.json NEW")

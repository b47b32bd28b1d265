"""What the `fit` command asks of its data, wherever the rows are."""

from typing import Any, Protocol

from reweigh.cli.results.scores import Scores


class FitData(Protocol):
    """Rows to fit on. Only the class that gives out a set of rows looks inside it.

    Attributes
    ----------
    rows : object
        All the rows.
    n_rows : int
        How many they are. On a cluster, this is known once they are scored.
    unit : str
        What a message calls a row.
    fields : dict
        What --json says of the data.
    """

    rows: Any
    n_rows: int
    unit: str
    fields: dict[str, Any]

    def split(self) -> tuple[Any, Any]:
        """Divide the rows into those for training and the holdout."""

    def fit(self, rows: Any, parameters: dict[str, Any], title: str) -> Any:
        """Fit a booster, and note in it how the data was read."""

    def score(self, model: Any, train: Any, held: Any) -> list[Scores]:
        """Score the training rows, and then the holdout or the --test file if there is one."""

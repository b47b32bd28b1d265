"""Loading a model, what it remembers of its training file, and asking it to predict."""

from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct

from reweigh import AdaBoostClassifier, AdaBoostRegressor, ModelFileError, load
from reweigh.cli.messages import InputError
from reweigh.cli.options import Decision
from reweigh.cli.parsing.dates import to_dates
from reweigh.cli.read_options import FIRST_YEAR, DateOrder, ReadOptions
from reweigh.estimators.internal import fitted_model, set_missing_codes
from reweigh.model.losses import Loss

Booster = AdaBoostClassifier | AdaBoostRegressor
Costs = dict[str, Annotated[float, msgspec.Meta(gt=0)]]  # ``notes_["costs"]``, by class


class TableNotes(Struct):
    """The content of a model's ``notes_["table"]``; a model saved from Python has none."""

    columns: list[str] = []  # all of the training file's, in order, whether used or not
    target: str | None = None
    target_range: tuple[float, float] | None = None  # for regression
    exposure: str | None = None  # the column for each unit of which the model predicts the target
    weight: str | None = None
    header: bool | None = None  # whether the file had one
    decimal_comma: bool = False
    date_orders: dict[str, DateOrder] = {}  # where the order of day and month matters
    first_year: int | None = 1969  # given to --first-year; older files were read from 1969
    missing: list[str] = []  # the words given to --missing
    not_missing: list[str] = []
    whole_files: bool | None = None  # for a folder: whether its messages ran over several lines


def load_model(path: str) -> Booster:
    """Load a model file, saved from the command line or from Python."""
    try:
        return load(path)
    except ModelFileError as error:
        raise InputError(error) from None


def with_notes(model: Any, notes: TableNotes) -> Any:
    """Have a newly fitted model remember its training file, and its codes for missing."""
    model.notes_["table"] = msgspec.to_builtins(notes)
    words, first_year = pl.Series(notes.missing, dtype=pl.String), notes.first_year or FIRST_YEAR
    orders = set(notes.date_orders.values()) or {"day-first"}
    dates = pl.concat(to_dates(words, order, first_year) for order in orders).drop_nulls()
    numbers = ReadOptions(missing=notes.missing).missing_numbers
    set_missing_codes(model, numbers, sorted(set(dates.dt.epoch("s"))), notes.missing)
    return model


def notes_of(model: Booster) -> TableNotes:
    """Give what a model remembers of its training file."""
    return noted(model, "table", TableNotes)


def noted(model: Booster, key: str, kind: Any) -> Any:
    """Give an entry of a model's notes, checked against its type; an empty one if it has none."""
    try:
        return msgspec.convert(model.notes_.get(key, {}), kind)
    except msgspec.ValidationError as error:
        raise InputError(f"the model's notes on its {key} are damaged: {error}") from None


def set_decision(model: Any, options: Decision, classes: Any) -> None:
    """Have a model remember the costs of some classes, and decide as the options say if it can."""
    if not options.costs or classes is None or len(classes) == 2:
        options.apply_threshold(model)
    if options.costs:
        model.notes_["costs"] = {str(k): cost for k, cost in options.class_costs(classes).items()}


def classes_of(model: Booster) -> np.ndarray | None:
    """Give a classifier's classes; None for a regressor. Dates, from Python, are spelled out."""
    if (classes := getattr(model, "classes_", None)) is None or classes.dtype.kind != "M":
        return classes
    return np.datetime_as_string(classes, "auto")


def aim_of(model: Booster) -> Loss:
    """Give the loss that judges a regressor. A median is a quantile, and Huber's aim a mean."""
    if (loss := Loss.of(model.get_params())).name == "huber":
        return Loss()
    return loss._replace(name="quantile") if loss.level else loss


def check_intervals(model: Booster, path: str, coverage: float) -> None:
    """Refuse a model that cannot give intervals of this coverage."""
    if (intervals := fitted_model(model).model.intervals) is None:
        cause = "was saved without them; fit it again with a --holdout"
        cause = cause if classes_of(model) is None else "predicts classes; give --proba"
        raise InputError(f"{path}: has no intervals, as it {cause}")
    try:
        intervals.check(coverage)
    except ValueError as error:
        raise InputError(f"{path}: {error} With --holdout 0, the folds hold out more.") from None


def takes_sequences(model: Booster) -> bool:
    """Tell a model of sequences from one of tables."""
    return hasattr(model, "symbols_")


def with_chances(model: Any, X: pl.DataFrame | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's class number and its probabilities, in one pass if no threshold is set."""
    chances = model.predict_proba(X)
    if model.threshold_ is not None:
        return model.classes_.searchsorted(model.predict(X)), chances
    return chances.argmax(axis=1), chances

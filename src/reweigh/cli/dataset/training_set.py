"""From a table to the columns and target that a model is fitted on."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from reweigh.cli.dataset import holdout, targets
from reweigh.cli.dataset.holdout import RowKeys
from reweigh.cli.dataset.saved_model import TableNotes
from reweigh.cli.messages import InputError, counted, listed, quoted, say
from reweigh.cli.options import ColumnChoice, FitOptions, Task
from reweigh.cli.parsing.batch import RowBatch
from reweigh.cli.parsing.kinds import Content, content_of
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_reader
from reweigh.cli.reading.reader import Reader
from reweigh.model.schema import UTC
from reweigh.model.terms import normal_form

_ID_NAME = re.compile(r"(?i:(^|[\W_])id|^(#|n|no\.?|nr\.?|row|index|number))$|[a-z](Id|ID)$")
_FEWEST_COUNTED = 20  # rows; in a worked example, 1 to 10 may well be a measurement


@dataclass(frozen=True)
class TrainingSet:
    """The rows of a table that have a label."""

    source: str
    X: pl.DataFrame  # of numbers, date-times and strings
    y: np.ndarray  # for each unit of exposure, if there is one
    weight: np.ndarray | None
    task: Task
    notes: TableNotes
    lines: np.ndarray  # where each row starts in the file
    place: str  # what goes before a line number in a message
    keys: RowKeys
    times: np.ndarray | None
    groups: np.ndarray | None
    exposures: np.ndarray | None
    ids: pl.DataFrame
    parameters: dict[str, Any]  # those of the booster that name columns
    forms: dict[str, tuple]  # each column's kind, order of dates and clock, for `read_as`

    @property
    def booster(self) -> str:
        """The name of the estimator for the task."""
        return "AdaBoostRegressor" if self.task == "regression" else "AdaBoostClassifier"

    @property
    def fields(self) -> dict[str, Any]:
        """What --json says of the table."""
        return {"target": self.notes.target, "features": self.X.columns, "task": self.task}

    @property
    def weights(self) -> np.ndarray:
        """The rows' weights, which are 1 if none were given."""
        return np.ones(len(self.y)) if self.weight is None else self.weight

    @property
    def fit_arguments(self) -> dict[str, Any]:
        """What a booster's `fit` needs to weigh the rows, and to hold them out as `split` does."""
        has_dates = any(kind.is_temporal() for kind in self.X.dtypes)
        no_order = np.zeros(len(self.y)) if has_dates else None  # or `fit` would seek an order
        times = no_order if self.times is None else self.times
        return {"sample_weight": self.weight, "groups": self.groups, "times": times}

    def split(self, share: float, seed: int) -> tuple["TrainingSet", "TrainingSet"]:
        """Give the rows for training, and the holdout: the latest, or some of each class."""
        groups = self.groups
        if groups is None and self.notes.whole_files is not None:  # a folder's messages
            groups = holdout.first_copies(self.X.rows())
        held = holdout.held_rows(self.y, self.task, share, seed, groups, self.times)
        if self.times is not None:
            self._describe_latest(held)
        holdout.check_held(held, self.source, "row" if self.groups is None else "group")
        if self.times is None and self.groups is not None:
            n_held, n_groups = len(np.unique(self.groups[held])), len(np.unique(self.groups))
            say(f"Held out {n_held:,} of the {n_groups:,} groups in {quoted(self.keys.group)}")
        return self.filter(~held), self.filter(held)

    def _describe_latest(self, held: np.ndarray) -> None:
        by, remedy = quoted(self.keys.time), "give --shuffle, and no --time"
        if not held.any() or len(np.unique(self.y[~held])) < 2:
            cause = "the earlier rows all have one target" if held.any() else "it never changes"
            raise InputError(f"{self.source}: cannot hold out by {by}, as {cause}; {remedy}")
        last = "latest rows" if self.groups is None else "groups that end last"
        say(f"Held out the {last} by {by}: {held.sum():,} of {counted(len(held), 'row')}")
        if self.task == "classification" and len(late := np.unique(self.y[held])) == 1:
            say(
                f"Warning: the holdout has only the class {listed(late)}, so its scores say "
                f"little; if the rows are sorted by class, {remedy}"
            )

    def known_to(self, model: Any) -> "TrainingSet":
        """Leave out the rows of any class that a model lacks, as it came only in the holdout."""
        return self.filter(np.isin(self.y, model.classes_)) if hasattr(model, "classes_") else self

    def filter(self, keep: np.ndarray) -> "TrainingSet":
        """Keep the marked rows."""
        kept: Any = {name: a[keep] for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        ids = self.ids.filter(keep) if self.ids.width else self.ids
        return replace(self, X=self.X.filter(keep), ids=ids, **kept)


def read_training_set(
    path: str, reading: ReadOptions, choice: ColumnChoice, task: Task | None = None
) -> TrainingSet:
    """Read a table without `fit`'s other options: with no text, and no order in time."""
    chosen = {each.name: getattr(choice, each.name) for each in fields(ColumnChoice)}
    with open_reader(path, reading) as table:
        options = FitOptions(**chosen, task=task, shuffle=True)
        return training_set_of(table, options, takes_text=False)


def training_set_of(
    table: Reader, options: FitOptions, takes_text: bool = True, sample: RowBatch | None = None
) -> TrainingSet:
    """Read a table to fit on, say what was understood, and refuse options that do not suit it.

    A `sample` of many files stands in for the table's own rows.
    """
    columns, (target, features, keys) = table.used_names, choose_roles(table, options)
    categorical = set(table.choose_columns(options.categorical, "--categorical"))
    texts = {*table.texts, *table.choose_columns(options.text, "--text")}
    if both := texts & {target, *categorical}:
        raise InputError(f"{listed(both)} cannot be --text, and also the target or --categorical")
    is_pool = options.learner == "pool"
    implied: Task | None = "classification" if target in categorical or table.texts else None
    given = options.given_task or implied
    if keys.exposure:
        options.check_task(given or "regression")
    task = given or targets.plain_task(table, target)
    numbers = {*features, target} if task == "regression" else set(features)
    # Votes such as 1.1 and 1.10 need their spelling.
    batch = sample or table.read(() if is_pool else numbers - categorical - texts)
    for name in table.names[len(columns) :]:
        if len(filled := batch.text(name).is_not_null().arg_true()) and name not in features:
            raise batch.error(name, filled[0], "is in a column that began empty; name the column")
    task = task or targets.task_of(batch, target, table.source)
    batch, y, weight = targets.usable_rows(batch, target, task, keys, table.source)
    classes, y = targets.as_classes(y, table.source) if task == "classification" else (y[:0], y)
    if task == "regression" and y.min() == y.max():
        cause = f"the target {quoted(target)} is always {y[0]:g}"
        raise InputError(f"{table.source}: {cause}; name another --target")

    def judge(name: str) -> Content:
        if is_pool and targets.holds_votes(batch, name, classes):
            return "vote"
        if name in categorical:
            return "category"
        content = "text" if name in texts else content_of(batch, name)
        return "id" if content == "text" and not takes_text else content

    def read(name: str) -> pl.Series:
        if contents[name] == "vote":
            return targets.read_votes(batch, name, classes)
        return batch.read_as(name, *forms[name])

    with ThreadPoolExecutor() as pool:
        contents = dict(zip(features, pool.map(judge, features), strict=True))
    keys = keys.settled(batch, [] if options.shuffle else [n for n in columns if n != target])
    ids = [n for n in _of_kind("number", contents) if n != keys.time and _is_id(table, batch, n)]
    indexes = {*index_columns(table), *ids * (len(ids) < len(contents))}
    indexes -= set(table.choose_columns(options.columns, "--columns"))
    contents = _usable(contents, indexes, table.source, takes_text)
    orders = {name: batch.date_order(name) for name in contents if contents[name] == "date"}
    clocks = {name: UTC for name in orders if _is_in_utc(batch.cells[name])}
    forms = {name: (kind, orders.get(name), clocks.get(name)) for name, kind in contents.items()}
    X = pl.DataFrame([read(name) for name in contents])
    layout = f"{counted(len(columns), 'column')}, {'a' if table.header else 'no'} header"
    size = counted(len(y), "message") if table.texts else f"{counted(len(y), 'row')}, {layout}"
    say(f"{table.source}: {size}")
    if task == "classification":
        say(f"Target: {quoted(target)}, {len(classes):,} classes: {listed(classes)}")
    else:
        per = f" for each unit of {quoted(keys.exposure)}" if keys.exposure else ""
        say(f"Target: {quoted(target)}{per}, numbers from {y.min():,.10g} to {y.max():,.10g}")
    say(f"Task: {task}{'' if given else ', judged from the target; --task overrides'}")
    _describe_features(batch, contents, table.head)
    counters = [n for n in _of_kind("number", contents) if targets.numbers_rows(X[n])]
    if counters := [n for n in counters if n != keys.time and not holdout.holds_times(batch, n)]:
        say(f"Warning: {listed(counters)} may only number the rows; if so, give it to --id")
    options.check_task(task)
    options.class_costs(classes)  # refuses before the fit
    parameters = _monotone_parameters(table, options, X.columns, classes)
    if takes_text:  # so that the booster does not judge the columns again, on fewer rows
        parameters["text_features"] = [n for n in contents if contents[n] == "text"] or None
    is_plain_number = task == "regression" and not keys.exposure
    notes = TableNotes(
        columns=columns,
        target=target,
        target_range=(float(y.min()), float(y.max())) if is_plain_number else None,
        exposure=keys.exposure,
        weight=keys.weight,
        header=table.header is not None,
        decimal_comma=table.decimal.mark == ",",
        date_orders={name: order for name, order in orders.items() if order},
        first_year=table.options.first_year,
        missing=table.options.missing or [],
        not_missing=table.options.not_missing or [],
        whole_files=batch.raw(table.texts[0]).str.contains("\n").any() if table.texts else None,
    )
    rest: Any = keys.read(batch) | {"parameters": parameters, "forms": forms}
    lines = batch.lines.to_numpy()
    return TrainingSet(table.source, X, y, weight, task, notes, lines, batch.place, keys, **rest)


def _is_in_utc(text: pl.Series) -> bool:
    """Tell whether a column's text marks all its times as UTC. "+00:00" may be a local winter."""
    if text.dtype != pl.String:
        return False
    times = text.filter(text.str.contains(r"\d:\d|\dT\d"))
    return len(times) > 0 and times.str.contains(r"(?i)(z|utc)\s*$").all()


def _describe_features(batch: RowBatch, contents: dict[str, Content], head: pl.DataFrame) -> None:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(contents.values()).items())
    say(f"Features: {len(contents):,} ({kinds})")
    for kind, title in ("category", "Categories"), ("date", "Dates"), ("text", "Text"):
        if names := _of_kind(kind, contents):
            say(f"{title}: {listed(names)}")
    for note in filter(None, map(batch.century_note, _of_kind("date", contents))):
        say(note)
    text = [name for name in _of_kind("number", contents) if head[name].dtype == pl.String]
    if times := [name for name in text if ":" in "".join(head[name].drop_nulls())]:
        say(f"Times and durations, read as seconds: {listed(times)}")
    for name in _of_kind("category", contents):
        levels = dict.fromkeys(normal_form(level.strip()) for level in batch.distinct(name))
        targets.warn_of_look_alikes(levels, f"levels of {quoted(name)}")


def _of_kind(kind: str, contents: dict[str, Content]) -> list[str]:
    return [name for name in contents if contents[name] == kind]


def choose_roles(table: Reader, options: FitOptions) -> tuple[str, list[str], RowKeys]:
    """Find the target, the candidates for features, and the rows' keys."""
    if len(columns := table.used_names) < 2:
        raise InputError(f"{table.source}: only one column; is there another --separator?")
    keys = RowKeys.chosen(table, options)
    dropped: set[Any] = {*table.choose_columns(options.drop, "--drop"), *keys.ids, *table.ids}
    dropped |= {keys.group, keys.weight, keys.exposure}
    if options.target is None:
        passed = {*dropped, keys.time, *index_columns(table)}
        target = next((name for name in reversed(columns) if name not in passed), columns[-1])
    else:
        target = table.choose_column(options.target, "--target")
    for role in holdout.ROLES:
        if target == getattr(keys, role):
            raise InputError(f"{table.source}: {quoted(target)} is the target, so no --{role}")
    if keys.weight and keys.weight == keys.exposure:
        raise InputError("--exposure already weighs the rows; leave out --weight")
    wanted = table.choose_columns(options.columns, "--columns") or columns
    return target, [name for name in wanted if name != target and name not in dropped], keys


def index_columns(table: Reader) -> list[str]:
    """Find the columns that pandas and R add to a table: "row.names", or numbers with no name."""
    named = zip(table.head, table.header or [], strict=False)
    unnamed = [column for column, given in named if given in ("", "Unnamed: 0")]
    numbers = [column.cast(pl.Int64, strict=False) for column in unnamed]
    indexes = [each.name for each in numbers if each.drop_nulls().n_unique() == len(each)]
    return indexes + [name for name in table.names if name in ("row.names", "rownames")]


def _is_id(table: Reader, batch: RowBatch, name: str) -> bool:
    """Tell whole numbers that never repeat, if named like an id or, unnamed, counting the rows."""
    if not (_ID_NAME.search(name) if table.header else name == table.names[0]):
        return False
    values = batch.numbers(name).cast(pl.Float64).to_numpy()
    if not table.header:
        return len(values) >= _FEWEST_COUNTED and (values - np.arange(len(values)) == 1).all()
    return not (values % 1).any() and len(np.unique(values)) == len(values)


def _usable(
    contents: dict[str, Content], indexes: set[str], source: str, takes_text: bool
) -> dict[str, Content]:
    """Leave out, and report, the columns that nothing can be learned from."""
    left_out = {
        "ids" if takes_text else "free text or ids": (ids := _of_kind("id", contents)),
        "empty": _of_kind("empty", contents),
        "row numbers": [name for name in contents if name in indexes and name not in ids],
    }
    unusable = {name for names in left_out.values() for name in names}
    reasons = ", ".join(f"{listed(names)} ({why})" for why, names in left_out.items() if names)
    reasons += "; --text reads a column as text" * bool(ids and takes_text)
    if len(unusable) == len(contents):
        but = f"but {reasons}" if reasons else "beside the target"
        raise InputError(f"{source}: no columns to learn from {but}")
    if reasons:
        say(f"Left out {reasons}")
    return {name: kind for name, kind in contents.items() if name not in unusable}


def _monotone_parameters(
    table: Reader, options: FitOptions, features: list[str], classes: np.ndarray
) -> dict[str, Any]:
    """Give the booster's `monotonic_cst`, if the options set it, and say what it means."""
    signs: dict[str, int] = {}
    what = f"the probability of {quoted(classes[-1])}" if len(classes) else "the prediction"
    for option, sign, verb in ("increasing", 1, "falls"), ("decreasing", -1, "rises"):
        if not (names := table.choose_columns(getattr(options, option), f"--{option}")):
            continue
        if unfit := [name for name in names if name in signs or name not in features]:
            fault = "is also --increasing" if unfit[0] in signs else "is not a feature"
            raise InputError(f"{quoted(unfit[0])} {fault}; leave it out of --{option}")
        if len(classes) > 2:
            raise InputError(f"--{option} needs two classes, or regression")
        say(f"Monotone: {what} never {verb} with {listed(names)}")
        signs |= dict.fromkeys(names, sign)
    return {"monotonic_cst": signs} if signs else {}

"""The commands' options, and which of them suit which task and learner."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import typer

from reweigh.cli.messages import InputError, listed, quoted, say
from reweigh.cli.read_options import option
from reweigh.model.algorithms import ALGORITHMS, LOSSES

Task = Literal["classification", "regression"]
Words = list[str] | None  # of an option that may be given many times

_HOLDOUT = 0.25
# The booster's parameter that each option sets.
_PARAMETERS = {
    "rounds": "n_estimators",
    "depth": "max_depth",
    "seed": "random_state",
    "states": "n_states",
    "restarts": "n_restarts",
    "symbols": "max_symbols",
    "iterations": "max_iter",
}
_SAME_NAMES = ["max_bins", "learning_rate", "criterion", "class_weight", "quantile", "power"]
_FOR_CARDS = ["max_steps", "min_share", "pdo", "base_points", "base_odds"]
_PARAMETERS |= {name: name for name in [*_SAME_NAMES, "max_tokens", *_FOR_CARDS]}
_FOR_SEQUENCES = ["states", "restarts", "symbols", "iterations", "max_tokens"]
_FOR_NUMBERS = ["loss", "quantile", "power", "exposure"]
_FOR_CLASSES = ["class_weight", "rusboost", "threshold", "costs"]
_ROW_KEYS = ["time", "group", "ids", "weight"]
_DIRECTIONS = ["increasing", "decreasing"]
_BOOSTING = ["algorithm", "depth", "max_bins", "criterion", *_FOR_NUMBERS, "resample", "rusboost"]
_FOR_TREES = [*_BOOSTING, "categorical", *_DIRECTIONS, "text"]
_NOT_FOR_CARDS = [*_BOOSTING, "text", "rounds", "learning_rate", "class_weight"]
_NOT_FOR_CARDS += ["time_limit", "scheduler"]
_NOT_FOR = {
    "tree": ["reuse", *_FOR_SEQUENCES],
    "pool": [*_FOR_TREES, *_FOR_SEQUENCES],
    "hmm": [*_FOR_TREES, "target", "columns", "drop", "report", *_ROW_KEYS],
}

_columns = partial(option, metavar="COL")
_boosting = partial(option, rich_help_panel="Boosting")
_binary = partial(option, rich_help_panel="Two classes")


def _hmm(text: str, default: str) -> Any:
    return option(text, min=1, show_default=default, rich_help_panel="Sequences")


def _output(text: str) -> Any:
    return option(text, "--output", "-o", metavar="FILE", show_default=False)


def _requiring(is_valid: Callable[[float], bool], requirement: str) -> Callable:
    def check(value: float | None) -> float | None:
        if value is not None and not is_valid(value):
            raise typer.BadParameter(f"must {requirement}")
        return value

    return check


_level = _requiring(lambda x: 0 < x < 1, "lie between 0 and 1")
_above_zero = _requiring(lambda x: 0 < x < math.inf, "be above 0")
_share = _requiring(lambda x: 0 <= x < 1, "be at least 0 and below 1, such as 0.25")

Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the random draws.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the scores as one JSON object.")]
Weight = Annotated[str | None, _columns("How much each row counts.")]
Resample = Annotated[bool, _boosting("Draw rows by weight each round.", "--resample")]


@dataclass(frozen=True)
class Decision:
    """How a probability becomes a class."""

    threshold: Annotated[
        float | None,
        _binary("Predict the second class from this probability up.", metavar="P", callback=_level),
    ] = None
    costs: Annotated[
        Words,
        typer.Option(help="The cost of missing each class: bad=5,good=1.", metavar="CLASS=COST"),
    ] = None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.costs:
            raise InputError("give --threshold or --costs, not both")

    def apply_threshold(self, model: Any) -> Any:
        """Give a model the threshold that the options set, if they set one."""
        if self.threshold is not None or self.costs:
            costs = self.class_costs(classes := getattr(model, "classes_", ()))
            _need_two(classes, "--costs")
            model.set_threshold(self.threshold, costs=costs or None)
        return model

    def class_costs(self, classes: Any) -> dict[Any, float]:
        """Give the costs by class, if any; refuse options that do not fit these classes."""
        if self.threshold is not None or (self.costs and len(classes) < 2):
            _need_two(classes, "--costs" if self.costs else "--threshold")
        costs = {}
        for text in self.costs or ():  # one pair may have a comma in its class
            for pair in text.split(",") if text.count("=") > 1 else [text]:
                label, is_pair, number = pair.rpartition("=")
                try:
                    cost = float(number)
                except ValueError:
                    cost = 0
                if not is_pair or not 0 < cost < math.inf:
                    example = f"{classes[0]}=5,{classes[1]}=1"
                    raise InputError(f"give --costs classes with numbers above 0, as in {example}")
                costs[_class_named(label, classes, "--costs")] = cost
        each = [costs.get(label, 1) for label in classes]
        if costs and max(each) > 1e15 * min(each):  # the threshold would round to 1
            raise InputError("give --costs that differ by a factor of at most 1e15")
        return costs


@dataclass(frozen=True)
class Points:
    """The scale of a scorecard's whole points."""

    pdo: Annotated[float | None, _binary("Give whole points: this many double the odds.")] = None
    base_points: Annotated[
        float | None, _binary("The points for --base-odds.", show_default="600")
    ] = None
    base_odds: Annotated[
        float | None, _binary("Odds on the second class, to 1.", show_default="50")
    ] = None

    @property
    def scale(self) -> dict[str, float]:
        """The arguments of `scorecard`."""
        scale = {"pdo": self.pdo, "base_points": self.base_points, "base_odds": self.base_odds}
        return {name: value for name, value in scale.items() if value is not None}

    def card(self, model: Any) -> Any:
        """Make a model's scorecard, or say in the command line's words why it has none."""
        if self.scale:
            _need_two(getattr(model, "classes_", ()), "--pdo")
        try:
            return model.scorecard(**self.scale)
        except ValueError as error:
            raise InputError(str(error).replace("max_depth=1", "--depth 1")) from None


@dataclass(frozen=True)
class Reasons:
    """How many adverse reasons to give for each row."""

    reasons: Annotated[
        int | None,
        _binary("Add the N columns that count most against each row.", min=1, max=100, metavar="N"),
    ] = None
    adverse: Annotated[
        str | None,
        _binary("The class that those push towards.", metavar="CLASS", show_default="the first"),
    ] = None

    def adverse_class(self, model: Any) -> Any:
        """Give the class that the reasons are for, or None if there are to be none."""
        if not self.reasons:
            if self.adverse is not None:
                raise InputError("--adverse goes only with --reasons")
            return None
        _need_two(classes := list(getattr(model, "classes_", ())), "--reasons")
        if self.adverse is None:
            first, second = map(quoted, classes)
            say(f"The reasons are those for {first}; --adverse gives those for {second}")
            return classes[0]
        return _class_named(self.adverse, classes, "--adverse")


@dataclass(frozen=True)
class ColumnChoice:
    """The options that choose columns, as the user typed them. `trace` has them too."""

    target: Annotated[str | None, _columns("What to predict; by default the last.")] = None
    columns: Annotated[Words, _columns("Use only these: a,b or 2-5.")] = None
    drop: Annotated[Words, _columns("Leave these columns out.")] = None
    categorical: Annotated[Words, _columns("Read these as categories.")] = None


@dataclass(frozen=True)
class FitOptions(Points, Decision, ColumnChoice):
    """What to fit, how to score it, and where the results go."""

    text: Annotated[Words, _columns("Read these as free text.")] = None
    task: Annotated[Task | None, typer.Option(help="By default, as the target suggests.")] = None
    test: Annotated[str | None, typer.Option(metavar="FILE", help="Score on this file.")] = None
    holdout: Annotated[
        float | None,
        typer.Option(callback=_share, show_default="0.25", help="Or on this share of the rows."),
    ] = None
    time: Annotated[str | None, _columns("Hold out the latest rows by this.")] = None
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Hold out at random, even if sorted by a date.")
    ] = False
    group: Annotated[str | None, _columns("Keep rows that share this on one side.")] = None
    ids: Annotated[Words, _columns("Names rows; is no feature.", "--id")] = None
    weight: Weight = None
    exposure: Annotated[str | None, _columns("Fit the target for each unit of this.")] = None
    learner: Annotated[
        Literal["tree", "pool", "hmm"],
        _boosting("pool: columns are classifiers' votes. hmm: DATA is a folder of sequences."),
    ] = "tree"
    rounds: Annotated[int | None, _boosting("The most rounds.", min=1)] = None
    time_limit: Annotated[
        float | None, _boosting("The most seconds.", metavar="SECONDS", callback=_above_zero)
    ] = None
    no_tuning: Annotated[
        bool,
        _boosting("Use defaults for what is not given, and search nothing.", "--no-tuning"),
    ] = False
    algorithm: Annotated[
        Literal[*ALGORITHMS] | None,  # type: ignore[valid-type]
        _boosting("The last two are for regression.", case_sensitive=False),
    ] = None
    depth: Annotated[int | None, _boosting("The depth of each tree.", min=1)] = None
    max_bins: Annotated[
        int | None, _boosting("Split only between this many bins.", min=2, max=65535)
    ] = None
    learning_rate: Annotated[
        float | None, _boosting("Scales each round's step.", callback=_above_zero)
    ] = None
    criterion: Annotated[
        Literal["auto", "gini", "entropy", "error"] | None,
        _boosting("What a classifier's split minimises.", case_sensitive=False),
    ] = None
    loss: Annotated[
        Literal["linear", *LOSSES] | None,  # type: ignore[valid-type]
        _boosting("For numbers. The first three are AdaBoost.R2's."),
    ] = None
    quantile: Annotated[
        float | None, _boosting("Predict this quantile, such as 0.9.", callback=_level)
    ] = None
    power: Annotated[float | None, _boosting("Tweedie's power.", min=1, max=2)] = None
    resample: Resample = False
    rusboost: Annotated[
        bool, _boosting("Draw each class down to the smallest each round.", "--rusboost")
    ] = False
    class_weight: Annotated[
        Literal["balanced"] | None, _boosting("Give each class the same total weight.")
    ] = None
    increasing: Annotated[
        Words, _boosting("The prediction never falls as these rise.", metavar="COL")
    ] = None
    decreasing: Annotated[Words, _boosting("It never rises as these rise.", metavar="COL")] = None
    scorecard: Annotated[bool, _binary("Fit a short card of whole points.", "--scorecard")] = False
    max_steps: Annotated[
        int | None, _binary("The most steps in a column.", min=1, show_default="6")
    ] = None
    min_share: Annotated[
        float | None,
        _binary("The least share of rows in a step.", min=0, max=0.5, show_default="0.05"),
    ] = None
    card_file: Annotated[
        str | None, _binary("Take this edited card as the model.", "--card", metavar="FILE")
    ] = None
    reuse: Annotated[bool, _boosting("A pool's member may come again.", "--reuse")] = False
    states: Annotated[int | None, _hmm("Hidden states in each model.", "2")] = None
    restarts: Annotated[int | None, _hmm("Random starts for each class.", "100")] = None
    symbols: Annotated[int | None, _hmm("How many of the commonest tokens to keep.", "30")] = None
    iterations: Annotated[int | None, _hmm("The most Baum-Welch iterations.", "100")] = None
    max_tokens: Annotated[int | None, _hmm("Tokens to train each class on.", "all")] = None
    seed: Seed = 0
    output: Annotated[str | None, _output("Save the model here.")] = None
    report: Annotated[
        str | None, typer.Option(metavar="PAGE.html", help="Write scores and pictures here.")
    ] = None
    as_json: AsJson = False
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Fit on this Dask cluster; DATA may be 'parts/*.csv'."
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_card()
        unfit = self._given(*_NOT_FOR[self.learner])
        if self.learner != "tree" and self.task == "regression":
            unfit.append("--task regression")
        if unfit:
            raise InputError(f"{unfit[0]} is not for --learner {self.learner}; leave it out")
        for name, loss in ("quantile", "quantile"), ("power", "tweedie"):
            for given in self._given(name) if self._loss != loss else ():
                raise typer.BadParameter(f"it is not for --loss {self._loss}", param_hint=given)
        if self._loss and self.algorithm not in (None, owner := LOSSES.get(self._loss, "r2")):
            raise typer.BadParameter(f"it is for --algorithm {owner}", param_hint="--loss")
        if self.time_limit and not self.tunes:
            raise InputError("--time-limit is for the search over trees; give --rounds instead")
        if self.test is not None and self.holdout is not None:
            raise InputError("give --test or --holdout, not both")
        if self.time is not None and self.shuffle:
            raise InputError("give --time or --shuffle, not both")

    def _check_card(self) -> None:
        limits = [name for name in _FOR_CARDS if getattr(self, name) is not None]
        limits = [f"--{name.replace('_', '-')}" for name in limits]
        if limits and not self.fits_card:
            raise InputError(f"{limits[0]} goes only with --scorecard")
        unfit = self._given(*_NOT_FOR_CARDS) + ["--learner"] * (self.learner != "tree")
        unfit += ["--task regression"] * (self.task == "regression")
        if self.card_file:
            unfit += limits + self._given("holdout", *_DIRECTIONS)
        if unfit and self.fits_card:
            card = "--card" if self.card_file else "--scorecard"
            raise InputError(f"{unfit[0]} is not for {card}; leave it out")

    def check_cluster(self, skips_lines: bool) -> None:
        """Refuse what needs all the rows on one machine."""
        unfit = self._given("resample", "rusboost", "report", "time_limit")
        unfit += ["--skip"] * skips_lines
        if unfit := unfit + [f"--learner {self.learner}"] * (self.learner != "tree"):
            raise InputError(f"{unfit[0]} cannot run with --scheduler; leave it out")
        if self.time and self.group:
            raise InputError("with --scheduler, give --time or --group, not both")
        if self.rounds is None:
            raise InputError("a fit with --scheduler needs a limit; give --rounds")

    def check_task(self, task: Task) -> None:
        """Refuse an option that is for the other task."""
        other: Task = "regression" if task == "classification" else "classification"
        if options := self._only_for(other):
            raise InputError(
                f"{options[0]} is for {other}, but the task is {task}; "
                f"leave it out, or give --task {other}"
            )

    @property
    def given_task(self) -> Task | None:
        """The task that the options name or imply; None leaves it to the target."""
        if self.learner != "tree" or self.fits_card:
            return "classification"
        return self.task or ("regression" if self._only_for("regression") else None)

    @property
    def fits_card(self) -> bool:
        """Whether the model is a card of whole points."""
        return self.scorecard or self.card_file is not None

    @property
    def tunes(self) -> bool:
        """Whether cross-validation chooses what is not given."""
        return self.learner == "tree" and not (self.no_tuning or self.fits_card)

    @property
    def held_share(self) -> float:
        """The share of the rows that is kept back for scoring."""
        if self.holdout is not None:
            return self.holdout
        return 0 if self.test is not None or self.card_file else _HOLDOUT  # a card has seen them

    @property
    def parameters(self) -> dict[str, Any]:
        """The booster's parameters that the options set."""
        given = {parameter: getattr(self, name) for name, parameter in _PARAMETERS.items()} | {
            "algorithm": self.algorithm or (self._loss and LOSSES.get(self._loss, "r2")),
            "loss": self._loss,
            "resample": "balanced" if self.rusboost else self.resample or None,
            "reuse": self.reuse or None,
        }
        return {name: value for name, value in given.items() if value is not None}

    @property
    def _loss(self) -> str | None:
        if self.loss or self.quantile or self.power:
            return self.loss or ("quantile" if self.quantile else "tweedie")
        return "poisson" if self.exposure and self.algorithm != "r2" else None

    def _given(self, *names: str) -> list[str]:
        given = [name for name in names if getattr(self, name)]
        return [f"--{name.replace('_', '-').replace('ids', 'id')}" for name in given]

    def _only_for(self, task: Task) -> list[str]:
        regresses = task == "regression"
        options = self._given(*_FOR_NUMBERS if regresses else _FOR_CLASSES)
        if self.algorithm and ALGORITHMS[self.algorithm].regression == regresses:
            options.append(f"--algorithm {self.algorithm}")
        return options + ["--criterion"] * (not regresses and self.criterion not in (None, "auto"))


@dataclass(frozen=True)
class PredictOptions(Reasons, Points, Decision):
    """What to write beside each prediction, and where."""

    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False
    interval: Annotated[
        float | None,
        typer.Option(callback=_level, help="Add a range that holds this share, such as 0.9."),
    ] = None
    ids: Annotated[Words, _columns("Copy these to the output.", "--id")] = None
    output: Annotated[str, _output("A .csv, .tsv, .jsonl, .parquet or .xlsx file.")] = "-"


@dataclass(frozen=True)
class ExplainOptions(Points):
    """Which rows to explain, in what detail, and where."""

    top: Annotated[
        int | None, typer.Option(min=1, show_default="10; 5 for a row", help="Columns to show.")
    ] = None
    lines: Annotated[
        list[int] | None, typer.Option("--line", min=1, help="Explain only the row on this line.")
    ] = None
    ids: Annotated[Words, _columns("Name each row by these.", "--id")] = None
    log_odds: Annotated[
        bool, typer.Option("--log-odds", help="Give a row's contributions in log-odds.")
    ] = False
    output: Annotated[str | None, _output("A .csv, .tsv, .jsonl, .parquet or .xlsx file.")] = None


@dataclass(frozen=True)
class EvaluateOptions(Decision):
    """What to score against, and how to print it."""

    target: Annotated[str | None, _columns("The true values; by default as in training.")] = None
    weight: Weight = None
    interval: Annotated[
        float | None,
        typer.Option(callback=_level, help="Check the ranges that should hold this share."),
    ] = None
    against: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Compare with this model, row by row.")
    ] = None
    as_json: AsJson = False


@dataclass(frozen=True)
class TraceOptions(ColumnChoice):
    """How the stumps of a trace are boosted."""

    rounds: Annotated[int, _boosting("The most rounds to show.", min=1)] = 3
    criterion: Annotated[
        Literal["gini", "entropy", "error"],
        _boosting("What a split minimises.", case_sensitive=False),
    ] = "gini"
    resample: Resample = False
    seed: Seed = 0


@dataclass(frozen=True)
class ExportOptions(Reasons, Points, Decision):
    """Where an export goes, and the settings of each format."""

    output: Annotated[str, _output("Write here instead of to standard output.")] = "-"
    name: Annotated[
        str | None, typer.Option(show_default="model", help="C: begins every name in the file.")
    ] = None
    table: Annotated[
        str | None, typer.Option(show_default="data", help="SQL: the table or view to read.")
    ] = None
    schema: Annotated[str | None, typer.Option(help="SQL: the schema that holds it.")] = None
    keep: Annotated[Words, _columns("SQL: copy this column to the result.")] = None
    dialect: Annotated[
        Literal["sqlite", "duckdb", "postgresql"] | None,
        typer.Option(case_sensitive=False, help="SQL: by default, what SQLite and DuckDB share."),
    ] = None
    all_columns: Annotated[
        bool, typer.Option("--all-columns", help="ONNX: an input for every training column.")
    ] = False
    float32: Annotated[bool, typer.Option("--float32", help="ONNX: inputs in float32.")] = False


def _need_two(classes: Any, flag: str) -> None:
    if len(classes) != 2:
        raise InputError(f"{flag} is only for a model of two classes")


def _class_named(text: str, classes: Any, flag: str) -> Any:
    exact = [label for label in classes if str(label) == text]
    alike = [label for label in classes if str(label).lower() == text.strip().lower()]
    if len(found := exact or alike) != 1:
        raise InputError(f"no class {quoted(text)} for {flag}; there are {listed(classes)}")
    return found[0]

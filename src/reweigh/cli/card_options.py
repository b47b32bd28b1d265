"""The options that several commands share for two classes: a threshold, points and reasons."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from reweigh.cli.messages import InputError, listed, quoted, say


def _option(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Two classes", **settings)


@dataclass(frozen=True)
class Decision:
    """How a probability becomes a class."""

    threshold: Annotated[
        float | None, _option("Predict the second class from this probability up.", metavar="P")
    ] = None
    costs: Annotated[
        list[str] | None,
        _option("Or by the cost of missing each class: bad=5,good=1.", metavar="CLASS=COST"),
    ] = None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.costs:
            raise InputError("give --threshold or --costs, not both")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise typer.BadParameter("must lie between 0 and 1", param_hint="--threshold")

    def apply_threshold(self, model: Any) -> Any:
        """Give a model the threshold that the options set, if they set one."""
        if settings := self.threshold_settings(getattr(model, "classes_", ())):
            model.set_threshold(**settings)
        return model

    def threshold_settings(self, classes: Any) -> dict[str, Any]:
        """Give the arguments of `set_threshold`, or none; refuse those that do not fit."""
        if self.threshold is None and not self.costs:
            return {}
        _need_two(classes, "--costs" if self.costs else "--threshold")
        if not self.costs:
            return {"threshold": self.threshold}
        costs = {}
        for text in self.costs:  # one pair may have a comma in its class
            for pair in text.split(",") if text.count("=") > 1 else [text]:
                label, is_pair, number = pair.rpartition("=")
                if not is_pair or not 0 < (cost := _number(number)) < math.inf:
                    example = f"{classes[0]}=5,{classes[1]}=1"
                    raise InputError(f"give --costs classes with numbers above 0, as in {example}")
                costs[_class_named(label, classes, "--costs")] = cost
        return {"costs": costs}


@dataclass(frozen=True)
class Points:
    """The scale of a scorecard's whole points."""

    pdo: Annotated[float | None, _option("Give whole points: this many double the odds.")] = None
    base_points: Annotated[
        float | None, _option("The points for --base-odds.", show_default="600")
    ] = None
    base_odds: Annotated[
        float | None, _option("Odds on the second class, to 1.", show_default="50")
    ] = None

    @property
    def given(self) -> dict[str, float]:
        """The arguments of `scorecard`."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def card(self, model: Any) -> Any:
        """Make a model's scorecard, or say in the command line's words why it has none."""
        if self.given:
            _need_two(getattr(model, "classes_", ()), "--pdo")
        try:
            return model.scorecard(**self.given)
        except ValueError as error:
            raise InputError(str(error).replace("max_depth=1", "--depth 1")) from None


@dataclass(frozen=True)
class Reasons:
    """How many adverse reasons to give for each row."""

    reasons: Annotated[
        int | None,
        _option("Add the N columns that count most against each row.", min=1, max=100, metavar="N"),
    ] = None
    adverse: Annotated[
        str | None,
        _option("The class that those push towards.", metavar="CLASS", show_default="the first"),
    ] = None

    def adverse_class(self, model: Any) -> Any:
        """Give the class that the reasons are for, or None if there are to be none."""
        if not self.reasons:
            if self.adverse is not None:
                raise InputError("--adverse goes only with --reasons")
            return None
        _need_two(classes := list(getattr(model, "classes_", ())), "--reasons")
        if self.adverse is None:
            first, second = map(quoted, map(str, classes))
            say(f"The reasons are those for {first}; --adverse gives those for {second}")
            return classes[0]
        return _class_named(self.adverse, classes, "--adverse")


def _need_two(classes: Any, option: str) -> None:
    if len(classes) != 2:
        raise InputError(f"{option} is only for a model of two classes")


def _class_named(text: str, classes: Any, option: str) -> Any:
    exact = [label for label in classes if str(label) == text]
    alike = [label for label in classes if str(label).lower() == text.strip().lower()]
    if len(found := exact or alike) != 1:
        raise InputError(
            f"no class {quoted(text)} for {option}; there are {listed(map(str, classes))}"
        )
    return found[0]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan

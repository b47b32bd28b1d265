"""Arithmetic in operations that ONNX, C and SQL all have, and the link from scores in them."""

from functools import partial
from itertools import count
from typing import ClassVar, Literal, Protocol

from reweigh.model.model import Model
from reweigh.model.outputs import HELD_SLOPE

Operation = Literal["Add", "Sub", "Mul", "Div", "Exp", "Floor", "Greater", "Where", "Sum"]
Value = str | float
"""A number for each row: a name or an expression in the backend's language, or a constant."""
_TERMS = 32  # in one pair of brackets: parsers limit the depth of a + b + c + ...


class Backend(Protocol):
    """Writes arithmetic in one of the export formats."""

    def __call__(self, operation: Operation, /, *operands: Value) -> str:
        """Apply the ONNX operator of that name."""

    def bind(self, values: list[Value]) -> list[str]:
        """Name values, so that they are worked out once however often they are used."""


class Infix:
    """A backend whose values are expressions, as C and SQL both write them.

    `stages` holds the names that each call of `bind` gave, with their expressions.
    """

    forms: ClassVar[dict[Operation, str]] = {
        "Add": "({} + {})",
        "Sub": "({} - {})",
        "Mul": "({} * {})",
        "Div": "({} / {})",
        "Exp": "exp({})",
        "Floor": "floor({})",
        "Greater": "{} > {}",
    }

    def __init__(self) -> None:
        self.stages: list[dict[str, str]] = []
        self._numbers = count()

    def __call__(self, operation: Operation, /, *operands: Value) -> str:
        terms = [self.spell(operand) for operand in operands]
        if operation != "Sum":
            return self.forms[operation].format(*terms)
        while len(terms) > 1:
            groups = (terms[at : at + _TERMS] for at in range(0, len(terms), _TERMS))
            terms = ["(" + "\n    + ".join(group) + ")" for group in groups]
        return terms[0]

    def bind(self, values: list[Value]) -> list[str]:
        self.stages.append({f"v{next(self._numbers)}": self.spell(value) for value in values})
        return list(self.stages[-1])

    def spell(self, value: Value) -> str:
        """Write a value as an expression."""
        return value if isinstance(value, str) else self.number(float(value))

    @staticmethod
    def number(value: float) -> str:
        """Write a float64 so that it is read back exactly."""
        raise NotImplementedError


def link(ops: Backend, model: Model, sums: list[Value]) -> tuple[list[Value], list[Value]]:
    """Give the prediction and the probabilities, from the trees' sum for each score.

    The prediction is a regressor's number, a class's position, or 0 or 1 for each label.
    """
    # Sum, since onnxruntime drops an Add of any constant that is 0 in float32.
    pairs = zip(sums, model.base, strict=True)
    scores = ops.bind([ops("Sum", total, base) if base else total for total, base in pairs])
    if model.classes is None:
        return [ops("Exp", score) if model.link == "exp" else score for score in scores], []
    if model.task == "multilabel" or len(model.classes.values) == 2:
        chosen = [ops("Where", ops("Greater", score, model.cutoff), 1.0, 0.0) for score in scores]
        logits = ops.bind([_logit(ops, model, score) for score in scores])
        if model.threshold is not None:
            logits = ops.bind([ops("Sum", *logits, *model.probability_intercepts)])
        elif model.probability_intercepts:
            moved = map(partial(_move_logit, ops), scores, logits, model.probability_intercepts)
            logits = ops.bind([*moved])
        if model.task == "classification":
            logits = [ops("Mul", logits[0], -1.0), *logits]
        return [*chosen], [_sigmoid(ops, logit) for logit in logits]
    top, winner = first_greatest(ops, scores)
    if model.probability_intercepts:
        odds = _moved_odds(ops, model, scores, top, winner)
    elif model.link == "softmax":
        odds = [ops("Exp", ops("Mul", ops("Sub", s, top), model.probability_scale)) for s in scores]
    else:
        *logits, top = ops.bind([_logit(ops, model, score) for score in [*scores, top]])
        odds = [_sigmoid(ops, logit, _at_most_zero(ops, top)) for logit in logits]
    odds = ops.bind([*odds])
    (total,) = ops.bind([ops("Sum", *odds)])
    return [winner], [ops("Div", part, total) for part in odds]


def _logit(ops: Backend, model: Model, score: Value) -> str:
    logit = ops("Mul", score, model.probability_scale)
    return ops("Add", logit, model.probability_shift) if model.probability_shift else logit


def _move_logit(ops: Backend, score: Value, logit: Value, intercept: float) -> str:
    """Add an intercept, but hold the logit on the side of 0 that the score is on."""
    moved, held = ops("Sum", logit, intercept), ops("Mul", logit, HELD_SLOPE)
    above = ops("Greater", moved, held)
    sides = ops("Where", above, moved, held), ops("Where", above, held, moved)
    return ops("Where", ops("Greater", score, 0.0), *sides)


def _moved_odds(
    ops: Backend, model: Model, scores: list[str], top: str, winner: Value
) -> list[str]:
    """Add the intercepts, and give odds against the likeliest class. The winner's become 1."""
    leads = (ops("Mul", ops("Sub", score, top), model.probability_scale) for score in scores)
    greatest = logits = ops.bind([*map(partial(ops, "Sum"), leads, model.probability_intercepts)])
    while len(greatest) > 1:
        pairs = zip(greatest[::2], greatest[1::2], strict=False)
        odd = greatest[len(greatest) // 2 * 2 :]
        greatest = ops.bind([ops("Where", ops("Greater", a, b), a, b) for a, b in pairs]) + odd

    def odds(k: int) -> str:
        own = ops("Exp", ops("Sub", logits[k], greatest[0]))
        unless_later = ops("Where", ops("Greater", winner, k - 0.5), 1.0, own)
        return ops("Where", ops("Greater", winner, k + 0.5), own, unless_later)

    return [*map(odds, range(len(logits)))]


def _at_most_zero(ops: Backend, value: Value) -> str:
    return ops("Where", ops("Greater", value, 0.0), 0.0, value)


def _sigmoid(ops: Backend, logit: Value, log_unit: Value | None = None) -> str:
    """Give sigmoid(logit) / exp(log_unit), in a form that cannot overflow.

    The unit keeps sigmoids that are to be normalised from all underflowing to 0.
    """
    negative = _at_most_zero(ops, logit)
    minus_size = ops("Where", ops("Greater", logit, 0.0), ops("Mul", logit, -1.0), logit)
    above = negative if log_unit is None else ops("Sub", negative, log_unit)
    return ops("Div", ops("Exp", above), ops("Add", 1.0, ops("Exp", minus_size)))


def first_greatest(ops: Backend, scores: list[str]) -> tuple[str, Value]:
    """Give the greatest score and its position, by comparing pairs. The earlier wins a tie."""
    places: list[Value] = [float(place) for place in range(len(scores))]
    while (n_pairs := len(scores) // 2) > 0:
        pairs = range(0, 2 * n_pairs, 2)
        later_wins = [ops("Greater", scores[at + 1], scores[at]) for at in pairs]
        sides = ((side[at + 1], side[at]) for side in (scores, places) for at in pairs)
        choices = zip(2 * later_wins, sides, strict=True)
        better = ops.bind([ops("Where", wins, *both) for wins, both in choices])
        scores = better[:n_pairs] + scores[2 * n_pairs :]
        places = [*better[n_pairs:], *places[2 * n_pairs :]]
    return scores[0], places[0]

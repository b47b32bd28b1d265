"""The arithmetic that C and SQL write alike."""

from itertools import count
from typing import ClassVar

from reweigh.export.link import Operation, Value

_TERMS = 32  # in one pair of brackets: parsers limit the depth of a + b + c + ...


class Infix:
    """A backend whose values are expressions.

    Attributes
    ----------
    stages : list of dict
        The names that each call of `bind` gave, with their expressions.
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

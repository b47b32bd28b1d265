"""A model as one C file: tables of nodes, and the few lines that walk them."""

import math
import re
from importlib.resources import files
from typing import Any, ClassVar

import numpy as np

from reweigh.export.derived import date_parts, replacements
from reweigh.export.link import Infix, Operation, link
from reweigh.export.prepared import ExportError, PreparedModel
from reweigh.model.forest import LEAF


def to_c(model: Any, *, name: str = "model") -> str:
    """Write a model as a C99 file that needs only the standard library.

    Parameters
    ----------
    model : estimator
        Fitted, over reweigh's own trees.
    name : str
        Begins every name in the file, as in ``model_predict``.

    Returns
    -------
    str
        The source, in ASCII. Its first lines say how to call it.

    Raises
    ------
    ExportError
        If the code could not predict exactly as the model does.
    """
    from jinja2 import Environment, StrictUndefined

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ExportError(f"{name!r} cannot begin a name in C: use ASCII letters, digits and _.")
    prepared, ops = PreparedModel.of(model), _C()
    sums: list[Any] = [f"sums[{k}]" for k in range(len(prepared.model.base))]
    predictions, probabilities = link(ops, prepared.model, sums)
    schema, deriving = prepared.model.schema, _C()
    derived = date_parts(deriving, prepared, [f"x[{at}]" for at in range(len(prepared.inputs))])
    shifted = [column for column in prepared.inputs if column.column.offset]
    first_term = schema.n_columns + len(shifted)
    terms = {at: schema.derived[at] for at in prepared.packed.used.tolist() if schema.is_term(at)}
    derived |= {feature: f"row[{at}]" for at, feature in enumerate(terms, first_term)}
    sought = [term for _, term in terms.values()]
    jinja = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    jinja.filters.update(number=ops.number, text=_text, spell=ops.spell)
    return jinja.from_string((files(__package__) / "model.c.jinja").read_text("utf-8")).render(
        m=name,
        prepared=prepared,
        model=prepared.model,
        texts=[column for column in prepared.inputs if column.is_text],
        shifted=shifted,
        first_term=first_term,
        terms=[*terms.values()],
        replacements=replacements(sought, schema.normalized) if terms else [],
        notes=prepared.notes(lambda column: str(column.position)),
        derived=[derived[each.position] for each in prepared.derived],
        deriving=[pair for stage in deriving.stages for pair in stage.items()],
        named=[pair for stage in ops.stages for pair in stage.items()],
        predictions=predictions,
        probabilities=probabilities,
        **_tables(prepared),
    )


class _C(Infix):
    forms: ClassVar[dict[Operation, str]] = {**Infix.forms, "Where": "({} ? {} : {})"}

    @staticmethod
    def number(value: float) -> str:
        if math.isinf(value):
            return "INFINITY" if value > 0 else "-INFINITY"
        # The standard lets a compiler misround a long decimal, but not a hexadecimal.
        is_short = abs(value) < 1e9 and value * 64 == int(value * 64)
        return repr(float(value)) if is_short else float(value).hex()


def _text(text: str) -> str:
    """Write a string literal in which nothing can be an escape, a trigraph or a comment."""
    if "\0" in text:
        raise ExportError(f"A string in C cannot hold the NUL character in {text!r}.")
    escaped = re.sub(rb"[^\w .,:;<=>()+&'-]", lambda byte: b"\\%03o" % byte[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _tables(prepared: PreparedModel) -> dict[str, Any]:
    """Lay out the splits and the leaves. A reference to a leaf is negative."""
    forest, packed = prepared.forest, prepared.packed
    is_leaf = forest.column == LEAF
    reference = np.where(is_leaf, -is_leaf.cumsum(), (~is_leaf).cumsum() - 1).tolist()
    splits = [
        (
            _C.number(forest.threshold[node]),
            packed.splits[node]["slot"],
            reference[forest.child[node]],
            reference[forest.child[node] + 1],
            int(forest.missing_left[node]),
            forest.level_start[node],
            forest.n_levels[node],
        )
        for node in forest.splits
    ]
    return {
        "roots": [reference[root] for root in packed.root],
        "splits": splits,
        "leaves": list(zip(forest.output[is_leaf], packed.value[is_leaf].tolist(), strict=True)),
        "width": packed.value.shape[1],
    }

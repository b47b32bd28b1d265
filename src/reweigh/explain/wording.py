"""Splits in words."""

from collections.abc import Sequence

import numpy as np

from reweigh.model.forest import LEAF, Forest
from reweigh.model.schema import Column, Schema
from reweigh.model.terms import quoted


def describe_tree(forest: Forest, schema: Schema, outcomes: Sequence[str]) -> str:
    """Write a forest's only tree as indented rules, given what to say of each leaf."""
    lines, stack = [], [(0, "always")]
    while stack:
        node, condition = stack.pop()
        indent = "    " * (forest.depth[node] - 1)
        if forest.column[node] == LEAF:
            lines.append(f"{indent}{condition}: {outcomes[node]}")
            continue
        if node:
            lines.append(f"{indent}{condition}:")
        left, right = describe_split(forest, schema, node)
        stack += [(forest.left[node] + 1, right), (forest.left[node], left)]
    return "\n".join(lines)


def describe_split(forest: Forest, schema: Schema, node: int) -> tuple[str, str]:
    """Say which rows go left at a split, and which go right."""
    name, column = schema.name(forest.column[node]), schema.column(forest.column[node])
    missing_left, threshold = forest.missing_left[node], forest.threshold[node]
    if column.kind == "text":
        return describe_absence(schema, forest.column[node]), name
    if column.kind == "category":
        levels = ", ".join(str(column.categories[code]) for code in forest.listed(node))
        listed, others = f"{name} in {{{levels}}}", f"{name} not in {{{levels}}}"
        return (others, listed) if missing_left else (listed, others)
    if threshold == np.inf and not missing_left:
        return f"{name} is not missing", f"{name} is missing"
    value = describe_value(threshold, column)
    left, right = f"{name} <= {value}", f"{name} > {value}"
    return (f"{left} or missing", right) if missing_left else (left, f"{right} or missing")


def describe_absence(schema: Schema, feature: int) -> str:
    """Say that a text does not contain a term."""
    source, term = schema.derived[feature]
    return f"{schema.name(source)} lacks {quoted(term)}"


def describe_value(value: float, column: Column, digits: int = 7) -> str:
    """Write a threshold in its column's own terms."""
    if not np.isfinite(value):
        return str(value)
    if column.kind == "number":
        if column.offset:
            return f"{column.offset + int(value // 1)}{f'{value % 1:.9f}'[1:].rstrip('0.')}"
        short = f"{value:.{digits}g}"
        return f"{value:.15g}" if "e+" in short or abs(value) >= 1e5 else short
    seconds, nanoseconds = column.offset + int(value // 1), int(value % 1 * 1e9)
    fraction = f".{nanoseconds:09d}".rstrip("0.")
    if column.kind == "duration" or abs(seconds) > 2**60:
        return f"{column.offset + value:.15g} s"
    return f"{np.datetime64(seconds, 's')}{fraction}{'Z' if column.clock else ''}"

"""Reading --increasing and --decreasing."""

from typing import Any

import numpy as np

from reweigh.cli.dataset.column_choice import choose_columns
from reweigh.cli.fit_options import ColumnChoice
from reweigh.cli.messages import InputError, listed, quoted, say
from reweigh.cli.reading.reader import Reader


def monotone_parameters(
    table: Reader, choice: ColumnChoice, features: list[str], labels: np.ndarray | None
) -> dict[str, Any]:
    """Give the booster's `monotonic_cst`, if the options set it, and say what it means."""
    signs: dict[str, int] = {}
    for option, sign, verb in ("increasing", 1, "falls"), ("decreasing", -1, "rises"):
        if not (names := choose_columns(table, getattr(choice, option, None), f"--{option}")):
            continue
        if unfit := [name for name in names if name in signs or name not in features]:
            fault = "is also --increasing" if unfit[0] in signs else "is not a feature"
            raise InputError(f"{quoted(unfit[0])} {fault}; leave it out of --{option}")
        what = "the prediction"
        if labels is not None:
            if len(classes := np.unique(labels)) > 2:
                raise InputError(f"--{option} needs two classes, or regression")
            what = f"the probability of {quoted(str(classes[-1]))}"
        say(f"Monotone: {what} never {verb} with {listed(names)}")
        signs |= dict.fromkeys(names, sign)
    return {"monotonic_cst": signs} if signs else {}

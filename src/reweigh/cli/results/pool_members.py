"""Showing the members that boosting chose from a pool."""

from typing import Any

import numpy as np

from reweigh.cli.terminal import show, show_table


def show_team(model: Any, most: int = 10) -> None:
    """Print the first members in the order of choice."""
    head, *rows = team_table(model)
    show_table(head, rows[:most])
    if rest := model.team_[most:]:
        flipped, silent = sum(m.flipped for m in rest), sum(m.abstains > 0 for m in rest)
        show(
            f"and {len(rest):,} more ({flipped:,} flipped, {silent:,} abstaining), "
            f"which reweigh explain MODEL --top {len(rows)} lists"
        )


def team_table(model: Any) -> list[list[str]]:
    """Give the headings, and then a line for each round."""
    rows = (
        [str(at), str(m), f"{m.alpha:.4f}", f"{m.error:.4f}", _share(m.abstains)]
        for at, m in enumerate(model.team_, 1)
    )
    return [["round", "member", "alpha", "error", "abstains"], *rows]


def _share(share: float) -> str:
    return f"{100 * share:.3g}%" if share else "never"


def team_as_json(model: Any) -> list[dict[str, Any]]:
    """Give the fields that --json prints. JSON has no infinite thresholds, so those are text."""
    members = [member._asdict() for member in model.team_]
    for member in members:
        if member["threshold"] in (np.inf, -np.inf):
            member["threshold"] = str(member["threshold"])
    return members

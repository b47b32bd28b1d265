"""Setting up the boosters that `average_with` describes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from reweigh.boosting.rule import Problem, Rule
from reweigh.boosting.rules import make_rule
from reweigh.boosting.rules.average import Average
from reweigh.model.algorithms import traits_of
from reweigh.training.data import TrainingData

PARTNER_OPTIONS = (
    "learning_rate",
    "max_depth",
    "max_leaf_nodes",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_bins",
)


def partners(params: dict[str, Any]) -> list[dict[str, Any]]:
    """Check `average_with`, and give the options in which each other booster differs."""
    if not (others := params.get("average_with")):
        return []
    if params["estimator"] is not None or not traits_of(params["algorithm"]).can_average:
        raise ValueError("average_with is for the built-in trees of 'logit' and 'residual'.")
    shares = [each.get("share", 0) if isinstance(each, dict) else 0 for each in others]
    if not all(isinstance(share, float) and share > 0 for share in shares) or sum(shares) >= 1:
        raise ValueError(
            "average_with must be a list of dicts, whose values of 'share' add up to less than 1."
        )
    if unknown := {name for each in others for name in each} - {"share", *PARTNER_OPTIONS}:
        raise ValueError(f"average_with may set only {', '.join(PARTNER_OPTIONS)}; got {unknown}.")
    return [{name: each[name] for name in each if name != "share"} for each in others]


def averaged(
    params: dict[str, Any], data: TrainingData, classes: np.ndarray, cover: np.ndarray | None
) -> Callable[[Problem], Rule]:
    """Give the function from the first booster's problem to the rule of them all."""
    traits, others = traits_of(params["algorithm"]), [params | each for each in partners(params)]
    learners = [data.learner(each, traits, classes, cover) for each in others]
    shares = [each["share"] for each in params["average_with"]]
    shares, n_rounds = [1 - sum(shares), *shares], params["n_estimators"]
    # The rounds until the booster with the least share has had its first turn.
    if sum(int(share / min(shares) / 2 + 0.5) for share in shares) > n_rounds:
        raise ValueError(
            f"In average_with, a share of {min(shares):g} gets none of the {n_rounds} rounds. "
            "Raise the share or n_estimators."
        )

    def make(problem: Problem) -> Rule:
        problems = [problem] + [
            replace(problem, learner=learner, learning_rate=float(each["learning_rate"]))
            for learner, each in zip(learners, others, strict=True)
        ]
        return Average([make_rule(traits, each) for each in problems], shares)

    return make

"""Leaving out, before a fit, the classes, levels and wild targets that teach nothing."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from reweigh.boosting.quantiles import quantile
from reweigh.learners.levels import recoded
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.training.data import TrainingData, TreeData
from reweigh.training.fitted import FittedModel
from reweigh.training.inputs import class_factors, count_rows
from reweigh.training.levels.grouping import drop_rare_levels
from reweigh.training.monotone import given_constraint, without_cycles
from reweigh.training.progress import warn
from reweigh.training.targets import Target
from reweigh.training.validation.rows import LabelledRows

_FEWEST_TO_TRIM = 40  # rows
_FALSE_ALARMS = 0.02  # the rows that a table with such a tail would have beyond the limit
_LEAST_REACH = 3  # times the distance at which the few begin


def trimmed(
    params: dict[str, Any],
    data: TrainingData,
    target: Target,
    validation: LabelledRows | None = None,
    earlier: FittedModel | None = None,
) -> tuple[TrainingData, Target, LabelledRows | None]:
    """Mark the classes that have no weight, and drop the rare levels that say nothing."""
    if params.get("loss") == "trimmed" and (wild := wild_targets(data, target)) is not None:
        data = _without_wild(data, target, wild)
    if data.sample_weight is not None or params.get("class_weight"):
        weight = np.ones(data.n_rows) if data.sample_weight is None else data.sample_weight
        factor = class_factors(params, target, weight, data.comm)
        weight = weight if factor is None else weight * factor[target.values]
        target = replace(target, absent=weightless_classes(target, weight, data.comm))
        if validation:
            validation = validation._replace(
                target=replace(validation.target, absent=target.absent)
            )
    if isinstance(data, TreeData) and data.schema.special and not earlier:  # whose schema stands
        schema, kept = without_cycles(given_constraint(params), data.schema)
        if kept:
            data = replace(data, schema=schema, X=data.X[:, kept])
            validation = validation and validation._replace(X=validation.X[:, kept])
        data, new_codes = drop_rare_levels(data, target)
        validation = validation and validation._replace(X=recoded(validation.X, new_codes))
    return data, target, validation


def wild_targets(data: TrainingData, target: Target) -> np.ndarray | None:
    """Mark the few numbers that lie far beyond the tail of the rest, if there are any.

    The tail is taken to go on as a power law, which is heavier than real ones are, so that a skewed
    target keeps its own extremes.
    """
    weight = np.ones(data.n_rows) if data.sample_weight is None else data.sample_weight
    comm, n_rows = data.comm, count_rows(weight, data.comm)
    if n_rows < _FEWEST_TO_TRIM:
        return None
    distance, few = (
        np.abs(target.values - quantile(target.values, weight, 0.5, comm)),
        n_rows**0.5 / 2,
    )
    edge, inner = (quantile(distance, weight, 1 - n / n_rows, comm) for n in (few, 5 * few))
    if not inner:  # nearly every target is the same, and the others are what there is to learn
        return None
    power = math.log(edge / inner, 5)
    reach = math.exp(min(power * math.log(few / _FALSE_ALARMS), 200))
    wild = (distance > edge * max(reach, _LEAST_REACH)) & (weight > 0)
    return wild if comm.max(wild.any()) else None


def _without_wild(data: TrainingData, target: Target, wild: np.ndarray) -> TrainingData:
    (values,) = data.comm.allgather(target.values[wild])
    warn(
        f"{len(values)} target(s), such as {max(values, key=abs):g}, lie far beyond all the others "
        "and were left out. If they are real, give loss='squared_error'."
    )
    weight = ~wild * (1.0 if data.sample_weight is None else data.sample_weight)
    return replace(data, sample_weight=weight)


def weightless_classes(
    target: Target, weight: np.ndarray, comm: Communicator = LOCAL
) -> tuple[int, ...]:
    """List the classes whose rows have no weight, if at least two others are left."""
    if target.labels is None:
        return ()
    (absent,) = (comm.sum(np.bincount(target.labels, weight, len(target.classes))) == 0).nonzero()
    return tuple(absent.tolist()) if len(target.classes) - len(absent) >= 2 else ()

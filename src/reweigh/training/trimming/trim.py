"""Leaving out, before a fit, the classes, levels and wild targets that teach nothing."""

from dataclasses import replace
from typing import Any

import numpy as np

from reweigh.learners.levels import recoded
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.training.data import TrainingData, TreeData
from reweigh.training.fitted import FittedModel
from reweigh.training.inputs import class_factors
from reweigh.training.levels.grouping import drop_rare_levels
from reweigh.training.monotone import given_constraint, without_cycles
from reweigh.training.progress import warn
from reweigh.training.targets import Target
from reweigh.training.trimming.wild import wild_targets
from reweigh.training.validation.rows import LabelledRows


def trimmed(
    params: dict[str, Any],
    data: TrainingData,
    target: Target,
    validation: LabelledRows | None = None,
    earlier: FittedModel | None = None,
) -> tuple[TrainingData, Target, LabelledRows | None]:
    """Mark the classes that have no weight, and drop the rare levels that say nothing."""
    if params.get("trim") and (wild := wild_targets(data, target)) is not None:
        data = _without_wild(data, target, wild)
    if data.sample_weight is not None or params.get("class_weight"):
        weight = data.weight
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


def _without_wild(data: TrainingData, target: Target, wild: np.ndarray) -> TrainingData:
    (values,) = data.comm.allgather(target.values[wild])
    warn(
        f"{len(values)} target(s), such as {max(values, key=abs):g}, lie far beyond all the others "
        "and were left out. If they are real, give trim=False."
    )
    return replace(data, sample_weight=data.weight * ~wild)


def weightless_classes(
    target: Target, weight: np.ndarray, comm: Communicator = LOCAL
) -> tuple[int, ...]:
    """List the classes whose rows have no weight, if at least two others are left."""
    if target.labels is None:
        return ()
    (absent,) = (comm.sum(np.bincount(target.labels, weight, len(target.classes))) == 0).nonzero()
    return tuple(absent.tolist()) if len(target.classes) - len(absent) >= 2 else ()

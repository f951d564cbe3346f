"""Whether a command is to classify or to predict a number, if it was not told."""

from collections.abc import Sequence
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

import dtrees
from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitter import Fitter
from dtrees.io.files.data import Data
from dtrees.kernels import Array
from dtrees.runtime.runner import Runner
from dtrees.table.columns import NUMBER_TEXT, Kind, as_numbers, kind_of
from dtrees.table.target_columns import Names

# Between these counts of whole numbers, a target could be either.
_SURELY_CLASSES, _SURELY_VALUES = 20, 51


def as_y(names: Sequence[str]) -> Names | str | None:
    """The target's columns, as `fit` takes them."""
    return Names(names) if len(names) > 1 else next(iter(names), None)


def treatment_in(data: Data, treatment: str | None, propensity: str | None) -> dict[str, Any]:
    """The arguments of a causal forest. --propensity is a number, unless a column has that name."""
    known: Any = propensity
    if propensity and propensity not in data.features and NUMBER_TEXT.fullmatch(propensity):
        known = float(propensity)
    for flag, name in {"--treatment": treatment, "--propensity": known}.items():
        data.require([name] if isinstance(name, str) else [], f"{flag} names")
    return {"treatment": treatment, "propensity": known}


def estimators_of(family: str) -> dict[str, TreeEstimator]:
    """A new estimator for each task that the family has."""
    names = (family + suffix for suffix in ("Classifier", "Regressor", ""))
    estimators = (getattr(dtrees, name)() for name in names if name in dtrees.__all__)
    return {Fitter(estimator).task: estimator for estimator in estimators}


def task_of(
    estimators: dict[str, TreeEstimator],
    targets: list[dd.Series],
    parameters: dict[str, Any],
    runner: Runner,
) -> str:
    """The only task that has the given criterion or loss, or else the one that the targets suit."""
    for name in ("criterion", "loss"):
        choice = str(parameters.get(name))
        tasks = [task for task, one in estimators.items() if Fitter(one).offers(name, choice)]
        if len(tasks) == 1:
            runner.progress.say(f"{tasks[0]}, judging by {name}={choice}")
            return tasks[0]
    (task, name), *others = {_infer_task(one, runner): one.name for one in targets}.items()
    if others:
        raise InputError(
            f"{name!r} looks like a target for {task}, and {others[0][1]!r} like one for "
            f"{others[0][0]}. A model has one task: pass --task, or fit each apart."
        )
    runner.progress.say(f"{task}, judging by {name!r}; --task chooses otherwise")
    return task


def _numbers_in(target: pd.Series) -> tuple[int, Array] | None:
    """The count of known targets and their first distinct values, or None for labels."""
    kind = kind_of(target, "The target")
    if isinstance(target.dtype, pd.CategoricalDtype) or kind not in (Kind.NUMBER, Kind.EMPTY):
        return None
    numbers = as_numbers(target.dropna(), kind)
    return len(numbers), np.unique(numbers)[:_SURELY_VALUES]


def _infer_task(target: dd.Series, runner: Runner) -> str:
    found = runner.gather([(_numbers_in, partition) for partition in target.to_delayed()])
    if None in found:
        return "classification"
    counts, numbers = zip(*found, strict=True)
    distinct = np.unique(np.concatenate(numbers)).tolist()
    if len(distinct) >= _SURELY_VALUES or not all(map(float.is_integer, distinct)):
        return "regression"
    if len(distinct) <= max(2, min(_SURELY_CLASSES, sum(counts) // 2)):
        return "classification"
    raise InputError(
        f"The target {target.name!r} has {len(distinct)} distinct whole numbers, which could be "
        "classes or amounts. Pass --task classification or --task regression."
    )

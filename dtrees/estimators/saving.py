"""A fitted estimator as a model file: its model, its parameters and its report."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

import dtrees
from dtrees.errors import InputError
from dtrees.estimators.glossary import documented
from dtrees.io import container, format
from dtrees.io.storage import (
    INDEX,
    Location,
    absolute,
    is_folder,
    names_in,
    reaching,
    shown,
    within,
)


def plain_parameters(estimator: Any, seed: int | None) -> dict[str, Any]:
    parameters = {one.name: getattr(estimator, one.name) for one in fields(family_of(estimator))}
    if not isinstance(parameters["random_state"], int | np.integer | None):
        parameters["random_state"] = seed
    for name in ("checkpoint", "store"):  # a URL may hold a secret
        parameters.pop(name, None)
    parameters |= estimator._without_functions()
    return {
        name: _to_json(value, name == "monotonic_cst") for name, value in sorted(parameters.items())
    }


@documented
def load(path: Location) -> Any:
    """Read the estimator that `save` wrote, or that a `store` holds. No code in the file is run.

    $parameters

    Returns
    -------
    estimator
        Fitted, with the saved parameters.

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> model.save("model.dtrees")
    >>> dtrees.load("model.dtrees").predict([[3]]).tolist()
    ['high']
    """
    path = _file_at(path)
    folder = absolute(path).rpartition("/")[0]
    contents = container.read(path)
    with format.reporting_damage(shown(path)):
        family, release = contents.metadata.get("estimator"), contents.metadata["saved_by"]
    kind: Any = getattr(dtrees, family) if family in dtrees.__all__ else None
    too_new = InputError(
        f"{shown(path)} holds a {family} of dtrees {release}, "
        f"with features that {dtrees.__version__} lacks. Upgrade dtrees."
    )
    if not is_dataclass(kind):
        raise too_new
    contents.metadata["folder"] = folder  # where a store's pieces lie
    fit = format.unpack(contents, kind._model_type, shown(path))  # type: ignore[union-attr]
    given = {name: _from_json(value) for name, value in fit.parameters.items()}
    if given.keys() - {field.name for field in fields(kind)}:
        raise too_new
    return kind(**given)._open(fit, folder)  # type: ignore[operator, union-attr]


def _file_at(path: Location) -> Location:
    """A store's folder stands for its index."""
    with reaching(path) as (files, place):
        if not is_folder(files, place):
            return path
    if INDEX not in names_in(path):
        raise InputError(
            f"{shown(path)} is a folder, and holds no finished model. If it is a store, run its "
            "fit again, which goes on from the finished trees, or after a search name the "
            "subfolder that is the `store` of its best estimator."
        )
    return within(path, INDEX)


def family_of(estimator: Any) -> type:
    """The estimator's class, or for a user's subclass the class of ours that it extends."""
    return next(kind for kind in type(estimator).__mro__ if kind.__module__.startswith("dtrees."))


def _to_json(value: Any, is_by_name: bool = False) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping) or (is_by_name and hasattr(value, "items")):
        # As pairs, since the keys of JSON could only be text.
        return {"items": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if callable(value):  # a scoring function: no code goes into a file
        return True
    return [_to_json(item) for item in value] if np.iterable(value) else str(value)


def _from_json(value: Any) -> Any:
    return dict(value["items"]) if isinstance(value, dict) else value

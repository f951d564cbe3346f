"""A fitted estimator as a model file: its ensemble, its parameters and its report."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import dtrees
from dtrees.model import container, format
from dtrees.model.container import Contents
from dtrees.model.storage import Location, shown
from dtrees.training.forest import Fit

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


def save(location: Location, estimator: Any, fit: Fit) -> None:
    ours = next(kind for kind in type(estimator).__mro__ if kind.__module__.startswith("dtrees."))
    metadata, arrays = pack_fit(fit)
    metadata["estimator"] = ours.__name__
    metadata["parameters"] = plain_parameters(estimator)
    container.write(location, Contents(metadata, arrays))


def plain_parameters(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    if not isinstance(parameters["random_state"], int | np.integer | None):
        parameters["random_state"] = estimator.seed_
    parameters.pop("checkpoint", None)  # a URL may hold a secret
    return {name: _to_json(value) for name, value in parameters.items()}


def load(location: Location, families: Mapping[str, Any]) -> tuple[Any, Fit]:
    """An estimator with the saved parameters, and its fit."""
    contents = container.read(location)
    metadata, fit = contents.metadata, unpack_fit(contents, shown(location))
    try:
        estimator = families[metadata["estimator"]]()
        given = {name: _from_json(value) for name, value in metadata["parameters"].items()}
        return estimator.set_params(**given), fit
    except _DAMAGE as error:
        raise container.damaged(shown(location)) from error


def pack_fit(fit: Fit) -> Contents:
    metadata, arrays = format.pack(fit.model)
    metadata |= {"saved_by": dtrees.__version__, "strategy": fit.strategy, "report": fit.report}
    return Contents(metadata, arrays)


def unpack_fit(contents: Contents, subject: str) -> Fit:
    metadata = contents.metadata
    container.check_version(metadata, subject)
    try:
        model = format.unpack(contents)
        return Fit(model, metadata["strategy"], metadata["report"])
    except _DAMAGE as error:
        raise container.damaged(subject) from error


def _to_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):  # the keys of JSON could only be text
        return {"items": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if callable(value):  # a scoring function: no code goes into a file
        return True
    return [_to_json(item) for item in value] if np.iterable(value) else str(value)


def _from_json(value: Any) -> Any:
    return dict(value["items"]) if isinstance(value, dict) else value

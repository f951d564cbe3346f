"""What each parameter may be. A wrong value is refused before any data is read."""

import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.families.forest.fit import STRATEGIES
from dtrees.targets.losses.catalogue import losses_by_name
from dtrees.targets.target import Target

_LARGEST = sys.float_info.max


class Allowed(NamedTuple):
    description: str
    test: Callable[[Any], object]

    def __or__(self, other: "Allowed") -> "Allowed":
        description = f"{self.description}, or {other.description}"
        return Allowed(description, lambda value: self.test(value) or other.test(value))

    def check(self, name: str, value: Any) -> None:
        if not self.test(value):
            raise InputError(f"{name}={value!r} is not valid. Set it to {self.description}.")


def _is_number(value: Any) -> bool:
    is_real: Any = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and (abs(value) <= _LARGEST if isinstance(value, int) else math.isfinite(value))


def whole(least: int, most: float = math.inf) -> Allowed:
    span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    description = f"a whole number {span}"
    return _number(description, lambda x: least <= x <= most and isinstance(x, Integral))


def _number(description: str, test: Callable[[Any], bool]) -> Allowed:
    return Allowed(description, lambda value: _is_number(value) and test(value))


def _fraction(description: str, test: Callable[[Any], bool]) -> Allowed:
    return _number(description, lambda value: not isinstance(value, Integral) and test(value))


def _is_listing(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def _are_directions(value: Any) -> bool:
    values = list(dict(value).values()) if hasattr(value, "items") else value
    return _is_listing(values) and all(_is_number(one) and one in (-1, 0, 1) for one in values)


def one_of(*choices: str) -> Allowed:
    listed = ", ".join(map(repr, choices))
    return Allowed(listed, lambda value: isinstance(value, str) and value in choices)


_NONE = Allowed("None", lambda value: value is None)
_BOOLEAN = Allowed("True, False", lambda value: isinstance(value, bool | np.bool_))
_SHARE = _fraction("a share above 0.0 and up to 1.0", lambda value: 0 < value <= 1)
_CHANCE = _number("a chance above 0 and up to 1", lambda value: 0 < value <= 1)
_NOT_NEGATIVE = _number("a number of at least 0", lambda value: value >= 0)
_COLUMNS = Allowed(
    "columns: a name, or a list of names or positions",
    lambda value: isinstance(value, str | Integral) or np.iterable(value),
)
_CLASS_WEIGHTS = Allowed(
    "a dict from labels to weights of at least 0",
    lambda value: isinstance(value, Mapping) and all(map(_NOT_NEGATIVE.test, value.values())),
)
_DIRECTIONS = Allowed("1, -1 or 0 for each feature, as a list or a dict by name", _are_directions)
_GROUPS = Allowed(
    "a list of groups of features, as in [[0, 1], [2]] or by name",
    lambda value: _is_listing(value) and all(map(_is_listing, value)),
)
_LABEL = Allowed("a label", lambda value: np.isscalar(value) or isinstance(value, pd.Interval))
_LABELS = Allowed(
    "a list with a label or None for each target",
    lambda value: (
        isinstance(value, list | tuple) and value and all(map((_LABEL | _NONE).test, value))
    ),
)
_FOLDER = Allowed("a folder or URL", lambda value: isinstance(value, str | PathLike) and value)
_GENERATORS = np.random.RandomState | np.random.Generator
_GENERATOR = Allowed("a NumPy generator", lambda value: isinstance(value, _GENERATORS))

ALLOWED = {
    "n_estimators": whole(1, 2**20),
    "max_depth": whole(1) | _NONE,
    "min_samples_split": whole(2) | _SHARE,
    "min_samples_leaf": whole(1) | _fraction("a share between 0 and 1", lambda x: 0 < x < 1),
    "min_weight_fraction_leaf": _number("a share from 0 to 0.5", lambda value: 0 <= value <= 0.5),
    "max_features": whole(1) | _SHARE | one_of("sqrt", "log2") | _NONE,
    "max_leaf_nodes": whole(2) | _NONE,
    "min_impurity_decrease": _NOT_NEGATIVE,
    "ccp_alpha": _NOT_NEGATIVE,
    **dict.fromkeys(["alpha", "alpha_merge", "alpha_split"], _CHANCE),
    "confidence": _number("a number above 0 and up to 0.5", lambda x: 0 < x <= 0.5) | _NONE,
    "keep_quantiles": _BOOLEAN,
    "bootstrap": _BOOLEAN,
    "max_samples": whole(1, 2**48) | _fraction("a share above 0.0", lambda x: x > 0) | _NONE,
    "oob_score": one_of("auto") | _BOOLEAN | Allowed("a function of y and predictions", callable),
    "class_weight": one_of("balanced", "balanced_subsample") | _CLASS_WEIGHTS | _NONE,
    "positive": _LABEL | _LABELS | _NONE,
    "learning_rate": _number("a number above 0", lambda value: value > 0),
    "quantile": _number("a number between 0 and 1", lambda value: 0 < value < 1) | _NONE,
    "subsample": _number("a share above 0 and up to 1", lambda value: 0 < value <= 1),
    **dict.fromkeys(["l1_regularization", "l2_regularization"], _NOT_NEGATIVE),
    "category_smoothing": _number("a number from 0 to 1,000", lambda value: 0 <= value <= 1000),
    "hessian_factor": _number("a number from 0.01 to 100", lambda x: 0.01 <= x <= 100) | _NONE,
    "power": _number("a number between 1 and 2", lambda value: 1 < value < 2),
    "delta": _number("a number above 0", lambda value: value > 0),
    "monotonic_cst": _DIRECTIONS | _NONE,
    "interaction_cst": _GROUPS | one_of("pairwise", "no_interactions") | _NONE,
    "scoring": Allowed("a figure's name", lambda value: isinstance(value, str)) | _NONE,
    "keep_best": _BOOLEAN,
    "callback": Allowed("a function of the round and its figures", callable) | _NONE,
    "date_parts": _BOOLEAN | _COLUMNS,
    "min_child_weight": _NOT_NEGATIVE,
    "early_stopping": one_of("auto") | _BOOLEAN,
    "validation_fraction": _fraction("a share between 0 and 1", lambda x: 0 < x < 1) | _NONE,
    "n_iter_no_change": whole(1),
    "tol": _NOT_NEGATIVE,
    "max_degree": whole(1, 10),
    "max_terms": whole(3, 1001) | _NONE,
    "penalty": _NOT_NEGATIVE | _NONE,
    "warm_start": _BOOLEAN,
    **dict.fromkeys(["checkpoint", "store"], _FOLDER | _NONE),
    "n_times": whole(1, 65535),
    "contamination": one_of("auto")
    | _number("a share above 0 and up to 0.5", lambda x: 0 < x <= 0.5),
    "voting": one_of("soft", "hard"),
    "max_bins": whole(2, 65535),
    "categorical_features": _COLUMNS | _NONE,
    "missing_target": one_of("error", "drop"),
    "ignore": _COLUMNS | _NONE,
    "strategy": one_of("auto", *STRATEGIES),
    "random_state": whole(0) | _GENERATOR | _NONE,
    "n_jobs": whole(1) | whole(-4096, -1) | _NONE,
    "verbose": whole(0) | _BOOLEAN | _NONE,
}
FOR_BOOSTED_CLASSES = {"class_weight": one_of("balanced") | _CLASS_WEIGHTS | _NONE}
FOR_CHAID = {"max_bins": whole(2, 1023)}
FOR_ALL_ROWS = {"strategy": one_of("auto", "replicated", "sharded")}
FOR_ISOLATION = FOR_ALL_ROWS | {
    "max_samples": one_of("auto") | whole(1) | _SHARE,
    "max_features": whole(1) | _SHARE,
    "max_bins": whole(4, 65534),
}


def allowed_for(targets: Sequence[type[Target]]) -> dict[str, Allowed]:
    criteria = [name for target in targets for name in target.criteria]
    losses = losses_by_name(targets[0].task)
    function = Allowed("a function of y and the raw scores", callable)
    return ALLOWED | {"criterion": one_of(*criteria), "loss": one_of(*losses) | function}


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    # None takes NumPy's global generator, as in scikit-learn.
    return int.from_bytes((random_state or np.random).bytes(4), "little")

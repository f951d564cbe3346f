"""What each parameter may be. A wrong value is refused before any data is read."""

import math
import sys
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.families.forest.fit import STRATEGIES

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
    return number(description, lambda x: least <= x <= most and isinstance(x, Integral))


def number(description: str, test: Callable[[Any], bool]) -> Allowed:
    return Allowed(description, lambda value: _is_number(value) and test(value))


def fraction(description: str, test: Callable[[Any], bool]) -> Allowed:
    return number(description, lambda value: not isinstance(value, Integral) and test(value))


def is_listing(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def _are_directions(value: Any) -> bool:
    values = list(dict(value).values()) if hasattr(value, "items") else value
    return is_listing(values) and all(_is_number(one) and one in (-1, 0, 1) for one in values)


def one_of(*choices: str) -> Allowed:
    listed = ", ".join(map(repr, choices))
    return Allowed(listed, lambda value: isinstance(value, str) and value in choices)


NONE = Allowed("None", lambda value: value is None)
BOOLEAN = Allowed("True, False", lambda value: isinstance(value, bool | np.bool_))
SHARE = fraction("a share above 0.0 and up to 1.0", lambda value: 0 < value <= 1)
NOT_NEGATIVE = number("a number of at least 0", lambda value: value >= 0)
_COLUMNS = Allowed(
    "columns: a name, or a list of names or positions",
    lambda value: isinstance(value, str | Integral) or np.iterable(value),
)
CLASS_WEIGHTS = Allowed(
    "a dict from labels to weights of at least 0",
    lambda value: isinstance(value, Mapping) and all(map(NOT_NEGATIVE.test, value.values())),
)
_DIRECTIONS = Allowed("1, -1 or 0 for each feature, as a list or a dict by name", _are_directions)
_LABEL = Allowed("a label", lambda value: np.isscalar(value) or isinstance(value, pd.Interval))
_LABELS = Allowed(
    "a list with a label or None for each target",
    lambda value: (
        isinstance(value, list | tuple) and value and all(map((_LABEL | NONE).test, value))
    ),
)
_FOLDER = Allowed("a folder or URL", lambda value: isinstance(value, str | PathLike) and value)
_GENERATORS = np.random.RandomState | np.random.Generator
_GENERATOR = Allowed("a NumPy generator", lambda value: isinstance(value, _GENERATORS))

# For the parameters that families share. An estimator's `_allowed` adds its own.
ALLOWED = {
    "n_estimators": whole(1, 2**20),
    "max_depth": whole(1) | NONE,
    "min_samples_split": whole(2) | SHARE,
    "min_samples_leaf": whole(1) | fraction("a share between 0 and 1", lambda x: 0 < x < 1),
    "min_weight_fraction_leaf": number("a share from 0 to 0.5", lambda value: 0 <= value <= 0.5),
    "max_features": whole(1) | SHARE | one_of("sqrt", "log2") | NONE,
    "max_leaf_nodes": whole(2) | NONE,
    "min_impurity_decrease": NOT_NEGATIVE,
    "ccp_alpha": NOT_NEGATIVE,
    "keep_quantiles": BOOLEAN,
    "bootstrap": BOOLEAN,
    "max_samples": whole(1, 2**48) | fraction("a share above 0.0", lambda x: x > 0) | NONE,
    "oob_score": one_of("auto") | BOOLEAN | Allowed("a function of y and predictions", callable),
    "class_weight": one_of("balanced", "balanced_subsample") | CLASS_WEIGHTS | NONE,
    "positive": _LABEL | _LABELS | NONE,
    "threshold": number("a probability from 0 to 1", lambda value: 0 <= value <= 1) | NONE,
    "monotonic_cst": _DIRECTIONS | NONE,
    "date_parts": BOOLEAN | _COLUMNS,
    "warm_start": BOOLEAN,
    **dict.fromkeys(["checkpoint", "store"], _FOLDER | NONE),
    "voting": one_of("soft", "hard"),
    "max_bins": whole(2, 65535),
    "categorical_features": _COLUMNS | NONE,
    "missing_target": one_of("error", "drop"),
    "ignore": _COLUMNS | NONE,
    "strategy": one_of("auto", *STRATEGIES),
    "random_state": whole(0) | _GENERATOR | NONE,
    "n_jobs": whole(1) | whole(-4096, -1) | NONE,
    "verbose": whole(0) | BOOLEAN | NONE,
}
FOR_ALL_ROWS = {"strategy": one_of("auto", "replicated", "sharded")}


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    # None takes NumPy's global generator, as in scikit-learn.
    return int.from_bytes((random_state or np.random).bytes(4), "little")

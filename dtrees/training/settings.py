"""The parameters that all families share, and what follows from them and a table."""

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import listing
from dtrees.targets.totals import Totals
from dtrees.training.constraints import directions_of
from dtrees.training.encoded import EncodedTable
from dtrees.tree import UNLIMITED, Rules

ROOM_FOR_A_SUM = 2.0**61
_LEAST_WEIGHT = 1e-250


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """Checked parameters, with scikit-learn's names and meanings. Every fit has these."""

    seed: int
    seed_is_drawn: bool  # if so, the seed of a checkpoint or a warm start may replace it
    strategy: str
    n_estimators: int = 1
    checkpoint: str | None = None  # an absolute path, or a URL


@dataclass(frozen=True, kw_only=True)
class Settings(FitSettings):
    """The parameters of trees that learn a target."""

    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: float
    max_features: float | str | None
    class_weight: Any = None
    monotonic_cst: Any = None

    def rules(self, criterion: int, n_sums: int, table: EncodedTable) -> Rules:
        return Rules(
            criterion,
            n_sums,
            centre=0.0,
            scale=1.0,
            max_features=count_candidates(self.max_features, len(table.schema.names)),
            max_depth=_limit(self.max_depth),
            max_leaves=_limit(self.max_leaf_nodes),
            min_leaf_rows=count_rows(self.min_samples_leaf, table.totals.n_rows),
            directions=directions_of(self.monotonic_cst, table),
        )


def _limit(value: int | None) -> int:
    return UNLIMITED if value is None else min(int(value), UNLIMITED)


def count_rows(value: float, n_rows: int) -> int:
    return min(int(value), n_rows + 1) if isinstance(value, Integral) else math.ceil(value * n_rows)


def count_candidates(max_features: float | str | None, n_columns: int) -> int:
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    if max_features is None or isinstance(max_features, str):
        named = {None: n_columns, "sqrt": math.isqrt(n_columns), "log2": n_columns.bit_length() - 1}
        return max(1, named[max_features])
    return max(1, int(max_features * n_columns))


def class_weights(chosen: Any, table: EncodedTable) -> Array:
    """Each class's weight, from `class_weight`. Empty if all weigh the same."""
    if chosen is None or chosen == "balanced_subsample":
        return np.empty(0)
    if chosen == "balanced":
        sums = table.totals.weights.fractions()
        even = sum(sums, Fraction(0)) / sum(map(bool, sums))
        return np.array([float(even / weight) if weight else 0.0 for weight in sums])
    labels = table.target.labels.tolist()
    chosen = {str(key) if isinstance(key, pd.Interval) else key: chosen[key] for key in chosen}
    # As in scikit-learn, a fold of a cross-validation may lack a class, if it lacks no weight.
    if (unknown := chosen.keys() - set(labels)) and set(labels) - chosen.keys():
        raise InputError(
            f"class_weight has {listing(sorted(unknown, key=str))}, but the classes are "
            f"{listing(labels)}. Use those labels as its keys."
        )
    return np.array([chosen.get(label, 1.0) for label in labels], float)


def total_weight(totals: Totals, by_class: Array) -> float:
    weight = math.fsum(totals.weights.floats() * (by_class if len(by_class) else 1.0))
    if not weight:
        raise InputError("class_weight leaves every row a weight of zero. Raise a class's weight.")
    if weight < _LEAST_WEIGHT:
        raise InputError(
            "The weights are too small to tell from zero. Multiply them by a constant."
        )
    return weight


def power_of_two_within(limit: float) -> float:
    return math.ldexp(0.5, math.frexp(limit)[1])


def unit_of_weight(total: float) -> float:
    """What a weight of one counts as in a report's sums, which are integers."""
    return power_of_two_within(min(ROOM_FOR_A_SUM / total, 1e300))

"""A forest's parameters, and the tree builder that follows from them and a table's totals."""

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from dtrees.errors import InputError, listing, warn
from dtrees.kernels import Array
from dtrees.table.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.tree.bag import MAX_COUNT, MAX_RATE, Sampling
from dtrees.tree.builder import Builder
from dtrees.tree.rules import CRITERIA, UNLIMITED, Rules

_ROOM_FOR_A_WEIGHT = 2.0**32 - 2 * MAX_COUNT  # rounding may add one to each draw
ROOM_FOR_A_SUM = 2.0**61
_LEAST_WEIGHT = 1e-250
_FEWEST_SENSIBLE_DRAWS = 10


@dataclass(frozen=True)
class Settings:
    """Checked parameters, with scikit-learn's names and meanings."""

    seed: int
    seed_is_drawn: bool  # so that of a checkpoint or a warm start may take its place
    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: Any  # a number, or "cv"
    strategy: str
    n_estimators: int = 1
    bootstrap: bool = False
    max_samples: float | None = None
    oob_score: bool = False
    checkpoint: Any = None
    class_weight: Any = None
    voting: str = "soft"
    keep_quantiles: bool = False
    random_cuts: bool = False
    orders_levels_at_each_node: bool = False


def make_builder(settings: Settings, table: EncodedTable) -> Builder:
    coding, totals = table.coding, table.totals
    factors = class_weights(settings.class_weight, coding.classes, totals)
    sampling = _sampling(settings, totals, factors, "groups" in table.roles)
    rules = Rules(
        criterion=CRITERIA[settings.criterion],
        n_classes=coding.n_classes,
        centre=coding.centre,
        scale=_scale(sampling, totals),
        max_features=count_candidates(settings.max_features, len(coding.schema.names)),
        max_depth=limit(settings.max_depth),
        max_leaves=limit(settings.max_leaf_nodes),
        min_split_rows=max(2, count_rows(settings.min_samples_split, totals.n_rows)),
        min_leaf_rows=count_rows(settings.min_samples_leaf, totals.n_rows),
        random_cuts=settings.random_cuts,
        set_words=coding.schema.layout.set_words * settings.orders_levels_at_each_node,
    )
    return Builder(
        settings.seed,
        coding.schema.layout,
        sampling,
        rules,
        float(settings.min_weight_fraction_leaf),
        float(settings.min_impurity_decrease),
        balances_each_bag=settings.class_weight == "balanced_subsample",
        ccp_alpha=float(settings.ccp_alpha),
    )


def limit(value: int | None) -> int:
    return UNLIMITED if value is None else min(int(value), UNLIMITED)


def count_rows(value: float, n_rows: int) -> int:
    return min(int(value), n_rows + 1) if isinstance(value, Integral) else math.ceil(value * n_rows)


def count_candidates(max_features: Any, n_columns: int) -> int:
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    named = {None: n_columns, "sqrt": math.isqrt(n_columns), "log2": n_columns.bit_length() - 1}
    return max(1, named[max_features] if max_features in named else int(max_features * n_columns))


def class_weights(chosen: Any, classes: Array | None, totals: Totals) -> Array:
    """Empty if classes weigh the same."""
    if classes is None or chosen is None or chosen == "balanced_subsample":
        return np.empty(0)
    if chosen == "balanced":
        sums = totals.weights.fractions()
        even = sum(sums, Fraction(0)) / sum(map(bool, sums))
        return np.array([float(even / weight) if weight else 0.0 for weight in sums])
    labels = classes.tolist()
    # As in scikit-learn, a fold of a cross-validation may lack a class, if it lacks no weight.
    if (unknown := chosen.keys() - set(labels)) and set(labels) - chosen.keys():
        raise InputError(
            f"class_weight has {listing(sorted(unknown, key=str))}, but the classes are "
            f"{listing(labels)}. Use those labels as its keys."
        )
    return np.array([chosen.get(label, 1.0) for label in labels], float)


def _sampling(settings: Settings, totals: Totals, by_class: Array, has_groups: bool) -> Sampling:
    factors, n_rows = by_class if len(by_class) else 1.0, totals.n_rows
    weight = total_weight(totals, by_class)
    n_draws = n_rows if has_groups else _count_draws(settings.max_samples, n_rows, weight)
    rate, group_rate = n_draws / weight, 0.0
    heaviest = float((totals.heaviest * factors).max())
    if not settings.bootstrap:
        rate = power_of_two_within(rate)  # so that whole weights stay exact
        heaviest_row, heaviest_bag = heaviest * rate, n_rows
    elif has_groups:
        group_rate = min(MAX_RATE, _count_draws(settings.max_samples, n_rows, n_rows) / n_rows)
        heaviest_row, heaviest_bag = MAX_COUNT * heaviest * rate, MAX_COUNT * 2 * n_rows
    else:
        heaviest_row = MAX_COUNT * max(1.0, heaviest * rate / MAX_RATE)
        heaviest_bag = MAX_COUNT * (n_rows + n_draws)
    unit = power_of_two_within(
        min(_ROOM_FOR_A_WEIGHT / heaviest_row, ROOM_FOR_A_SUM / heaviest_bag)
    )
    return Sampling(bool(settings.bootstrap), rate, unit, by_class, group_rate)


def total_weight(totals: Totals, by_class: Array) -> float:
    weight = math.fsum(totals.weights.floats() * (by_class if len(by_class) else 1.0))
    if not weight:
        raise InputError("class_weight leaves every row a weight of zero. Raise a class's weight.")
    if weight < _LEAST_WEIGHT:
        raise InputError(
            "The weights are too small to tell from zero. Multiply them by a constant."
        )
    return weight


def _count_draws(max_samples: float | None, n_rows: int, weight: float) -> int:
    if max_samples is None or isinstance(max_samples, Integral):
        return int(max_samples or n_rows)
    n_draws = max(1, int(max_samples * weight))
    if n_draws < min(_FEWEST_SENSIBLE_DRAWS, max_samples * n_rows / 2):
        warn(
            f"max_samples={max_samples} of a total weight of {weight:g} is {n_draws} draws for "
            "each tree. Give max_samples as a number of rows, or scale the weights up."
        )
    return n_draws


def _scale(sampling: Sampling, totals: Totals) -> float:
    """The largest scale at which no bag's sum of weighted targets can overflow."""
    plain, weighted, _ = totals.deviations.floats()
    bound = plain * (sampling.unit + 1) + weighted * sampling.rate * sampling.unit
    if not bound:
        return 1.0
    return power_of_two_within(ROOM_FOR_A_SUM / max(MAX_COUNT * float(bound), 1e-280))


def power_of_two_within(limit: float) -> float:
    return math.ldexp(0.5, math.frexp(limit)[1])

"""`monotonic_cst` and `interaction_cst`, as arrays by column."""

import itertools
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import listing, suggestion
from dtrees.training.encoded import EncodedTable

_MOST_CELLS = 2**26  # of groups by columns


def directions_of(chosen: Any, table: EncodedTable) -> Array:
    """Each column's direction, from `monotonic_cst`: -1, 0 or 1. Empty if all are 0."""
    if chosen is None:
        return np.empty(0)
    names, categories = table.schema.names, table.schema.layout.category_columns
    directions = np.zeros(len(names))
    if hasattr(chosen, "items"):
        for feature, direction in chosen.items():
            directions[_column_of(feature, names, "monotonic_cst")] = direction
    elif len(chosen) == len(names):
        directions[:] = chosen
    else:
        raise InputError(
            f"monotonic_cst has {len(chosen)} values, but there are {len(names)} features: "
            f"{listing(names)}. Give one for each, or a dict by name."
        )
    if not directions.any():
        return np.empty(0)
    if (n_classes := table.target.n_outputs) > 2:
        raise InputError(
            f"monotonic_cst needs a regression or two classes, and the target has {n_classes}, "
            "whose probabilities cannot all keep one direction. Leave it out."
        )
    if len(unordered := categories[directions[categories] != 0]):
        raise InputError(
            f"monotonic_cst constrains the category {names[unordered[0]]!r}, whose levels have no "
            "order. Leave it free, or make it a number or an ordered categorical."
        )
    return directions


def refuse_constrained_quantiles(chosen: Any) -> None:
    """The splits keep the order of the leaves' means, which says nothing of their quantiles."""
    directions = chosen.values() if isinstance(chosen, Mapping) else chosen
    if chosen is not None and any(directions):
        raise InputError(
            "monotonic_cst constrains a forest's mean, and the quantiles of keep_quantiles would "
            "not obey it. Leave one out. For a monotone quantile, use "
            "GradientBoostingRegressor(loss='quantile', quantile=..., monotonic_cst=...)."
        )


def groups_of(chosen: Any, table: EncodedTable) -> Array:
    """A mask of [group, column], from `interaction_cst`. Columns in no group form one more."""
    names = table.schema.names
    if chosen is None:
        return np.empty((0, len(names)), bool)
    if isinstance(chosen, str):
        size = min(len(names), 2 if chosen == "pairwise" else 1)
        if len(names) ** (size + 1) // size > _MOST_CELLS:
            raise InputError(
                f"interaction_cst={chosen!r} on {len(names):,} features makes too many groups. "
                f"List those that matter, or set max_depth={size}."
            )
        chosen = list(itertools.combinations(range(len(names)), size))
    groups = np.zeros((len(chosen) + 1, len(names)), bool)
    for members, features in zip(groups, chosen, strict=False):
        members[[_column_of(feature, names, "interaction_cst") for feature in features]] = True
    groups[-1] = ~groups.any(axis=0)
    return groups & (table.schema.layout.n_codes > 2)


def _column_of(feature: object, names: list[str], parameter: str) -> int:
    if str(feature) in names:
        return names.index(str(feature))
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    raise InputError(
        f"{parameter} names {feature!r}, which is no feature. {suggestion(feature, names)}"
    )

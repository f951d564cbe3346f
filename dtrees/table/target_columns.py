"""Multi-output targets, given as a table of their own or as the names of columns of X."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.messages import listing
from dtrees.table import rasters
from dtrees.table.container_types import Table, UserData, Values, has_labels, is_lazy, is_sparse
from dtrees.table.containers import as_table
from dtrees.table.pairing import check_indexes_in_memory
from dtrees.table.parts import Part
from dtrees.table.selection import labels_of


class Names(tuple[str, ...]):
    """The names of several columns of X, as opposed to a list of class labels."""


def is_column_name(values: UserData) -> bool:
    return isinstance(values, str | int | np.integer)


def names_among(columns: Iterable[UserData]) -> list[Any]:
    """The columns of X that these arguments name."""
    listed = (one if isinstance(one, Names) else [one] for one in columns)
    return [name for names in listed for name in names if is_column_name(name)]


def with_dataset_of_targets(X: UserData, y: UserData) -> tuple[UserData, UserData]:
    """If y is an xarray Dataset, merge it into a raster X, or else convert it to a table."""
    if not rasters.is_raster(y):
        return X, y
    if not rasters.is_raster(X):
        check_indexes_in_memory(X, {"target": rasters.bands_of(y)[0]})
        return X, as_table(y)
    return rasters.with_targets(X, y), list(map(str, y.data_vars))


def as_targets(y: UserData, X: UserData) -> UserData:
    """Several targets become `Names` or a table. A single one is returned as it is."""
    if _lists_names(y, X):
        return Names(y) if len(y) > 1 else next(iter(y))
    if rasters.is_raster(X) or is_sparse(y):  # a 2D y then lies on the raster's grid
        return y
    if fields := getattr(getattr(y, "dtype", None), "names", None):
        return _stacked([y[name] for name in fields]) if is_lazy(y) else pd.DataFrame(y)
    has_rows = isinstance(y, list | tuple) and len(y) and pd.api.types.is_list_like(y[0])
    if has_rows and len({len(row) if hasattr(row, "__len__") else 0 for row in y}) > 1:
        raise InputError("The rows of y differ in length. Give each a value for every target.")
    if not (has_rows or (hasattr(y, "shape") and len(y.shape) == 2)):
        return y
    return table if (table := as_table(y)).shape[1] > 1 else y


def _lists_names(y: UserData, X: UserData) -> bool:
    """Whether y lists column names. If X is in memory and as long as y, y holds class labels."""
    is_raster = rasters.is_raster(X)
    table = rasters.header_of(X) if is_raster else X
    if not (isinstance(y, list | tuple | pd.Index) and has_labels(table)):
        return False
    labels = set(labels_of(table))
    if not (len(y) <= len(labels) and all(isinstance(name, str) for name in y) and labels & {*y}):
        return False
    return is_raster or is_lazy(X) or not hasattr(X, "__len__") or len(y) != len(X)


def _stacked(columns: list[Values]) -> Table:
    return np.stack(columns, axis=1).rechunk({1: -1})  # type: ignore[attr-defined]


def names_of_targets(y: UserData) -> list[str]:
    """The names of the targets in a result of `as_targets`, or none if there is only one."""
    is_table = isinstance(y, np.ndarray | pd.DataFrame) or is_lazy(y)
    if isinstance(y, Names):
        names = list(y)
    elif is_table and not rasters.is_layer(y) and y.ndim == 2 and y.shape[1] > 1:
        names = labels_of(y) if has_labels(y) else list(map(str, range(y.shape[1])))
    else:
        return []
    if len(set(names)) < len(names):
        raise InputError(f"y has a column twice: {listing(names)}. Drop or rename one.")
    return names


def by_target(chunk: Part, names: list[str]) -> list[Part]:
    """One copy of the chunk per target. Columns are matched by name if they have these names."""
    y = chunk.target
    if y.shape[1:] != (len(names),):
        raise InputError(
            f"y has {y.shape[1] if y.ndim > 1 else 1} column(s), and the model has the targets "
            f"{listing(names)}. Pass those columns, or a list of their names."
        )
    if not has_labels(y):
        return [replace(chunk, target=column) for column in y.T]
    given = labels_of(y)
    plain, known = ([name.strip().casefold() for name in some] for some in (given, names))
    if set(given) != set(names) and any(
        name in known and name != own for name, own in zip(plain, known, strict=True)
    ):
        raise InputError(
            f"y has the columns {listing(given)}, and the model has {listing(names)}. Name them "
            "alike, or put them in that order."
        )
    places = map(given.index, names) if set(given) == set(names) else range(len(names))
    return [replace(chunk, target=y.iloc[:, place]) for place in places]

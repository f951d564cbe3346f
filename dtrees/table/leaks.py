"""Detect target leakage: a target that is also among the features."""

import numpy as np
import pandas as pd

from dtrees.errors import warn
from dtrees.messages import listing
from dtrees.table import rasters
from dtrees.table.container_types import (
    Layer,
    Table,
    UserData,
    Values,
    has_labels,
    is_lazy,
    is_sparse,
)
from dtrees.table.containers import as_column, as_table
from dtrees.table.parts import Part

_FEWEST_ROWS = 32  # below which a column may equal the target by chance


def named_if_column(y: UserData, X: UserData) -> UserData:
    """If y is a column of X, or a frame of such columns, return their names. Otherwise y."""
    if rasters.is_raster(X):
        is_own = rasters.is_layer(y) and y.name in X.data_vars and _is_same_layer(y, X[y.name])
        return str(y.name) if is_own else y
    is_series = hasattr(y, "to_frame")
    if not ((is_series or has_labels(y)) and has_labels(X)):
        return y
    names = [y.name] if is_series else list(y.columns)
    if not all(list(X.columns).count(name) == 1 for name in names):
        return y
    table, targets = as_table(X), None if is_series else as_table(y)
    for name in names:
        if not _is_same(as_column(y, "y") if targets is None else targets[name], table[name]):
            return y
    return list(map(str, names)) if names[1:] else str(names[0])


def _is_same_layer(layer: Layer, other: Layer) -> bool:
    if layer.chunks or other.chunks:
        return getattr(layer.data, "name", None) == getattr(other.data, "name", None)
    return layer.equals(other)


def _is_same(column: Values, other: Values) -> bool:
    if is_lazy(column) and is_lazy(other):
        return column.simplify().__dask_keys__() == other.simplify().__dask_keys__()
    return not (is_lazy(column) or is_lazy(other)) and column.equals(other)


def copies_of_target(part: Part) -> list[set[int]]:
    """The set of features that equal a target, in a list that is empty if the rows cannot tell."""
    if part.target is None or len(part) < _FEWEST_ROWS or is_sparse(part.table):
        return []
    first = part.cut(0, _FEWEST_ROWS)
    cells, copies = _comparable(first.cells()), set()
    for place, target in enumerate(_comparable(first.target).T):
        for feature in np.flatnonzero((cells == target[:, None]).all(axis=0)).tolist():
            whole = _column(part.target, place)
            if (whole == whole[0]).all():
                return []
            if np.array_equal(whole, _column(part.table, part.features[feature])):
                copies.add(feature)
    return [copies]


def _comparable(values: Table | Values) -> np.ndarray:
    """Cells that compare equal where both are missing. Plain numbers need no objects for that."""
    frame = pd.DataFrame(values, copy=False)
    are_numbers = all(isinstance(one, np.dtype) and one.kind in "iuf" for one in set(frame.dtypes))
    if are_numbers and not np.isnan(numbers := frame.to_numpy()).any():
        return numbers
    objects = frame.to_numpy(object, copy=True)
    objects[pd.isna(objects)] = None
    return objects


def _column(values: Table | Values, position: int) -> np.ndarray:
    column = pd.DataFrame(values, copy=False).iloc[:, position]
    return _comparable(column)[:, 0] if column.hasnans else column.to_numpy()


def warn_of_copies(by_part: list[set[int]], names: list[str]) -> None:
    if by_part and (copies := sorted(set.intersection(*by_part))):
        warn(
            f"The target equals the feature {listing(names[one] for one in copies)}, which gives "
            "the answer away. Leave that column out with ignore."
        )

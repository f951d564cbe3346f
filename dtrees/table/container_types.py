"""The types of container that hold a user's rows, and how to tell them apart without imports."""

from typing import Any, TypeAlias

import dask
import numpy as np

# These aliases are for readers, since the libraries behind each one share no base class.
UserData: TypeAlias = Any  # X, y or another column, in whatever form the user passed it
Table: TypeAlias = Any  # a DataFrame, a 2D array or a CSR matrix, in memory or on Dask
Values: TypeAlias = Any  # a Series or a 1D array, in memory or on Dask; a table for multi-output
Partition: TypeAlias = Any  # consecutive rows of either of those, in memory or as a `Delayed`
Raster: TypeAlias = Any  # an xarray Dataset
Layer: TypeAlias = Any  # an xarray DataArray


def is_lazy(values: UserData) -> bool:
    return dask.is_dask_collection(values)


def is_dask_frame(values: UserData) -> bool:
    """Whether it is a Dask DataFrame or Series."""
    return hasattr(values, "map_partitions")


def is_sparse(values: UserData) -> bool:
    return hasattr(values, "tocsr")


def has_labels(values: UserData) -> bool:
    return hasattr(values, "columns")


def has_index(values: UserData) -> bool:
    return hasattr(values, "iloc") or is_dask_frame(values)


def is_named_sparse(table: Table) -> bool:
    """Whether it is a `NamedSparse`, which has names for its columns but is no DataFrame."""
    return hasattr(table, "column_types")


def has_names(table: Table) -> bool:
    return has_labels(table) or is_named_sparse(table)


def empty_like(lazy: Table | Values) -> Partition:
    """A partition of a Dask collection, without rows."""
    if is_dask_frame(lazy):
        from dask.dataframe.utils import make_meta  # slow to import, and loaded by now

        return make_meta(lazy)
    return np.empty((0, lazy.shape[1]))

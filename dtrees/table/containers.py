"""Convert whatever holds a user's rows to a DataFrame, an array or a CSR matrix.

Each partition of a Dask collection goes through the same conversion as data in memory.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from dtrees.errors import InputError
from dtrees.table import rasters
from dtrees.table.columns import Dtype
from dtrees.table.container_types import (
    Partition,
    Table,
    UserData,
    Values,
    empty_like,
    has_labels,
    is_dask_frame,
    is_lazy,
    is_sparse,
)
from dtrees.table.lazy_objects import with_objects_restored
from dtrees.table.records import from_records
from dtrees.table.selection import positions_of

_NULLABLE_INTEGERS = {  # with nulls, Arrow's integers would otherwise be rounded to floats
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}
_ARROW_VIEW_REPLACEMENTS = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
}


def as_table(X: UserData, needed: Sequence[str] = ()) -> Table:
    """X as a 2D table, with whole rows in each Dask chunk. Records get the `needed` columns."""
    X = rasters.as_rows(X) if rasters.is_raster(X) else rasters.with_band_names(X)
    if is_lazy(X) and not hasattr(X, "ndim"):
        raise InputError(f"X is a Dask {type(X).__name__}. Pass a Dask DataFrame or array.")
    X = with_objects_restored(X) if is_lazy(X) else _in_memory(from_records(X, needed))
    if X.ndim > 2:
        raise InputError(
            f"Expected a 2D table for X, got {X.ndim} dimensions. Make each cell a row, with "
            "X.reshape(-1, X.shape[-1]), or pass an xarray Dataset of one variable a feature."
        )
    if X.ndim < 2:
        raise InputError(
            f"Expected a 2D table for X, got {X.ndim} dimension(s). Reshape your data: use "
            "X.reshape(-1, 1) or to_frame() for one feature, or X.reshape(1, -1) for one row."
        )
    if is_lazy(X) and not has_labels(X):
        if np.isnan(X.shape[1]):
            X = X.copy().compute_chunk_sizes()
        if X.numblocks[1] > 1:
            X = X.rechunk({1: -1})
    return X


def as_column(values: UserData, role: str) -> Values:
    """The values as a Series or a 1D array. `role` names the argument in errors."""
    if is_sparse(values):
        raise InputError(f"{role} is a sparse matrix. Pass a dense array, as from toarray().")
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        values = pd.Series(values)
    values = rasters.bare(values)
    values = with_objects_restored(values) if is_lazy(values) else _in_memory(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[values.columns[0]] if has_labels(values) else values[:, 0]
    if values.ndim != 1:
        raise InputError(
            f"{role} should be a 1d array, with one value for each row of X, or a column's name. "
            f"It has {values.ndim} dimensions."
        )
    return values


def conformed(values: Table | Values) -> Table | Values:
    """Apply `conform` to each partition, as Dask does not check that they match the collection."""
    if not is_lazy(values):
        return values
    if is_dask_frame(values):
        labels = list(values.columns) if values.ndim == 2 else []
        meta = empty_like(values)
        return values.map_partitions(conform, labels, meta=meta, enforce_metadata=False)
    return values.map_blocks(conform, [], meta=np.empty((0,) * values.ndim, values.dtype))


def conform(
    partition: Partition, labels: list[Hashable], used: list[int] | None = None
) -> Partition:
    """The partition with these columns in this order. It may lack those that are not `used`."""
    if labels and has_labels(partition) and list(partition.columns) != labels:
        needed = labels if used is None else [labels[position] for position in sorted({*used})]
        partition = partition.iloc[:, positions_of(needed, partition, "Every partition needs")]
        partition = partition.set_axis(needed, axis=1).reindex(columns=labels)
    return _in_memory(partition)


def _in_memory(values: UserData) -> Table | Values:
    if isinstance(values, str):
        raise InputError(f"X is the text {values!r}. Read the file first, with pandas or Dask.")
    if is_sparse(values):
        return values.tocsr()
    if hasattr(values, "collect_schema") and hasattr(values, "collect"):  # Polars' lazy frame
        values = values.collect()
    if type(values).__module__.startswith("polars"):
        values = _without_128_bits(values)
    if type(values).__module__.startswith(("pyarrow", "polars")):
        values = values.to_pandas(types_mapper=_NULLABLE_INTEGERS.get)
    elif hasattr(values, "to_pandas"):
        values = values.to_pandas()
    elif isinstance(values, Mapping):
        values = pd.DataFrame(dict(values))
    if isinstance(values, pd.Series):
        return _with_usable_type(values)
    if isinstance(values, pd.DataFrame):
        if any(map(_is_unusable, set(values.dtypes))):
            columns = [_with_usable_type(column) for _, column in values.items()]
            return pd.concat(columns, axis=1).set_axis(values.columns, axis=1)
        return values
    return _as_array(values)


def _without_128_bits(values: UserData) -> UserData:
    """Cast Polars' 128-bit integers to floats, since Arrow has no such type."""
    if hasattr(values, "schema"):
        wide = [name for name, kind in values.schema.items() if str(kind).endswith("Int128")]
        return values.cast(dict.fromkeys(wide, float)) if wide else values
    return values.cast(float) if str(values.dtype).endswith("Int128") else values


def _as_array(values: UserData) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        return np.array(values, object)  # NumPy would turn the numbers beside text into text
    if _is_swapped(array.dtype):
        array = array.astype(array.dtype.newbyteorder("="))
    if np.ma.is_masked(values):
        missing = {"f": np.nan, "M": np.datetime64("NaT"), "m": np.timedelta64("NaT")}
        array = array.astype(float if array.dtype.kind in "iu" else array.dtype)
        array = array if array.dtype.kind in missing else array.astype(object)
        array[values.mask] = missing.get(array.dtype.kind)
    return array


def _is_swapped(dtype: Dtype) -> bool:
    return isinstance(dtype, np.dtype) and not dtype.isnative


def _is_unusable(dtype: Dtype) -> bool:
    """Whether pandas can hold this dtype but cannot compute with it."""
    return _is_swapped(dtype) or getattr(dtype, "pyarrow_dtype", None) in _ARROW_VIEW_REPLACEMENTS


def _with_usable_type(column: pd.Series) -> pd.Series:
    if not _is_unusable(column.dtype):
        return column
    if _is_swapped(column.dtype):
        return column.astype(column.dtype.newbyteorder("="))
    cast = pa.array(column).cast(_ARROW_VIEW_REPLACEMENTS[column.dtype.pyarrow_dtype])
    return pd.Series(pd.arrays.ArrowExtensionArray(cast), column.index, name=column.name)

"""Whatever holds a user's rows, as a DataFrame, an array or a CSR matrix: in memory or on Dask.

A partition of a Dask collection passes through the very function that rows in memory do.
"""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from dtrees.errors import InputError
from dtrees.messages import listing
from dtrees.table import rasters
from dtrees.table.lazy_objects import with_objects_restored
from dtrees.table.parts import is_sparse
from dtrees.table.selection import has_labels, labels_of, positions_of

_WHOLE_WITH_MISSING = {  # which would otherwise become floats, and round
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}
_ALIKE = 0.75  # two letters swapped in a word of four
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def is_lazy(values: Any) -> bool:
    return dask.is_dask_collection(values)


def as_table(X: Any, needed: Sequence[str] = ()) -> Any:
    """With two dimensions, and whole rows in a chunk. Records get the columns that are `needed`."""
    X = rasters.as_rows(X) if rasters.is_raster(X) else rasters.with_band_names(X)
    if is_lazy(X) and not hasattr(X, "ndim"):
        raise InputError(f"X is a Dask {type(X).__name__}. Pass a Dask DataFrame or array.")
    X = with_objects_restored(X) if is_lazy(X) else _in_memory(_from_records(X, needed))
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


def as_column(values: Any, role: str) -> Any:
    """A Series or an array of one dimension."""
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


def conformed(values: Any) -> Any:
    """Dask checks no partition against its collection, so this does, as each one is read."""
    if not is_lazy(values):
        return values
    if hasattr(values, "map_partitions"):
        from dask.dataframe.utils import make_meta  # slow to import, and loaded by now

        labels, meta = list(values.columns) if values.ndim == 2 else [], make_meta(values)
        return values.map_partitions(conform, labels, meta=meta, enforce_metadata=False)
    return values.map_blocks(conform, [], meta=np.empty((0,) * values.ndim, values.dtype))


def conform(partition: Any, labels: list[Any], used: list[int] | None = None) -> Any:
    """A partition with these columns, in this order. It may lack those that are not `used`."""
    if labels and has_labels(partition) and list(partition.columns) != labels:
        needed = labels if used is None else [labels[position] for position in sorted({*used})]
        partition = partition.iloc[:, positions_of(needed, partition, "Every partition needs")]
        partition = partition.set_axis(needed, axis=1).reindex(columns=labels)
    return _in_memory(partition)


def _from_records(X: Any, needed: Sequence[str]) -> Any:
    """A dict of values or a Series with names for an index is one row, and a list of them many."""
    if is_sparse(X):  # of which one kind is a dict
        return X
    if isinstance(X, pd.Series) and len(X) and pd.api.types.infer_dtype(X.index) == "string":
        X = X.to_dict()
    if isinstance(X, Mapping) and not any(map(pd.api.types.is_list_like, X.values())):
        X = [X]
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], Mapping | pd.Series):
        if not all(isinstance(row, Mapping | pd.Series) for row in X):
            raise InputError("X mixes rows that name their values with others. Make each a dict.")
        records = [dict(row) for row in X]
        return _with_absent_keys(pd.DataFrame(records), records, needed)
    return X


def _with_absent_keys(
    table: pd.DataFrame, records: list[dict[Any, Any]], needed: Sequence[str]
) -> pd.DataFrame:
    """A key that a record lacks is a gap, unless the record has it under another spelling."""
    wanted = set(needed)
    for keys in dict.fromkeys(map(tuple, records)) if wanted else ():
        if not (absent := wanted - (own := set(map(str, keys)))):
            continue
        if own and absent == wanted:
            raise InputError(
                f"A record has the keys {listing(keys)}, but the model needs {listing(needed)}. "
                "Name them alike."
            )
        for name in sorted(absent):
            if alike := [key for key in own - wanted if _is_misspelling(key, name)]:
                raise InputError(
                    f"A record lacks the key {name!r}, but has {min(alike)!r}. Rename that, or "
                    f"give {name!r} the value None if it is missing."
                )
    labels = set(labels_of(table))
    absent_in_all = [name for name in needed if name not in labels]
    return table.reindex(columns=[*table.columns, *absent_in_all]) if absent_in_all else table


def _is_misspelling(key: str, name: str) -> bool:
    return SequenceMatcher(None, key.strip().casefold(), name.casefold()).ratio() >= _ALIKE


def _in_memory(values: Any) -> Any:
    if isinstance(values, str):
        raise InputError(f"X is the text {values!r}. Read the file first, with pandas or Dask.")
    if is_sparse(values):
        return values.tocsr()
    if hasattr(values, "collect_schema") and hasattr(values, "collect"):  # Polars' lazy frame
        values = values.collect()
    if type(values).__module__.startswith("polars"):
        values = _without_128_bits(values)
    if type(values).__module__.startswith(("pyarrow", "polars")):
        values = values.to_pandas(types_mapper=_WHOLE_WITH_MISSING.get)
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


def _without_128_bits(values: Any) -> Any:
    """Of Polars. Arrow has no such integers."""
    if hasattr(values, "schema"):
        wide = [name for name, kind in values.schema.items() if str(kind).endswith("Int128")]
        return values.cast(dict.fromkeys(wide, float)) if wide else values
    return values.cast(float) if str(values.dtype).endswith("Int128") else values


def _as_array(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        return np.array(values, object)  # NumPy would turn the numbers beside text into text
    if _is_swapped(array.dtype):
        array = array.astype(array.dtype.newbyteorder("="))
    if np.ma.is_masked(values):
        gaps = {"f": np.nan, "M": np.datetime64("NaT"), "m": np.timedelta64("NaT")}
        array = array.astype(float if array.dtype.kind in "iu" else array.dtype)
        array = array if array.dtype.kind in gaps else array.astype(object)
        array[values.mask] = gaps.get(array.dtype.kind)
    return array


def _is_swapped(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and not dtype.isnative


def _is_unusable(dtype: Any) -> bool:
    """Whether pandas can hold it, but not work on it."""
    return _is_swapped(dtype) or getattr(dtype, "pyarrow_dtype", None) in _WITHOUT_VIEWS


def _with_usable_type(column: pd.Series) -> pd.Series:
    if not _is_unusable(column.dtype):
        return column
    if _is_swapped(column.dtype):
        return column.astype(column.dtype.newbyteorder("="))
    cast = pa.array(column).cast(_WITHOUT_VIEWS[column.dtype.pyarrow_dtype])
    return pd.Series(pd.arrays.ArrowExtensionArray(cast), column.index, name=column.name)

"""Restore the object columns that `dask.dataframe.from_pandas` turned into text.

A Dask frame then gives the same model as its pandas frame. Columns that were text stay text.
"""

import datetime
import decimal
from collections.abc import Callable, Hashable
from typing import Any

import pandas as pd
from pandas.api import types

from dtrees.runtime.dask_sources import pandas_sources
from dtrees.table.container_types import Partition, UserData, empty_like, is_dask_frame
from dtrees.table.from_text import map_distinct, read_number

_READERS: dict[str, Callable[[str], Any]] = {  # by what pandas infers the objects to be
    "decimal": decimal.Decimal,
    **dict.fromkeys(("integer", "floating", "mixed-integer-float"), read_number),
    "boolean": lambda text: text == "True",
    **dict.fromkeys(("date", "datetime"), pd.Timestamp),
    "time": datetime.time.fromisoformat,
    "timedelta": pd.Timedelta,
}


def with_objects_restored(values: UserData) -> UserData:
    """Restore a Dask DataFrame or Series. Anything else is returned as it is."""
    if not is_dask_frame(values):
        return values
    dtypes = values.dtypes.items() if values.ndim == 2 else [(values.name, values.dtype)]
    texts = [label for label, dtype in dtypes if isinstance(dtype, pd.StringDtype)]
    held = {label: kind for label in texts if (kind := _original_type(values, label)) in _READERS}
    if not held:
        return values
    meta = _restored(empty_like(values), held)
    return values.map_partitions(_restored, held, meta=meta, enforce_metadata=False)


def _original_type(values: UserData, label: Hashable) -> str:
    """What pandas infers for the column before `from_pandas`, or "" if that is not known."""
    sources = [one for one in pandas_sources(values, label) if one.ndim == 1]
    held = {types.infer_dtype(one) for one in sources} - {"empty"}
    return held.pop() if len(held) == 1 else ""


def _restored(partition: Partition, held: dict[Hashable, str]) -> Partition:
    if partition.ndim == 1:
        return map_distinct(partition, _READERS[held[partition.name]])
    partition = partition.copy(deep=False)
    for label, kind in held.items():
        partition[label] = map_distinct(partition[label], _READERS[kind])
    return partition

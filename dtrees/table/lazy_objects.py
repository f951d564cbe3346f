"""Undo what `dask.dataframe.from_pandas` does to a column of objects: it makes any of them text.

A Dask frame then gives the model of its pandas frame. Text that was text from the start stays so.
"""

import datetime
import decimal
from collections.abc import Callable
from typing import Any

import pandas as pd
from pandas.api import types

from dtrees.runtime.dask_sources import pandas_sources
from dtrees.table.from_text import mapped


def _whole_or_float(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _boolean(text: str) -> bool:
    return text == "True"


_READERS: dict[str, Callable[[str], Any]] = {  # by what pandas infers the objects to be
    "decimal": decimal.Decimal,
    **dict.fromkeys(("integer", "floating", "mixed-integer-float"), _whole_or_float),
    "boolean": _boolean,
    **dict.fromkeys(("date", "datetime"), pd.Timestamp),
    "time": datetime.time.fromisoformat,
    "timedelta": pd.Timedelta,
}


def with_objects_restored(values: Any) -> Any:
    """A Dask DataFrame or Series. Anything else comes back as it is."""
    if not hasattr(values, "map_partitions"):
        return values
    dtypes = values.dtypes.items() if values.ndim == 2 else [(values.name, values.dtype)]
    texts = [label for label, dtype in dtypes if isinstance(dtype, pd.StringDtype)]
    held = {label: kind for label in texts if (kind := _held_before(values, label)) in _READERS}
    if not held:
        return values
    from dask.dataframe.utils import make_meta  # slow to import, and loaded by now

    meta = _restored(make_meta(values), held)
    return values.map_partitions(_restored, held, meta=meta, enforce_metadata=False)


def _held_before(values: Any, label: Any) -> str:
    sources = [one for one in pandas_sources(values, label) if one.ndim == 1]
    held = {types.infer_dtype(one) for one in sources} - {"empty"}
    return held.pop() if len(held) == 1 else ""


def _restored(partition: Any, held: dict[Any, str]) -> Any:
    if partition.ndim == 1:
        return mapped(partition, _READERS[held[partition.name]])
    partition = partition.copy(deep=False)
    for label, kind in held.items():
        partition[label] = mapped(partition[label], _READERS[kind])
    return partition

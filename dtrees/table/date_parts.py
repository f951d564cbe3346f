"""Add a date's hour, weekday, day and month to a table as further columns."""

import sys
from collections.abc import Hashable, Iterable
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.table import rasters
from dtrees.table.columns import Kind, as_numbers, kind_of, kind_of_dtype, read_iso_dates
from dtrees.table.container_types import Raster, Table, Values, is_lazy

Dates = dict[str, str | None]  # the time zone of each date column, by its name
PANDAS_FIELDS = {"hour": "hour", "weekday": "day_of_week", "day": "day", "month": "month"}


def part_names(columns: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The name of each added column, with the date column and the part that it comes from."""
    return {f"{column}.{part}": (column, part) for column in columns for part in PANDAS_FIELDS}


def dates_among(columns: dict[str, Values]) -> Dates:
    """Find which of these Series hold dates. They may be in memory or on Dask."""
    examples = {name: _example(column) for name, column in columns.items()}
    dates: Dates = {}
    for name, example in dask.compute(examples)[0].items():
        kind = kind_of(example, f"Column {name!r}")
        if kind in (Kind.DATE, Kind.ZONED_DATE):
            dates[name] = pa.array(example.tolist()).type.tz if kind == Kind.ZONED_DATE else None
    return dates


def _example(column: Values) -> Any:
    """A Series of at most one value of the column, which is read only if its dtype cannot tell."""
    if kind_of_dtype(column.dtype) is not None:
        return pd.Series([], dtype=float)
    if column.dtype.kind == "M":
        zone = getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None)
        return pd.Series([pd.Timestamp(0, tz=zone)])
    if is_lazy(column):
        column = column.map_partitions(_first_value, meta=column._meta, enforce_metadata=False)
        return dask.delayed(_first_value)(column)
    return _first_value(column)


def _first_value(column: pd.Series) -> pd.Series:
    return column.dropna().iloc[:1]


def with_parts(table: Table | Raster, labels: list[Hashable], dates: Dates) -> Table | Raster:
    """The table with the parts of `dates`, whose columns have these `labels` in it."""
    added = {}
    for label, (name, zone) in zip(labels, dates.items(), strict=True):
        for title, (_, part) in part_names([name]).items():
            column, how = table[label], {"name": name, "zone": zone, "part": part}
            if rasters.is_raster(table):
                lazily = {"dask": "parallelized", "output_dtypes": [np.float32], "kwargs": how}
                added[title] = sys.modules["xarray"].apply_ufunc(_of_cells, column, **lazily)
            elif is_lazy(table):
                added[title] = column.map_partitions(_part, **how, meta=(title, np.float32))
            else:
                added[title] = _part(column, name, zone, part).to_numpy()
    return table.assign(**added)


def _of_cells(cells: Array, name: str, zone: str | None, part: str) -> Array:
    return _part(pd.Series(cells.ravel()), name, zone, part).to_numpy().reshape(cells.shape)


def _part(column: pd.Series, name: str, zone: str | None, part: str) -> pd.Series:
    wanted = Kind.ZONED_DATE if zone else Kind.DATE
    if kind_of(column, f"Column {name!r}") == Kind.TEXT:
        column = read_iso_dates(column, bool(zone))
    if not wanted.fits(kind := kind_of(column, f"Column {name!r}")):
        raise InputError(
            f"Column {name!r} holds {kind.plural}, but date_parts needs {wanted.plural} there. "
            "Convert it, for example with pandas.to_datetime or dt.tz_localize."
        )
    seconds = as_numbers(column, kind)
    whole = np.floor(np.nan_to_num(seconds)).astype(np.int64).view("datetime64[s]")
    times = pd.DatetimeIndex(whole, tz="UTC").tz_convert(zone or "UTC")
    values = np.where(np.isnan(seconds), np.nan, getattr(times, PANDAS_FIELDS[part]))
    return pd.Series(values, column.index, np.float32)

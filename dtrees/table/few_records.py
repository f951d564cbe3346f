"""Read a few records in plain Python, as pandas takes far longer for one row than the trees do.

It takes only values whose meaning is plain. All else, and every error, is left to the usual way.
"""

import datetime
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from dtrees.kernels import Array
from dtrees.table.columns import Kind, number_name
from dtrees.table.container_types import UserData
from dtrees.table.date_parts import PANDAS_FIELDS, part_names
from dtrees.table.levels import Levels
from dtrees.table.schema import Schema
from dtrees.tree.nodes import MISSING

MOST_RECORDS, MOST_FEATURES = 9, 256  # more records are a batch, which `predict` also checks
_Reader = Callable[[Any], float]
_NUMBERS = {float, int, bool, *(np.dtype(code).type for code in "?bBhHiIlLfd")}
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?")
_EPOCH, _SECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(seconds=1)


class _UnusualError(Exception):
    pass


def records_in(X: UserData) -> list[dict[Any, Any]] | None:
    """X's rows, if it is a dict, or a short list of dicts or DataFrame."""
    if type(X) is dict:
        return [X]
    if type(X) is list and 0 < len(X) <= MOST_RECORDS and all(type(row) is dict for row in X):
        return X
    if type(X) is pd.DataFrame and 0 < len(X) <= MOST_RECORDS and X.shape[1] <= MOST_FEATURES:
        names = X.columns.tolist()
        if len({*map(str, names)}) == len(names):
            return [dict(zip(names, X.iloc[at].tolist(), strict=True)) for at in range(len(X))]
    return None


class RecordReader:
    """`is_numbered` gives a rare level its own number, and not the code that it shares."""

    def __init__(self, schema: Schema, is_numbered: bool = False) -> None:
        self._arguments = schema, is_numbered
        self._dtype = np.uint32 if is_numbered else schema.code_type
        self._readers: list[tuple[str, _Reader]] = []
        self._edges: list[list[float] | None] = []
        dates, parts = schema.selection.dates, part_names(schema.selection.dates)
        for column, name in enumerate(schema.names):
            kind, levels = Kind(schema.kinds[column]), schema.levels.get(column)
            read = _READERS.get(kind, _missing)
            if name in parts:
                name, part = parts[name]
                read = _part_reader(part, dates[name]) if kind != Kind.EMPTY else _missing
            if levels is not None:
                read = _level_reader(levels.numbered if is_numbered else levels, kind, read)
            self._readers.append((name, read))
            self._edges.append(None if levels else schema.edges_of(column).tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordReader, self._arguments  # as its readers are closures

    def values(self, records: list[dict[Any, Any]]) -> Array | None:
        """As `Schema.values_of_new_rows`, or None for records that need the usual way."""
        rows = self._read(records)
        return None if rows is None else np.array(rows, float)

    def codes(self, records: list[dict[Any, Any]]) -> Array | None:
        rows = self._read(records)
        return None if rows is None else np.array([*map(self._encode, rows)], self._dtype)

    def _read(self, records: list[dict[Any, Any]]) -> list[list[float]] | None:
        try:
            rows = [[read(record[name]) for name, read in self._readers] for record in records]
        except (_UnusualError, KeyError, OverflowError, ValueError):
            return None
        return rows

    def _encode(self, row: Iterable[float]) -> list[float]:
        return [
            MISSING if value != value else value if edges is None else bisect_left(edges, value) + 1
            for value, edges in zip(row, self._edges, strict=True)
        ]


def _missing(value: Any) -> float:
    is_nan = type(value) is float and value != value
    if is_nan or value is None or value is pd.NA or value is pd.NaT:
        return math.nan
    raise _UnusualError


def _number(value: Any) -> float:
    return float(value) if type(value) in _NUMBERS else _missing(value)


def _time(value: Any, is_zoned: bool) -> datetime.datetime | None:
    if type(value) is str and _ISO_TIME.fullmatch(value):
        value = datetime.datetime.fromisoformat(value)
    elif type(value) is pd.Timestamp and not value.nanosecond:
        value = value.to_pydatetime()
    if type(value) is datetime.datetime and (value.tzinfo is not None) == is_zoned:
        return value
    _missing(value)
    return None


def _date_reader(is_zoned: bool) -> _Reader:
    epoch = _EPOCH.replace(tzinfo=datetime.UTC if is_zoned else None)

    def read(value: Any) -> float:
        if (time := _time(value, is_zoned)) is None:
            return math.nan
        whole, rest = divmod(time - epoch, _SECOND)  # in the steps of `columns.as_numbers`
        return whole + rest.microseconds / 10**6

    return read


_READERS: dict[Kind, _Reader] = {
    Kind.NUMBER: _number,
    Kind.BOOLEAN: _number,
    Kind.DATE: _date_reader(False),
    Kind.ZONED_DATE: _date_reader(True),
}


def _part_reader(part: str, zone: str | None) -> _Reader:
    field, clock = PANDAS_FIELDS[part], pd.Timestamp(0, tz=zone).tzinfo

    def read(value: Any) -> float:
        if (time := _time(value, bool(zone))) is None:
            return math.nan
        local = time.astimezone(datetime.UTC).astimezone(clock) if zone else time
        return float(local.weekday() if part == "weekday" else getattr(local, field))

    return read


def _level_reader(levels: Levels, kind: Kind, read_number: _Reader) -> _Reader:
    def read(value: Any) -> float:
        if kind == Kind.TEXT:
            name = value if type(value) is str else None
            number = 0.0 if name is not None else _missing(value)
        elif abs(number := read_number(value)) >= 2**53:  # which may have lost digits
            raise _UnusualError
        else:
            name = number_name(number)
        return (
            math.nan if number != number or name is None else levels.code_of(name, kind) or math.nan
        )

    return read

"""Read a pandas or NumPy column of any dtype as numbers or as the levels of a category."""

import contextlib
import re
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from dtrees.errors import InputError, InputTypeError
from dtrees.kernels import Array
from dtrees.messages import listing

Chunk: TypeAlias = pd.DataFrame | Array  # some rows of the features, in memory
Dtype: TypeAlias = np.dtype | pd.api.extensions.ExtensionDtype


class Kind(IntEnum):
    """What a column holds. `EMPTY` is for a column with only missing values."""

    EMPTY = 0
    NUMBER = 1
    BOOLEAN = 2
    TEXT = 3
    DATE = 4
    ZONED_DATE = 5
    DURATION = 6
    TIME_OF_DAY = 7

    @property
    def plural(self) -> str:
        return _PLURALS[self]

    def fits(self, other: "Kind") -> bool:
        """Whether one column may hold both kinds, in different rows."""
        return self == other or Kind.EMPTY in (self, other) or {self, other} == _NUMERIC


_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
_NUMERIC = {Kind.NUMBER, Kind.BOOLEAN}
_PLURALS = (
    *("only missing values", "numbers", "booleans", "text", "dates without a time zone"),
    *("dates with a time zone", "durations", "times of day"),
)
_KIND_OF_INFERRED_TYPE = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), Kind.NUMBER),
    **dict.fromkeys(("string", "bytes", "interval"), Kind.TEXT),
    **dict.fromkeys(("date", "datetime", "datetime64", "period"), Kind.DATE),
    **dict.fromkeys(("timedelta", "timedelta64"), Kind.DURATION),
    "boolean": Kind.BOOLEAN,
    "time": Kind.TIME_OF_DAY,
    "empty": Kind.EMPTY,
}
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:$|[ T]\d)"
NUMBER_TEXT = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
TEXT_PATTERNS = {  # how values of these kinds look as text
    Kind.DATE: _ISO_DATE,
    Kind.TIME_OF_DAY: r"\d\d:\d\d:\d\d(?:\.\d+)?$",
    Kind.DURATION: r"(?:-?\d+ days?,? \+?)?\d\d?:\d\d:\d\d",
    Kind.BOOLEAN: r"(?i:true|false)$",
}
_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$"
_LARGEST = sys.float_info.max
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def as_series(values: pd.Series | Array) -> pd.Series:
    """Wrap values in a Series. Objects stay objects, since pandas' type inference can overflow."""
    is_object = isinstance(values, np.ndarray) and values.dtype == object
    return pd.Series(values, dtype=object if is_object else None, copy=False)


def column_at(chunk: Chunk, position: int) -> pd.Series:
    if isinstance(chunk, pd.DataFrame):
        return chunk.iloc[:, position]
    return as_series(chunk[:, position])


def kind_of_dtype(dtype: Dtype) -> Kind | None:
    """The kind that a dtype implies, or None if the values must be looked at."""
    if isinstance(dtype, pd.CategoricalDtype) or types.is_complex_dtype(dtype):
        return None
    if types.is_bool_dtype(dtype):
        return Kind.BOOLEAN
    if types.is_numeric_dtype(dtype):
        return Kind.NUMBER
    if types.is_string_dtype(dtype) and not types.is_object_dtype(dtype):
        return Kind.TEXT
    return None


def kinds_of(chunk: Chunk, names: Sequence[str]) -> Array:
    """The kind of each column. A column with only missing values is `EMPTY`, whatever its dtype."""
    if not len(chunk):
        return np.zeros(chunk.shape[1], np.int8)
    if isinstance(chunk, pd.DataFrame):
        dtypes = chunk.dtypes.tolist()
        known = {dtype: kind_of_dtype(dtype) or Kind.EMPTY for dtype in set(dtypes)}
        kinds = np.array([known[dtype] for dtype in dtypes], np.int8)
        starts_missing = pd.isna(chunk.iloc[0].to_numpy())
    else:
        kinds = np.full(chunk.shape[1], kind_of_dtype(chunk.dtype) or Kind.EMPTY, np.int8)
        starts_missing = pd.isna(chunk[0])
    for position in np.flatnonzero((kinds == Kind.EMPTY) | starts_missing).tolist():
        kinds[position] = kind_of(column_at(chunk, position), f"Column {names[position]!r}")
    return kinds


def missing_in(column: pd.Series) -> Array:
    is_float = column.dtype.kind == "f"  # Arrow's floats have both NaN and null
    return np.isnan(as_numbers(column, Kind.NUMBER)) if is_float else column.isna().to_numpy()


def kind_of(column: pd.Series, subject: str) -> Kind:
    """The kind of a column's values. `subject` names the column in errors."""
    is_present = column.notna()
    if not is_present.any():
        return Kind.EMPTY
    if (kind := kind_of_dtype(column.dtype)) is not None:
        return kind
    values = column if is_present.all() else column[is_present.to_numpy()]
    if isinstance(values.dtype, pd.CategoricalDtype):
        return kind_of(pd.Series(values.cat.categories), subject)
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind not in "mM":
        values = values.astype(object)
    inferred = types.infer_dtype(values)
    if inferred == "complex":
        raise InputError(f"Complex data not supported. {subject}: use its real part or modulus.")
    if "integer" in inferred and any(type(one) is int and abs(one) > _LARGEST for one in values):
        raise InputError(f"{subject} has a whole number past {_LARGEST:.1e}. Clip or scale it.")
    if inferred not in _KIND_OF_INFERRED_TYPE:
        held = {type(value) for value in values}
        if all(issubclass(one, int | float | np.number | np.bool_) for one in held):
            return Kind.NUMBER
        raise InputTypeError(
            f"{subject} holds values of the types {listing(sorted(t.__name__ for t in held))}. "
            "Each argument must be all strings, all numbers or all dates within a column. "
            "Convert it with astype(str) or pandas.to_numeric, or leave it out."
        )
    is_zoned = inferred.startswith("datetime") and values.iloc[0:1].astype(object).iloc[0].tzinfo
    return Kind.ZONED_DATE if is_zoned else _KIND_OF_INFERRED_TYPE[inferred]


def is_plain(dtype: Dtype) -> bool:
    """Whether it is one of NumPy's own numeric or boolean dtypes."""
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def as_numbers(column: pd.Series, kind: Kind) -> Array:
    """The column as floats. Times are in seconds, and dates count from 1970 (UTC, if zoned)."""
    if kind == Kind.EMPTY or not column.notna().any():
        return np.full(len(column), np.nan)
    if isinstance(column.dtype, pd.CategoricalDtype):
        by_level = as_numbers(pd.Series(column.cat.categories), kind)
        return np.append(by_level, np.nan)[column.cat.codes.to_numpy()]
    if kind in _NUMERIC:
        return column.to_numpy(np.float64, na_value=np.nan)
    if kind == Kind.TIME_OF_DAY:
        return _seconds(pd.TimedeltaIndex(column.astype(object).map(str, na_action="ignore")))
    if kind == Kind.DURATION:
        return _seconds(pd.TimedeltaIndex(column))
    if types.infer_dtype(column) == "period":
        return _seconds(pd.PeriodIndex(column).to_timestamp())
    if types.is_object_dtype(column.dtype):
        column = pd.to_datetime(column, utc=True)
    return _seconds(pd.DatetimeIndex(column))


def _seconds(times: pd.DatetimeIndex | pd.TimedeltaIndex) -> Array:
    # Split off the whole seconds, so that an instant gives the same float in every unit.
    per_second = _TICKS_PER_SECOND[times.unit]
    whole, rest = np.divmod(times.asi8, per_second)
    return np.where(times.isna(), np.nan, whole + rest / per_second)


def as_levels(column: pd.Series, kind: Kind) -> tuple[Array, list[str]]:
    """Each row's index into a list of level names, or -1 if it is missing, and that list."""
    indices, distinct = pd.factorize(column)
    levels = level_names(pd.Series(distinct), kind)
    if kind != Kind.TEXT and "nan" in levels:  # Arrow's NaN is not null, but we count it as missing
        kept = np.array([level != "nan" for level in levels])
        indices = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[indices]
        levels.remove("nan")
    return indices, levels


def level_names(values: pd.Series, kind: Kind) -> list[str]:
    """The name of each value's level. The dtype does not matter, so 1 and 1.0 are one level."""
    if kind == Kind.TEXT:
        return [_text_name(value) for value in values.tolist()]
    numbers = values.tolist() if kind in _NUMERIC else as_numbers(values, kind).tolist()
    return [number_name(number) for number in numbers]


def _text_name(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def other_names(name: str, kind: Kind) -> list[str]:
    """The names that this level would have in a column of another dtype, such as float32."""
    if kind == Kind.TEXT:  # format version 1 named bytes by their `repr`
        plain = name.encode(errors="replace")
        raw = _ESCAPED_BYTE.sub(lambda found: bytes.fromhex(found[1].decode()), plain)
        return [repr(raw), repr(plain)]
    if (number := float(name)).is_integer() or not 1e-37 < abs(number) < 1e38:
        return []
    single = np.float32(number)
    widened, narrowed = repr(float(single)), repr(float(str(single)))
    return [narrowed] if name == widened else [widened] if name == narrowed else []


def read_iso_dates(texts: pd.Series, is_zoned: bool) -> pd.Series:
    """Parse the texts as dates if all are in ISO 8601 form, and otherwise return them as they are.

    If only some have a time zone, the result contradicts `is_zoned`, so that the caller refuses it.
    """
    present = texts.dropna().astype(str)
    if present.str.match(_ISO_DATE).all():
        have_zones = present.str.contains(_ZONE)
        is_zoned = bool(have_zones.all() if is_zoned else have_zones.any())
        with contextlib.suppress(ValueError):
            dates = pd.to_datetime(texts.astype(object), format="ISO8601", utc=True)
            return dates if is_zoned else dates.dt.tz_localize(None)
    return texts


def number_name(number: float) -> str:
    return str(int(number)) if float(number).is_integer() else repr(float(number))

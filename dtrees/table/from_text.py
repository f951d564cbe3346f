"""Convert a column of new rows to the kind that it had in the fit, such as "2.5" to a number."""

import contextlib
import datetime
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.table.columns import NUMBER_TEXT, TEXT_PATTERNS, Chunk, Kind, kind_of, read_iso_dates
from dtrees.table.levels import MIDNIGHT, Levels

REMEDY = {
    Kind.NUMBER: "pandas.to_numeric",
    Kind.BOOLEAN: "astype('boolean')",
    Kind.TEXT: "astype('string')",
    Kind.DATE: "pandas.to_datetime or dt.tz_localize(None)",
    Kind.ZONED_DATE: "pandas.to_datetime and dt.tz_localize",
    Kind.DURATION: "pandas.to_timedelta",
    Kind.TIME_OF_DAY: "dt.time",
}
_WORDS = {"true": 1, "false": 0, "": None, "nan": None, "inf": np.inf, "-inf": -np.inf}
# As JSON has it. Months and years have no one length, and pandas would read P1M as a minute.
_ISO_DURATION = r"-?P(?:-?\d+D)?(?:T(?:\d+H)?(?:\d+M)?(?:\d+(?:\.\d+)?S)?)?$"


def in_kind_of_fit(column: pd.Series, name: str, fitted: Kind, levels: Levels | None) -> pd.Series:
    """Convert the column to the kind `fitted`, or raise if any value is unreadable or ambiguous."""
    given = kind_of(column, subject := f"Column {name!r}")
    if fitted.fits(given):
        return column
    example = ""
    if given == Kind.TEXT and fitted in (Kind.DATE, Kind.ZONED_DATE):
        column = read_iso_dates(column, fitted == Kind.ZONED_DATE)
    elif given == Kind.TEXT and fitted in _READERS:
        try:
            column = map_distinct(column, _READERS[fitted])
        except _UnreadableError as error:
            example = f", such as {error.args[0]!r}"
    elif fitted == Kind.TEXT and levels is not None and levels.may_be(given):
        with contextlib.suppress(_UnreadableError):
            column = map_distinct(column, lambda value: _name_of(value, given, levels))
    if fitted.fits(given := kind_of(column, subject)):
        return column
    raise InputError(
        f"{subject} holds {given.plural}{example}, but it held {fitted.plural} in the fit. "
        f"Convert it, for example with {REMEDY[fitted]}."
    )


def with_mixtures_as_text(chunk: Chunk) -> pd.DataFrame:
    """Turn columns that mix text and numbers, as records from JSON may, into text."""
    table = pd.DataFrame(chunk).copy(deep=False)
    for position, (_, column) in enumerate(table.items()):
        held = set(map(type, column.dropna())) if column.dtype == object else set()
        if str in held and all(issubclass(one, str | int | float | np.number) for one in held):
            table.isetitem(position, column.map(str, na_action="ignore").array)
    return table


class _UnreadableError(Exception):
    """A value could not be converted. It is the error's only argument."""


def map_distinct(column: pd.Series, read: Callable[[Any], Any]) -> pd.Series:
    """Apply `read` once to each distinct value, and return a Series of objects."""
    indices, distinct = pd.factorize(column)
    values = np.full(len(distinct) + 1, None)
    for place, value in enumerate(distinct.tolist()):
        try:
            values[place] = read(value)
        except (ValueError, TypeError):
            raise _UnreadableError(value) from None
    return pd.Series(values[indices], column.index, object, column.name)


def read_number(text: str) -> float | None:
    """Parse a number. A whole number stays an exact `int`, as it may name a level."""
    if (text := str(text).strip().lower()) in _WORDS:
        return _WORDS[text]
    if not NUMBER_TEXT.fullmatch(text):
        raise ValueError(text)
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _matching(pattern: str, read: Callable[[str], Any]) -> Callable[[str], Any]:
    def checked(text: str) -> Any:
        if not re.match(pattern, text):
            raise ValueError(text)
        return read(text)

    return checked


_READERS = {
    Kind.NUMBER: read_number,
    Kind.BOOLEAN: read_number,
    Kind.TIME_OF_DAY: _matching(TEXT_PATTERNS[Kind.TIME_OF_DAY], datetime.time.fromisoformat),
    Kind.DURATION: _matching(f"{TEXT_PATTERNS[Kind.DURATION]}|{_ISO_DURATION}", pd.Timedelta),
}


def _name_of(value: Any, kind: Kind, levels: Levels) -> str | None:
    """The level of text that a value of another kind stands for, such as "007" for 7."""
    if kind != Kind.NUMBER:
        day = str(value).removesuffix(MIDNIGHT)
        return day if day in levels.codes else str(value)
    if value != value:  # Arrow's NaN is not null, but we count it as missing
        return None
    # Parsing dropped leading and trailing zeros. Past 2**53, a float has also lost digits.
    is_exact = abs(value) < 2**53
    if is_exact and isinstance(value, int | float):
        return levels.by_number.get(value) or str(value)
    if isinstance(value, float) and levels.n_levels:
        raise ValueError(value)
    return str(value)

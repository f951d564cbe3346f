"""New rows whose columns hold another kind than in the fit, as "2.5" does for a number."""

import contextlib
import datetime
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.table.columns import NUMBER_TEXT, SPELLINGS, Chunk, Kind, kind_of, read_iso_dates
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


def in_kind_of_fit(column: pd.Series, name: str, fitted: Kind, levels: Levels | None) -> pd.Series:
    """Its values as that kind, if each can mean only one thing. Else the error says why not."""
    given = kind_of(column, subject := f"Column {name!r}")
    if fitted.fits(given):
        return column
    example = ""
    if given == Kind.TEXT and fitted in (Kind.DATE, Kind.ZONED_DATE):
        column = read_iso_dates(column, fitted == Kind.ZONED_DATE)
    elif given == Kind.TEXT and fitted in _READERS:
        try:
            column = mapped(column, _READERS[fitted])
        except _UnreadableError as error:
            example = f", such as {error.args[0]!r}"
    elif fitted == Kind.TEXT and levels is not None and levels.may_be(given):
        with contextlib.suppress(_UnreadableError):
            column = mapped(column, lambda value: _name_of(value, given, levels))
    if fitted.fits(given := kind_of(column, subject)):
        return column
    raise InputError(
        f"{subject} holds {given.plural}{example}, but it held {fitted.plural} in the fit. "
        f"Convert it, for example with {REMEDY[fitted]}."
    )


def with_mixtures_as_text(chunk: Chunk) -> pd.DataFrame:
    """Some records may have a number where others have it as text."""
    table = pd.DataFrame(chunk).copy(deep=False)
    for position, (_, column) in enumerate(table.items()):
        held = set(map(type, column.dropna())) if column.dtype == object else set()
        if str in held and all(issubclass(one, str | int | float | np.number) for one in held):
            table.isetitem(position, column.map(str, na_action="ignore").array)
    return table


class _UnreadableError(Exception):
    """Its argument is the value."""


def mapped(column: pd.Series, read: Callable[[Any], Any]) -> pd.Series:
    """As objects. Each distinct value is read once."""
    indices, distinct = pd.factorize(column)
    values = np.full(len(distinct) + 1, None)
    for place, value in enumerate(distinct.tolist()):
        try:
            values[place] = read(value)
        except (ValueError, TypeError):
            raise _UnreadableError(value) from None
    return pd.Series(values[indices], column.index, object, column.name)


def _number(text: str) -> Any:
    """A whole one stays exact, as it may be a level."""
    if (text := str(text).strip().lower()) in _WORDS:
        return _WORDS[text]
    if not NUMBER_TEXT.fullmatch(text):
        raise ValueError(text)
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _spelt_as(kind: Kind, read: Callable[[str], Any]) -> Callable[[str], Any]:
    def checked(text: str) -> Any:
        if not re.match(SPELLINGS[kind], text):
            raise ValueError(text)
        return read(text)

    return checked


_READERS = {
    Kind.NUMBER: _number,
    Kind.BOOLEAN: _number,
    Kind.TIME_OF_DAY: _spelt_as(Kind.TIME_OF_DAY, datetime.time.fromisoformat),
    Kind.DURATION: _spelt_as(Kind.DURATION, pd.Timedelta),
}


def _name_of(value: Any, kind: Kind, levels: Levels) -> str | None:
    if kind != Kind.NUMBER:
        day = str(value).removesuffix(MIDNIGHT)
        return day if day in levels.codes else str(value)
    if value != value:  # Arrow tells NaN from a gap
        return None
    # A number has lost its zeros at either end. Past 2**53, a float tells too little of it.
    is_exact = abs(value) < 2**53
    if is_exact and isinstance(value, int | float):
        return levels.by_number.get(value) or str(value)
    if isinstance(value, float) and levels.n_levels:
        raise ValueError(value)
    return str(value)

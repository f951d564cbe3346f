"""The formulas from a table's own columns to a model's features."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.formulas import Features, Value
from dtrees.table.columns import Kind, other_names
from dtrees.table.date_parts import part_names
from dtrees.table.levels import Levels, plain_spelling
from dtrees.tree.nodes import MISSING

# Gives a column by its name and kind: text as it is, and all else as numbers or seconds.
Columns = Callable[[str, Kind], Value]
_MOST_LEVELS_TO_RESPELL = 1000
_BOOLEANS = dict.fromkeys(["yes", "y", "true", "t"], ("true", "1"))
_BOOLEANS |= dict.fromkeys(["no", "n", "false", "f"], ("false", "0"))
_DAY, _CLOCK_YEARS = 86400, ("1900", "2100")


def raw_features(model: Model, read: Columns, types_are_guessed: bool = False) -> Features:
    """An engine that guesses types reads yes and no as booleans."""
    schema, read = model.thinned_schema(), functools.cache(read)
    dates, parts = schema.selection.dates, part_names(schema.selection.dates)

    @functools.cache
    def parts_of(date: str) -> Callable[[str], Value]:
        return _date_parts(read(date, Kind(schema.input_kinds[date] or Kind.DATE)), dates[date])

    @functools.cache
    def feature(column: int) -> Value:
        name, kind = schema.names[column], Kind(schema.kinds[column])
        value = parts_of(parts[name][0])(parts[name][1]) if name in parts else read(name, kind)
        if kind == Kind.EMPTY:
            return value * np.nan
        if (levels := schema.levels.get(column)) is None:
            return value
        codes = _codes_by_key(levels.numbered if column in model.held_features else levels, kind)
        codes = (_as_booleans(codes) if types_are_guessed and kind == Kind.TEXT else {}) | codes
        table = np.array([*codes.values(), levels.rare_code], float)[:, None]
        return value.writer.look_up(value, [*codes], np.where(table == MISSING, np.nan, table))[0]

    return feature


def _codes_by_key(levels: Levels, kind: Kind) -> dict[Any, int]:
    """By the text or number that stands for a level. An export cannot normalise a spelling as
    `predict` does, so it lists the usual ones."""
    if kind != Kind.TEXT:
        names = [one for name in levels.codes for one in (name, *other_names(name, kind))]
        return {_number(name): levels.code_of(name, kind) for name in names}
    names = [*levels.codes]
    for name in levels.codes if len(names) <= _MOST_LEVELS_TO_RESPELL else ():
        plain, bare = plain_spelling(name), name.strip()
        names += [bare, plain, bare.upper(), bare.title(), bare.capitalize()]
        names += [f" {bare}", f"{bare} ", f"{bare}.", *[f"{plain}.0"] * plain.isdigit()]
    known = (name for name in names if levels.name_for(name, kind) is not None)
    return {name: levels.code_of(name, kind) for name in known}


def _as_booleans(codes: dict[str, int]) -> dict[str, int]:
    """The codes of levels such as yes and no, by the text of their booleans."""
    found = [(_BOOLEANS.get(plain_spelling(name), ()), code) for name, code in codes.items()]
    return (
        {text: code for texts, code in found for text in texts} if all(x for x, _ in found) else {}
    )


def _number(name: str) -> float:
    """A whole number stays exact."""
    return int(name) if name.lstrip("-").isdigit() else float(name)


def _date_parts(seconds: Value, zone: str | None) -> Callable[[str], Value]:
    """Each part is written only if it is asked for. The calendar's arithmetic is Hinnant's."""
    local = seconds
    if zone:
        local = (seconds + seconds.writer.steps(seconds, *clock_changes(zone))).shared()
    days = _whole(local, _DAY).shared()

    @functools.cache
    def in_year() -> tuple[Value, Value]:
        """The day and the month, from 0, in a year that starts with March."""
        of_era = _rest((days + 719468).shared(), 146097).shared()
        leap_days = _whole(of_era, 1460) - _whole(of_era, 36524) + _whole(of_era, 146096)
        year = _whole(of_era - leap_days, 365).shared()
        day = (of_era - (year * 365 + _whole(year, 4) - _whole(year, 100))).shared()
        return day, _whole(day * 5 + 2, 153).shared()

    formulas: dict[str, Callable[[], Value]] = {
        "hour": lambda: _whole(local - days * _DAY, 3600),
        "weekday": lambda: _rest(days + 3, 7),
        "day": lambda: in_year()[0] - _whole(in_year()[1] * 153 + 2, 5) + 1,
        "month": lambda: _rest(in_year()[1] + 2, 12) + 1,
    }
    return lambda part: formulas[part]().shared()


def _whole(value: Value, divisor: int) -> Value:
    return (value / divisor).then("floor")


def _rest(value: Value, divisor: int) -> Value:
    return value - _whole(value, divisor) * divisor


@functools.cache
def clock_changes(zone: str) -> tuple[Array, Array]:
    """The seconds at which a zone's offset from UTC changes, and the offsets around those."""

    def offsets(seconds: Array) -> Array:
        times = pd.DatetimeIndex(seconds.view("datetime64[s]"), tz="UTC").tz_convert(zone)
        return times.tz_localize(None).as_unit("s").asi8 - seconds

    first, last = (np.datetime64(year, "s").astype(np.int64) for year in _CLOCK_YEARS)
    by_day = offsets(days := np.arange(first, last, _DAY))
    changes = np.flatnonzero(np.diff(by_day))
    before, after = days[changes], days[changes + 1]
    while (after - before > 1).any():
        is_changed = offsets(middle := (before + after) // 2) != by_day[changes]
        before, after = np.where(is_changed, before, middle), np.where(is_changed, middle, after)
    return after.astype(float), by_day[np.append(0, changes + 1)].astype(float)


def with_long_ids(model: Model) -> set[str]:
    """The categories of whole numbers that a double cannot hold."""
    schema = model.thinned_schema()
    return {
        schema.names[column]
        for column, levels in schema.levels.items()
        if schema.kinds[column] == Kind.NUMBER
        and any(float(key) != key for key in _codes_by_key(levels, Kind.NUMBER))
    }

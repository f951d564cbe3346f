"""Text as numbers, booleans, dates and times. Each reader gives a gap for what it cannot read."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dtrees.cli.files.spelling import Spelling
from dtrees.table.columns import Kind

Texts = Any  # a PyArrow array of strings

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d($|[ T]\d)"
_ZONE = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
LOOKS_LIKE_A_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|"
    r"\d\d\.\d\d\.\d\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?|\d\d[A-Za-z]{3}\d{4}|"
    r"([A-Z][a-z]+day, )?[A-Za-z]{3,9} \d\d?,? \d{4})"
    r"($|,?[ T]\d\d?:)"
)
_PLAIN_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
    *("%d%b%Y", "%A, %B %d, %Y"),
)
_ORDERED_DAYS = {
    "day-first": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
}
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")


def matching(texts: Texts, pattern: str) -> Texts:
    """With gaps in place of the texts that do not match."""
    return pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)


def read_floats(texts: Texts, spelling: Spelling) -> Any:
    texts = _with_plain_marks(texts, spelling)
    try:
        return pc.cast(texts, pa.float64())
    except pa.ArrowInvalid:
        return pc.cast(matching(texts, _NUMBER), pa.float64())


def read_integers(texts: Texts, spelling: Spelling) -> Any:
    whole = matching(_with_plain_marks(texts, spelling), r"^-?\d{1,18}(\.0+)?$")
    if pc.any(pc.match_substring(whole, ".")).as_py():
        whole = pc.replace_substring_regex(whole, r"\.0+$", "")
    return pc.cast(whole, pa.int64())


def _with_plain_marks(texts: Texts, spelling: Spelling) -> Texts:
    decimal = spelling.decimal or "."
    if mark := spelling.thousands:
        grouped = rf"^[+-]?\d{{1,3}}({re.escape(mark)}\d{{3}})+($|\{decimal}\d*$)"
        plain = pc.replace_substring(texts, mark, "")
        texts = pc.if_else(pc.match_substring_regex(texts, grouped), plain, texts)
    if decimal != ".":  # a point is then no part of a number
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "!"), decimal, ".")
    return texts


def read_booleans(texts: Texts, spelling: Spelling) -> Any:
    return pc.cast(matching(texts, r"(?i)^(true|false)$"), pa.bool_())


def read_flags(texts: Texts, spelling: Spelling) -> Any:
    """For a model, to which true and 1 are the same."""
    booleans = pc.cast(read_booleans(texts, spelling), pa.float64())
    return pc.coalesce(booleans, read_floats(texts, spelling))


def read_dates(texts: Texts, spelling: Spelling) -> Any:
    dates = matching(texts, LOOKS_LIKE_A_DATE)
    dates = pc.if_else(pc.match_substring_regex(dates, _ZONE), None, dates)
    days = _PLAIN_DAYS + _ORDERED_DAYS.get(spelling.date_order or "", ())
    clocks = ["", *(joint + clock for joint in (" ", ", ") for clock in _CLOCKS)]
    formats = [day + clock for clock in clocks for day in days]
    return pc.coalesce(_parse_iso(dates, utc=False), _parse_by_formats(dates, formats))


def read_zoned_dates(texts: Texts, spelling: Spelling) -> Any:
    return _parse_iso(pc.replace_substring(matching(texts, _ZONE), "UTC", "+00:00"), utc=True)


def read_times(texts: Texts, spelling: Spelling) -> Any:
    clocks = matching(texts, r"^\d\d?:\d\d")
    return pc.cast(_parse_by_formats(clocks, list(_CLOCKS)), pa.time64("us"))


def read_durations(texts: Texts, spelling: Spelling) -> Any:
    spans = matching(texts, r"^(-?\d+ days? \+?\d\d:|\d+:)\d\d:\d\d|^-?\d+ days?$")
    return pa.array(pd.to_timedelta(spans.to_pandas(), errors="coerce"), pa.duration("ns"))


def _parse_iso(texts: Texts, utc: bool) -> Any:
    iso = matching(texts, _ISO_DATE).to_pandas()
    parsed = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=utc)
    return pa.array(parsed.dt.as_unit("us"))


def _parse_by_formats(texts: Texts, formats: list[str]) -> Any:
    """The first unread value picks a format for all that it fits, until one fits no format."""
    distinct = pc.if_else(pc.match_substring_regex(texts, _ISO_DATE), None, texts)
    distinct = distinct.dictionary_encode()
    values = distinct.dictionary.to_pandas()
    parsed = pd.Series(pd.NaT, values.index, "datetime64[us]")
    remaining = list(formats)
    while len(unread := values[parsed.isna()]):
        fitting = next((layout for layout in remaining if _fits(unread.iloc[0], layout)), None)
        if fitting is None:
            break
        remaining.remove(fitting)
        parsed[unread.index] = pd.to_datetime(unread, format=fitting, errors="coerce")
    return pa.array(parsed).take(distinct.indices)


def _fits(text: str, layout: str) -> bool:
    try:
        datetime.strptime(text, layout)
    except ValueError:
        return False
    return True


class Reading(NamedTuple):
    """One way to read a column."""

    kind: Kind
    reader: Callable[[Texts, Spelling], Any] | None = None
    date_order: str | None = None

    def read(self, texts: Texts, spelling: Spelling) -> Any:
        spelling = replace(spelling, date_order=self.date_order)
        return self.reader(texts, spelling) if self.reader else texts


TEXT = Reading(Kind.TEXT)
INTEGERS = Reading(Kind.NUMBER, read_integers)
FLOATS = Reading(Kind.NUMBER, read_floats)
PLAIN_DATES = Reading(Kind.DATE, read_dates)


def readings_for(expected: Kind | None, spelling: Spelling) -> list[Reading]:
    """Of those that take all values, the first is chosen."""
    orders = [spelling.date_order] if spelling.date_order else list(_ORDERED_DAYS)
    readings = [
        INTEGERS,
        FLOATS,
        Reading(Kind.BOOLEAN, read_booleans),
        PLAIN_DATES,
        Reading(Kind.ZONED_DATE, read_zoned_dates),
        Reading(Kind.TIME_OF_DAY, read_times),
        Reading(Kind.DURATION, read_durations),
        *(Reading(Kind.DATE, read_dates, order) for order in orders),
    ]
    if expected is None:
        return readings
    return [one for one in (*readings, Reading(Kind.NUMBER, read_flags)) if one.kind.fits(expected)]

"""Text as numbers, booleans, dates and times. What a reader cannot read becomes null."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dtrees.io.files.options import ReadOptions
from dtrees.table.columns import Kind

Texts: TypeAlias = pa.Array  # of strings

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d($|[ T]\d)"
_ZONE = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
_MINUSES = r"[\x{2212}\x{2013}]"
_CURRENCY_WORDS = (
    "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|"
    "kr|zł|Kč"
)
_SYMBOL = r"[A-Z]{0,3}\p{Sc}"
_UNIT = rf"(?P<unit>{_SYMBOL}|%|{_CURRENCY_WORDS})"
AMOUNT_SIGNS = rf"{_UNIT}|\(|\d-|{_MINUSES}"  # what tells an amount from a plain number
LOOKS_LIKE_A_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|"
    r"\d\d\.\d\d\.\d\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?|\d\d[A-Za-z]{3}\d{4}|"
    r"([A-Z][a-z]+day, )?[A-Za-z]{3,9} \d\d?,? \d{4})"
    r"($|,?[ T]\d\d?:)"
)
_PLAIN_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
    *("%d%b%Y", "%A, %B %d, %Y"),
)
_ORDERED_DAYS = {
    "day-first": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
}
_DOTTED_DAYS = {"day-first": ("%d.%m.%Y", "%d.%m.%y"), "month-first": ("%m.%d.%Y", "%m.%d.%y")}
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")


def matching(texts: Texts, pattern: str) -> Texts:
    """The texts, with null in place of those that do not match."""
    if texts.null_count == len(texts):  # to compile a pattern takes longer than a small column
        return texts
    return pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)


def read_floats(texts: Texts, options: ReadOptions) -> pa.Array:
    texts = _with_plain_marks(texts, options)
    try:
        return pc.cast(texts, pa.float64())
    except pa.ArrowInvalid:
        return pc.cast(matching(texts, _NUMBER), pa.float64())


def read_integers(texts: Texts, options: ReadOptions) -> pa.Array:
    whole = matching(_with_plain_marks(texts, options), r"^-?\d{1,18}(\.0+)?$")
    if pc.any(pc.match_substring(whole, ".")).as_py():
        whole = pc.replace_substring_regex(whole, r"\.0+$", "")
    return pc.cast(whole, pa.int64())


def _with_plain_marks(texts: Texts, options: ReadOptions) -> Texts:
    decimal = options.decimal or "."
    if mark := options.thousands:
        grouped = rf"^[+-]?\d{{1,3}}({re.escape(mark)}\d{{3}})+($|\{decimal}\d*$)"
        plain = pc.replace_substring(texts, mark, "")
        texts = pc.if_else(pc.match_substring_regex(texts, grouped), plain, texts)
    if decimal != ".":  # a point is then no part of a number
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "!"), decimal, ".")
    return texts


def read_amounts(texts: Texts, options: ReadOptions, decimal: str) -> pa.Array:
    """Numbers as a spreadsheet shows them: $1,618.50, 8.90% for 0.089, or (92) for -92."""
    return read_floats(_as_plain_numbers(texts, options, decimal), ReadOptions())


def read_whole_amounts(texts: Texts, options: ReadOptions, decimal: str) -> pa.Array:
    return read_integers(_as_plain_numbers(texts, options, decimal), ReadOptions())


def units_of(amounts: Texts) -> Texts:
    """The currency or percent sign of each, or an empty text."""
    return pc.struct_field(pc.extract_regex(amounts, _UNIT), "unit").fill_null("")


def _as_plain_numbers(texts: Texts, options: ReadOptions, decimal: str) -> Texts:
    """The amounts without their units and grouping, and with a decimal point."""
    texts = pc.replace_substring_regex(texts, _MINUSES, "-")
    amounts = matching(texts, _amount_pattern(decimal, options.thousands))
    digits = pc.replace_substring_regex(amounts, rf"[^\d\{decimal}]+", "")
    digits = pc.if_else(pc.equal(digits, ""), "0", pc.replace_substring(digits, decimal, "."))
    sign = pc.if_else(pc.match_substring_regex(amounts, r"^\D*[(-]\D*\d|\d-"), "-", "")
    scale = pc.if_else(pc.match_substring(amounts, "%"), "e-2", "")  # dividing would round twice
    parts = (part.cast(texts.type) for part in (sign, digits, scale, pa.scalar("")))
    plain = _with_plain_marks(texts, replace(options, decimal=decimal))
    return pc.coalesce(pc.binary_join_element_wise(*parts), plain)


def _amount_pattern(decimal: str, thousands: str | None) -> str:
    others = ["," if decimal == "." else r"\.", r"['\x{2019}]", r"\pZ"]
    marks = [re.escape(thousands)] if thousands else others
    wholes = ["0", r"[1-9]\d*", *(rf"[1-9]\d{{0,2}}({mark}\d{{3}})+" for mark in marks)]
    if "," in marks:
        wholes.append(r"[1-9]\d?(,\d\d)+,\d{3}")  # as in India
    number = rf"(({'|'.join(wholes)})(\{decimal}\d*)?|\{decimal}\d+)"
    # A word needs its space, since CAD12 is a code.
    before = rf"(({_SYMBOL}|%)\pZ*|({_CURRENCY_WORDS})\pZ+)"
    after = rf"(\pZ*({_SYMBOL}|%)|\pZ+({_CURRENCY_WORDS}))"
    unsigned = f"({before}{number}|{number}{after}?)"
    forms = (
        rf"[+-]?{unsigned}|-\pZ{before}{number}|{before}[+-]\pZ*{number}",
        rf"\({unsigned}\)|{before}\({number}\)|\({number}\){after}",
        rf"{before}?{number}-|{number}-{after}",
        rf"{_SYMBOL}\pZ*-|-\pZ*{_SYMBOL}",  # zero, in a spreadsheet's format for accounts
    )
    return f"^({'|'.join(forms)})$"


def read_booleans(texts: Texts, options: ReadOptions) -> pa.Array:
    return pc.cast(matching(texts, r"(?i)^(true|false)$"), pa.bool_())


def read_booleans_as_numbers(texts: Texts, options: ReadOptions) -> pa.Array:
    """Numbers among which true and false may stand for 1 and 0, as they may for a model."""
    booleans = pc.cast(read_booleans(texts, options), pa.float64())
    return pc.coalesce(booleans, read_floats(texts, options))


def read_dates(texts: Texts, options: ReadOptions, order: str | None = None) -> pa.Array:
    """`order` is for 01/02/2024. Dates with points start with the day, unless the user says."""
    dates = matching(texts, LOOKS_LIKE_A_DATE)
    dates = pc.if_else(pc.match_substring_regex(dates, _ZONE), None, dates)
    dotted = _DOTTED_DAYS[options.date_order or "day-first"]
    days = (*_PLAIN_DAYS, *dotted, *_ORDERED_DAYS.get(order or "", ()))
    clocks = ["", *(joint + clock for joint in (" ", ", ") for clock in _CLOCKS)]
    formats = [day + clock for clock in clocks for day in days]
    return pc.coalesce(_parse_iso(dates, utc=False), _parse_by_formats(dates, formats))


def read_zoned_dates(texts: Texts, options: ReadOptions) -> pa.Array:
    return _parse_iso(pc.replace_substring(matching(texts, _ZONE), "UTC", "+00:00"), utc=True)


def read_times(texts: Texts, options: ReadOptions) -> pa.Array:
    clocks = matching(texts, r"^\d\d?:\d\d")
    return pc.cast(_parse_by_formats(clocks, list(_CLOCKS)), pa.time64("us"))


def read_durations(texts: Texts, options: ReadOptions) -> pa.Array:
    spans = matching(texts, r"^(-?\d+ days? \+?\d\d:|\d+:)\d\d:\d\d|^-?\d+ days?$")
    return pa.array(pd.to_timedelta(spans.to_pandas(), errors="coerce"), pa.duration("ns"))


def _parse_iso(texts: Texts, utc: bool) -> pa.Array:
    if (iso := matching(texts, _ISO_DATE)).null_count == len(iso):  # pandas is slow to start
        return pa.nulls(len(iso), pa.timestamp("us", "UTC" if utc else None))
    parsed = pd.to_datetime(iso.to_pandas(), format="ISO8601", errors="coerce", utc=utc)
    return pa.array(parsed.dt.as_unit("us"))


def _parse_by_formats(texts: Texts, formats: list[str]) -> pa.Array:
    """The first unread value picks a format for all that it fits, until one fits no format."""
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), pa.timestamp("us"))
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
    reader: Callable[..., pa.Array] | None = None
    date_order: str | None = None
    decimal: str | None = None  # of amounts

    @property
    def is_whole(self) -> bool:
        return self.reader in (read_integers, read_whole_amounts)

    def read(self, texts: Texts, options: ReadOptions) -> pa.Array:
        choices = filter(None, (self.date_order, self.decimal))
        return self.reader(texts, options, *choices) if self.reader else texts


TEXT = Reading(Kind.TEXT)
INTEGERS = Reading(Kind.NUMBER, read_integers)
FLOATS = Reading(Kind.NUMBER, read_floats)
PLAIN_DATES = Reading(Kind.DATE, read_dates)
AMOUNTS = {mark: Reading(Kind.NUMBER, read_amounts, decimal=mark) for mark in ".,"}


def decimal_marks(options: ReadOptions) -> list[str]:
    """The decimal marks that an amount may have. The first is that of plain numbers."""
    if options.decimal:
        return [options.decimal]
    return [mark for mark in AMOUNTS if mark != options.thousands]


def readings_for(expected: Kind | None, options: ReadOptions) -> list[Reading]:
    """The readings to try, in order of preference."""
    orders = [options.date_order] if options.date_order else list(_ORDERED_DAYS)
    readings = [
        INTEGERS,
        FLOATS,
        Reading(Kind.BOOLEAN, read_booleans),
        PLAIN_DATES,
        Reading(Kind.ZONED_DATE, read_zoned_dates),
        Reading(Kind.TIME_OF_DAY, read_times),
        Reading(Kind.DURATION, read_durations),
        *(Reading(Kind.DATE, read_dates, order) for order in orders),
        *(
            Reading(Kind.NUMBER, reader, decimal=mark)
            for mark in decimal_marks(options)
            for reader in (read_whole_amounts, read_amounts)
        ),
    ]
    if expected is None:
        return readings
    return [
        one
        for one in (*readings, Reading(Kind.NUMBER, read_booleans_as_numbers))
        if one.kind.fits(expected)
    ]

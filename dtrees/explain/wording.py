"""Values and conditions in the user's own terms."""

import datetime
import math
from functools import partial

import pandas as pd

from dtrees.table.columns import Kind
from dtrees.table.levels import Levels
from dtrees.table.schema import Schema

IS_MISSING, ANY_OTHER = "is missing", "(any other)"
_EPOCH = datetime.datetime(1970, 1, 1)


def one_line(text: object, width: int | None = None) -> str:
    """The text with control characters escaped, and its middle cut out if it is too long."""
    plain = "".join(one if one.isprintable() else repr(one)[1:-1] for one in str(text))
    if width is None or len(plain) <= width:
        return plain
    return plain[: width - 1 - width // 3] + "\N{HORIZONTAL ELLIPSIS}" + plain[-(width // 3) :]


def as_typed(number: float, kind: int) -> object:
    """Turn an encoded number back into the type of value that its column held, such as a date."""
    if not math.isfinite(number):
        return number
    if kind in (Kind.DATE, Kind.ZONED_DATE):
        date = pd.Timestamp(_EPOCH + datetime.timedelta(seconds=number))
        return date.tz_localize("UTC") if kind == Kind.ZONED_DATE else date
    if kind == Kind.TIME_OF_DAY:
        return (_EPOCH + datetime.timedelta(seconds=number)).time()
    if kind == Kind.BOOLEAN:
        return bool(number)
    return pd.Timedelta(datetime.timedelta(seconds=number)) if kind == Kind.DURATION else number


def names_by_code(levels: Levels, kind: int) -> dict[int, list[str]]:
    by_code, is_plain = dict[int, list[str]](), kind in (Kind.TEXT, Kind.NUMBER)
    for name, code in levels.codes.items():
        by_code.setdefault(code, []).append(name if is_plain else _written(float(name), kind))
    if rare_code := levels.rare_code:
        by_code[rare_code] = [ANY_OTHER]  # a stored model lacks their names
    unnamed = range(1, levels.n_codes if levels.n_unnamed else 0)
    return {code: [ANY_OTHER] for code in unnamed} | by_code


def range_condition(schema: Schema, column: int, codes: range) -> str:
    """What follows the name of a numeric column, for the rows that have these codes."""
    edges, kind = schema.edges_of(column), schema.kinds[column]
    if not 0 < len(codes) <= len(edges):
        return "is present" if codes else IS_MISSING
    if kind == Kind.BOOLEAN:
        return f"is {codes.start > 1}"
    bounds = {">": codes.start - 2, "<=": codes.stop - 2}
    shown = partial(schema.rounded_edge, column) if kind == Kind.NUMBER else edges.item
    return " and ".join(
        f"{sign} {_written(shown(place), kind)}"
        for sign, place in bounds.items()
        if 0 <= place < len(edges)
    )


def level_conditions(branches: list[list[str]], most: int | None, is_whole: bool) -> list[str]:
    """A condition for each branch, from the names of its levels.

    If two branches hold all the levels (`is_whole`), one is written as "not" the other: the one
    that mixes rare levels with others, or else the longer.
    """
    sizes = [math.inf if ANY_OTHER in names and names[1:] else len(names) for names in branches]
    branches = [list(dict.fromkeys(names)) for names in branches]
    conditions = [_among(names, most) for names in branches]
    if is_whole and len(branches) == 2 and max(sizes) > 1:
        named = int(sizes[1] < sizes[0])
        conditions[1 - named] = _among(branches[named], most, is_negated=True)
    return conditions


def _among(names: list[str], most: int | None, is_negated: bool = False) -> str:
    if not names:
        return "is present" if is_negated else IS_MISSING
    listed = ", ".join(one_line(name, most and 20) for name in names[:most])
    if most and len(names) > most:
        listed += f", {len(names) - most:,} more"
    negation = "not " * is_negated
    return f"{negation}in {{{listed}}}" if len(names) > 1 else f"is {negation}{listed}"


def _written(number: float, kind: int) -> str:
    text = str(as_typed(number, kind))
    if kind in (Kind.DATE, Kind.DURATION):
        return text.removesuffix(" 00:00:00")
    return text.removesuffix(".0")

"""Values and conditions in the user's own terms."""

import datetime
import math

import numpy as np
import pandas as pd

from dtrees.kernels import Array
from dtrees.table.columns import Kind
from dtrees.table.schema import Schema

IS_MISSING = "is missing"
_EPOCH = datetime.datetime(1970, 1, 1)


def one_line(text: object, width: int | None = None) -> str:
    """With line breaks and control characters spelt out, and the middle cut out if it is long."""
    plain = "".join(one if one.isprintable() else repr(one)[1:-1] for one in str(text))
    if width is None or len(plain) <= width:
        return plain
    return plain[: width - 1 - width // 3] + "\N{HORIZONTAL ELLIPSIS}" + plain[-(width // 3) :]


def as_typed(number: float, kind: int) -> object:
    """A number of the encoding, as the kind of value that its column held."""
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


def levels_by_code(schema: Schema, column: int) -> dict[int, list[str]]:
    kind, by_code = schema.kinds[column], dict[int, list[str]]()
    for name, code in schema.levels[column].codes.items():
        is_plain = kind in (Kind.TEXT, Kind.NUMBER)
        by_code.setdefault(code, []).append(name if is_plain else _written(float(name), kind))
    if rare_code := schema.levels[column].rare_code:
        by_code.setdefault(rare_code, []).append("(any other)")
    return by_code


def range_condition(schema: Schema, column: int, codes: range) -> str:
    """What follows the name of a numeric column, for the rows that have these codes."""
    edges, kind = schema.edges_of(column), schema.kinds[column]
    if not 0 < len(codes) <= len(edges):
        return "is present" if codes else IS_MISSING
    if kind == Kind.BOOLEAN:
        return f"is {codes.start > 1}"
    bounds = {">": codes.start - 2, "<=": codes.stop - 2}
    return " and ".join(
        f"{sign} {_written(_rounded(edges, place) if kind == Kind.NUMBER else edges[place], kind)}"
        for sign, place in bounds.items()
        if 0 <= place < len(edges)
    )


def level_conditions(branches: list[list[str]], most: int | None, is_whole: bool) -> list[str]:
    """From the levels of each branch. If two name all there are, the longer is "the rest"."""
    conditions = [_among(names, most) for names in branches]
    if is_whole and len(branches) == 2 and max(map(len, branches)) > 1:
        named = int(len(branches[1]) < len(branches[0]))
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


def _rounded(edges: Array, place: int) -> float:
    """To as few digits as keep an edge far nearer to itself than to its neighbours."""
    edge = float(edges[place])
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.diff(edges[max(0, place - 1) : place + 2])
    tolerance = min([abs(edge) * 1e-4, *(gaps / 1000)])
    shorter = (float(f"{edge:.{digits}g}") for digits in range(1, 18))
    return next((one for one in shorter if abs(one - edge) <= tolerance), edge)


def _written(number: float, kind: int) -> str:
    text = str(as_typed(number, kind))
    if kind in (Kind.DATE, Kind.DURATION):
        return text.removesuffix(" 00:00:00")
    return text.removesuffix(".0")

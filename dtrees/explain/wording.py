"""Values and conditions in the user's own terms."""

import datetime
import math

import numpy as np
import pandas as pd

from dtrees.kernels import Array
from dtrees.table.columns import Kind
from dtrees.table.schema import Schema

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


def numeric_conditions(schema: Schema, column: int, n_left: int) -> tuple[str, str]:
    """What follows the column's name on each side, if so many of its codes go left."""
    edges, kind = schema.edges_of(column), schema.kinds[column]
    if not 0 < n_left <= len(edges):
        return ("is present", "is missing") if n_left else ("is missing", "is present")
    if kind == Kind.BOOLEAN:
        return "is False", "is True"
    edge = _rounded(edges, n_left - 1) if kind == Kind.NUMBER else edges[n_left - 1]
    threshold = _written(edge, kind)
    return f"<= {threshold}", f"> {threshold}"


def level_conditions(left: list[str], right: list[str], most: int | None) -> tuple[str, str]:
    """Names the side with fewer levels, and at most so many of them."""
    if not (left and right):
        return ("is present", "is missing") if left else ("is missing", "is present")
    named = min(left, right, key=len)
    listed = ", ".join(one_line(name, most and 20) for name in named[:most])
    if most and len(named) > most:
        listed += f", {len(named) - most:,} more"
    pair = f"is {listed}", f"is not {listed}"
    if len(named) > 1:
        pair = f"in {{{listed}}}", f"not in {{{listed}}}"
    return pair if named is left else pair[::-1]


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

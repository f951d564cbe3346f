"""A spline's terms in the user's own names and values."""

import numpy as np
import pandas as pd

from dtrees.families.mars.model import Spline
from dtrees.families.mars.terms import FALLING, IS_MISSING, LEVEL, RISING, Factor
from dtrees.table.columns import Kind
from dtrees.table.rounding import rounded
from dtrees.table.schema import Schema

_MOST_LEVELS = 4


def formula(model: Spline) -> pd.DataFrame:
    """A table with a row for each term, or for each class and term if there are over two."""
    digits = iter(model.knot_digits())
    names = [
        " * ".join(_factor_text(model.schema, one, next(digits)) for one in term) or "(intercept)"
        for term in model.terms.each()
    ]
    n_scores = len(model.coefficients)
    frame = pd.DataFrame({"term": names * n_scores, "coefficient": model.coefficients.flatten()})
    if n_scores > 1:
        frame["class"] = model.target.labels.repeat(len(names))
    return frame


def _factor_text(schema: Schema, factor: Factor, digits: int) -> str:
    name, kind = schema.names[factor.column], Kind(schema.kinds[factor.column])
    if factor.kind == IS_MISSING:
        return f"[{name} is missing]"
    if factor.kind == LEVEL:
        return f"[{name} {_level_text(schema, factor.column, int(factor.knot))}]"
    knot = _value_text(rounded(factor.knot, digits) if kind == Kind.NUMBER else factor.knot, kind)
    if factor.kind == FALLING:
        return f"max(0, {knot} - {name})"
    excess = f"{name} + {knot[1:]}" if knot.startswith("-") else f"{name} - {knot}"
    excess = name if knot == "0" else excess
    if factor.kind == RISING:
        return f"max(0, {excess})"
    return name if knot == "0" else f"({excess})"


def _level_text(schema: Schema, column: int, code: int) -> str:
    levels, kind = schema.levels[column], Kind(schema.kinds[column])
    if code == levels.rare_code:
        return "is a rare level"
    names = [name for name, own in levels.codes.items() if own == code]
    if kind == Kind.BOOLEAN:
        names = [str(bool(float(name))) for name in names]
    elif kind not in (Kind.TEXT, Kind.NUMBER):
        names = [_value_text(float(name), kind) for name in names]
    if len(names) > _MOST_LEVELS:
        names[_MOST_LEVELS:] = [f"{len(names) - _MOST_LEVELS:,} more"]
    return f"is {names[0]}" if len(names) == 1 else f"in {{{', '.join(names)}}}"


def _value_text(number: float, kind: Kind) -> str:
    if kind in (Kind.NUMBER, Kind.BOOLEAN):
        return repr(number).removesuffix(".0")
    micros = round(number * 1e6)  # nanoseconds would span only six centuries
    if kind == Kind.DURATION:
        return str(pd.Timedelta(np.timedelta64(micros, "us"))).removesuffix(" 00:00:00")
    moment = pd.Timestamp(np.datetime64(micros, "us"))
    if kind == Kind.TIME_OF_DAY:
        return str(moment.time())
    return str(moment).removesuffix(" 00:00:00") + " UTC" * (kind == Kind.ZONED_DATE)

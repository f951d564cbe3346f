"""A spline's terms as the formulas of an export."""

import functools
import operator

from dtrees.families.mars.terms import FALLING, IS_MISSING, LARGEST, LEVEL, RISING, Factor, Term
from dtrees.model.formulas import Features, Value
from dtrees.table.schema import Schema


def exported_term(term: Term, features: Features, schema: Schema) -> Value:
    if not term:  # a 1 for each row
        return (first := features(0)).writer.select([(first > 0, 1)], 1)
    factors = (_factor(factor, features(factor.column), schema) for factor in term)
    return functools.reduce(operator.mul, factors).shared()


def _factor(factor: Factor, value: Value, schema: Schema) -> Value:
    select, knot = value.writer.select, factor.knot
    is_known = value.then("abs") <= LARGEST
    if levels := schema.levels.get(
        factor.column
    ):  # as for trees, a number that is no code is missing
        is_known = (value - levels.n_codes / 2).then("abs") <= levels.n_codes / 2 - 1
    if factor.kind == IS_MISSING:
        return select([(is_known, 0)], 1)
    if factor.kind == LEVEL:
        return select([(value.then("=", knot), 1)], 0)
    excess = knot - value if factor.kind == FALLING else value - knot
    return select(
        [(is_known, excess.then("max", 0) if factor.kind in (RISING, FALLING) else excess)], 0
    )

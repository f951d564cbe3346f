"""The terms of a spline: products of hinges and indicators, on the values of a row."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, kernel

# x - knot, max(0, x - knot), max(0, knot - x), whether x is the level `knot`, whether x is missing.
# All but the last are 0 on a missing value. Saved models hold these numbers.
LINEAR, RISING, FALLING, LEVEL, IS_MISSING = KINDS = range(5)
LARGEST = 1e100  # anything further from 0 counts as missing, so that squares stay finite


class Factor(NamedTuple):
    column: int
    kind: int
    knot: float


Term = tuple[Factor, ...]  # the intercept has none


class Terms(NamedTuple):
    """The factors of some terms, end to end."""

    starts: Array  # for each term, and one more
    columns: Array
    kinds: Array
    knots: Array

    @staticmethod
    def of(terms: Sequence[Term]) -> "Terms":
        factors = [factor for term in terms for factor in term]
        return Terms(
            np.cumsum([0, *map(len, terms)], dtype=np.int64),
            np.array([factor.column for factor in factors], np.int64),
            np.array([factor.kind for factor in factors], np.int64),
            np.array([factor.knot for factor in factors], np.float64),
        )

    @property
    def n_terms(self) -> int:
        return len(self.starts) - 1

    def each(self) -> list[Term]:
        factors = list(map(Factor, self.columns.tolist(), self.kinds.tolist(), self.knots.tolist()))
        return [tuple(factors[start:stop]) for start, stop in itertools.pairwise(self.starts)]


@kernel
def fill_terms(terms: Terms, scales: Array, values: Array, results: Array) -> None:
    """Write each term times its scale to `results[term, row]`."""
    for term in range(len(scales)):
        own = results[term]
        for row in range(len(values)):
            own[at(row)] = scales[term]
        for place in range(terms.starts[term], terms.starts[term + 1]):
            column, kind, knot = terms.columns[place], terms.kinds[place], terms.knots[place]
            for row in range(len(values)):
                own[at(row)] *= _factor(kind, knot, values[at(row), at(column)])


@kernel
def add_combinations(coefficients: Array, terms: Array, sums: Array) -> None:
    """Add [score, term] times [term, row] to [score, row], one term after the other."""
    for score in range(len(coefficients)):
        for term in range(len(terms)):
            coefficient, own, total = coefficients[score, term], terms[term], sums[score]
            for row in range(len(total)):
                total[at(row)] += coefficient * own[at(row)]


@helper
def is_known(value: float) -> bool:
    return abs(value) <= LARGEST


@helper
def _factor(kind: int, knot: float, value: float) -> float:
    if not is_known(value):
        return 1.0 * (kind == IS_MISSING)
    if kind == RISING:
        return max(value - knot, 0.0)
    if kind == FALLING:
        return max(knot - value, 0.0)
    return value - knot if kind == LINEAR else 1.0 * ((kind == LEVEL) & (value == knot))

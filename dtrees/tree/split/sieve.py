"""A cheap test that passes every cut which could be the best, and few others.

It drops the last bits of the sums, so that they convert to floats quickly, and divides nothing.
Its margins cover those bits and all rounding, so the same split is found as without it.
"""

from typing import NamedTuple

from dtrees.kernels import helper
from dtrees.kernels.vectors import SMALL, Vector, lane_bits, small_to_float, where
from dtrees.tree.rules import Rules

_DROPPED_BITS, _UNIT = 11, 2.0**11
_BIAS = 2**62  # makes any sum of targets positive
_SLACK = 2.0**-10  # (c + e) ** 2 is at most c ** 2 * (1 + slack) + e ** 2 * (1 + 1 / slack)


class Sieve(NamedTuple):
    """A node's sums, in the coarse unit."""

    total: float
    weight: float  # of both sides with their l2, rounded down
    l2: float
    lightest: float  # of a side, with its l2
    margin: float  # on the square of a contrast


@helper
def sieve_for(total: int, weight: int, rules: Rules) -> Sieve:
    l2 = rules.l2 / _UNIT
    both = weight / _UNIT + 2 * l2
    error = 16 * (SMALL + both)
    lightest = (rules.min_leaf_weight / _UNIT + l2) - both / SMALL * 8 - 8
    return Sieve(
        total / _UNIT, both * (1 - 4 / SMALL) - 2, l2, lightest, 2 * error * error / _SLACK
    )


@helper
def bar_for(score: float) -> float:
    return max(score, 0.0) * ((1 - 2 * _SLACK) / _UNIT / _UNIT)


@helper
def may_reach(bar: float, weights: Vector, target_sums: Vector, sieve: Sieve) -> bool:
    """Whether any lane's cut, with these sums on its left, may score as much as the bar's."""
    left, left_sum = _coarse(weights) + sieve.l2, _coarse(target_sums + _BIAS) - _BIAS / _UNIT
    right = sieve.weight - left
    contrast = left_sum * sieve.weight - left * sieve.total
    is_high = contrast * contrast + sieve.margin >= bar * (left * right)
    return lane_bits(is_high & (where(left > right, right, left) >= sieve.lightest)) != 0


@helper
def _coarse(sums: Vector) -> Vector:
    return small_to_float((sums >> _DROPPED_BITS) & (SMALL - 1))

"""The best cuts so far, scored in float32. A vector has two cuts for each of `LANES` candidates."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import helper, int64
from dtrees.kernels.intrinsics import lowest_bit
from dtrees.kernels.lanes import as_float32, halves
from dtrees.kernels.vectors import Vector, lane_bits, lane_of, largest, spread, where
from dtrees.tree.split.criteria import score_float_means

NO_CUT = -1.0
MISSING_RIGHT = 256  # added to the place of a cut that sends missing values right


class Cuts(NamedTuple):
    score: Vector
    place: Vector  # the last bin or code on the left
    left_weight: Vector


class Cut(NamedTuple):
    score: float
    lane: int
    last_left: int
    missing_right: int
    left_weight: int


@helper
def no_cut() -> Cut:
    return Cut(NO_CUT, int64(0), int64(0), int64(0), int64(0))


@helper
def no_cuts() -> Cuts:
    return Cuts(spread(np.float32(NO_CUT)), spread(np.int32(0)), spread(np.int32(0)))


@helper
def score_cuts(left_weight: Vector, left_sum: Vector, weight: int, total: int) -> Vector:
    """A cut with an empty side scores NaN, which never wins."""
    sums = as_float32(left_sum), as_float32(total - left_sum)
    weights = as_float32(left_weight), as_float32(weight - left_weight)
    return score_float_means(sums[0], sums[1], weights[0], weights[1])


@helper
def replace_cuts(best: Cuts, wins: Vector, other: Cuts) -> Cuts:
    return Cuts(
        where(wins, other.score, best.score),
        where(wins, other.place, best.place),
        where(wins, other.left_weight, best.left_weight),
    )


@helper
def better_cuts(best: Cuts, other: Cuts) -> Cuts:
    """Of equal scores the lowest place wins, in whatever order they come."""
    is_lower = (other.score == best.score) & (best.place > other.place)
    return replace_cuts(best, (other.score > best.score) | is_lower, other)


@helper
def best_cut(cuts: Cuts, missing_lanes: int, weight: int) -> Cut:
    """The first lane's of the best. If it has no missing values, they go to the heavier side."""
    scores, places, weights = halves(cuts.score), halves(cuts.place), halves(cuts.left_weight)
    best = better_cuts(
        Cuts(scores[0], places[0], weights[0]), Cuts(scores[1], places[1], weights[1])
    )
    score = largest(best.score)
    lane = lowest_bit(lane_bits(best.score == score))
    place, left_weight = int64(lane_of(best.place, lane)), int64(lane_of(best.left_weight, lane))
    is_right_heavier = ~(missing_lanes >> lane) & (weight > 2 * left_weight)
    missing_right = (place >= MISSING_RIGHT) | is_right_heavier
    return Cut(np.float64(score), lane, place & (MISSING_RIGHT - 1), missing_right, left_weight)


@helper
def with_last_left(cut: Cut, code: int) -> Cut:
    return Cut(cut.score, cut.lane, code, cut.missing_right, cut.left_weight)

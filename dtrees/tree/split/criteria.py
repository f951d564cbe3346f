"""The gain of a cut: the fall in impurity times the node's weight, for eight cuts at once.

A criterion reads one of two kinds of sums: each class's weight, or the weight and the target sum.
"""

import math

from dtrees.kernels import Array, generic, helper, plain_helper
from dtrees.kernels.portable_math import LN_2, log2
from dtrees.kernels.vectors import LANES, Vector, lane_of, load, spread, to_float, where
from dtrees.tree.rules import Rules

# Checkpoints are named by these numbers, so they never change.
GINI, ENTROPY, MISCLASSIFICATION, SQUARED_ERROR, POISSON = range(5)
MULTI_SQUARED_ERROR, MULTI_ENTROPY, MULTI_POISSON = range(5, 8)  # see `split/multi_output.py`
_BY_CLASS = 1 << GINI | 1 << ENTROPY | 1 << MISCLASSIFICATION


@plain_helper
def by_class(rules: Rules) -> bool:
    return (_BY_CLASS >> rules.criterion) & 1 == 1


@plain_helper
def count_pure(rules: Rules) -> int:
    """How many leaf outputs stand for a pure class, and so need no row of values."""
    return rules.n_sums if by_class(rules) else 0


def count_values(rules: Rules) -> int:
    """The width of a leaf's row of values."""
    return max(count_pure(rules), 1) if rules.multi_output is None else rules.n_sums - 1


@plain_helper
def count_weights(n_sums: int, rules: Rules) -> int:
    """How many of the sums, from the first, add up to the weight."""
    return n_sums if by_class(rules) else 1


@helper
def compares_means(n_sums: int, rules: Rules) -> bool:
    """Gini between two classes is twice the squared error of a target of 0 and 1."""
    return rules.criterion == SQUARED_ERROR or (n_sums == 2 and rules.criterion == GINI)


@helper
def score_means(
    target_sum: Vector, total: int, left_weight: Vector, right_weight: Vector
) -> Vector:
    sums = to_float(target_sum), to_float(total - target_sum)
    return score_float_means(sums[0], sums[1], left_weight, right_weight)


@helper
def score_float_means(
    left_sum: Vector, right_sum: Vector, left_weight: Vector, right_weight: Vector
) -> Vector:
    # The squared error falls by wl wr / w * (sl / wl - sr / wr) ** 2. Unlike the difference of the
    # sums of squares, this does not cancel. The score leaves out the w, which all cuts share.
    contrast = left_sum * right_weight - right_sum * left_weight
    return contrast * contrast / (left_weight * right_weight)


@helper
def less_l1(target_sums: Vector, l1: float) -> Vector:
    below = where(target_sums >= -l1, spread(0.0), target_sums + l1)
    return where(target_sums > l1, target_sums - l1, below)


@helper
def score_with_l1(
    target_sum: Vector, total: int, left_weight: Vector, right_weight: Vector, l1: float
) -> Vector:
    """As `score_means`, but the sides' sums no longer add up to the node's."""
    left, right = less_l1(to_float(target_sum), l1), less_l1(to_float(total - target_sum), l1)
    both = left + right
    contrast, whole = left * right_weight - right * left_weight, less_l1(spread(float(total)), l1)
    return contrast * contrast / (left_weight * right_weight) + (both - whole) * (both + whole)


@generic
def score_sums(
    running: Array,
    totals: Array,
    left_weight: Vector,
    right_weight: Vector,
    weight: int,
    rules: Rules,
) -> Vector:
    """The gain, from the sums on the left, `running`, and in the node, `totals`."""
    criterion = rules.criterion
    if criterion == ENTROPY:
        return _children_entropy_score(running, totals, left_weight, right_weight)
    if criterion == POISSON:
        return score_poisson(load(running, LANES), totals[1], left_weight, right_weight, weight)
    squares = spread(0.0)
    for slot in range(len(totals)):
        left = load(running, slot * LANES)
        contrast = to_float(left) * right_weight - to_float(totals[slot] - left) * left_weight
        squares += contrast * contrast
    gini = squares / (left_weight * right_weight * weight)
    if criterion == GINI:
        return gini
    # Most cuts leave the majority as it is. A fraction of Gini breaks those ties, where taking
    # the first cut would peel off one code at a time.
    return to_float(_majority_gain(running, totals)) + gini / (2.0 * weight)


@helper
def gain_of(score: float, totals: Array, weight: int, rules: Rules) -> float:
    if score == -math.inf:
        return score
    if compares_means(len(totals), rules):
        return score / weight * (2 if by_class(rules) else 1)
    if rules.criterion == MISCLASSIFICATION:
        return float(math.floor(score))
    if rules.criterion == ENTROPY:
        return max(0.0, score + _entropy(totals, weight))
    if rules.criterion == POISSON:  # in the square of the targets' unit, like the squared error
        return score * rules.scale
    return score


@helper
def score_poisson(left_sum: Vector, total: int, left: Vector, right: Vector, weight: int) -> Vector:
    """The rise in half the Poisson deviance if both sides took the node's mean."""
    on_left, on_right, mean = to_float(left_sum), to_float(total - left_sum), total / weight
    score = left * _deviance(on_left / left / mean) + right * _deviance(on_right / right / mean)
    # A mean of 0 would make any later count impossible.
    return where((on_left > 0.0) & (on_right > 0.0), score * mean, -math.inf)


@helper
def _deviance(ratio: Vector) -> Vector:
    """r log r - r + 1. Near 1, where those terms cancel, it is taken from its series."""
    excess = ratio - 1.0
    series = excess * excess * (1 / 2 - excess * (1 / 6 - excess * (1 / 12 - excess / 20)))
    return where(excess * excess > 1e-6, ratio * log2(ratio) * LN_2 - excess, series)


@helper
def times_log(weights: Vector) -> Vector:
    return weights * log2(where(weights > 1.0, weights, 1.0))


@helper
def _children_entropy_score(running: Array, totals: Array, left: Vector, right: Vector) -> Vector:
    """Minus the children's weighted entropy, which for each is w log w - sum(c log c)."""
    score = 0.0 - (times_log(left) + times_log(right))
    for slot in range(len(totals)):
        on_left = load(running, slot * LANES)
        score += times_log(to_float(on_left)) + times_log(to_float(totals[slot] - on_left))
    return score


@helper
def _entropy(totals: Array, weight: int) -> float:
    entropy = times_log(spread(float(weight)))
    for total in totals:
        entropy -= times_log(spread(float(total)))
    return lane_of(entropy, 0)


@helper
def _majority_gain(running: Array, totals: Array) -> Vector:
    """How much more weight the children's majorities hold than the node's."""
    left_majority = right_majority = spread(0)
    majority = 0
    for slot in range(len(totals)):
        left = load(running, slot * LANES)
        right = totals[slot] - left
        left_majority = where(left > left_majority, left, left_majority)
        right_majority = where(right > right_majority, right, right_majority)
        majority = max(majority, totals[slot])
    return left_majority + right_majority - majority

"""The best split in a histogram.

Of equal scores, the earliest candidate wins; within a column, missing values on the left, and then
the lowest cut.
"""

import math
from typing import NamedTuple

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import lowest_bit, view
from dtrees.kernels.vectors import (
    LANES,
    SMALL,
    Vector,
    lane_bits,
    lane_of,
    largest,
    load,
    small_to_float,
    spread,
    store,
    to_float,
    where,
)
from dtrees.tree.nodes import MISSING, split_node
from dtrees.tree.rules import Rules, weighted_target
from dtrees.tree.split.criteria import (
    by_class,
    compares_means,
    count_weights,
    score_float_means,
    score_means,
    score_sums,
    score_with_l1,
)
from dtrees.tree.split.histogram import Histogram, Shape, code_of_bin, note_codes
from dtrees.tree.split.monotonic import keeps_order, note_directions, values_of
from dtrees.tree.split.sieve import bar_for, may_reach, sieve_for

NO_SCORE = -math.inf


class Split(NamedTuple):
    score: float
    node: int


class _Cuts(NamedTuple):
    """The best cut so far in each lane."""

    score: Vector
    last_left_bin: Vector
    left_weight: Vector


@helper
def better_split(
    best: Split,
    histogram: Histogram,
    shape: Shape,
    columns: Array,
    n_rows: int,
    weight: int,
    rules: Rules,
) -> Split:
    """The best split on these columns if it beats `best`, else `best`."""
    note_directions(histogram, columns, rules)
    has_missing = bin_weights(histogram, shape, MISSING, rules) > 0
    cuts = _Cuts(spread(NO_SCORE), spread(0), spread(0))
    scores_with_missing_left = cuts.score
    # A scan that skips the missing bin leaves its rows on the right.
    for first_bin in range(2 if lane_bits(has_missing) else 1):
        if _is_plain(shape, rules) and rules.l2 > 0:
            cuts = _scan_sifting(cuts, best.score, histogram, shape, first_bin, weight, rules)
        elif _is_plain(shape, rules):
            cuts = _scan_means(cuts, histogram, shape, first_bin, weight, rules)
        else:
            cuts = _scan(cuts, histogram, shape, first_bin, n_rows, weight, rules)
        if first_bin == MISSING:
            scores_with_missing_left = cuts.score
    score = largest(cuts.score)
    if score <= best.score:
        return best

    lane = lowest_bit(lane_bits(cuts.score == score))
    if lane_of(has_missing, lane):
        missing_right = score > lane_of(scores_with_missing_left, lane)
    else:
        missing_right = lane_of(cuts.left_weight, lane) < weight - lane_of(cuts.left_weight, lane)
    cut = _midpoint_cut(histogram, shape, lane_of(cuts.last_left_bin, lane), lane, rules)
    return Split(score, split_node(int64(columns[at(lane)]), cut, int64(missing_right)))


@helper
def split_two_rows(samples: Array, column: int, histogram: Histogram, rules: Rules) -> Split:
    """What `better_split` would find, from the codes alone. For a score that compares means."""
    first, second = int64(histogram.row_codes[0]), int64(histogram.row_codes[LANES])
    is_swapped = first > second
    left, right = samples[at(is_swapped)], samples[at(not is_swapped)]
    if min(left.weight, right.weight) < rules.min_leaf_weight:
        return Split(NO_SCORE, int64(0))
    target_sum = weighted_target(left.target, left.weight, rules)
    if by_class(rules):
        target_sum = left.weight * (left.target > right.target)
    weights = spread(float(left.weight)), spread(float(right.weight))
    score = lane_of(score_means(spread(target_sum), histogram.totals[1], *weights), 0)
    if min(first, second) == MISSING:
        return Split(score, split_node(column, int64(MISSING), int64(0)))
    middle, right_is_heavier = (first + second - 1) >> 1, int64(left.weight < right.weight)
    return Split(score, split_node(column, middle, right_is_heavier))


@helper
def bin_weights(histogram: Histogram, shape: Shape, bin_: int, rules: Rules) -> Vector:
    weights = spread(0)
    for slot in range(count_weights(shape.n_sums, rules)):
        weights += load(histogram.cells, bin_ * shape.stride + slot * LANES)
    return weights


@helper
def _midpoint_cut(
    histogram: Histogram, shape: Shape, last_left_bin: int, lane: int, rules: Rules
) -> int:
    """The code halfway from the left side's last to the right side's first."""
    note_codes(histogram, shape, lane)
    last_left = code_of_bin(histogram, shape, last_left_bin, lane)
    if last_left != MISSING:
        for bin_ in range(last_left_bin + 1, shape.n_bins):
            if lane_of(bin_weights(histogram, shape, bin_, rules) > 0, lane):
                return (last_left + code_of_bin(histogram, shape, bin_, lane) - 1) >> 1
    return last_left


@helper
def _scan(
    best: _Cuts,
    histogram: Histogram,
    shape: Shape,
    first_bin: int,
    n_rows: int,
    total_weight: int,
    rules: Rules,
) -> _Cuts:
    """Move the bins to the left side one by one, and score each cut on the way."""
    cells, running = histogram.cells, histogram.running
    totals = view(histogram.totals, 0, shape.n_sums)
    by_means = compares_means(shape.n_sums, rules)
    if not by_means:
        for slot in range(shape.n_sums):
            store(running, slot * LANES, 0)
    weight = target_sum = rows = spread(0)
    for bin_ in range(first_bin, shape.n_bins - 1):
        cell = bin_ * shape.stride
        if by_means:
            second = load(cells, cell + LANES)
            added = load(cells, cell) + second if by_class(rules) else load(cells, cell)
            target_sum += second
        else:
            added = spread(0)
            for slot in range(shape.n_sums):
                in_bin = load(cells, cell + slot * LANES)
                store(running, slot * LANES, load(running, slot * LANES) + in_bin)
                added += in_bin
            added = added if by_class(rules) else load(cells, cell)
        if shape.bins_are_codes and not lane_bits(added > 0):
            continue

        weight += added
        rest = total_weight - weight
        left, right = to_float(weight), to_float(rest)
        if not by_means:
            score = score_sums(running, totals, left, right, total_weight, rules)
        elif rules.l1:
            score = score_with_l1(
                target_sum, totals[1], left + rules.l2, right + rules.l2, rules.l1
            )
        else:
            score = score_means(target_sum, totals[1], left + rules.l2, right + rules.l2)

        # Each limit is applied at once, as a mask that outlives a branch is slow to keep.
        score = _if_heavy_enough(score, weight, rest, rules.min_leaf_weight)
        if rules.min_leaf_rows > 1:
            rows += load(cells, cell + shape.stride - LANES)
            score = _if_heavy_enough(score, rows, n_rows - rows, rules.min_leaf_rows)
        if len(rules.directions):
            on_left = target_sum if by_means else load(running, LANES)
            values = values_of(weight, on_left, rules), values_of(rest, totals[1] - on_left, rules)
            score = where(keeps_order(values[0], values[1], bin_, histogram), score, NO_SCORE)
        best = _better_cuts(best, score, bin_, weight)
    return best


@helper
def _is_plain(shape: Shape, rules: Rules) -> bool:
    is_unlimited = (rules.min_leaf_rows == 1) & (len(rules.directions) == 0) & (rules.l1 == 0)
    return compares_means(shape.n_sums, rules) & is_unlimited


@outlined
def _scan_means(
    best: _Cuts, histogram: Histogram, shape: Shape, first_bin: int, total_weight: int, rules: Rules
) -> _Cuts:
    """A faster `_scan` for the usual rules, in about half the instructions."""
    cells, total, weight, target_sum = histogram.cells, histogram.totals[1], spread(0), spread(0)
    is_light = total_weight < SMALL
    for bin_ in range(first_bin, shape.n_bins - 1):
        added, second = load(cells, bin_ * shape.stride), load(cells, bin_ * shape.stride + LANES)
        added = added + second if by_class(rules) else added
        if shape.bins_are_codes and not lane_bits(added > 0):
            continue
        weight, target_sum = weight + added, target_sum + second
        if is_light:
            left = small_to_float(weight)
            right = float(total_weight) - left
        else:
            left, right = to_float(weight), to_float(total_weight - weight)
        if is_light & by_class(rules):
            left_sum = small_to_float(target_sum)
            right_sum = float(total) - left_sum
        else:
            left_sum, right_sum = to_float(target_sum), to_float(total - target_sum)
        score = score_float_means(left_sum, right_sum, left + rules.l2, right + rules.l2)
        score = _if_heavy_enough(score, weight, total_weight - weight, rules.min_leaf_weight)
        best = _better_cuts(best, score, bin_, weight)
    return best


@outlined
def _scan_sifting(
    best: _Cuts,
    to_beat: float,
    histogram: Histogram,
    shape: Shape,
    first_bin: int,
    total_weight: int,
    rules: Rules,
) -> _Cuts:
    """As `_scan_means`, but it scores only cuts that pass a sieve. It pays for a booster's sums."""
    cells, total, weight, target_sum = histogram.cells, histogram.totals[1], spread(0), spread(0)
    sieve, bar = sieve_for(total, total_weight, rules), bar_for(max(to_beat, largest(best.score)))
    for bin_ in range(first_bin, shape.n_bins - 1):
        weight += load(cells, bin_ * shape.stride)
        target_sum += load(cells, bin_ * shape.stride + LANES)
        if may_reach(bar, weight, target_sum, sieve):
            rest = total_weight - weight
            left, right = to_float(weight) + rules.l2, to_float(rest) + rules.l2
            score = score_means(target_sum, total, left, right)
            score = _if_heavy_enough(score, weight, rest, rules.min_leaf_weight)
            best, bar = _better_cuts(best, score, bin_, weight), max(bar, bar_for(largest(score)))
    return best


@helper
def _if_heavy_enough(score: Vector, left: Vector, right: Vector, least: int) -> Vector:
    """The sign bit of either difference says that a side is too light."""
    return where(((left - least) | (right - least)) >= 0, score, NO_SCORE)


@helper
def _better_cuts(best: _Cuts, score: Vector, bin_: int, left_weight: Vector) -> _Cuts:
    wins = score > best.score
    return _Cuts(
        where(wins, score, best.score),
        where(wins, bin_, best.last_left_bin),
        where(wins, left_weight, best.left_weight),
    )

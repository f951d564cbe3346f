"""C4.5 (Quinlan, 1993), with release 8's cuts in numbers (Quinlan, 1996)."""

import math

from dtrees.kernels import Array, at, helper, int64, plain_helper
from dtrees.kernels.portable_math import LN_2, log
from dtrees.tree.classic.bins import add_bin, add_up, clear, cut_after
from dtrees.tree.classic.information import gain_by_level, information, x_log_x
from dtrees.tree.classic.learner import DETAIL, FOLLOWS, MERIT, Bins, Learner, Limits, Work

_TIE = 1e-6  # within which the earlier cut or column wins
_NEARLY_AVERAGE = 1e-3
_SIDE_SHARE, _MOST_NEEDED_ON_A_SIDE = 0.1, 25.0
_LEVELS_PER_ROW_OF_AN_ID = 0.3


@plain_helper
def _assess(bins: Bins, limits: Limits, work: Work) -> tuple[float, float]:
    """The gain ratio and the gain. Missing values add no gain, but are a branch in the ratio."""
    weight = add_up(bins, 0, work.vectors[0])
    missing = bins.weights[0] if bins.n_missing else 0.0
    split_info = x_log_x(weight, work) - x_log_x(missing, work)
    if bins.is_ordered:
        gain, _, left = _best_cut(bins, weight, limits, work)
        if gain <= _TIE:
            return -math.inf, math.nan
        split_info -= x_log_x(left, work) + x_log_x(weight - missing - left, work)
    else:
        n_large = 0
        for place in range(bins.n_missing, len(bins.codes)):
            n_large += bins.weights[place] >= limits.min_leaf
            split_info -= x_log_x(bins.weights[place], work)
        if n_large < 2:
            return -math.inf, math.nan
        gain = gain_by_level(bins, bins.n_missing, work) / weight
    return gain * weight / split_info, gain


@helper
def _best_cut(bins: Bins, weight: float, limits: Limits, work: Work) -> tuple[float, int, float]:
    """The best threshold's gain less its MDL penalty, its last left bin, and its left weight."""
    left, right = work.vectors[0], work.vectors[1]
    known = add_up(bins, bins.n_missing, right)
    least = max(limits.min_leaf, min(_SIDE_SHARE * known / len(left), _MOST_NEEDED_ON_A_SIDE))
    whole, on_left, n_cuts = information(right, known, work), 0.0, 0
    best = 0.0, int64(0), 0.0
    clear(left)
    for place in range(bins.n_missing, len(bins.codes) - 1):
        on_left += bins.weights[at(place)]
        add_bin(bins, place, 1.0, left)
        add_bin(bins, place, -1.0, right)
        if min(on_left, known - on_left) >= least:
            rest = information(left, on_left, work) + information(right, known - on_left, work)
            gain, n_cuts = (whole - rest) / weight, n_cuts + 1
            best = (gain, place, on_left) if gain > best[0] + _TIE else best
    return best[0] - log(max(1.0, n_cuts)) / LN_2 / weight, best[1], best[2]


@plain_helper
def _compare(findings: Array, limits: Limits, work: Work) -> None:
    """Keep the best ratio among columns of at least average gain. The average omits ID columns."""
    n_columns, n_ids, n_counted, total = len(findings), 0, 0, 0.0
    for column in range(n_columns):
        n_ids += _is_like_an_id(column, limits, work)
    for column in range(n_columns):
        counts = n_ids == n_columns or not _is_like_an_id(column, limits, work)
        if counts and findings[column, MERIT] > -math.inf:
            n_counted, total = n_counted + 1, total + findings[column, DETAIL]
    best = 0.0
    for column in range(n_columns):
        ratio, gain = findings[column]
        wins = n_counted > 0 and gain >= total / n_counted - _NEARLY_AVERAGE and ratio > best + _TIE
        best = ratio if wins else best
        findings[column, MERIT], findings[column, DETAIL] = ratio if wins else -math.inf, math.nan


@helper
def _is_like_an_id(column: int, limits: Limits, work: Work) -> bool:
    has_many = work.layout.n_codes[column] - 1 >= _LEVELS_PER_ROW_OF_AN_ID * limits.total_weight
    return has_many and work.layout.level_starts[column] > 0


@plain_helper
def _divide(bins: Bins, limits: Limits, work: Work) -> int:
    if bins.is_ordered:
        weight = add_up(bins, 0, work.vectors[0])
        cut_after(bins, _best_cut(bins, weight, limits, work)[1], work.branches)
    else:
        for place in range(len(bins.codes)):
            work.branches[place] = place - bins.n_missing
    if bins.n_missing:
        work.branches[0] = FOLLOWS
    return 2 if bins.is_ordered else len(bins.codes) - bins.n_missing


C45 = Learner(_assess, _compare, _divide)

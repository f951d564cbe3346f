"""Conditional inference (Hothorn, Hornik and Zeileis, 2006): test each column, then find a cut.

The tests are the quadratic form of Strasser and Weber's permutation statistic, with its limiting
chi-square distribution. Rows with a missing value take no part in that column's test or cut.
"""

import math

import numpy as np

from dtrees.kernels import Array, at, helper, int64, plain_helper
from dtrees.kernels.distributions import from_log, log_chi_square_tail
from dtrees.kernels.intrinsics import lowest_bit
from dtrees.kernels.portable_math import log
from dtrees.tree.classic.bins import add_bin, add_up, clear
from dtrees.tree.classic.contingency import (
    TARGETS,
    add_groups,
    between,
    departure,
    freedom_of_target,
    noise_in,
    squares_about_mean,
)
from dtrees.tree.classic.learner import DETAIL, FOLLOWS, MERIT, Bins, Learner, Limits, Work
from dtrees.tree.split.levels import score_by_principal_axis

_LEAST_SHARE_OF_A_CHILD = 0.01
_MOST_LEVELS_FOR_ALL_SETS = 16
_TIE = 1 + 1e-12  # within which the earlier cut wins


@plain_helper
def _assess(bins: Bins, limits: Limits, work: Work) -> tuple[float, float]:
    known, totals = work.order[: _list_known(bins, work)], work.vectors[0]
    weight = add_groups(bins, known, totals)
    freedom = freedom_of_target(totals, bins.by_class)
    spread = weight if bins.by_class else squares_about_mean(totals)
    if len(known) < 2 or freedom < 1 or not (bins.by_class or spread > noise_in(totals)):
        return -math.inf, math.nan
    if bins.is_ordered:
        explained = _along_values(bins, totals, weight, limits, work)
    else:
        explained, freedom = between(bins, known, totals, weight), freedom * (len(known) - 1)
    log_p = log_chi_square_tail((weight - 1) * explained / spread, freedom)
    return -log_p, log_p


@helper
def _list_known(bins: Bins, work: Work) -> int:
    """List all bins but the missing one in `work.order`, and return their count."""
    for place in range(bins.n_missing, len(bins.codes)):
        work.order[place - bins.n_missing] = place
    return len(bins.codes) - bins.n_missing


@helper
def _along_values(bins: Bins, totals: Array, weight: float, limits: Limits, work: Work) -> float:
    """The part of the `between` statistic that is linear in the column's values."""
    values, products = limits.bin_values[work.first_cells[bins.column] :], work.vectors[1]
    mean = squares = explained = 0.0
    for place in range(bins.n_missing, len(bins.codes)):
        mean += bins.weights[at(place)] * values[at(bins.codes[at(place)])]
    mean /= weight
    clear(products)
    for place in range(bins.n_missing, len(bins.codes)):
        deviation = values[at(bins.codes[at(place)])] - mean
        squares += bins.weights[at(place)] * deviation * deviation
        add_bin(bins, place, deviation, products)
    if not squares > 0:
        return 0.0
    if not bins.by_class:
        return products[TARGETS] * products[TARGETS] / squares
    for label in range(len(totals)):
        explained += products[label] * products[label] / totals[label] if totals[label] else 0.0
    return explained * weight / squares


@plain_helper
def _compare(findings: Array, limits: Limits, work: Work) -> None:
    """Adjust each p to 1 - (1 - p) ** k for the k testable columns, and drop those over alpha."""
    k = 0
    for column in range(len(findings)):
        k += findings[column, MERIT] > -math.inf
    for column in range(len(findings)):
        if findings[column, MERIT] == -math.inf:
            continue
        p = from_log(findings[column, DETAIL])
        if k * p < 1e-5:
            findings[column, DETAIL] += log(k * (1 - (k - 1) * p / 2))
        else:
            findings[column, DETAIL] = log(1 - from_log(k * log(max(1 - p, 1e-300))))
        if findings[column, DETAIL] > limits.log_alpha:
            findings[column, MERIT] = -math.inf


@plain_helper
def _divide(bins: Bins, limits: Limits, work: Work) -> int:
    least = _LEAST_SHARE_OF_A_CHILD * add_up(bins, 0, work.vectors[0])
    least, known = max(limits.min_leaf, np.ceil(least)), work.order[: _list_known(bins, work)]
    weight = add_groups(bins, known, work.vectors[0])
    work.branches[0] = FOLLOWS
    if not bins.is_ordered and len(known) <= _MOST_LEVELS_FOR_ALL_SETS:
        return _best_set(bins, known, weight, least, work)
    if not bins.is_ordered:
        _sort_levels(bins, known, weight, work)
    return _best_cut(bins, known, weight, least, work)


@helper
def _score(bins: Bins, side: float, weight: float, least: float, work: Work) -> float:
    """The score of a cut, from one side's sums in `work.vectors[1]` and the totals in `[0]`."""
    if min(side, weight - side) < least:
        return -1.0
    own = departure(work.vectors[1], side, work.vectors[0], weight, bins.by_class)
    return own * weight / (weight - side)


@helper
def _best_cut(bins: Bins, order: Array, weight: float, least: float, work: Work) -> int:
    side, best, n_left = 0.0, -1.0, 0
    clear(work.vectors[1])
    for count in range(1, len(order)):
        side += bins.weights[at(order[count - 1])]
        add_bin(bins, order[count - 1], 1.0, work.vectors[1])
        score = _score(bins, side, weight, least, work)
        if score > max(best * _TIE, best):
            best, n_left = score, count
    for count in range(len(order)):
        work.branches[order[count]] = count >= n_left
    return 2 if n_left else 0


@helper
def _best_set(bins: Bins, levels: Array, weight: float, least: float, work: Work) -> int:
    """Try all subsets in Gray code order, so each step moves one level. The first stays left."""
    side, best, members, best_members = 0.0, -1.0, int64(0), int64(0)
    clear(work.vectors[1])
    for step in range(1, 1 << (len(levels) - 1)):
        moved = lowest_bit(step) + 1
        members ^= 1 << moved
        sign = 1.0 if (members >> moved) & 1 else -1.0
        side += sign * bins.weights[levels[moved]]
        add_bin(bins, levels[moved], sign, work.vectors[1])
        score = _score(bins, side, weight, least, work)
        if score > max(best * _TIE, best):
            best, best_members = score, members
    for place in range(len(levels)):
        work.branches[levels[place]] = (best_members >> place) & 1
    return 2 if best_members else 0


@helper
def _sort_levels(bins: Bins, levels: Array, weight: float, work: Work) -> None:
    """Sort the levels by mean target, or along the first principal axis of their class shares."""
    totals, scores, n_levels = work.vectors[0], work.scores, len(levels)
    deviations, weights = work.shares[:n_levels], bins.weights[bins.n_missing :]
    for place in range(n_levels):
        sums = bins.sums[levels[place]]
        for output in range(len(totals)):
            share = totals[output] / weight
            excess, is_used = sums[output] / weights[place] - share, bins.by_class and share > 0
            deviations[place, output] = excess / math.sqrt(share) if is_used else 0.0
        scores[place] = 0.0 if bins.by_class else sums[TARGETS] / weights[place]
    if bins.by_class:
        score_by_principal_axis(deviations, weights, work.vectors[2], scores)
    for place in range(1, n_levels):
        while place and scores[place] < scores[place - 1]:
            scores[place], scores[place - 1] = scores[place - 1], scores[place]
            levels[place], levels[place - 1] = levels[place - 1], levels[place]
            place -= 1


CONDITIONAL = Learner(_assess, _compare, _divide)

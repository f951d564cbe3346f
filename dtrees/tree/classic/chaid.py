"""CHAID (Kass, 1980): merge the levels that do not differ, and split on the least adjusted p.

A group of levels is identified by the index of one of its bins, which holds the sums of them all.
"""

import math

from dtrees.kernels import Array, at, helper, int64, plain_helper
from dtrees.kernels.distributions import log_chi_square_tail, log_choices, log_f_tail, log_of_sum
from dtrees.kernels.portable_math import log
from dtrees.tree.classic.bins import add_bin
from dtrees.tree.classic.contingency import (
    add_groups,
    between,
    freedom_of_target,
    noise_in,
    squares_about_mean,
)
from dtrees.tree.classic.learner import DETAIL, MERIT, Bins, Learner, Limits, Work

_ANY = -1


@plain_helper
def _assess(bins: Bins, limits: Limits, work: Work) -> tuple[float, float]:
    n_groups = _merge(bins, limits, work)
    if n_groups < 2:
        return -math.inf, math.nan
    log_p = _log_p(bins, work.order[:n_groups], work) + _log_ways(bins, n_groups, work.scores)
    return -log_p, min(log_p, 0.0)


@plain_helper
def _compare(findings: Array, limits: Limits, work: Work) -> None:
    for column in range(len(findings)):
        if not findings[column, DETAIL] <= limits.log_alpha:
            findings[column, MERIT] = -math.inf


@plain_helper
def _divide(bins: Bins, limits: Limits, work: Work) -> int:
    n_groups = _merge(bins, limits, work)
    for branch in range(n_groups):
        work.scores[work.order[branch]] = branch
    for place in range(len(bins.codes)):
        work.branches[place] = int(work.scores[work.branches[place]])
    return n_groups


@helper
def _merge(bins: Bins, limits: Limits, work: Work) -> int:
    """Merge the bins into groups, and return how many there are.

    The groups are listed in `work.order`, and each bin's group is in `work.branches`.
    """
    n_groups = n_bins = len(bins.codes)
    for place in range(n_bins):
        work.order[place] = work.branches[place] = place
    for place in range(n_bins * n_bins):
        work.pairs[place] = math.nan
    merges_small = False  # once all groups differ, those that are too small join their nearest
    while n_groups > 1:
        groups = work.order[:n_groups]
        small = _smallest(bins, groups) if merges_small else int64(_ANY)
        if merges_small and bins.weights[groups[small]] >= limits.min_leaf:
            break
        first, second, log_p = _least_different(bins, groups, small, work)
        if not merges_small and (n_groups == 2 or log_p <= limits.log_alpha_merge):
            merges_small = True
            continue
        # Missing values that join a range take its place in the order.
        kept, dropped = (second, first) if _is_floating(bins, groups[first]) else (first, second)
        _join(bins, groups[kept], groups[dropped], work)
        n_groups -= 1
        for place in range(dropped, n_groups):
            groups[place] = groups[place + 1]
    return n_groups


@helper
def _is_floating(bins: Bins, group: int) -> bool:
    """Whether a group is Kass's floating category: the missing values of an ordered column."""
    return bins.is_ordered and group < bins.n_missing


@helper
def _smallest(bins: Bins, groups: Array) -> int:
    smallest = int64(0)
    for place in range(len(groups)):
        if bins.weights[groups[place]] < bins.weights[groups[smallest]]:
            smallest = place
    return smallest


@helper
def _least_different(bins: Bins, groups: Array, member: int, work: Work) -> tuple[int, int, float]:
    """The mergeable pair of groups of highest p that includes `member`, and its log p."""
    n_bins, best = len(bins.codes), (int64(0), int64(1), -math.inf)
    pair = work.order[n_bins : n_bins + 2]
    for first in range(len(groups) - 1):
        is_free = not bins.is_ordered or _is_floating(bins, groups[first])
        for second in range(first + 1, len(groups) if is_free else first + 2):
            if member in (_ANY, first, second):
                cell = at(groups[first] * n_bins + groups[second])
                if math.isnan(work.pairs[cell]):
                    pair[0], pair[1] = groups[first], groups[second]
                    work.pairs[cell] = _log_p(bins, pair, work)
                best = (first, second, work.pairs[cell]) if work.pairs[cell] > best[2] else best
    return best


@helper
def _join(bins: Bins, kept: int, dropped: int, work: Work) -> None:
    n_bins = len(bins.codes)
    add_bin(bins, dropped, 1.0, bins.sums[kept])
    bins.weights[kept], bins.weights[dropped] = bins.weights[kept] + bins.weights[dropped], 0
    for place in range(n_bins):
        work.pairs[kept * n_bins + place] = work.pairs[place * n_bins + kept] = math.nan
        if work.branches[place] == dropped:
            work.branches[place] = kept


@helper
def _log_p(bins: Bins, groups: Array, work: Work) -> float:
    """The log p of Pearson's chi-square test, or of the F test of a one-way ANOVA."""
    totals = work.vectors[0]
    weight = add_groups(bins, groups, totals)
    statistic, freedom = between(bins, groups, totals, weight), len(groups) - 1.0
    if bins.by_class:
        return log_chi_square_tail(statistic, freedom * freedom_of_target(totals, True))
    within = max(squares_about_mean(totals) - statistic, noise_in(totals))
    return log_f_tail(statistic, within, freedom, weight - len(groups))


@helper
def _log_ways(bins: Bins, n_groups: int, row: Array) -> float:
    """The log of Bonferroni's multiplier: the number of ways to form this many groups."""
    n, groups = float(len(bins.codes)), float(n_groups)
    if bins.is_ordered and not bins.n_missing:
        return log_choices(n - 1, groups - 1)
    if bins.is_ordered:  # missing values are alone, or with any of the groups
        joined = log(groups) + log_choices(n - 2, groups - 1)
        return log_of_sum(log_choices(n - 2, groups - 2), joined)
    for count in range(n_groups + 1):  # Stirling numbers of the second kind
        row[count] = 0.0 if count == 1 else -math.inf
    for _ in range(len(bins.codes) - 1):
        for count in range(n_groups, 1, -1):
            row[count] = log_of_sum(row[count - 1], log(float(count)) + row[count])
    return row[n_groups]


CHAID = Learner(_assess, _compare, _divide)

"""How far groups of rows differ in their target, for CHAID and conditional inference."""

from dtrees.kernels import Array, at, helper
from dtrees.tree.classic.bins import add_bin, clear
from dtrees.tree.classic.learner import Bins

WEIGHT, TARGETS, SQUARES = range(3)
_ROUNDING = 1e-13  # of the sum of squares, below which a difference is noise


@helper
def add_groups(bins: Bins, groups: Array, totals: Array) -> float:
    """Sum these bins. Returns their weight."""
    weight = 0.0
    clear(totals)
    for place in groups:
        weight += bins.weights[at(place)]
        add_bin(bins, place, 1.0, totals)
    return weight


@helper
def departure(sums: Array, own: float, totals: Array, weight: float, by_class: bool) -> float:
    """A group's part of Pearson's chi-square, or of the sum of squares between the groups."""
    if not by_class:
        difference = sums[TARGETS] / own - totals[TARGETS] / weight
        return own * difference * difference
    total = 0.0
    for label in range(len(totals)):
        if totals[label] > 0:
            expected = own * totals[label] / weight
            total += (sums[label] - expected) * (sums[label] - expected) / expected
    return total


@helper
def between(bins: Bins, groups: Array, totals: Array, weight: float) -> float:
    """Pearson's chi-square of these groups, or the sum of squares between them."""
    total = 0.0
    for place in groups:
        own = bins.weights[at(place)]
        total += departure(bins.sums[at(place)], own, totals, weight, bins.by_class)
    return total if bins.by_class or total > noise_in(totals) else 0.0


@helper
def noise_in(totals: Array) -> float:
    return _ROUNDING * totals[SQUARES]


@helper
def squares_about_mean(totals: Array) -> float:
    return totals[SQUARES] - totals[TARGETS] * totals[TARGETS] / totals[WEIGHT]


@helper
def freedom_of_target(totals: Array, by_class: bool) -> float:
    """The target's degrees of freedom: the classes present less one, or 1 for a number."""
    if not by_class:
        return 1.0
    n_classes = 0
    for total in totals:
        n_classes += total > 0
    return n_classes - 1.0

"""What a node's rows add up to, and whether that allows a split."""

import math
from typing import NamedTuple

from dtrees.kernels import Array, at, generic, helper, int64, view
from dtrees.kernels.vectors import LANES
from dtrees.tree.rules import Rules, weighted_target
from dtrees.tree.split.criteria import by_class
from dtrees.tree.split.histogram import Histogram


class Sums(NamedTuple):
    weight: int
    target_sum: int  # with two classes, the weight of the second


class Summary(NamedTuple):
    """A node's size and purity. Its sums are in the histogram's `totals`."""

    n_rows: int
    weight: int
    n_sums: int
    shared_target: float  # NaN unless all rows agree


@helper
def sum_rows(samples: Array, rules: Rules) -> Sums:
    """The samples' sums, or zeros if there are over two, which `summarise` then counts."""
    weight = target_sum = 0
    for position in range(len(samples) if rules.n_sums <= 2 else 0):
        weight += samples[position].weight
        target_sum += weighted_target(samples[position].target, samples[position].weight, rules)
    return Sums(weight, target_sum)


@helper
def sum_children(samples: Array, n_left: int, parent: Sums, rules: Rules) -> tuple[Sums, Sums]:
    """Sum the smaller child's rows, and get the larger child by subtraction."""
    left_is_larger = 2 * n_left > len(samples)
    n_smaller = min(n_left, len(samples) - n_left)
    smaller = sum_rows(view(samples, n_left * left_is_larger, n_smaller), rules)
    larger = Sums(parent.weight - smaller.weight, parent.target_sum - smaller.target_sum)
    return (larger, smaller) if left_is_larger else (smaller, larger)


@generic
def summarise(
    samples: Array, sums: Sums, class_weights: Array, histogram: Histogram, rules: Rules
) -> Summary:
    """Summarise a node, and set `class_weights` and the histogram's totals."""
    weight, target_sum = sums
    if not by_class(rules):
        histogram.totals[0], histogram.totals[1] = weight, target_sum
        return Summary(len(samples), weight, int64(2), _shared_target(samples))
    if rules.n_sums <= 2:
        class_weights[at(rules.n_sums - 1)] = target_sum
        class_weights[0] = weight - target_sum
    else:
        for label in range(rules.n_sums):
            class_weights[label] = 0
        for position in range(len(samples)):
            class_weights[at(int(samples[position].target))] += samples[position].weight
    return _summarise_classes(len(samples), class_weights, histogram)


@generic
def summarise_statistics(
    statistics: Array, shared_target: float, histogram: Histogram, rules: Rules
) -> Summary:
    """As `summarise`, from a node's sums and then its number of rows."""
    if by_class(rules):
        return _summarise_classes(statistics[-1], statistics[: rules.n_sums], histogram)
    histogram.totals[0], histogram.totals[1] = statistics[0], statistics[1]
    return Summary(statistics[-1], statistics[0], int64(2), shared_target)


@helper
def may_split(summary: Summary, depth: int, rules: Rules) -> bool:
    return (
        math.isnan(summary.shared_target)
        & (depth < rules.max_depth)
        & (summary.n_rows >= max(rules.min_split_rows, 2 * rules.min_leaf_rows))
        & (summary.weight >= 2 * rules.min_leaf_weight)
    )


@helper
def _shared_target(samples: Array) -> float:
    for position in range(1, len(samples)):
        if samples[at(position)].target != samples[0].target:
            return math.nan
    return samples[0].target


@helper
def _summarise_classes(n_rows: int, class_weights: Array, histogram: Histogram) -> Summary:
    """Give a statistic only to the classes that the node holds. Deep nodes hold few."""
    n_present = weight = last_present = 0
    for label in range(len(class_weights)):
        histogram.offsets[label] = n_present * LANES
        histogram.totals[at(n_present)] = class_weights[label]
        weight += class_weights[label]
        n_present += class_weights[label] > 0
        last_present = label if class_weights[label] > 0 else last_present
    return Summary(n_rows, weight, n_present, float(last_present) if n_present == 1 else math.nan)

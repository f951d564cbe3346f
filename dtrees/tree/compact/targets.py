"""The targets that a compact node holds, and the pair of whole numbers that each row adds up.

For a numeric target or two classes, the pair is the row's weight, and that times its place from
the lowest target to the highest. More classes are taken in twos: a row adds its weight as the first
or the second number of its own two.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import helper, int64
from dtrees.kernels.intrinsics import count_bits
from dtrees.kernels.lanes import (
    as_float32,
    as_int32,
    as_uint16,
    count_lane_bits,
    lane_numbers,
    least_of,
    load_lanes,
    most_of,
    store_lanes,
    sum_of,
    union_of,
    zipped,
)
from dtrees.kernels.vectors import LANES, reinterpret, where
from dtrees.tree.compact.rows import Scale, Span
from dtrees.tree.compact.workspace import Compact
from dtrees.tree.rules import Rules
from dtrees.tree.split.criteria import by_class


class Targets(NamedTuple):
    classes: int  # a bit for each class that the node holds, or 0 for a numeric target
    low: np.float32
    extent: np.float32  # from the lowest to the highest


@helper
def find_targets(span: Span, rules: Rules, compact: Compact) -> Targets:
    """Floats that are not negative have the order of their bits."""
    first = lane_numbers() * 0 + compact.targets[span.first]
    low, high, classes = first, first, first * 0
    for position in range(0, span.n_rows, LANES):
        is_in_node = span.n_rows - position > lane_numbers()
        own = where(is_in_node, load_lanes(compact.targets, span.first + position), first)
        if by_class(rules):
            classes |= 1 << own
        else:
            low, high = where(low > own, own, low), where(own > high, own, high)
    if by_class(rules):
        return Targets(int64(np.uint32(union_of(classes))), np.float32(0), np.float32(1))
    lowest = reinterpret(least_of(low))
    return Targets(int64(0), lowest, reinterpret(most_of(high)) - lowest)


@helper
def count_pairs(targets: Targets) -> int:
    return max(1, (count_bits(targets.classes) + 1) >> 1)


@helper
def write_terms(span: Span, targets: Targets, compact: Compact) -> int:
    """Set `terms` and `offsets` for a run of rows. Returns the sum of the second numbers."""
    total, classes = lane_numbers() * 0, targets.classes
    stretch = np.float32(1) / targets.extent
    for position in range(0, span.n_rows, LANES):
        is_in_node = span.n_rows - position > lane_numbers()
        first = where(is_in_node, load_lanes(compact.weights, span.first + position), 0)
        own = where(is_in_node, load_lanes(compact.targets, span.first + position), 0)
        if not classes:
            second = as_int32((reinterpret(own) - targets.low) * as_float32(first) * stretch)
        elif count_pairs(targets) == 1:
            second = where((1 << own) == (classes & -classes), 0, first)
        else:
            slot = count_lane_bits(((1 << own) - 1) & classes)
            second = first & (0 - (slot & 1))
            first -= second
            store_lanes(compact.offsets, position, as_uint16((slot >> 1) * LANES))
        store_lanes(compact.terms, 2 * position, zipped(first, second))
        total += second
    return int64(sum_of(total))


@helper
def gain_of(score: float, scale: Scale, targets: Targets) -> float:
    """Gini between two classes is twice the squared error of a target of 0 and 1."""
    extent = np.float64(targets.extent)
    factor = 2.0 if count_bits(targets.classes) == 2 else extent * extent
    return score * (scale.gain_unit * factor / scale.weight)

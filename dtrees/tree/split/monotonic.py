"""Monotonic constraints, as in scikit-learn's trees.

A cut in a constrained column must leave its sides' values in the wanted order. Their midpoint then
bounds all values on either side, and a split that would pass a bound is not made.
"""

import numpy as np

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.vectors import Vector, lane_of, load, spread, to_float
from dtrees.tree.nodes import MISSING, column_of, cut_of, left_child
from dtrees.tree.rules import Bounds, Rules
from dtrees.tree.split.criteria import less_l1
from dtrees.tree.split.histogram import Histogram


@helper
def note_directions(histogram: Histogram, columns: Array, rules: Rules) -> None:
    for lane in range(len(columns) if len(rules.directions) else 0):
        histogram.directions[lane] = rules.directions[at(columns[lane])]


@helper
def values_of(weights: Vector, target_sums: Vector, rules: Rules) -> Vector:
    """The mean target, or the share of the second class."""
    return less_l1(to_float(target_sums), rules.l1) / (to_float(weights) + rules.l2)


@helper
def value_of(weight: int, target_sum: int, rules: Rules) -> float:
    return lane_of(values_of(spread(weight), spread(target_sum), rules), 0)


@helper
def keeps_order(left: Vector, right: Vector, last_left_bin: int, histogram: Histogram) -> Vector:
    """Whether the sides may have these values. A side of only missing values has no order."""
    low, high = histogram.bounds[0], histogram.bounds[1]
    is_ordered = 0.0 if last_left_bin == MISSING else 1.0
    rise = (right - left) * load(histogram.directions, 0) * is_ordered
    return (rise >= 0.0) & (left >= low) & (right >= low) & (high >= left) & (high >= right)


@helper
def bounds_of_side(split: int, side: int, parent: Bounds, middle: float, rules: Rules) -> Bounds:
    direction = rules.directions[at(column_of(split))] * (cut_of(split) != MISSING)
    rise = direction * (2 * int64(side) - 1)
    return (middle if rise > 0 else parent[0]), (middle if rise < 0 else parent[1])


def in_order(nodes: Array, values: Array, directions: Array) -> Array:
    """The leaves' values, clipped to keep the constraints if they changed after the splits."""
    children, values = left_child(nodes), values.copy()
    leaves = {node: [place] for place, node in enumerate(np.flatnonzero(children == 0).tolist())}
    for node in np.flatnonzero(children)[::-1].tolist():
        sides = [leaves.pop(children[node]), leaves.pop(children[node] + 1)]
        leaves[node] = sides[0] + sides[1]
        if direction := int(directions[column_of(nodes[node])]) * (cut_of(nodes[node]) != MISSING):
            lower, upper = sides[::direction]
            middle = (values[lower].max() + values[upper].min()) / 2
            values[lower] = np.minimum(values[lower], middle)
            values[upper] = np.maximum(values[upper], middle)
    return values

"""What a kernel is told about the tree that it should grow."""

import math
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, helper

UNLIMITED = 2**62
# A sum of squares keeps its fractional part apart, in this many steps, so no outlier swamps it.
FINE_STEPS = 2.0**28
Bounds = tuple[float, float]  # on the values of a node and of all below it
UNBOUNDED = -math.inf, math.inf


class Rules(NamedTuple):
    """How one tree grows. Weights and gains are in the integer units of its samples."""

    criterion: int
    n_sums: int  # that a histogram keeps for each bin
    centre: float  # a target that is summed counts as (target - centre) * scale
    scale: float
    max_features: int
    max_depth: int = UNLIMITED
    max_leaves: int = UNLIMITED
    min_split_rows: int = 2
    min_leaf_rows: int = 1
    min_leaf_weight: int = 1
    min_gain: float = 0.0
    random_cuts: bool = False  # one for each candidate, as in extra trees
    set_words: int = 0  # if not 0, levels are ordered at each node, and their sets take this many
    l2: float = 0.0  # added to the weight of each side of a cut
    square_scale: float = 0.0  # if not 0, two more sums hold the targets' squares times this
    l1: float = 0.0  # taken off the size of each side's target sum
    level_noise: float = 0.0  # by which levels are shrunk: see `split/shrinking.py`
    max_cuts: int = 0  # if not 0, of a number at a booster's node: see `grow/grids.py`
    compact_rows: int = 0  # a node of at most this many rows grows as a compact subtree
    directions: Array = np.empty(0)  # by column: 1 to rise, -1 to fall or 0; empty if all are free
    multi_output: Any = None  # a `MultiOutput`, or None for a single target

    def on(self, targets: Array) -> "Rules":
        """These rules for samples that index into `targets`, which only multi-output trees need."""
        if self.multi_output is None:
            return self
        return self._replace(multi_output=self.multi_output.on(targets))


class TreePlan(NamedTuple):
    """The settings of one tree that are computed from the sums over its whole bag."""

    root_key: int
    bag_key: int
    rules: Rules
    ranks: Array
    class_factors: Array  # for `balanced_subsample`, else empty
    most_exact_rows: int = UNLIMITED  # a node that seems to have more is split from a sample


@helper
def weighted_target(target: float, weight: int, rules: Rules) -> int:
    """The target, centred, scaled and weighted, as an integer."""
    return int((target - rules.centre) * rules.scale * weight)

"""The best cut of a tiny node, from comparing each row's codes with every other's."""

import numpy as np

from dtrees.kernels import at, helper, int64
from dtrees.kernels.lanes import as_int32, load_lanes_twice, load_two_lanes
from dtrees.kernels.vectors import LANES, lane_bits, spread, where
from dtrees.tree.compact.cuts import (
    MISSING_RIGHT,
    Cut,
    Cuts,
    best_cut,
    better_cuts,
    no_cuts,
    score_cuts,
    with_last_left,
)
from dtrees.tree.compact.rows import Span
from dtrees.tree.compact.targets import Targets, write_terms
from dtrees.tree.compact.workspace import Compact
from dtrees.tree.nodes import MISSING

MOST_TINY_ROWS = 16


@helper
def search_tiny(span: Span, weight: int, targets: Targets, compact: Compact) -> Cut:
    """For a numeric target or two classes, and the picked codes."""
    n_rows, total = span.n_rows, write_terms(span, targets, compact)
    cuts, missing_lanes = _compare(no_cuts(), n_rows, int64(0), weight, total, compact)
    if missing_lanes:
        cuts, _ = _compare(cuts, n_rows, int64(1), weight, total, compact)
    cut = best_cut(cuts, missing_lanes, weight)
    space = at(-1)  # between the two sides; the left side's distances wrap round
    for row in range(n_rows):
        space = min(space, at(compact.picked[at(row * LANES + cut.lane)] - cut.last_left - 1))
    middle = cut.last_left + int64(space >> at(1))
    return with_last_left(cut, middle if cut.last_left != MISSING else cut.last_left)


@helper
def _compare(
    best: Cuts, n_rows: int, missing_right: int, weight: int, total: int, compact: Compact
) -> tuple[Cuts, int]:
    """Cut at each row's codes, two rows at a time. Also returns the lanes with missing values.

    Taking one from every code wraps the missing one round to the top.
    """
    picked, terms, missing_lanes = compact.picked, compact.terms, int64(0)
    for first in range(0, n_rows, 2):
        last_left = load_two_lanes(picked, first * LANES)
        missing_lanes |= lane_bits(last_left == MISSING)
        left_weight = left_sum = spread(np.int32(0))
        for row in range(n_rows):
            is_left = (
                last_left - missing_right >= load_lanes_twice(picked, row * LANES) - missing_right
            )
            left_weight = where(is_left, left_weight + terms[at(2 * row)], left_weight)
            left_sum = where(is_left, left_sum + terms[at(2 * row + 1)], left_sum)
        score = score_cuts(left_weight, left_sum, weight, total)
        place = as_int32(last_left) + MISSING_RIGHT * missing_right
        best = better_cuts(best, Cuts(score, place, left_weight))
    return best, missing_lanes | missing_lanes >> LANES

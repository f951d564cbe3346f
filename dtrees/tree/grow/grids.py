"""`max_cuts`: a node tries only some evenly spaced cuts of a number, from a start of its own.

Trees that cut in different places add up to a smoother function, which few rows can support
better. The codes between two cuts share a bin, so the scan is short too.
"""

from typing import NamedTuple

from dtrees.kernels import Array, at, below, helper, int64
from dtrees.kernels.vectors import LANES
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import column_of, cut_of, has_set
from dtrees.tree.rules import Rules

_FIRST_DRAW = 2**32  # past the positions of a node's key that draw its candidates


class Grid(NamedTuple):
    """Bin b ends with the code `b * step - shift`. Bin 0 is the missing code."""

    step: int
    shift: int


@helper
def grid_of(key: int, place: int, column: int, layout: Layout, rules: Rules) -> Grid:
    """It follows from the column's place among the candidates, which unused columns do not move."""
    n_cuts = (layout.n_codes[column] - 2) * (layout.level_starts[column] == 0)
    step = max(1, (n_cuts + rules.max_cuts - 1) // rules.max_cuts)
    return Grid(step, below(key, _FIRST_DRAW + place, step))


@helper
def merge_codes(own: Array, n_codes: int, grid: Grid, bins: Array, lane: int) -> int:
    """Write a column's `own[code, statistic]` to its lane by bin. Returns the number of bins."""
    width, n_bins, first, stop = own.shape[1], int64(0), int64(0), int64(1)
    while first < n_codes:
        hessian = residual = n_rows = 0
        for code in range(first, stop):
            hessian, residual = hessian + own[at(code), 0], residual + own[at(code), 1]
        cell = n_bins * width * LANES + lane
        bins[at(cell)], bins[at(cell + LANES)] = hessian, residual
        if width > 2:
            for code in range(first, stop):
                n_rows += own[at(code), 2]
            bins[at(cell + 2 * LANES)] = n_rows
        n_bins += 1
        first, stop = stop, min(n_bins * grid.step - grid.shift + 1, n_codes)
    return n_bins


@helper
def in_codes(split: int, key: int, columns: Array, layout: Layout, rules: Rules) -> int:
    """A split of bins, as one of codes."""
    if has_set(split) or not cut_of(split):
        return split
    place = int64(0)
    while columns[place] != column_of(split):
        place += 1
    step, shift = grid_of(key, place, column_of(split), layout, rules)
    last_left = min(cut_of(split) * step - shift, layout.n_codes[column_of(split)] - 1)
    return split - cut_of(split) + last_left

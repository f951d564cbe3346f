"""A number's code, which is one more than the number of its column's edges below it.

The search compares a number with sixteen edges at once: first with evenly spaced pivots, and then
with those that follow the last pivot below it.
"""

import math

import numpy as np

from dtrees.table.numbers import Grid, number_at
from dtrees.tree.compiled import Array, helper, kernel
from dtrees.tree.vectors import LANES, at, count_bits, int64, lane_bits, load, load_padded

_FAN_OUT = 2 * LANES
_TILE_ROWS = 256


def encode_numbers(
    grid: Grid, positions: Array, edges: Array, edge_starts: Array, codes: Array
) -> None:
    """Write the codes of the grid's columns to these columns of `codes`."""
    _encode_numbers(grid, positions, edges, edge_starts, np.empty(_FAN_OUT), codes)


@kernel
def _encode_numbers(
    grid: Grid, positions: Array, edges: Array, edge_starts: Array, pivots: Array, codes: Array
) -> None:
    for first_row in range(0, grid.n_rows, _TILE_ROWS):
        for index, column in enumerate(positions):
            start, stop = edge_starts[column], edge_starts[column + 1]
            spacing = (stop - start) // _FAN_OUT + 1
            for pivot in range(_FAN_OUT):
                place = start + (pivot + 1) * spacing - 1
                pivots[pivot] = edges[at(place)] if place < stop else math.inf
            low, high = load(pivots, 0), load(pivots, LANES)
            for row in range(first_row, min(first_row + _TILE_ROWS, grid.n_rows)):
                value = number_at(grid, row, index)
                below = spacing * count_bits(lane_bits(value > low) | lane_bits(value > high) << 8)
                if spacing > 1:
                    rest = min(spacing - 1, stop - start - below)
                    below += _count_below(edges, start + below, rest, value)
                codes[at(row), at(column)] = (below + 1) * (value == value)  # a gap is not itself


@helper
def _count_below(edges: Array, start: int, n_edges: int, value: float) -> int:
    below = 0
    while n_edges > _FAN_OUT:
        half = n_edges >> 1
        below += half & -int64(edges[at(start + below + half - 1)] < value)
        n_edges -= half
    low = lane_bits(value > load_padded(edges, start + below))
    high = lane_bits(value > load_padded(edges, min(start + below + LANES, len(edges))))
    return below + count_bits((low | high << 8) & ~(-1 << n_edges))

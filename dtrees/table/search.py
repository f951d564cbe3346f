"""Find a number's code: one more than the number of its column's edges below it, or 0 for NaN.

The search compares a number with sixteen edges at once: first with evenly spaced pivots, and then
with the edges that follow the last pivot below it.
"""

import math
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.intrinsics import count_bits
from dtrees.kernels.vectors import LANES, Vector, lane_bits, load
from dtrees.table.container_types import Table
from dtrees.table.numbers import TILE_ROWS, Grid, number_at
from dtrees.tree.sparse import Entries, SparseCodes

_FAN_OUT = 2 * LANES
_FEW_ROWS = 16  # per tile, which suits wide tables in both row-major and column-major order


class Cuts(NamedTuple):
    """The only thresholds at which some trees split the numeric columns."""

    columns: Array
    starts: Array  # where each column's cuts start, and then where the last ends
    cuts: Array
    edges: Array  # a number above this has a code above the cut


def encode_numbers(
    grid: Grid, positions: Array, edges: Array, edge_starts: Array, codes: Array
) -> None:
    """Write the codes of the grid's columns to these columns of `codes`."""
    _encode_numbers(grid, positions, edges, edge_starts, np.empty(_FAN_OUT), codes)


@kernel
def encode_by_cuts(grid: Grid, places: Array, cuts: Cuts, codes: Array) -> None:
    """Write codes that are only exact enough to fall on the correct side of each cut.

    `places` are the indices of the grid's columns in `cuts.columns`.
    """
    for first_row in range(0, grid.n_rows, _FEW_ROWS):
        for index, place in enumerate(places):
            start, column = grid.starts[index], cuts.columns[place]
            for one in range(cuts.starts[place], cuts.starts[place + 1]):
                cut, edge = cuts.cuts[at(one)], cuts.edges[at(one)]
                for row in range(first_row, min(first_row + _FEW_ROWS, grid.n_rows)):
                    value, cell = number_at(grid, start, row), (at(row), at(column))
                    codes[cell] = max(codes[cell], (cut * (value > edge) + 1) * (value == value))


@kernel
def _encode_numbers(
    grid: Grid, positions: Array, edges: Array, edge_starts: Array, pivots: Array, codes: Array
) -> None:
    for first_row in range(0, grid.n_rows, TILE_ROWS):
        for index, column in enumerate(positions):
            own = edges[edge_starts[column] : edge_starts[column + 1]]
            spacing = len(own) // _FAN_OUT + 1
            for pivot in range(_FAN_OUT):
                place = (pivot + 1) * spacing - 1
                pivots[pivot] = own[at(place)] if place < len(own) else math.inf
            low, high, start = load(pivots, 0), load(pivots, LANES), grid.starts[index]
            for row in range(first_row, min(first_row + TILE_ROWS, grid.n_rows)):
                value = number_at(grid, start, row)
                below = _count_below(low, high, value)
                if spacing > 1:
                    below = _refine(own, below * spacing, spacing - 1, value)
                codes[at(row), at(column)] = (below + 1) * (value == value)  # 0 for NaN


@helper
def _count_below(low: Vector, high: Vector, value: float) -> int:
    return count_bits(lane_bits(value > low)) + count_bits(lane_bits(value > high))


@helper
def _refine(edges: Array, below: int, n_open: int, value: float) -> int:
    """Count the edges below the value, given that the count is `below` plus at most `n_open`."""
    while n_open > _FAN_OUT:
        below, half = min(below, len(edges) - n_open), n_open >> 1
        below += half & -int64(edges[at(below + half - 1)] < value)
        n_open -= half
    below = min(below, len(edges) - _FAN_OUT)
    return below + _count_below(load(edges, below), load(edges, below + LANES), value)


def encode_stored(rows: Table, edges: Array, edge_starts: Array, zeros: Array) -> SparseCodes:
    """Encode a CSR array with sorted indices. Values that get the code of zero are dropped."""
    starts, indices = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32)
    result = SparseCodes(starts, indices, np.empty(rows.nnz, zeros.dtype), zeros).by_row
    _encode_stored(rows.data.astype(np.float64), edges, edge_starts, result)
    return SparseCodes(starts, indices[: starts[-1]], result.codes[: starts[-1]], zeros)


@kernel
def _encode_stored(values: Array, edges: Array, edge_starts: Array, result: Entries) -> None:
    first = n_kept = 0
    for row in range(result.shape[0]):
        for entry in range(first, result.starts[row + 1]):
            column, value = result.indices[at(entry)], values[at(entry)]
            below, n_open = edge_starts[column], edge_starts[column + 1] - edge_starts[column]
            while n_open:
                half = (n_open + 1) >> 1
                below += half & -int64(edges[at(below + half - 1)] < value)
                n_open -= half
            code = (below - edge_starts[column] + 1) * (value == value)
            result.indices[at(n_kept)], result.codes[at(n_kept)] = column, code
            n_kept += code != result.zeros[column]
        first, result.starts[row + 1] = result.starts[row + 1], n_kept

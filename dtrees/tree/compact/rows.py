"""The rows of a compact subtree: copied in, scaled to 32 bits, and partitioned eight at a time.

Whatever is computed for a row depends only on it and on its node as a set, and only whole numbers
are summed. So the order of the rows changes nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import count_bits, highest_bit
from dtrees.kernels.lanes import as_int32, load_lanes, store_lanes
from dtrees.kernels.shuffles import permuted
from dtrees.kernels.vectors import (
    LANES,
    VECTOR_BYTES,
    lane_bits,
    load_padded,
    load_spaced,
    reinterpret,
    store,
)
from dtrees.tree.compact.workspace import Compact
from dtrees.tree.nodes import goes_right
from dtrees.tree.rules import Rules
from dtrees.tree.split.criteria import by_class
from dtrees.tree.split.rows import Rows, fetch_row_ahead

# Of a node's whole weight. With light rows rounded up, its sums still fit an int32, and the square
# of a product of two of them fits a float32.
_WEIGHT_BITS = 30
_ALL_LANES = 2**LANES - 1


class Span(NamedTuple):
    """Where a node's rows lie."""

    first: int
    n_rows: int


class Scale(NamedTuple):
    weight: int  # the sum of a node's `weights`
    gain_unit: float  # the gain of a weight of one times a target of one squared


@helper
def copy_rows(rows: Rows, compact: Compact) -> None:
    for position in range(len(rows.samples)):
        fetch_row_ahead(rows, position)
        source, start = rows.samples[at(position)].row * rows.width, position << compact.row_bits
        compact.starts[at(position)] = start
        for column in range(0, rows.width, VECTOR_BYTES):
            store(compact.codes, start + column, load_padded(rows.codes, source + column))


@helper
def row_at(position: int, compact: Compact) -> int:
    """The place among the subtree's samples of the row that is now at this position."""
    return at(int64(compact.starts[at(position)]) >> compact.row_bits)


@outlined
def rescale(span: Span, samples: Array, rules: Rules, compact: Compact) -> Scale:
    """Set the rows' weights and targets from their samples."""
    whole, low, high = int64(0), math.inf, -math.inf
    for position in range(span.first, span.first + span.n_rows):
        sample = samples[row_at(position, compact)]
        whole, low, high = whole + sample.weight, min(low, sample.target), max(high, sample.target)
    shift, weight = highest_bit(whole) + 1 - _WEIGHT_BITS, int64(0)
    up, down, extent = max(0, -shift), max(0, shift), high - low if high > low else 1.0
    for position in range(span.first, span.first + span.n_rows):
        sample = samples[row_at(position, compact)]
        compact.weights[at(position)] = own = max(1, int64(sample.weight) << up >> down)
        weight += own
        if by_class(rules):
            compact.targets[at(position)] = int(sample.target)
        else:
            compact.targets[at(position)] = reinterpret(np.float32((sample.target - low) / extent))
    extent = 1.0 if by_class(rules) else extent * rules.scale
    return Scale(weight, (1 << down) / (1 << up) * extent * extent)


@helper
def partition(span: Span, lane: int, split: int, compact: Compact) -> tuple[int, int]:
    """Split by a lane of the picked codes. Returns where the rows now start, and how many go left.

    Eight rows are put in order, left side first, and written at both ends of the unfilled space.
    """
    first, n_rows = span
    if n_rows <= LANES:  # in place, where the rows after the node count as going right
        sides = _sides(int64(0), lane, split, compact) | ((_ALL_LANES << n_rows) & _ALL_LANES)
        _move(first, sides, first, first, compact)
        return first, LANES - count_bits(sides)
    moved = first + compact.half if first < compact.half else first - compact.half
    # The odd rows go first, so that the unfilled space is a whole number of vectors.
    n_odd = ((n_rows - 1) & (LANES - 1)) + 1
    sides = _sides(int64(0), lane, split, compact) & ~(-1 << n_odd)
    _move(first, sides, moved, moved + n_rows - LANES, compact)
    n_right = count_bits(sides)
    for position in range(n_odd, n_rows, LANES):
        sides = _sides(position, lane, split, compact)
        ends = moved + position - n_right, moved + n_rows - LANES - n_right
        _move(first + position, sides, ends[0], ends[1], compact)
        n_right += count_bits(sides)
    return moved, n_rows - n_right


@helper
def _sides(position: int, lane: int, split: int, compact: Compact) -> int:
    return lane_bits(goes_right(split, load_spaced(compact.picked, position * LANES + lane)))


@helper
def _move(source: int, sides: int, left: int, right: int, compact: Compact) -> None:
    order = as_int32(load_lanes(compact.orders, sides * LANES))
    for array in (compact.starts, compact.weights, compact.targets):
        lanes = permuted(load_lanes(array, source), order)
        store_lanes(array, left, lanes)
        store_lanes(array, right, lanes)

"""A compact node's histogram, over its own range of codes in each candidate.

Bin 0 is the missing one. The fewer the rows, the fewer the other bins.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, view
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import add_word, load_word
from dtrees.kernels.lanes import (
    CHUNK,
    as_float32,
    as_int32,
    as_uint16,
    halves,
    joined,
    lane_numbers,
    load_chunk,
    load_one_to_a_row,
)
from dtrees.kernels.vectors import LANES, Vector, lane_of, load, store, where
from dtrees.tree.compact.rows import Span
from dtrees.tree.compact.targets import Targets, count_pairs, write_terms
from dtrees.tree.compact.workspace import MOST_COARSE_ROWS, N_CODES, ROWS_IN_A_RUN, Compact
from dtrees.tree.nodes import MISSING

PAIR = 2 * LANES  # the cells that one pair of sums takes in a bin
_FRACTION_BITS = 8
_ONE = 1 << _FRACTION_BITS


class Bins(NamedTuple):
    """A code's bin is `1 + (code - low) * scale`, rounded down."""

    low: Vector
    scale: Vector  # in fixed point, and at most one
    last: int
    n_pairs: int
    stride: int  # cells from one bin to the next, with a pair for the number of rows if it counts


class Limits(NamedTuple):
    n_lanes: int  # of the picked codes
    n_bins: int
    min_leaf_rows: int


@helper
def count_bins(n_rows: int) -> int:
    """These sizes are a part of the model."""
    if n_rows > MOST_COARSE_ROWS:
        return N_CODES
    return 16 if n_rows <= 48 else 32 if n_rows <= 512 else 64


@helper
def fill_bins(span: Span, targets: Targets, limits: Limits, compact: Compact) -> Bins:
    """From the picked codes. Each bin then has the sums of its own rows and all lower bins'."""
    (n_lanes, n_bins, _), n_pairs = limits, count_pairs(targets)
    counts_rows = limits.min_leaf_rows > 1
    low, high = _find_range(span.n_rows, compact.picked)
    scale = as_int32(np.float32(n_bins * _ONE) / as_float32(where(high > low, high + 1 - low, 1)))
    bins = Bins(
        low, where(scale > _ONE, _ONE, scale), n_bins, n_pairs, (n_pairs + counts_rows) * PAIR
    )
    for first in range(0, span.n_rows, ROWS_IN_A_RUN):
        n_rows = min(ROWS_IN_A_RUN, span.n_rows - first)
        write_terms(Span(span.first + first, n_rows), targets, compact)
        _place_rows(first, n_rows, bins, n_pairs > 1, compact)
        _add_terms(n_rows, n_lanes, compact.terms, compact.places, compact.cells)
        if counts_rows:
            for row in range(0, n_rows, LANES):
                store(compact.terms, 2 * row, 1)
            if n_pairs > 1:
                _place_rows(first, n_rows, bins, np.False_, compact)
            counts = view(compact.cells, n_pairs * PAIR, len(compact.cells) - n_pairs * PAIR)
            _add_terms(n_rows, n_lanes, compact.terms, compact.places, counts)
    for first in range(0, bins.stride, PAIR):
        running = load(compact.cells, first)
        for bin_ in range(1, n_bins + 1):
            running += load(compact.cells, bin_ * bins.stride + first)
            store(compact.cells, bin_ * bins.stride + first, running)
    return bins


@helper
def clear_bins(bins: Bins, cells: Array) -> None:
    for cell in range((bins.last + 1) * bins.stride // PAIR):
        store(cells, cell * PAIR, 0)


@helper
def is_exact(lane: int, bins: Bins) -> bool:
    """Whether each code has a bin of its own."""
    return lane_of(bins.scale, lane) == _ONE


@helper
def first_code(bin_: int, lane: int, bins: Bins) -> int:
    scale = np.uint32(lane_of(bins.scale, lane))
    return int64(lane_of(bins.low, lane)) + int64(np.uint32((bin_ - 1) * _ONE + scale - 1) // scale)


@helper
def _find_range(n_rows: int, picked: Array) -> tuple[Vector, Vector]:
    """Each lane's lowest and highest code. Taking one from all wraps the missing one to the top."""
    high = load_chunk(picked, 0)
    low = high - 1
    for place in range(CHUNK, n_rows * LANES, CHUNK):
        codes = load_chunk(picked, place)
        low, high = _lower(low, codes - 1), _higher(high, codes)
    return as_int32(_lower(*halves(_lower(*halves(low))))) + 1, as_int32(
        _higher(*halves(_higher(*halves(high))))
    )


@helper
def _lower(one: Vector, other: Vector) -> Vector:
    return where(one > other, other, one)


@helper
def _higher(one: Vector, other: Vector) -> Vector:
    return where(one > other, one, other)


@helper
def _in_every_row(lanes: Vector) -> Vector:
    narrow = as_uint16(lanes)
    return joined(joined(narrow, narrow), joined(narrow, narrow))


@helper
def _place_rows(
    first: int, n_rows: int, bins: Bins, has_offsets: bool | np.bool_, compact: Compact
) -> None:
    low, scale, lanes = (
        _in_every_row(bins.low),
        _in_every_row(bins.scale),
        _in_every_row(lane_numbers()),
    )
    for row in range(0, n_rows, CHUNK // LANES):
        codes = as_uint16(load_chunk(compact.picked, (first + row) * LANES))
        own = where(codes == MISSING, codes, ((codes - low) * scale >> _FRACTION_BITS) + 1)
        places = own * (bins.stride >> 1) + lanes
        if has_offsets:
            places += load_one_to_a_row(compact.offsets, row)
        store(compact.places, row * LANES, places)


@outlined
def _add_terms(n_rows: int, n_lanes: int, terms: Array, places: Array, cells: Array) -> None:
    """Each number of lanes has its own loop, which takes two instructions a lane."""
    if n_lanes <= 2:
        _add_to_lanes(n_rows, int64(2), terms, places, cells)
    elif n_lanes == 3:
        _add_to_lanes(n_rows, int64(3), terms, places, cells)
    elif n_lanes == 4:
        _add_to_lanes(n_rows, int64(4), terms, places, cells)
    elif n_lanes == 5:
        _add_to_lanes(n_rows, int64(5), terms, places, cells)
    elif n_lanes == 6:
        _add_to_lanes(n_rows, int64(6), terms, places, cells)
    elif n_lanes == 7:
        _add_to_lanes(n_rows, int64(7), terms, places, cells)
    else:
        _add_to_lanes(n_rows, int64(8), terms, places, cells)


@helper
def _add_to_lanes(n_rows: int, n_lanes: int, terms: Array, places: Array, cells: Array) -> None:
    for row in range(n_rows):
        pair = load_word(terms, 2 * row)
        for lane in range(n_lanes):
            add_word(cells, 2 * int64(places[at(row * LANES + lane)]), pair)

"""A histogram from stored values alone. The bin of zero holds the node's total less the rest.

Codes come in rising order, and each that occurs takes the next bin of its lane.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import at, helper, int64
from dtrees.kernels.vectors import LANES, lane_of, load, spread
from dtrees.tree.nodes import MISSING
from dtrees.tree.split.histogram import Histogram, Shape


class Place(NamedTuple):
    """The last bin that was filled in a lane, and its code."""

    bin: int
    code: int


@helper
def first_place() -> Place:
    return Place(int64(0), int64(MISSING))


@helper
def place_for(code: int, zero: int, last: Place, lane: int, histogram: Histogram) -> Place:
    bin_ = _past_zero(code, zero, last, lane, histogram) + (code != last.code)
    histogram.bin_codes[at(bin_ * LANES + lane)] = code
    return Place(bin_, code)


@helper
def count_bins(zero: int, last: Place, lane: int, histogram: Histogram) -> int:
    """The number of bins in a lane, once all its stored codes are placed."""
    return _past_zero(zero + 1, zero, last, lane, histogram) + 1


@helper
def _past_zero(code: int, zero: int, last: Place, lane: int, histogram: Histogram) -> int:
    if last.code < zero < code:
        histogram.row_bins[at(lane)] = last.bin + 1
        histogram.bin_codes[at((last.bin + 1) * LANES + lane)] = zero
        return last.bin + 1
    return last.bin


@helper
def fill_zero_bins(histogram: Histogram, shape: Shape, n_lanes: int, n_rows: int) -> Shape:
    for slot in range(shape.stride // LANES):
        rest = spread(histogram.totals[slot] if slot < shape.n_sums else n_rows)
        for bin_ in range(shape.n_bins):
            rest -= load(histogram.cells, bin_ * shape.stride + slot * LANES)
        for lane in range(n_lanes):
            cell = histogram.row_bins[lane] * shape.stride + slot * LANES + lane
            histogram.cells[at(cell)] = lane_of(rest, lane)
    return Shape(shape.n_bins, shape.n_sums, shape.stride, np.False_, int64(0))

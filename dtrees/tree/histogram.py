"""Integer histograms of a node, for eight candidate columns at once.

The cells are laid out as [bin, statistic, lane], with one candidate to a lane, so the split scan
handles all eight with each vector instruction. The statistics are the weight of each class that
the node holds, or the weight and amount of a regression. Then comes the number of rows, if
`min_leaf_rows` needs it.

In a large node, the bins are the codes. In a small one, each code is first replaced by its place
among the node's own codes, so that the scan passes few empty bins. Bin 0 is always the missing one.
"""

from typing import Any, NamedTuple

import numpy as np

from dtrees.tree.compiled import Array, helper
from dtrees.tree.nodes import MISSING
from dtrees.tree.rules import Layout, Rules, amount_of
from dtrees.tree.vectors import (
    LANES,
    VECTOR_BYTES,
    at,
    count_bits,
    int64,
    load,
    prefetch,
    store,
    where,
)

PREFETCH_ROWS = 16


class Histogram(NamedTuple):
    cells: Array  # all zero between uses
    totals: Array  # the node's sum of each statistic
    slots: Array  # for each class that the node holds, its statistic
    running: Array  # [statistic, lane]: the scan's sums so far
    bin_codes: Array  # [bin, lane]: the code that a small node's bin stands for
    row_codes: Array  # [lane, row]: a small node's codes
    row_bins: Array  # [lane, row]: their bins
    occupied: Array  # a bit for each code
    bins_before: Array  # for each word of those bits

    @staticmethod
    def allocate(layout: Layout, n_classes: int, code_type: np.dtype) -> "Histogram":
        n_bins = max(int(layout.n_codes.max()), VECTOR_BYTES + 1)
        n_statistics = max(n_classes, 2) + 1
        return Histogram(
            cells=_aligned_zeros(n_bins * n_statistics * LANES),
            totals=np.zeros(n_statistics, np.int64),
            slots=np.zeros(n_statistics, np.uint32),
            running=_aligned_zeros(n_statistics * LANES),
            bin_codes=np.zeros(n_bins * LANES, code_type),
            row_codes=np.zeros((LANES, n_bins), code_type),
            row_bins=np.zeros((LANES, n_bins), code_type),
            occupied=np.zeros(n_bins // 64 + 1, np.int64),
            bins_before=np.zeros(n_bins // 64 + 1, np.int64),
        )


class Shape(NamedTuple):
    """The part of a histogram that is in use."""

    n_bins: int
    n_sums: int  # statistics, without the number of rows
    stride: int  # cells from one bin to the next
    bins_are_codes: bool


def _aligned_zeros(size: int) -> Array:
    spacious = np.zeros(size + LANES, np.int64)
    start = -spacious.ctypes.data % VECTOR_BYTES // spacious.itemsize
    return spacious[start : start + size]


@helper
def stride_of(n_sums: int, rules: Rules) -> int:
    return (n_sums + (rules.min_leaf_rows > 1)) * LANES


@helper
def fill(
    histogram: Histogram,
    codes: Array,
    samples: Array,
    columns: Array,
    n_sums: int,
    layout: Layout,
    rules: Rules,
) -> Shape:
    """Add a node's samples to the histogram, in the way that suits their number."""
    width, stride = len(layout.n_codes), stride_of(n_sums, rules)
    n_codes = 0
    for column in columns:
        n_codes = max(n_codes, layout.n_codes[column])
    fits_a_vector = len(samples) <= VECTOR_BYTES // codes.itemsize
    if len(samples) >= (n_codes if fits_a_vector else n_codes // 4):
        fill_by_code(histogram, codes, width, samples, columns, stride, rules)
        return Shape(n_codes, n_sums, stride, np.bool_(True))  # type: ignore[arg-type]

    _copy_codes(histogram, codes, width, samples, columns)
    for lane in range(len(columns)):
        if fits_a_vector:
            _bin_by_comparing(histogram, lane, len(samples))
        else:
            _bin_by_counting_bits(histogram, lane, len(samples), n_codes)
    _fill_by_bin(histogram, samples, len(columns), stride, rules)
    return Shape(len(samples) + 1, n_sums, stride, np.bool_(False))  # type: ignore[arg-type]


@helper
def clear(histogram: Histogram, shape: Shape) -> None:
    for cell in range(0, shape.n_bins * shape.stride, LANES):
        store(histogram.cells, cell, 0)


@helper
def code_of_bin(histogram: Histogram, shape: Shape, bin_: int, lane: int) -> int:
    if shape.bins_are_codes or bin_ == MISSING:
        return bin_
    return histogram.bin_codes[at(bin_ * LANES + lane)]


@helper
def _contribution(histogram: Histogram, sample: Any, rules: Rules) -> tuple[int, int]:
    """Where in a bin a sample's weight goes, and its amount."""
    if rules.n_classes:
        return histogram.slots[at(int(sample.target))] * LANES, 0
    return 0, amount_of(sample.target, sample.weight, rules)


@helper
def fill_by_code(
    histogram: Histogram,
    codes: Array,
    width: int,
    samples: Array,
    columns: Array,
    stride: int,
    rules: Rules,
) -> None:
    cells, last = histogram.cells, len(samples) - 1
    for position in range(len(samples)):
        ahead = samples[at(min(position + PREFETCH_ROWS, last))].row * width
        prefetch(codes, ahead)
        prefetch(codes, ahead + width - 1)
        sample = samples[position]
        row, weight = sample.row * width, sample.weight
        offset, amount = _contribution(histogram, sample, rules)
        for lane in range(LANES):  # a fixed count, so that the loop is unrolled
            if lane == len(columns):
                break
            cell = codes[at(row + columns[lane])] * stride + lane
            cells[at(cell + offset)] += weight
            if not rules.n_classes:
                cells[at(cell + LANES)] += amount
            if rules.min_leaf_rows > 1:
                cells[at(cell + stride - LANES)] += 1


@helper
def _fill_by_bin(
    histogram: Histogram, samples: Array, n_lanes: int, stride: int, rules: Rules
) -> None:
    cells = histogram.cells
    for position in range(len(samples)):
        weight = samples[position].weight
        offset, amount = _contribution(histogram, samples[position], rules)
        for lane in range(LANES):
            if lane == n_lanes:
                break
            bin_ = histogram.row_bins[lane, position]
            histogram.bin_codes[at(bin_ * LANES + lane)] = histogram.row_codes[lane, position]
            cell = bin_ * stride + lane
            cells[at(cell + offset)] += weight
            if not rules.n_classes:
                cells[at(cell + LANES)] += amount
            if rules.min_leaf_rows > 1:
                cells[at(cell + stride - LANES)] += 1


@helper
def _copy_codes(
    histogram: Histogram, codes: Array, width: int, samples: Array, columns: Array
) -> None:
    for position in range(len(samples)):
        row = samples[position].row * width
        for lane in range(LANES):
            if lane == len(columns):
                break
            histogram.row_codes[lane, position] = codes[at(row + columns[lane])]


@helper
def _bin_by_comparing(histogram: Histogram, lane: int, n_rows: int) -> None:
    """A row's bin is one more than the number of smaller codes: a sort without a branch."""
    start = lane * histogram.row_codes.shape[1]
    codes = load(histogram.row_codes, start)
    bins = (codes ^ codes) + 1
    for position in range(n_rows):
        bins = where(codes > histogram.row_codes[at(lane), position], bins + 1, bins)
    store(histogram.row_bins, start, where(codes == MISSING, codes, bins))


@helper
def _bin_by_counting_bits(histogram: Histogram, lane: int, n_rows: int, n_codes: int) -> None:
    """A row's bin is the number of smaller codes that occur, with the missing one."""
    occupied, bins_before = histogram.occupied, histogram.bins_before
    n_words = (n_codes + 63) // 64
    for word in range(n_words):
        occupied[word] = word == 0
    for position in range(n_rows):
        code = int64(histogram.row_codes[at(lane), position])
        occupied[code >> 6] |= 1 << (code & 63)
    n_bins = 0
    for word in range(n_words):
        bins_before[word] = n_bins
        n_bins += count_bits(occupied[word])
    for position in range(n_rows):
        code = int64(histogram.row_codes[at(lane), position])
        smaller = occupied[code >> 6] & ~(-1 << (code & 63))
        histogram.row_bins[at(lane), position] = bins_before[code >> 6] + count_bits(smaller)

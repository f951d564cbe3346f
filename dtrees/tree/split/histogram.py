"""Integer histograms of a node, for eight candidate columns at once.

The cells are laid out as [bin, statistic, lane], with one candidate to a lane, so the split scan
handles all eight with each vector instruction. The statistics are the weight of each class that
the node holds, or the weight and the target sum. Then comes the number of rows, if
`min_leaf_rows` needs it.

In a large node, the bins are the codes. In a small one, each code is first replaced by its place
among the node's own codes, so that the scan passes few empty bins. Bin 0 is always the missing one.
"""

from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, generic, helper, int64
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import add_pair, count_bits, view
from dtrees.kernels.vectors import (
    LANES,
    VECTOR_BYTES,
    aligned_zeros,
    load,
    load_repeated,
    store,
    unzip,
    where,
)
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import MISSING
from dtrees.tree.rules import Rules, weighted_target
from dtrees.tree.split.criteria import by_class
from dtrees.tree.split.rows import Rows, fetch_row_ahead

_MOST_ROWS_TO_COMPARE = 64
_YES, _NO = np.True_, np.False_  # Numba would compile a helper anew for Python's True and False


class Histogram(NamedTuple):
    cells: Array  # all zero between uses
    totals: Array  # the node's sum of each statistic
    offsets: Array  # for each sum that the node holds, where it lies in a bin
    running: Array  # [statistic, lane]: the scan's sums so far
    bin_codes: Array  # [bin, lane]: the code that a small node's bin stands for
    row_codes: Array  # [row, lane]: the node's codes, which then serve to partition its rows
    row_bins: Array  # [row, lane]: their bins in a small node
    occupied: Array  # a bit for each code
    bins_before: Array  # for each word of those bits
    directions: Array  # [lane], of a monotonic constraint
    bounds: Array  # on the node's value, under a monotonic constraint

    @staticmethod
    def allocate(layout: Layout, n_sums: int, code_type: np.dtype, n_rows: int = 0) -> "Histogram":
        n_bins = max(int(layout.n_codes.max()), _MOST_ROWS_TO_COMPARE + 1)
        n_statistics = max(n_sums, 2) + 1
        return Histogram(
            cells=aligned_zeros(n_bins * n_statistics * LANES),
            totals=np.zeros(n_statistics, np.int64),
            offsets=LANES * np.arange(n_statistics, dtype=np.uint32),
            running=aligned_zeros(n_statistics * LANES),
            bin_codes=np.zeros(n_bins * LANES, code_type),
            # Vectors that start at the last row read on past it.
            row_codes=np.zeros((n_rows + 2 * LANES) * LANES, code_type),
            row_bins=np.zeros(n_bins * LANES, code_type),
            occupied=np.zeros(n_bins // 64 + 1, np.int64),
            bins_before=np.zeros(n_bins // 64 + 1, np.int64),
            directions=np.zeros(LANES),
            bounds=np.zeros(2),
        )


class Shape(NamedTuple):
    """The part of a histogram that is in use."""

    n_bins: int
    n_sums: int  # statistics, without the number of rows
    stride: int  # cells from one bin to the next
    bins_are_codes: bool | np.bool_
    n_rows_to_note: int  # whose codes `bin_codes` lacks: only the best lane's are needed


@helper
def shape_by_code(n_codes: int, n_sums: int, rules: Rules) -> Shape:
    return Shape(n_codes, n_sums, (n_sums + (rules.min_leaf_rows > 1)) * LANES, _YES, int64(0))


@generic
def fill(
    histogram: Histogram, rows: Rows, columns: Array, n_sums: int, layout: Layout, rules: Rules
) -> Shape:
    """Add a node's rows to the histogram, in the way that suits their number."""
    n_rows, n_codes = len(rows.samples), int64(0)
    for column in columns:
        n_codes = max(n_codes, layout.n_codes[column])
    shape = shape_by_code(n_codes, n_sums, rules)
    if n_rows >= (n_codes if n_rows <= _MOST_ROWS_TO_COMPARE else n_codes // 4):
        add_rows(histogram, shape, rows, columns, rules)
        return shape

    copy_codes(histogram, rows, columns)
    if n_rows <= _MOST_ROWS_TO_COMPARE:
        _bin_by_comparing(histogram, n_rows)
    else:
        for lane in range(len(columns)):
            _bin_by_counting_bits(histogram, lane, n_rows, n_codes)
    shape = Shape(n_rows + 1, n_sums, shape.stride, _NO, n_rows)
    add_rows(histogram, shape, rows, columns, rules)
    return shape


@helper
def clear(histogram: Histogram, shape: Shape) -> None:
    for cell in range(0, shape.n_bins * shape.stride, LANES):
        store(histogram.cells, cell, 0)


@helper
def note_codes(histogram: Histogram, shape: Shape, lane: int) -> None:
    """Record the code of each bin of a lane, for `code_of_bin`."""
    for row in range(shape.n_rows_to_note):
        cell = at(row * LANES + lane)
        histogram.bin_codes[at(histogram.row_bins[cell] * LANES + lane)] = histogram.row_codes[cell]


@helper
def code_of_bin(histogram: Histogram, shape: Shape, bin_: int, lane: int) -> int:
    if shape.bins_are_codes or bin_ == MISSING:
        return bin_
    return histogram.bin_codes[at(bin_ * LANES + lane)]


@generic
def copy_codes(histogram: Histogram, rows: Rows, columns: Array) -> None:
    for position in range(len(rows.samples)):
        fetch_row_ahead(rows, position)
        codes = view(rows.codes, rows.samples[position].row * rows.width, rows.width)
        for lane in range(LANES):
            histogram.row_codes[at(position * LANES + lane)] = codes[columns[lane]]
            if lane + 1 == len(columns):
                break


@generic
def add_to_bin(histogram: Histogram, cell: int, sample: Any, rules: Rules) -> None:
    """Add one sample's sums to the bin and lane that start at `cell`."""
    if by_class(rules):
        histogram.cells[at(cell + histogram.offsets[at(int(sample.target))])] += sample.weight
    else:
        histogram.cells[at(cell)] += sample.weight
        histogram.cells[at(cell + LANES)] += weighted_target(sample.target, sample.weight, rules)


@generic
def add_rows(histogram: Histogram, shape: Shape, rows: Rows, columns: Array, rules: Rules) -> None:
    if shape.bins_are_codes:
        _add_by_code(histogram, shape, rows, columns, rules)
    else:
        _add_specialised(histogram, shape, rows, columns, rules)
    for cell in range(0, 0 if by_class(rules) else shape.n_bins * shape.stride, shape.stride):
        weights, target_sums = unzip(
            load(histogram.cells, cell), load(histogram.cells, cell + LANES)
        )
        store(histogram.cells, cell, weights)
        store(histogram.cells, cell + LANES, target_sums)


@outlined
def _add_by_code(
    histogram: Histogram, shape: Shape, rows: Rows, columns: Array, rules: Rules
) -> None:
    shape = Shape(shape.n_bins, shape.n_sums, shape.stride, _YES, shape.n_rows_to_note)
    _add_specialised(histogram, shape, rows, columns, rules)


@helper
def _add_specialised(
    histogram: Histogram, shape: Shape, rows: Rows, columns: Array, rules: Rules
) -> None:
    """Call `_add_each` with constant flags, so that its loop is compiled without branches."""
    if rules.min_leaf_rows > 1:
        _add_each(histogram, shape, rows, columns, rules, not by_class(rules), _YES)
    elif by_class(rules):
        _add_each(histogram, shape, rows, columns, rules, _NO, _NO)
    else:
        _add_each(histogram, shape, rows, columns, rules, _YES, _NO)


@helper
def _add_each(
    histogram: Histogram,
    shape: Shape,
    rows: Rows,
    columns: Array,
    rules: Rules,
    has_targets: bool | np.bool_,
    counts_rows: np.bool_,
) -> None:
    for position in range(len(rows.samples)):
        if shape.bins_are_codes:
            fetch_row_ahead(rows, position)
        sample = rows.samples[position]
        codes = view(rows.codes, sample.row * rows.width, rows.width)
        weight, target_sum, offset = int64(sample.weight), int64(0), int64(0)
        if has_targets:
            target_sum = weighted_target(sample.target, weight, rules)
        else:
            offset = int64(histogram.offsets[at(int(sample.target))])
        cells = view(histogram.cells, offset, len(histogram.cells) - offset)
        for lane in range(LANES):  # a fixed count, so that the loop is unrolled
            place = at(position * LANES + lane)
            if shape.bins_are_codes:
                histogram.row_codes[place] = bin_ = codes[columns[lane]]
            else:
                bin_ = histogram.row_bins[place]
            cell = bin_ * shape.stride + lane
            if has_targets:  # side by side for now, in one cache line
                add_pair(cells, cell + lane, weight, target_sum)
            else:
                cells[at(cell)] += weight
            if counts_rows:
                cells[at(cell + shape.stride - LANES - offset)] += 1
            if lane + 1 == len(columns):
                break


@helper
def _bin_by_comparing(histogram: Histogram, n_rows: int) -> None:
    """A row's bin is one more than the number of smaller codes: a sort without a branch."""
    row_codes = histogram.row_codes
    for start in range(0, n_rows * LANES, VECTOR_BYTES // row_codes.itemsize):
        codes = load(row_codes, start)
        bins = (codes ^ codes) + 1
        for other in range(n_rows):
            bins = where(codes > load_repeated(row_codes, other * LANES), bins + 1, bins)
        store(histogram.row_bins, start, where(codes == MISSING, codes, bins))


@helper
def _bin_by_counting_bits(histogram: Histogram, lane: int, n_rows: int, n_codes: int) -> None:
    """A row's bin is the number of smaller codes that occur, with the missing one."""
    occupied, bins_before = histogram.occupied, histogram.bins_before
    n_words = (n_codes + 63) // 64
    for word in range(n_words):
        occupied[word] = word == 0
    for row in range(n_rows):
        code = int64(histogram.row_codes[at(row * LANES + lane)])
        occupied[code >> 6] |= 1 << (code & 63)
    n_bins = 0
    for word in range(n_words):
        bins_before[word] = n_bins
        n_bins += count_bits(occupied[word])
    for row in range(n_rows):
        code = int64(histogram.row_codes[at(row * LANES + lane)])
        smaller = occupied[code >> 6] & ~(-1 << (code & 63))
        histogram.row_bins[at(row * LANES + lane)] = bins_before[code >> 6] + count_bits(smaller)

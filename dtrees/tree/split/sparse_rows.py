"""The candidates and histograms of a node in a sparse table.

A large node reads the columns that it draws, and passes over other nodes' rows. A small one reads
its own rows, and sorts the entries of its candidates. An entry is `code << 32 | position`.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, variant, view
from dtrees.kernels.vectors import LANES
from dtrees.tree.layout import Layout
from dtrees.tree.rules import Rules
from dtrees.tree.sparse import Entries, SparseCodes
from dtrees.tree.split.candidates import Candidates, choose_candidates, does_vary, draw_varying
from dtrees.tree.split.histogram import (
    Histogram,
    Shape,
    add_to_bin,
    copy_codes,
    fill,
    shape_by_code,
)
from dtrees.tree.split.zero_bins import count_bins, fill_zero_bins, first_place, place_for

_POSITION = 2**32 - 1
_MOST_ENTRIES_BY_ROW = 2**16
_SORT_GAPS = (1750, 701, 301, 132, 57, 23, 10, 4, 1)
_COUNT, _CODE, _END = range(3)  # of a column, in a small node


class SparseTable(NamedTuple):
    by_row: Entries
    by_column: Entries
    stamps: Array  # for each row: its position in the last large node, above that node's stamp
    entries: Array
    tallies: Array  # [column], with counts of zero between nodes
    touched: Array  # the columns that a small node has entries in
    most_entries: int  # of a small node

    @staticmethod
    def of(codes: SparseCodes, n_wanted: int) -> "SparseTable":
        n_rows, n_columns = codes.shape
        most = min(_MOST_ENTRIES_BY_ROW, 2 * n_wanted * codes.size // n_columns)
        stamps, entries = np.zeros(n_rows + 1, np.int64), np.empty(most + n_rows + 1, np.int64)
        tallies, touched = np.zeros((n_columns, 3), np.int32), np.empty(most + 1, np.uint32)
        return SparseTable(codes.by_row, codes.by_column, stamps, entries, tallies, touched, most)


class SparseRows(NamedTuple):
    samples: Array
    table: SparseTable
    stamp: int  # 0 for a small node


@helper
def sparse_rows(samples: Array, table: SparseTable) -> SparseRows:
    starts, stamps, n_entries = table.by_row.starts, table.stamps, 0
    for sample in samples:
        n_entries += starts[sample.row + 1] - starts[sample.row]
        if n_entries > table.most_entries:
            break
    if n_entries <= table.most_entries:
        return SparseRows(samples, table, int64(0))
    stamp = stamps[-1] + 1  # above all earlier ones, so none need be cleared
    for position, sample in enumerate(samples):
        stamps[sample.row] = stamp + position
    stamps[-1] += len(samples)
    return SparseRows(samples, table, stamp)


@variant(does_vary, SparseRows)
def _does_vary(rows: SparseRows, column: int) -> bool:
    """Only for a large node: a small one marks its columns in `_tally`."""
    columns, stamps, n_found, first = rows.table.by_column, rows.table.stamps, 0, 0
    start, stop = columns.starts[at(column)], columns.starts[at(column + 1)]
    for entry in range(start, stop):
        if stamps[columns.indices[at(entry)]] >= rows.stamp:
            code = int64(columns.codes[at(entry)])
            if stop - start < len(rows.samples) or (n_found and code != first):
                return True
            n_found, first = n_found + 1, code
    return 0 < n_found < len(rows.samples)


@variant(choose_candidates, SparseRows)
def _choose_candidates(rows: SparseRows, key: int, wanted: int, candidates: Candidates) -> int:
    if rows.stamp:
        return draw_varying(key, wanted, rows, candidates)[0]
    varies, tallies, n_varying = candidates.varies, rows.table.tallies, 0
    touched = view(rows.table.touched, 0, _tally(rows, varies))
    for column in touched:
        varies[column] |= tallies[column, _COUNT] < len(rows.samples)
        n_varying += varies[column] != 0
    n_found, _ = draw_varying(key, min(wanted, n_varying), varies, candidates)
    for column in touched:
        varies[column] = 0
    _gather_entries(rows, view(candidates.columns, 0, n_found), varies)
    for column in touched:
        tallies[column, _COUNT] = 0
    return n_found


@helper
def _tally(rows: SparseRows, varies: Array) -> int:
    """Mark the columns whose stored codes differ, and return how many have stored codes."""
    stored, tallies, n_touched = rows.table.by_row, rows.table.tallies, 0
    for sample in rows.samples:
        for entry in range(stored.starts[sample.row], stored.starts[sample.row + 1]):
            column, code = stored.indices[at(entry)], stored.codes[at(entry)]
            is_new = tallies[column, _COUNT] == 0
            varies[column] |= (code != tallies[column, _CODE]) & (not is_new)
            tallies[column, _COUNT] += 1
            tallies[column, _CODE], rows.table.touched[at(n_touched)] = code, column
            n_touched += is_new
    return n_touched


@helper
def _gather_entries(rows: SparseRows, columns: Array, is_chosen: Array) -> None:
    """Collect each column's sorted entries, which then run from its `_CODE` to its `_END`."""
    stored, tallies, entries, size = rows.table.by_row, rows.table.tallies, rows.table.entries, 0
    for column in columns:
        is_chosen[column], tallies[column, _CODE], tallies[column, _END] = 1, size, size
        size += tallies[column, _COUNT]
    for position, sample in enumerate(rows.samples):
        for entry in range(stored.starts[sample.row], stored.starts[sample.row + 1]):
            column = stored.indices[at(entry)]
            if is_chosen[column]:
                entries[at(tallies[column, _END])] = int64(stored.codes[at(entry)]) << 32 | position
                tallies[column, _END] += 1
    for column in columns:
        is_chosen[column] = 0
        _sort(view(entries, tallies[column, _CODE], tallies[column, _COUNT]))


@helper
def _sort(entries: Array) -> None:
    for gap in _SORT_GAPS:
        for start in range(gap, len(entries)):
            entry, place = entries[start], start
            while place >= gap and entries[at(place - gap)] > entry:
                entries[at(place)] = entries[at(place - gap)]
                place -= gap
            entries[at(place)] = entry


@helper
def _entries_of(rows: SparseRows, column: int) -> tuple[int, int]:
    """Where a candidate's entries start and stop in `table.entries`. They are sorted by code."""
    table, n_found = rows.table, 0
    if not rows.stamp:
        return int64(table.tallies[at(column), _CODE]), int64(table.tallies[at(column), _END])
    columns = table.by_column
    for entry in range(columns.starts[at(column)], columns.starts[at(column + 1)]):
        position = table.stamps[columns.indices[at(entry)]] - rows.stamp
        table.entries[at(n_found)] = int64(columns.codes[at(entry)]) << 32 | position
        n_found += position >= 0
    return int64(0), n_found


@variant(fill, SparseRows)
def _fill(
    histogram: Histogram,
    rows: SparseRows,
    columns: Array,
    n_sums: int,
    layout: Layout,
    rules: Rules,
) -> Shape:
    n_bins, stride = int64(0), shape_by_code(int64(0), n_sums, rules).stride
    for lane, column in enumerate(columns):
        zero, place = int64(rows.table.by_row.zeros[column]), first_place()
        start, stop = _entries_of(rows, int64(column))
        for entry in view(rows.table.entries, start, stop - start):
            place = place_for(entry >> 32, zero, place, lane, histogram)
            cell = place.bin * stride + lane
            add_to_bin(histogram, cell, rows.samples[at(entry & _POSITION)], rules)
            if rules.min_leaf_rows > 1:
                histogram.cells[at(cell + stride - LANES)] += 1
        n_bins = max(n_bins, count_bins(zero, place, lane, histogram))
    shape = shape_by_code(n_bins, n_sums, rules)
    return fill_zero_bins(histogram, shape, len(columns), len(rows.samples))


@variant(copy_codes, SparseRows)
def _copy_codes(histogram: Histogram, rows: SparseRows, columns: Array) -> None:
    for lane, column in enumerate(columns):
        for position in range(len(rows.samples)):
            histogram.row_codes[at(position * LANES + lane)] = rows.table.by_row.zeros[column]
        start, stop = _entries_of(rows, int64(column))
        for entry in view(rows.table.entries, start, stop - start):
            histogram.row_codes[at((entry & _POSITION) * LANES + lane)] = entry >> 32

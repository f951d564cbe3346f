"""The best cut or set of levels in summed histograms, by the depth-first grower's own scan."""

from typing import Any, NamedTuple

import numpy as np

import dtrees.tree.split.multi_output  # noqa: F401 - for its variants
from dtrees.kernels import Array, at, generic, helper, int64
from dtrees.kernels.compiling import outlined
from dtrees.kernels.vectors import LANES, Vector, load, load_pairs, store, where
from dtrees.tree.grow.by_level import NodeTable
from dtrees.tree.grow.grids import grid_of, in_codes, merge_codes
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import column_of, has_set, sends_right
from dtrees.tree.rules import Rules
from dtrees.tree.split.candidates import Candidates
from dtrees.tree.split.histogram import Histogram, Shape, shape_by_code
from dtrees.tree.split.levels import rank_of
from dtrees.tree.split.node_sums import Summary
from dtrees.tree.split.rearrange import BinSorter, Searched, keep_set, search
from dtrees.tree.split.scan import NO_SCORE, Split
from dtrees.tree.split.shrinking import shrink_levels


class Scratch(NamedTuple):
    """The scratch space, and what all nodes of a tree share."""

    layout: Layout
    ranks: Array
    first_cells: Array  # for each column, where its codes start in the node's histograms
    candidates: Candidates
    histogram: Histogram
    sorter: BinSorter | None
    by_lane: Array  # where each lane's column starts, and its number of codes

    @staticmethod
    def allocate(layout: Layout, rules: Rules, code_type: np.dtype) -> "Scratch":
        candidates = Candidates.allocate(len(layout.n_codes), code_type)
        candidates.varies[: len(layout.n_codes)] = layout.may_vary
        scratch = Histogram.allocate(layout, rules.n_sums, code_type), BinSorter.allocate(rules)
        shared = layout, layout.unchanged_ranks(), layout.first_cells()
        return Scratch(*shared, candidates, *scratch, np.zeros((2, LANES), np.int64))


class Summed(NamedTuple):
    """One node's histograms."""

    node: int
    cells: Any  # [cell, statistic]: the sums, and then the rows if they are counted
    columns: Array  # those to search
    summary: Summary


@helper
def find_split(table: NodeTable, summed: Summed, rules: Rules, scratch: Scratch) -> float:
    """Note the node's best split in the table, and return its score."""
    node, cells, all_columns, summary = summed
    layout, histogram, sorter = scratch.layout, scratch.histogram, scratch.sorter
    best = Split(NO_SCORE, int64(0))
    searched = Searched(table.keys[node], summary.n_rows, summary.weight)
    histogram.bounds[0], histogram.bounds[1] = table.bounds[node, 0], table.bounds[node, 1]
    (all_columns,) = worth_a_search(cells, all_columns, rules)
    for first in range(0, len(all_columns), LANES):
        columns = all_columns[first : first + LANES]
        if rules.max_cuts:
            shape = lay_out_grids(cells, columns, searched.key, first, rules, scratch)
        else:
            shape = lay_out(cells, columns, summary, rules, scratch)
        best = search(best, histogram, shape, columns, searched, layout, rules, sorter)
    if best.score > NO_SCORE:
        table.best[node] = best.node
        if rules.max_cuts:
            table.best[node] = in_codes(best.node, searched.key, all_columns, layout, rules)
        if has_set(best.node):
            keep_set(table.best_sets[node], sorter)
        sum_right_side(table, node, cells, scratch)
    return best.score


@generic
def worth_a_search(cells: Any, columns: Array, rules: Rules) -> tuple[Array]:
    """The columns to search. In a tuple, as a helper can only return an array it was given."""
    return (columns,)


@generic
def sum_right_side(table: NodeTable, node: int, cells: Any, scratch: Scratch) -> None:
    """Write the sums of the right side of the node's best split to the table."""
    split, words, column = table.best[node], table.best_sets[node], column_of(table.best[node])
    own = cells[scratch.first_cells[column] :]
    for statistic in range(cells.shape[1]):
        total = 0
        for code in range(scratch.layout.n_codes[column]):
            rank = rank_of(code, column, scratch.ranks, scratch.layout)
            total += own[at(code), statistic] * sends_right(split, words, rank)
        table.right_sums[node, statistic] = total


@generic
def lay_out(cells: Any, columns: Array, summary: Summary, rules: Rules, scratch: Scratch) -> Shape:
    """Copy the cells to the scan's histogram: a column to a lane, and each level at its rank."""
    layout, histogram, n_bins = scratch.layout, scratch.histogram, int64(0)
    stride = shape_by_code(n_bins, summary.n_sums, rules).stride
    are_pairs = cells.shape[1] == 2  # as only boosting has, whose levels keep their order
    if are_pairs:
        _copy_pairs(cells, columns, scratch)
    for lane, column in enumerate(columns):
        n_codes, start = layout.n_codes[column], layout.level_starts[column]
        n_bins, own = max(n_bins, n_codes), cells[scratch.first_cells[column] :]
        for statistic in range(0 if are_pairs else rules.n_sums + (rules.min_leaf_rows > 1)):
            # A class that the node lacks has no place of its own, but adds only zeros.
            offset = histogram.offsets[statistic] if statistic < rules.n_sums else stride - LANES
            for code in range(n_codes):
                bin_ = scratch.ranks[at(start + code)] if start else code
                histogram.cells[at(bin_ * stride + offset + lane)] += own[at(code), statistic]
        if start and rules.level_noise:
            shrink_levels(histogram.cells, lane, stride, n_codes, rules.level_noise)
    return shape_by_code(n_bins, summary.n_sums, rules)


@generic
def lay_out_grids(
    cells: Any, columns: Array, key: int, first: int, rules: Rules, scratch: Scratch
) -> Shape:
    """As `lay_out`, with a number's codes merged into the bins of its grid."""
    layout, bins, n_bins = scratch.layout, scratch.histogram.cells, int64(0)
    for lane, column in enumerate(columns):
        own, n_codes = cells[scratch.first_cells[column] :], layout.n_codes[column]
        grid = grid_of(key, first + lane, column, layout, rules)
        n_bins = max(n_bins, merge_codes(own, n_codes, grid, bins, lane))
        if layout.level_starts[column] and rules.level_noise:
            shrink_levels(bins, lane, cells.shape[1] * LANES, n_codes, rules.level_noise)
    return shape_by_code(n_bins, int64(2), rules)


@outlined
def _copy_pairs(cells: Array, columns: Array, scratch: Scratch) -> None:
    """Write each code's pairs of eight columns as a vector of hessians and one of residuals."""
    starts, sizes, n_bins, last = scratch.by_lane[0], scratch.by_lane[1], int64(0), int64(0)
    for lane in range(LANES):
        column = columns[min(lane, len(columns) - 1)]
        size = scratch.layout.n_codes[column]
        starts[lane], sizes[lane] = 2 * scratch.first_cells[column], size * (lane < len(columns))
        n_bins, last = max(n_bins, size), max(last, starts[lane])
    n_codes, firsts, bins = load(sizes, 0), load(starts, 0), scratch.histogram.cells
    n_within = min(n_bins, (cells.size - last) // 2)
    for code in range(n_within):
        _store_pairs(bins, code, load_pairs(cells, firsts, 2 * code), n_codes)
    for code in range(n_within, n_bins):  # where a short column's lane would leave the array
        places = where(n_codes > code, firsts + 2 * code, 0)
        _store_pairs(bins, code, load_pairs(cells, places, int64(0)), n_codes)


@helper
def _store_pairs(bins: Array, code: int, pairs: tuple[Vector, Vector], n_codes: Vector) -> None:
    store(bins, 2 * LANES * code, where(n_codes > code, pairs[0], 0))
    store(bins, 2 * LANES * code + LANES, where(n_codes > code, pairs[1], 0))

"""The best cut or set of levels in summed histograms, by the depth-first grower's own scan."""

from typing import Any, NamedTuple

import numpy as np

import dtrees.tree.split.multi_output  # noqa: F401 - for its variants
from dtrees.kernels import Array, at, generic, helper, int64
from dtrees.kernels.vectors import LANES
from dtrees.tree.grow.by_level import NodeTable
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

    @staticmethod
    def allocate(layout: Layout, rules: Rules, code_type: np.dtype) -> "Scratch":
        candidates = Candidates.allocate(len(layout.n_codes), code_type)
        candidates.varies[: len(layout.n_codes)] = layout.may_vary
        scratch = Histogram.allocate(layout, rules.n_sums, code_type), BinSorter.allocate(rules)
        return Scratch(layout, layout.unchanged_ranks(), layout.first_cells(), candidates, *scratch)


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
        shape = lay_out(cells, columns, summary, rules, scratch)
        best = search(best, histogram, shape, columns, searched, layout, rules, sorter)
    if best.score > NO_SCORE:
        table.best[node] = best.node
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
    for lane, column in enumerate(columns):
        n_codes, start = layout.n_codes[column], layout.level_starts[column]
        n_bins, own = max(n_bins, n_codes), cells[scratch.first_cells[column] :]
        if cells.shape[1] == 2 and not start:  # boosting's usual case, in one pass
            for code in range(n_codes):
                histogram.cells[at(code * stride + lane)] = own[at(code), 0]
                histogram.cells[at(code * stride + lane + LANES)] = own[at(code), 1]
            continue
        for statistic in range(rules.n_sums + (rules.min_leaf_rows > 1)):
            # A class that the node lacks has no place of its own, but adds only zeros.
            offset = histogram.offsets[statistic] if statistic < rules.n_sums else stride - LANES
            for code in range(n_codes):
                bin_ = scratch.ranks[at(start + code)] if start else code
                histogram.cells[at(bin_ * stride + offset + lane)] += own[at(code), statistic]
        if start and rules.level_noise:
            shrink_levels(histogram.cells, lane, stride, n_codes, rules.level_noise)
    return shape_by_code(n_bins, summary.n_sums, rules)

"""The split rule of boosting, on lists of cells. It finds the splits that histograms would give."""

from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, int64, kernel, variant, view
from dtrees.kernels.vectors import LANES
from dtrees.tree.grow.by_level import Found, LevelGrower, NodeTable
from dtrees.tree.grow.gradient_rule import GradientRule, Search, search_node
from dtrees.tree.grow.sparse_cells import CODE_BITS, KEY, CellLists, subtract
from dtrees.tree.grow.summed import Scratch, lay_out, lay_out_grids, sum_right_side, worth_a_search
from dtrees.tree.grow.tiles import HESSIAN
from dtrees.tree.nodes import column_of, goes_right
from dtrees.tree.rules import Rules
from dtrees.tree.split.histogram import Shape, shape_by_code
from dtrees.tree.split.node_sums import Summary
from dtrees.tree.split.zero_bins import count_bins, fill_zero_bins, first_place, place_for

_CODE = 2**CODE_BITS - 1
_START, _STOP, _WEIGHT = range(3)


class _SparseNode(NamedTuple):
    cells: Array
    zeros: Array
    by_column: Array  # where its cells start and stop, and what they weigh
    worthy: Array  # room for the columns to search


class SparseGradientRule(GradientRule):
    def _find(self, grower: LevelGrower[Any], nodes: Array, kept: Any, answer: CellLists) -> Found:
        """`kept` has each parent's list, which becomes that of its heavier child."""
        table, lists = grower.table, [np.require(one, requirements="W") for one in answer.lists]
        if grower.n_splits:
            parents = table.splits[grower.n_splits - len(lists) : grower.n_splits].tolist()
            for cells, lighter in zip(map(kept.pop, parents), lists.copy(), strict=True):
                lists.append(cells[: subtract(cells, lighter)])
        else:
            table.sums[0] = lists[0][0, 1:]
        zeros, worthy = np.require(answer.zeros, requirements="W"), {}
        for node, cells in zip(nodes.tolist(), lists, strict=True):
            by_column = np.zeros((len(zeros), 3), np.int64)
            sparse = _SparseNode(cells, zeros, by_column, np.empty(len(zeros), np.uint32))
            if _search(table, node, sparse, self._search, grower.rules):
                worthy[node] = cells
        return Found(np.array(list(worthy), np.int64), self._batch_size(table), worthy)


@kernel
def _search(table: NodeTable, node: int, sparse: _SparseNode, search: Search, rules: Rules) -> bool:
    cells, by_column, last, start, weight = sparse.cells, sparse.by_column, -1, 0, 0
    for cell in range(1, len(cells)):
        column = cells[cell, KEY] >> CODE_BITS
        start, weight = (start, weight) if column == last else (cell, 0)
        weight, last = weight + cells[cell, 1 + HESSIAN], column
        own = by_column[at(column)]
        own[_START], own[_STOP], own[_WEIGHT] = start, cell + 1, weight
    return search_node(table, node, sparse, search, rules)


@variant(worth_a_search, _SparseNode)
def _worth_a_search(sparse: _SparseNode, columns: Array, rules: Rules) -> tuple[Array]:
    """Skip columns whose stored values weigh too little: one side of any cut has only those."""
    n_worthy = 0
    for column in columns:
        sparse.worthy[at(n_worthy)] = column
        n_worthy += sparse.by_column[column, _WEIGHT] >= rules.min_leaf_weight
    return (view(sparse.worthy, 0, n_worthy),)


@variant(lay_out, _SparseNode)
def _lay_out(
    sparse: _SparseNode, columns: Array, summary: Summary, rules: Rules, scratch: Scratch
) -> Shape:
    cells, histogram, n_bins = sparse.cells, scratch.histogram, int64(0)
    stride = shape_by_code(n_bins, summary.n_sums, rules).stride
    for lane, column in enumerate(columns):
        zero, place = int64(sparse.zeros[column]), first_place()
        for cell in range(sparse.by_column[column, _START], sparse.by_column[column, _STOP]):
            place = place_for(cells[at(cell), KEY] & _CODE, zero, place, lane, histogram)
            first = place.bin * stride + lane
            histogram.cells[at(first)] = cells[at(cell), 1]
            histogram.cells[at(first + LANES)] = cells[at(cell), 2]
            if rules.min_leaf_rows > 1:
                histogram.cells[at(first + 2 * LANES)] = cells[at(cell), 3]
        n_bins = max(n_bins, count_bins(zero, place, lane, histogram))
    shape = shape_by_code(n_bins, summary.n_sums, rules)
    return fill_zero_bins(histogram, shape, len(columns), summary.n_rows)


@variant(lay_out_grids, _SparseNode)
def _no_grids(
    sparse: _SparseNode, columns: Array, key: int, first: int, rules: Rules, scratch: Scratch
) -> Shape:
    """It only has to compile, as sparse rows refuse `max_cuts`."""
    return shape_by_code(int64(0), int64(2), rules)


@variant(sum_right_side, _SparseNode)
def _sum_right_side(table: NodeTable, node: int, sparse: _SparseNode, scratch: Scratch) -> None:
    split, column = table.best[node], column_of(table.best[node])
    zero_is_right = int64(goes_right(split, int64(sparse.zeros[column])))
    for statistic, total in enumerate(table.sums[node]):
        total *= zero_is_right
        start, stop = sparse.by_column[column, _START], sparse.by_column[column, _STOP]
        for cell in sparse.cells[start:stop]:
            total += cell[1 + statistic] * (goes_right(split, cell[KEY] & _CODE) - zero_is_right)
        table.right_sums[node, statistic] = total

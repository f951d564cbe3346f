"""The split rule of boosting: second-order gains, from the sums of hessians and residuals.

Only the lighter child of a split is summed from rows. Its sibling comes by histogram subtraction.
"""

import math
from typing import Any

import numpy as np

from dtrees.kernels import Array, at, int64, kernel, plain_helper
from dtrees.kernels.vectors import lane_of, spread
from dtrees.tree.grow.by_level import Found, LevelGrower, NodeTable
from dtrees.tree.grow.interactions import mark_allowed
from dtrees.tree.grow.summed import Scratch, Summed, find_split
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL, Growth
from dtrees.tree.layout import Layout
from dtrees.tree.rules import UNLIMITED, Rules
from dtrees.tree.split.candidates import draw_candidates
from dtrees.tree.split.criteria import less_l1
from dtrees.tree.split.node_sums import summarise_statistics

_BATCH_CELLS = 2**20  # nodes are numbered batch by batch, so another size gives other arrays


def growth_of(grower: LevelGrower[Any]) -> Growth:
    table, n_nodes = grower.table, grower.n_nodes
    return Growth(table.nodes[:n_nodes], table.sets[:n_nodes], table.splits[: grower.n_splits])


class GradientRule:
    """Serves one tree at a time. Its request is the tree so far, and the nodes to sum."""

    def __init__(self, layout: Layout, rules: Rules, code_type: np.dtype, groups: Array) -> None:
        """`groups` are the interaction constraints, as `mark_allowed` takes them."""
        self._scratch = Scratch.allocate(layout, rules, code_type)
        # Columns with a similar number of codes share a scan.
        by_size = np.argsort(-layout.n_codes, kind="stable").astype(np.uint32)
        self._usable = by_size[layout.n_codes[by_size] > 2], groups
        self._open: tuple[Array, Array] | None = None  # the nodes, and their parents' histograms
        self._cells_by_depth: dict[int, Array] = {}

    def open(self, grower: LevelGrower[Any], nodes: Array, kept: Array) -> bool:
        if grower.table.depths[nodes[0]] < grower.rules.max_depth:
            _put_lighter_first(grower.table.sums, nodes)
            self._open = nodes, kept
        return self._open is not None

    def request(self, grower: LevelGrower[Any]) -> tuple[Growth, Array] | None:
        return self._open and (growth_of(grower), self._open[0][: (len(self._open[0]) + 1) // 2])

    def search(self, grower: LevelGrower[Any], answer: Any) -> Found:
        assert self._open is not None
        (nodes, kept), self._open = self._open, None
        return self._find(grower, nodes, kept, answer)

    def _find(self, grower: LevelGrower[Any], nodes: Array, kept: Any, answer: Any) -> Found:
        """`kept` has the histograms of the parents' batch."""
        table, cells = grower.table, answer
        if grower.n_splits:
            cells = self._buffer_for(len(nodes), table.depths[nodes[0]], answer, grower.rules)
            slots = table.slots[table.splits[grower.n_splits - len(answer) : grower.n_splits]]
            _add_siblings(_flat(answer), _flat(kept), slots, _flat(cells))
        else:
            table.sums[0] = answer[0, : self._scratch.first_cells[1]].sum(axis=0)
        n_splittable = _search(table, nodes, cells, self._usable, grower.rules, self._scratch)
        return Found(nodes[:n_splittable], self._batch_size(table), cells)

    def _batch_size(self, table: NodeTable) -> int:
        n_cells = int(self._scratch.first_cells[-1])
        return max(1, _BATCH_CELLS // n_cells // (table.sums.shape[1] - 1))

    def _buffer_for(self, n_nodes: int, depth: int, like: Array, rules: Rules) -> Array:
        """A buffer for histograms. Growing deepest first, one per depth can be reused."""
        if rules.max_leaves != UNLIMITED or len(self._cells_by_depth.get(depth, ())) < n_nodes:
            self._cells_by_depth[depth] = np.empty((n_nodes, *like.shape[1:]), np.int64)
        return self._cells_by_depth[depth][:n_nodes]


def _flat(cells: Array) -> Array:
    return cells.reshape(len(cells), -1)


@kernel
def _put_lighter_first(sums: Array, nodes: Array) -> None:
    """Reorder pairs of siblings: first the lighter of every pair, then the heavier ones."""
    first, n_pairs = nodes[0], len(nodes) // 2
    for pair in range(n_pairs):
        left = first + 2 * pair
        lighter = int64(sums[left + 1, HESSIAN] < sums[left, HESSIAN])
        nodes[pair], nodes[n_pairs + pair] = left + lighter, left + 1 - lighter


@kernel
def _add_siblings(children: Array, parents: Array, slots: Array, cells: Array) -> None:
    """Fill `cells[node, cell]` with the children, and then with their siblings."""
    for slot, parent in enumerate(slots):
        for cell in range(cells.shape[1]):
            cells[slot, cell] = child = children[slot, cell]
            cells[at(len(slots) + slot), cell] = parents[at(parent), cell] - child


@plain_helper
def search_nodes(
    table: NodeTable,
    nodes: Array,
    cells: Any,
    usable: tuple[Array, Array],
    rules: Rules,
    scratch: Scratch,
) -> int:
    """Moves the nodes that are worth a split to the front, and returns how many they are."""
    n_splittable, (all_columns, groups) = 0, usable
    for slot, node in enumerate(nodes):
        hessian, residual = table.sums[node, HESSIAN], table.sums[node, RESIDUAL]
        summary = summarise_statistics(table.sums[node], math.nan, scratch.histogram, rules)
        columns = all_columns[: len(all_columns) * (hessian >> 1 >= rules.min_leaf_weight)]
        if len(groups):
            mark_allowed(table, node, groups, scratch.candidates.varies)
        if len(columns) and (len(groups) or rules.max_features < len(columns)):
            n_drawn, _ = draw_candidates(table.keys[node], rules.max_features, scratch.candidates)
            columns = scratch.candidates.columns[:n_drawn]
        score = find_split(table, Summed(node, cells[slot], columns, summary), rules, scratch)
        # With both sides' weights raised by l2, the score lacks this part of the parent's term.
        kept = lane_of(less_l1(spread(float(residual)), rules.l1), 0)
        lost = kept * kept * rules.l2 / (hessian + rules.l2)
        gain = (score - lost) / (hessian + 2 * rules.l2)
        if gain > 0:
            table.gains[node], table.slots[node], nodes[n_splittable] = gain, slot, node
            n_splittable += 1
    return n_splittable


_search = kernel(search_nodes)

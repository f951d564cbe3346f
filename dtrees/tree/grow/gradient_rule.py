"""The split rule of boosting: second-order gains, from the sums of hessians and residuals.

Only the lighter child of a split is summed from rows. Its sibling comes by histogram subtraction.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.vectors import lane_of, spread
from dtrees.tree.grow.by_level import Found, LevelGrower, NodeTable
from dtrees.tree.grow.interactions import mark_allowed
from dtrees.tree.grow.summed import Scratch, Summed, find_split
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL, Growth
from dtrees.tree.layout import Layout
from dtrees.tree.rules import UNLIMITED, Rules
from dtrees.tree.split.candidates import Candidates, draw_candidates
from dtrees.tree.split.criteria import less_l1
from dtrees.tree.split.node_sums import summarise_statistics

_BATCH_CELLS = 2**20  # nodes are numbered batch by batch, so another size gives other arrays


def growth_of(table: NodeTable, n_splits: int) -> Growth:
    n_nodes = 2 * n_splits + 1
    return Growth(table.nodes[:n_nodes], table.sets[:n_nodes], table.splits[:n_splits])


def batch_size(n_cells: int, n_statistics: int) -> int:
    """How many nodes are split at a time, if each has so many cells."""
    return max(1, _BATCH_CELLS // n_cells // (n_statistics - 1))


class Search(NamedTuple):
    """What the search of a node needs, besides its histograms. It serves one thread."""

    scratch: Scratch
    usable: Array  # the columns from which candidates are drawn
    columns: Array  # those that may vary. Those with a similar number of codes share a scan.
    groups: Array  # the interaction constraints, as `mark_allowed` takes them

    @staticmethod
    def allocate(
        layout: Layout, rules: Rules, code_type: np.dtype, groups: Array, usable: Array
    ) -> "Search":
        """The draws do not depend on columns that are not `usable`."""
        usable, candidates = usable.astype(np.uint32), Candidates.allocate(len(usable), code_type)
        candidates.varies[: len(usable)] = layout.may_vary[usable]
        scratch = Scratch.allocate(layout, rules, code_type)._replace(candidates=candidates)
        by_size = usable[np.argsort(-layout.n_codes[usable], kind="stable")]
        return Search(scratch, usable, by_size[layout.may_vary[by_size]], groups)

    def totals(self, cells: Array) -> Array:
        """The sums of the first node in these histograms."""
        return cells[0, : self.scratch.first_cells[1]].sum(axis=0)


class GradientRule:
    """Serves one tree at a time. Its request is the tree so far, and the nodes to sum."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._open: tuple[Array, Array] | None = None  # the nodes, and their parents' histograms
        self._cells_by_depth: dict[int, Array] = {}

    def open(self, grower: LevelGrower[Any], nodes: Array, kept: Array) -> bool:
        if grower.table.depths[nodes[0]] < grower.rules.max_depth:
            _put_lighter_first(grower.table.sums, nodes)
            self._open = nodes, kept
        return self._open is not None

    def request(self, grower: LevelGrower[Any]) -> tuple[Growth, Array] | None:
        if self._open is None:
            return None
        nodes = self._open[0]
        return growth_of(grower.table, grower.n_splits), nodes[: (len(nodes) + 1) // 2]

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
            table.sums[0] = self._search.totals(answer)
        n_splittable = _search(table, nodes, cells, self._search, grower.rules)
        return Found(nodes[:n_splittable], self._batch_size(table), cells)

    def _batch_size(self, table: NodeTable) -> int:
        return batch_size(int(self._search.scratch.first_cells[-1]), table.sums.shape[1])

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
        lighter = lighter_of(sums, left)
        nodes[pair], nodes[n_pairs + pair] = lighter, 2 * left + 1 - lighter


@helper
def lighter_of(sums: Array, left: int) -> int:
    return left + int64(sums[left + 1, HESSIAN] < sums[left, HESSIAN])


@kernel
def _add_siblings(children: Array, parents: Array, slots: Array, cells: Array) -> None:
    """Fill `cells[node, cell]` with the children, and then with their siblings."""
    for slot, parent in enumerate(slots):
        for cell in range(cells.shape[1]):
            cells[slot, cell] = child = children[slot, cell]
            cells[at(len(slots) + slot), cell] = parents[at(parent), cell] - child


@kernel
def _search(table: NodeTable, nodes: Array, cells: Array, search: Search, rules: Rules) -> int:
    """Moves the nodes that are worth a split to the front, and returns how many they are."""
    n_splittable = 0
    for slot, node in enumerate(nodes):
        table.slots[node], nodes[n_splittable] = slot, node
        n_splittable += search_node(table, node, cells[slot], search, rules)
    return n_splittable


@helper
def search_node(table: NodeTable, node: int, cells: Any, search: Search, rules: Rules) -> bool:
    """Note the node's best split and its gain in the table. Returns whether it gains anything."""
    scratch, usable, all_columns, groups = search
    hessian, residual = table.sums[node, HESSIAN], table.sums[node, RESIDUAL]
    summary = summarise_statistics(table.sums[node], math.nan, scratch.histogram, rules)
    columns = all_columns[: len(all_columns) * (hessian >> 1 >= rules.min_leaf_weight)]
    if len(groups):
        mark_allowed(table, node, groups, usable, scratch.candidates.varies)
    if len(columns) and (len(groups) or rules.max_features < len(columns)):
        n_drawn, _ = draw_candidates(table.keys[node], rules.max_features, scratch.candidates)
        columns = scratch.candidates.columns[:n_drawn]
        for place in range(n_drawn):
            columns[place] = usable[columns[place]]
    score = find_split(table, Summed(node, cells, columns, summary), rules, scratch)
    # With both sides' weights raised by l2, the score lacks this part of the parent's term.
    kept = lane_of(less_l1(spread(float(residual)), rules.l1), 0)
    lost = kept * kept * rules.l2 / (hessian + rules.l2)
    table.gains[node] = gain = (score - lost) / (hessian + 2 * rules.l2)
    return gain > 0

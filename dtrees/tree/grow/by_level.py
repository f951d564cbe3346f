"""One boosted tree, grown from summed histograms, a batch of nodes at a time.

Only the lighter child of a split is summed from rows. The other is its parent less that one.
"""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.hashing import mix
from dtrees.kernels.vectors import LANES
from dtrees.tree.draft import too_many_nodes
from dtrees.tree.grow.tiles import Growth
from dtrees.tree.nodes import MAX_NODES, column_of, has_set, with_children
from dtrees.tree.rules import UNLIMITED, Layout, Rules
from dtrees.tree.split.candidates import Candidates, draw_candidates
from dtrees.tree.split.histogram import Histogram, Shape, shape_by_code
from dtrees.tree.split.rearrange import BinSorter, Searched, best_sends_right, keep_set, search
from dtrees.tree.split.scan import NO_SCORE, Split

RESIDUAL, HESSIAN = range(2)
_BATCH_BYTES = 2**24
_FIRST_ROOM = 127  # nodes


class _Nodes(NamedTuple):
    """For each node of the growing tree, with room for more."""

    nodes: Array
    sets: Array
    splits: Array  # as in `Growth`
    keys: Array
    slots: Array  # among the histograms that it was searched with
    best: Array  # the split that it would make, whose set is in `best_sets`
    best_sets: Array
    gains: Array
    sums: Array  # [statistic]
    right_sums: Array  # of that split's right side

    @staticmethod
    def allocate(n_nodes: int, set_words: int) -> "_Nodes":
        nodes, splits, keys, slots, best = np.zeros((5, n_nodes), np.int64)
        sets, best_sets = np.zeros((2, n_nodes, set_words), np.int64)
        sums, right_sums = np.zeros((2, n_nodes, 2), np.int64)
        gains = np.zeros(n_nodes)
        return _Nodes(nodes, sets, splits, keys, slots, best, best_sets, gains, sums, right_sums)

    def with_room(self, n_nodes: int) -> "_Nodes":
        if n_nodes > MAX_NODES:
            raise too_many_nodes()
        if n_nodes <= len(self.nodes):
            return self
        roomy = _Nodes.allocate(2 * n_nodes, self.sets.shape[1])
        for new, old in zip(roomy, self, strict=True):
            new[: len(old)] = old
        return roomy

    def growth(self, n_splits: int) -> Growth:
        n_nodes = 2 * n_splits + 1
        return Growth(self.nodes[:n_nodes], self.sets[:n_nodes], self.splits[:n_splits])


class _Batch(NamedTuple):
    """Nodes to be split together. The lowest priority goes first."""

    priority: float
    first_node: int
    depth: int
    nodes: Array
    cells: Array


class Sapling(NamedTuple):
    growth: Growth
    gains: Array  # of the splits, in their order
    sums: Array  # [node, statistic]


class Nursery:
    """The scratch space for one tree at a time."""

    def __init__(self, layout: Layout, code_type: np.dtype) -> None:
        candidates = Candidates.allocate(len(layout.n_codes), code_type)
        candidates.varies[: len(layout.n_codes)] = layout.n_codes > 2
        # Columns of a like number of codes share a scan.
        by_size = np.argsort(-layout.n_codes, kind="stable").astype(np.uint32)
        columns = first_cells(layout), by_size[layout.n_codes[by_size] > 2], candidates, layout
        sorter = BinSorter.allocate(Rules(0, 0, 0, 0, 0, set_words=layout.set_words))
        self._for_search = *columns, Histogram.allocate(layout, 0, code_type), sorter
        self._cells_by_depth: dict[int, Array] = {}

    def grow(self, rules: Rules, key: int, ask: Callable[[Growth, Array], Array]) -> Sapling:
        """`ask` gives the histograms of some nodes of the tree so far."""
        tree, root, n_splits = (
            _Nodes.allocate(_FIRST_ROOM, rules.set_words),
            np.zeros(1, np.int64),
            0,
        )
        tree.keys[0], frontier = key, list[_Batch]()
        self._queue(frontier, tree, root, ask(tree.growth(0), root), 0, rules)
        while frontier and n_splits + 1 < rules.max_leaves:
            _, _, depth, parents, parents_cells = heapq.heappop(frontier)
            children = np.empty(2 * len(parents), np.int64)
            tree = tree.with_room(2 * n_splits + 1 + len(children))
            n_splits = _split(tree, n_splits, parents, children)
            if depth + 1 < rules.max_depth and n_splits + 1 < rules.max_leaves:
                lighter = ask(tree.growth(n_splits), children[: len(parents)])
                cells = self._room_for(len(children), depth, lighter, rules)
                _add_siblings(lighter, parents_cells, tree.slots[parents], cells)
                self._queue(frontier, tree, children, cells, depth + 1, rules)
        growth = tree.growth(n_splits)
        return Sapling(growth, tree.gains[growth.splits], tree.sums[: len(growth.nodes)])

    def _room_for(self, n_nodes: int, depth: int, like: Array, rules: Rules) -> Array:
        """Fresh memory is slow. Deepest first, only one batch of each depth is in use at a time."""
        if rules.max_leaves != UNLIMITED or len(self._cells_by_depth.get(depth, ())) < n_nodes:
            self._cells_by_depth[depth] = np.empty((n_nodes, *like.shape[1:]), np.int64)
        return self._cells_by_depth[depth][:n_nodes]

    def _queue(
        self,
        frontier: list[_Batch],
        tree: _Nodes,
        nodes: Array,
        cells: Array,
        depth: int,
        rules: Rules,
    ) -> None:
        """The best split goes first if leaves are limited, else the deepest, to bound memory."""
        n_worthy = _search(tree, nodes, cells, rules, *self._for_search)
        is_best_first = rules.max_leaves != UNLIMITED
        size = 1 if is_best_first else max(1, _BATCH_BYTES * len(cells) // cells.nbytes)
        for start in range(0, n_worthy, size):
            some = nodes[start : min(start + size, n_worthy)]
            priority = -tree.gains[some[0]] if is_best_first else -depth
            heapq.heappush(frontier, _Batch(priority, some[0], depth, some, cells))


def first_cells(layout: Layout) -> Array:
    """Where each column's pairs of sums start in a histogram, and one more."""
    return np.append(0, np.cumsum(2 * layout.n_codes)).astype(np.uint32)


@kernel
def _split(tree: _Nodes, n_splits: int, parents: Array, children: Array) -> int:
    """Fill `children` with the lighter ones and then their siblings. Returns the new count."""
    for place, parent in enumerate(parents):
        left = 2 * n_splits + 1
        tree.nodes[parent], tree.splits[n_splits] = with_children(tree.best[parent], left), parent
        for word in range(tree.sets.shape[1]):
            tree.sets[parent, word] = tree.best_sets[parent, word]
        for statistic in range(2):
            tree.sums[left + 1, statistic] = tree.right_sums[parent, statistic]
            tree.sums[left, statistic] = (
                tree.sums[parent, statistic] - tree.sums[left + 1, statistic]
            )
        for side in range(2):
            tree.keys[left + side] = mix(tree.keys[parent], side)
        lighter = int64(tree.sums[left + 1, HESSIAN] < tree.sums[left, HESSIAN])
        children[place], children[len(parents) + place] = left + lighter, left + 1 - lighter
        n_splits += 1
    return n_splits


@kernel
def _add_siblings(children: Array, parents: Array, slots: Array, cells: Array) -> None:
    """Fill `cells` with the children, and then with their siblings."""
    for slot, parent in enumerate(slots):
        for plane in range(cells.shape[1]):
            for cell in range(cells.shape[2]):
                cells[slot, plane, cell] = child = children[slot, plane, cell]
                cells[at(len(slots) + slot), plane, cell] = parents[at(parent), plane, cell] - child


@kernel
def _search(
    tree: _Nodes,
    nodes: Array,
    cells: Array,
    rules: Rules,
    first_cells: Array,
    all_columns: Array,
    candidates: Candidates,
    layout: Layout,
    histogram: Histogram,
    sorter: BinSorter | None,
) -> int:
    """Moves the nodes that are worth a split to the front, and returns how many they are."""
    n_worthy = 0
    for slot, planes in enumerate(cells):
        node, residual, hessian, n_rows = nodes[slot], 0, 0, 0
        for cell in range(0, first_cells[1], 2):
            residual += planes[0, cell + RESIDUAL]
            hessian += planes[0, cell + HESSIAN]
            n_rows += planes[-1, cell + HESSIAN]
        tree.sums[node, RESIDUAL], tree.sums[node, HESSIAN] = residual, hessian
        histogram.totals[0], histogram.totals[1] = hessian, residual
        columns = all_columns[: len(all_columns) * (hessian >> 1 >= rules.min_leaf_weight)]
        if rules.max_features < len(columns):
            n_drawn, _ = draw_candidates(tree.keys[node], rules.max_features, candidates)
            columns = candidates.columns[:n_drawn]

        best, searched = Split(NO_SCORE, int64(0)), Searched(tree.keys[node], n_rows, hessian)
        for first in range(0, len(columns), LANES):
            some = columns[first : first + LANES]
            shape = _lay_out(planes, first_cells, some, layout, rules, histogram)
            best = search(best, histogram, shape, some, searched, layout, rules, sorter)
        # With both sides' weights raised by l2, the score lacks this part of the parent's term.
        lost = float(residual) * residual * rules.l2 / (hessian + rules.l2)
        gain = (best.score - lost) / (hessian + 2 * rules.l2)
        if gain > 0:
            tree.best[node], tree.gains[node], tree.slots[node] = best.node, gain, slot
            nodes[n_worthy] = node
            n_worthy += 1
            if has_set(best.node):
                keep_set(tree.best_sets[node], sorter)
            column = column_of(best.node)
            sums = planes[0, first_cells[column] : first_cells[column + 1]]
            for code in range(len(sums) // 2):
                if best_sends_right(best.node, code, sorter):
                    tree.right_sums[node, RESIDUAL] += sums[at(2 * code + RESIDUAL)]
                    tree.right_sums[node, HESSIAN] += sums[at(2 * code + HESSIAN)]
    return n_worthy


@helper
def _lay_out(
    planes: Array,
    first_cells: Array,
    columns: Array,
    layout: Layout,
    rules: Rules,
    histogram: Histogram,
) -> Shape:
    """As the scan wants it: a column to a lane, with hessians for weights."""
    cells, stride, n_bins = (
        histogram.cells,
        shape_by_code(int64(0), int64(2), rules).stride,
        int64(0),
    )
    for lane, column in enumerate(columns):
        n_bins = max(n_bins, layout.n_codes[column])
        sums, counts = planes[0, first_cells[column] :], planes[-1, first_cells[column] :]
        for code in range(layout.n_codes[column]):
            cells[at(code * stride + lane)] = sums[at(2 * code + HESSIAN)]
            cells[at(code * stride + lane + LANES)] = sums[at(2 * code + RESIDUAL)]
        for code in range(layout.n_codes[column] * (len(planes) - 1)):
            cells[at(code * stride + lane + 2 * LANES)] = counts[at(2 * code + HESSIAN)]
    return shape_by_code(n_bins, int64(2), rules)

"""One boosted tree, grown from summed histograms, a batch of nodes at a time.

Only the lighter child of a split is summed from rows. The other is its parent less that one.
"""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dtrees.tree.boosting.partition import Growth
from dtrees.tree.candidates import Candidates, draw_candidates
from dtrees.tree.compiled import Array, helper, kernel
from dtrees.tree.draft import too_many_nodes
from dtrees.tree.hashing import mix
from dtrees.tree.histogram import Histogram, Shape, stride_of
from dtrees.tree.nodes import MAX_NODES, column_of, has_set, with_children
from dtrees.tree.reshape import Reshaper, Searched, best_sends_right, keep_set, search
from dtrees.tree.rules import UNLIMITED, Layout, Rules
from dtrees.tree.split import NO_SCORE, Split
from dtrees.tree.vectors import LANES, at, int64

RESIDUAL, HESSIAN = range(2)
_BATCH_BYTES = 2**24


class _Found(NamedTuple):
    """The best split of each of some nodes."""

    nodes: Array
    keys: Array  # their parents', until they are searched
    splits: Array
    sets: Array
    gains: Array
    sums: Array  # [node, side, statistic]; all on the left if there is no split


class _Batch(NamedTuple):
    """Some of the nodes that were searched together."""

    priority: float
    first_node: int
    depth: int
    chosen: Array
    found: _Found
    cells: Array


class Sapling(NamedTuple):
    growth: Growth
    gains: Array  # of the splits, in their order
    sums: Array  # [node, statistic]


class Nursery:
    """The scratch space for one tree at a time."""

    def __init__(self, layout: Layout, code_type: np.dtype) -> None:
        self._layout = layout
        self._histogram = Histogram.allocate(layout, 0, code_type)
        self._candidates = Candidates.allocate(len(layout.n_codes), code_type)
        self._candidates.varies[: len(layout.n_codes)] = layout.n_codes > 2
        # Columns of a like number of codes share a scan.
        by_size = np.argsort(-layout.n_codes, kind="stable").astype(np.uint32)
        self._all_columns = by_size[layout.n_codes[by_size] > 2]
        self._first_cells = first_cells(layout)
        self._reshaper = Reshaper.allocate(Rules(0, 0, 0, 0, 0, set_words=layout.set_words))

    def grow(self, rules: Rules, key: int, ask: Callable[[Growth, Array], Array]) -> Sapling:
        """`ask` gives the histograms of some nodes of the tree so far."""
        growth, root = Growth.root(rules), np.zeros(1, np.int64)
        cells = ask(growth, root)
        found = self._search(root, np.array([key]), cells, rules)
        gains, sums = [np.empty(0)], [found.sums.sum(axis=1)]
        frontier = _batches(found, cells, 0, rules)
        while frontier and len(growth.splits) + 1 < rules.max_leaves:
            _, _, depth, chosen, found, cells = heapq.heappop(frontier)
            found = _Found(*(array[chosen] for array in found))
            lefts = len(growth.nodes) + 2 * np.arange(len(chosen))
            growth = _with_splits(growth, found, lefts)
            gains.append(found.gains)
            sums.append(found.sums.reshape(-1, 2))
            if depth + 1 < rules.max_depth and len(growth.splits) + 1 < rules.max_leaves:
                lighter = found.sums[:, 1, HESSIAN] < found.sums[:, 0, HESSIAN]
                cells = _with_siblings(ask(growth, lefts + lighter), cells, chosen)
                children = np.append(lefts + lighter, lefts + ~lighter)
                found = self._search(children, np.append(found.keys, found.keys), cells, rules)
                for batch in _batches(found, cells, depth + 1, rules):
                    heapq.heappush(frontier, batch)
        return Sapling(growth, np.concatenate(gains), np.concatenate(sums))

    def _search(self, nodes: Array, keys: Array, cells: Array, rules: Rules) -> _Found:
        found = _Found(
            nodes,
            keys,
            np.zeros(len(nodes), np.int64),
            np.zeros((len(nodes), rules.set_words), np.int64),
            np.zeros(len(nodes)),
            np.zeros((len(nodes), 2, 2), np.int64),
        )
        columns = self._first_cells, self._all_columns, self._candidates
        _search(cells, *columns, self._layout, rules, self._histogram, self._reshaper, found)
        return found


def first_cells(layout: Layout) -> Array:
    """Where each column's pairs of sums start in a histogram, and one more."""
    return np.append(0, np.cumsum(2 * layout.n_codes)).astype(np.uint32)


def _batches(found: _Found, cells: Array, depth: int, rules: Rules) -> list[_Batch]:
    """The best split first if leaves are limited. Else the deepest, which bounds the memory."""
    chosen, batches = np.flatnonzero(found.gains > 0), []
    is_best_first = rules.max_leaves != UNLIMITED
    size = 1 if is_best_first else max(1, _BATCH_BYTES // cells[0].nbytes)
    for start in range(0, len(chosen), size):
        first, some = chosen[start], chosen[start : start + size]
        priority = -found.gains[first] if is_best_first else -depth
        batches.append(_Batch(priority, found.nodes[first], depth, some, found, cells))
    return sorted(batches)


def _with_splits(growth: Growth, found: _Found, lefts: Array) -> Growth:
    if lefts[-1] + 2 > MAX_NODES:
        raise too_many_nodes()
    nodes = np.concatenate([growth.nodes, np.zeros(2 * len(lefts), np.int64)])
    sets = np.concatenate([growth.sets, np.zeros((2 * len(lefts), found.sets.shape[1]), np.int64)])
    nodes[found.nodes], sets[found.nodes] = with_children(found.splits, lefts), found.sets
    return Growth(nodes, sets, np.concatenate([growth.splits, found.nodes]))


def _with_siblings(children: Array, parents: Array, chosen: Array) -> Array:
    cells = np.empty((2 * len(children), *children.shape[1:]), np.int64)
    cells[: len(children)] = children
    for child, parent, sibling in zip(children, chosen, cells[len(children) :], strict=True):
        np.subtract(parents[parent], child, out=sibling)
    return cells


@kernel
def _search(
    cells: Array,
    first_cells: Array,
    all_columns: Array,
    candidates: Candidates,
    layout: Layout,
    rules: Rules,
    histogram: Histogram,
    reshaper: Reshaper | None,
    found: _Found,
) -> None:
    for slot, planes in enumerate(cells):
        residual = hessian = n_rows = 0
        for cell in range(0, first_cells[1], 2):
            residual += planes[0, cell + RESIDUAL]
            hessian += planes[0, cell + HESSIAN]
            n_rows += planes[-1, cell + HESSIAN]
        found.keys[slot] = mix(found.keys[slot], found.nodes[slot] & 1)
        sums, node = found.sums[slot], Searched(found.keys[slot], n_rows, hessian)
        sums[0, RESIDUAL], sums[0, HESSIAN] = residual, hessian
        histogram.totals[0], histogram.totals[1] = hessian, residual
        columns = all_columns[: len(all_columns) * (hessian >> 1 >= rules.min_leaf_weight)]
        if rules.max_features < len(columns):
            columns = candidates.columns[
                : draw_candidates(node.key, rules.max_features, candidates)[0]
            ]

        best = Split(NO_SCORE, int64(0))
        for first in range(0, len(columns), LANES):
            some = columns[first : first + LANES]
            shape = _lay_out(planes, first_cells, some, layout, rules, histogram)
            best = search(best, histogram, shape, some, node, layout, rules, reshaper)
        # With both sides' weights raised by l2, the score lacks this part of the parent's term.
        lost = float(residual) * residual * rules.l2 / (hessian + rules.l2)
        gain = (best.score - lost) / (hessian + 2 * rules.l2)
        if gain > 0:
            found.splits[slot], found.gains[slot] = best.node, gain
            if has_set(best.node):
                keep_set(found.sets[slot], reshaper)
            column = column_of(best.node)
            for code in range(layout.n_codes[column]):
                for statistic in range(2 * best_sends_right(best.node, code, reshaper)):
                    moved = planes[0, first_cells[column] + 2 * code + statistic]
                    sums[0, statistic] -= moved
                    sums[1, statistic] += moved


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
    cells, stride, n_bins = histogram.cells, stride_of(int64(2), rules), 0
    for lane, column in enumerate(columns):
        n_bins = max(n_bins, layout.n_codes[column])
        for code in range(layout.n_codes[column]):
            source, cell = first_cells[column] + 2 * code, code * stride + lane
            cells[at(cell)] = planes[0, at(source + HESSIAN)]
            cells[at(cell + LANES)] = planes[0, at(source + RESIDUAL)]
            if len(planes) > 1:
                cells[at(cell + 2 * LANES)] = planes[1, at(source + HESSIAN)]
    return Shape(n_bins, int64(2), stride, np.bool_(True))  # type: ignore[arg-type]

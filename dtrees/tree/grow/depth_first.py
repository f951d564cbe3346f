"""Grow a tree, or a subtree, depth first in one call. Each node's samples lie side by side."""

import math
from typing import Any, NamedTuple

import numpy as np

import dtrees.tree.split.multi_output  # noqa: F401 - for its variants
from dtrees.kernels import Array, at, generic, helper, int64, kernel, mix, variant, view
from dtrees.kernels.numba_internals import is_compiled
from dtrees.kernels.vectors import LANES, VECTOR_BYTES
from dtrees.tree.compact.subtree import grow_compact
from dtrees.tree.compact.workspace import Compact
from dtrees.tree.draft import Draft, too_many_nodes
from dtrees.tree.grow.partition import partition
from dtrees.tree.layout import Layout
from dtrees.tree.leaves import FULL, write_leaf
from dtrees.tree.nodes import MAX_NODES, column_of, has_set, with_children
from dtrees.tree.prune import may_be_kept
from dtrees.tree.rules import UNBOUNDED, UNLIMITED, Bounds, Rules
from dtrees.tree.sparse import SparseCodes
from dtrees.tree.split.candidates import Candidates, choose_candidates
from dtrees.tree.split.criteria import compares_means, count_pure, count_values, gain_of
from dtrees.tree.split.histogram import Histogram, copy_codes, fill
from dtrees.tree.split.monotonic import bounds_of_side, value_of
from dtrees.tree.split.node_sums import Summary, Sums, may_split, sum_children, sum_rows, summarise
from dtrees.tree.split.rearrange import BinSorter, Searched, keep_set, search
from dtrees.tree.split.rows import Rows, gather_rows, rows_in_cache, rows_in_table
from dtrees.tree.split.scan import NO_SCORE, Split, split_two_rows
from dtrees.tree.split.sparse_rows import SparseRows, SparseTable, sparse_rows

# Once a node's codes take no more than this, they are copied side by side to stay in cache.
_CACHE_BYTES = 2**18
_WIDEST_ROW_TO_COPY = 256
_FIRST_TRY_SUMS = 2**24

_PENDING = np.dtype(
    [(name, np.int64) for name in ("node", "start", "n_rows", "depth", "key")]
    + [("weight", np.int64), ("target_sum", np.int64)]  # its `Sums`
    + [("least_gain", np.float64)]  # on the path from the root
    + [("low", np.float64), ("high", np.float64)],  # its `Bounds`
    align=True,
)


class Branch(NamedTuple):
    """A node that is still to be grown."""

    samples: Array
    key: int
    depth: int = 0
    bounds: Bounds = UNBOUNDED


class _Workspace(NamedTuple):
    samples: Array
    sides: Array  # a bit for each sample of the node that is being split
    stack: Array
    cached_codes: Array
    class_weights: Array  # of the current node
    top_gains: Array  # a heap, for `max_leaves`
    histogram: Histogram
    candidates: Candidates
    stops_at_root: bool


def grow(codes: Any, root: Branch, layout: Layout, rules: Rules) -> Draft:
    """Grow the subtree of a node. Its samples are overwritten."""
    return _run(codes, root, layout, rules, False)[0]


def split_once(
    codes: Any, root: Branch, layout: Layout, rules: Rules
) -> tuple[Draft, list[Branch]]:
    """Split only the root. Returns a leaf, or a stump and the branches to grow below it."""
    stump, stack = _run(codes, root, layout, rules, True)
    if len(stump.nodes) == 1:
        return stump, []
    for by_node in stump.by_node:
        by_node[1:] = 0
    children = stack[1::-1][["start", "n_rows", "key", "depth", "low", "high"]].tolist()
    return stump, [
        Branch(root.samples[start : start + n_rows], key, depth, (low, high))
        for start, n_rows, key, depth, low, high in children
    ]


def _run(
    codes: Any, root: Branch, layout: Layout, rules: Rules, stops_at_root: bool
) -> tuple[Draft, Array]:
    """Call the kernel, with more room if it runs out. Returns the draft and the pending nodes."""
    samples, key, depth, bounds = root
    n_rows, width, n_levels = len(samples), codes.shape[1], 1 if stops_at_root else 62
    most_by_depth = 2 ** min(rules.max_depth - depth, n_levels)
    n_leaves = max(1, min(n_rows // rules.min_leaf_rows, most_by_depth))
    n_nodes = min(2 * n_leaves, MAX_NODES)
    # Few leaves hold several classes, so room for every one is only made if it proves needed.
    n_pure = count_pure(rules)
    n_values = min(n_leaves, _FIRST_TRY_SUMS // n_pure if n_pure else n_leaves)
    may_copy = width <= _WIDEST_ROW_TO_COPY and not stops_at_root  # a copy renumbers the samples
    n_cached = _CACHE_BYTES // codes.dtype.itemsize if may_copy and not rules.compact_rows else 0
    n_top_gains = rules.max_leaves - 1 if rules.max_leaves < n_leaves else 0
    is_sparse = isinstance(codes, SparseCodes)
    table = SparseTable.of(codes, rules.max_features) if is_sparse else codes.reshape(-1)
    while True:
        draft = Draft.allocate(n_nodes, n_values, count_values(rules), rules.set_words)
        workspace = _Workspace(
            samples=samples if n_values == n_leaves else samples.copy(),
            sides=np.empty(n_rows // 64 + 1, np.int64),
            stack=np.empty(n_leaves + 1, _PENDING),
            cached_codes=np.empty(n_cached + VECTOR_BYTES, codes.dtype),
            class_weights=np.zeros(n_pure, np.int64),
            top_gains=np.zeros(n_top_gains),
            histogram=Histogram.allocate(layout, rules.n_sums, codes.dtype, n_rows),
            candidates=Candidates.allocate(width, codes.dtype),
            stops_at_root=stops_at_root,
        )
        workspace.stack[0] = (0, 0, n_rows, depth, key, 0, 0, math.inf, *bounds)
        sorter, compact = BinSorter.allocate(rules), Compact.allocate(table, n_rows, width, rules)
        used = _grow(table, layout, rules, workspace, sorter, compact, draft)
        if used[0] == FULL:
            raise too_many_nodes()
        if used[1] != FULL:
            return draft.first(*used), workspace.stack
        n_values = min(n_leaves, 4 * n_values)


def grower_is_compiled() -> bool:
    return is_compiled(_grow)


@kernel
def _grow(
    table: Any,
    layout: Layout,
    rules: Rules,
    workspace: _Workspace,
    sorter: BinSorter | None,
    compact: Compact | None,
    draft: Draft,
) -> tuple[int, int]:
    """Returns how many nodes and rows of values it wrote, or FULL for the one that ran out."""
    stack, histogram = workspace.stack, workspace.histogram
    n_pending, n_nodes, n_values = int64(1), int64(1), int64(0)
    cached_from = int64(UNLIMITED)
    stack[0].weight, stack[0].target_sum = sum_rows(workspace.samples, rules)
    while n_pending and not (workspace.stops_at_root and n_nodes > 1):
        n_pending -= 1
        pending = stack[at(n_pending)]
        node, sums = at(pending.node), Sums(pending.weight, pending.target_sum)
        samples = view(workspace.samples, pending.start, pending.n_rows)
        rows, cached_from = _rows_of(samples, table, n_pending, cached_from, workspace)
        if compact is not None:  # noqa: SIM102 - Numba prunes this branch only if it stands alone
            if len(samples) <= rules.compact_rows:
                used = n_nodes, n_values
                n_nodes, n_values = grow_compact(
                    pending, rows, used, rules, workspace, compact, draft
                )
                if min(n_nodes, n_values) == FULL:
                    return n_nodes, n_values
                continue

        summary = summarise(samples, sums, workspace.class_weights, histogram, rules)
        draft.weights[node] = summary.weight
        histogram.bounds[0], histogram.bounds[1] = pending.low, pending.high
        split, gain, n_candidates = int64(0), NO_SCORE, int64(0)
        if may_split(summary, pending.depth, rules):
            split, gain, n_candidates = _find_split(
                rows, summary, pending.key, layout, rules, workspace, sorter
            )
        pending.least_gain = min(gain, pending.least_gain)
        if gain < rules.min_gain or not may_be_kept(pending.least_gain, workspace.top_gains):
            n_values = write_leaf(
                draft, node, n_values, summary, workspace.class_weights, histogram.totals
            )
            if n_values == FULL:
                return n_nodes, n_values
            continue

        if n_nodes + 2 > len(draft.nodes):
            return FULL, n_values
        draft.nodes[node], draft.gains[node] = with_children(split, n_nodes), gain
        if has_set(split):
            keep_set(draft.sets[node], sorter)
        lane = _lane_with_codes(column_of(split), n_candidates, rows, workspace)
        n_left = partition(samples, histogram.row_codes, lane, split, sorter, workspace.sides)
        child_sums = sum_children(samples, n_left, sums, rules)
        _push_children(stack, n_pending, n_nodes, n_left, child_sums)
        if len(rules.directions):
            _bound_children(stack, n_pending, split, rules)
        n_pending, n_nodes = n_pending + 2, n_nodes + 2
    return n_nodes, n_values


@generic
def _rows_of(
    samples: Array, table: Any, height: int, cached_from: int, workspace: _Workspace
) -> tuple[Any, int]:
    """The node's rows, and the stack height from which codes are cached (UNLIMITED if none)."""
    cache, width = workspace.cached_codes, len(workspace.candidates.deck)
    if height < cached_from:
        rows = rows_in_table(samples, table, width)
        if len(samples) * width + VECTOR_BYTES > len(cache):
            return rows, int64(UNLIMITED)
        gather_rows(rows, cache)
    return rows_in_cache(samples, cache, width), min(height, cached_from)


@variant(_rows_of, SparseTable)
def _sparse_rows_of(
    samples: Array, table: SparseTable, height: int, cached_from: int, workspace: _Workspace
) -> tuple[Any, int]:
    return sparse_rows(samples, table), cached_from


@helper
def _find_split(
    rows: Rows,
    summary: Summary,
    key: int,
    layout: Layout,
    rules: Rules,
    workspace: _Workspace,
    sorter: BinSorter | None,
) -> tuple[int, float, int]:
    """The best split, its gain or else NO_SCORE, and the number of candidates."""
    histogram, candidates = workspace.histogram, workspace.candidates
    # Every column splits two rows with the same gain, and the first candidate would win the tie.
    is_pair = (summary.n_rows == 2) & (len(rules.directions) == 0)
    n_candidates = choose_candidates(rows, key, 1 if is_pair else rules.max_features, candidates)
    best, node = Split(NO_SCORE, int64(0)), Searched(key, summary.n_rows, summary.weight)
    if is_pair & (n_candidates > 0) & compares_means(summary.n_sums, rules) & (sorter is None):
        copy_codes(histogram, rows, view(candidates.columns, 0, 1))
        best = split_two_rows(rows.samples, int64(candidates.columns[0]), histogram, rules)
    else:
        for first in range(0, n_candidates, LANES):
            columns = view(candidates.columns, first, min(LANES, n_candidates - first))
            shape = fill(histogram, rows, columns, summary.n_sums, layout, rules)
            best = search(best, histogram, shape, columns, node, layout, rules, sorter)
    gain = gain_of(best.score, view(histogram.totals, 0, summary.n_sums), summary.weight, rules)
    return best.node, gain, n_candidates


@generic
def _lane_with_codes(column: int, n_candidates: int, rows: Rows, workspace: _Workspace) -> int:
    """The lane of `row_codes` that has the column's codes, copying them there if need be."""
    columns, first = workspace.candidates.columns, (n_candidates - 1) // LANES * LANES
    lane = -1
    for place in range(first, n_candidates):
        lane = place - first if columns[at(place)] == column else lane
    if lane < 0:
        columns[0] = column
        copy_codes(workspace.histogram, rows, view(columns, 0, 1))
    return max(lane, 0)


@variant(_lane_with_codes, SparseRows)
def _sparse_lane_with_codes(
    column: int, n_candidates: int, rows: Any, workspace: _Workspace
) -> int:
    workspace.candidates.columns[0] = column
    copy_codes(workspace.histogram, rows, view(workspace.candidates.columns, 0, 1))
    return int64(0)


@helper
def _push_children(
    stack: Array, height: int, left_node: int, n_left: int, sums: tuple[Sums, Sums]
) -> None:
    """The right child takes its parent's place, and the left one goes on top."""
    parent = stack[at(height)]
    start, n_rows, depth, key = parent.start, parent.n_rows, parent.depth, parent.key
    for side in range(2):
        child = stack[at(height + 1 - side)]
        child.node, child.depth, child.key = left_node + side, depth + 1, mix(key, side)
        child.start, child.n_rows = start + side * n_left, n_rows - n_left if side else n_left
        child.weight, child.target_sum = sums[side]
        child.least_gain = parent.least_gain


@helper
def _bound_children(stack: Array, height: int, split: int, rules: Rules) -> None:
    left, right = stack[at(height + 1)], stack[at(height)]
    parent = right.low, right.high
    both = value_of(left.weight, left.target_sum, rules)
    both += value_of(right.weight, right.target_sum, rules)
    left.low, left.high = bounds_of_side(split, int64(0), parent, both / 2, rules)
    right.low, right.high = bounds_of_side(split, int64(1), parent, both / 2, rules)

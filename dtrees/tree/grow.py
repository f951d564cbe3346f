"""Grow a tree, or a subtree, depth first in one call. Each node's samples lie side by side."""

import math
from typing import Any, NamedTuple

import numpy as np

from dtrees.tree.candidates import Candidates, choose_candidates
from dtrees.tree.compiled import Array, helper, is_compiled, kernel
from dtrees.tree.criteria import compares_means, gain_of
from dtrees.tree.draft import Draft, too_many_nodes
from dtrees.tree.hashing import mix
from dtrees.tree.histogram import Histogram, copy_codes, fill
from dtrees.tree.nodes import MAX_NODES, column_of, has_set, with_children
from dtrees.tree.partition import partition
from dtrees.tree.reshape import Reshaper, Searched, keep_set, search
from dtrees.tree.rows import Rows, gather_rows, rows_in_table
from dtrees.tree.rules import UNLIMITED, Layout, Rules
from dtrees.tree.split import NO_SCORE, Split, split_two_rows
from dtrees.tree.summary import Summary, may_split, sum_rows, summarise
from dtrees.tree.vectors import LANES, VECTOR_BYTES, at, int64, view

# Once a node's codes take no more than this, they are copied side by side to stay in cache.
_CACHE_BYTES = 2**18
_WIDEST_ROW_TO_COPY = 256
_FIRST_TRY_SUMS = 2**24
_FULL = -1

_PENDING = np.dtype(
    [(name, np.int64) for name in ("node", "start", "n_rows", "depth", "key")]
    + [("weight", np.int64), ("amount", np.int64)]  # from `sum_rows`
    + [("least_gain", np.float64)],  # on the path from the root
    align=True,
)


class _Workspace(NamedTuple):
    samples: Array
    sides: Array  # a bit for each sample of the node that is being split
    stack: Array
    cached_codes: Array
    class_weights: Array  # of the current node
    top_gains: Array  # a heap, for `max_leaves`


def grow(
    codes: Array, samples: Array, layout: Layout, rules: Rules, key: int, depth: int = 0
) -> Draft:
    """The subtree of a node with these samples, key and depth. The samples are used up."""
    n_rows, width = len(samples), codes.shape[1]
    n_leaves = max(1, min(n_rows // rules.min_leaf_rows, 2 ** min(rules.max_depth - depth, 62)))
    n_nodes = min(2 * n_leaves, MAX_NODES)
    # Few leaves hold several classes, so room for every one is only made if it proves needed.
    n_values = min(n_leaves, _FIRST_TRY_SUMS // rules.n_classes if rules.n_classes else n_leaves)
    n_cached = _CACHE_BYTES // codes.itemsize if width <= _WIDEST_ROW_TO_COPY else 0
    n_top_gains = rules.max_leaves - 1 if rules.max_leaves < n_leaves else 0
    while True:
        draft = Draft.allocate(n_nodes, n_values, rules.n_classes, rules.set_words)
        workspace = _Workspace(
            samples=samples if n_values == n_leaves else samples.copy(),
            sides=np.empty(n_rows // 64 + 1, np.int64),
            stack=np.empty(n_leaves + 1, _PENDING),
            cached_codes=np.empty(n_cached + VECTOR_BYTES, codes.dtype),
            class_weights=np.zeros(rules.n_classes, np.int64),
            top_gains=np.zeros(n_top_gains),
        )
        workspace.stack[0] = (0, 0, n_rows, depth, key, 0, 0, math.inf)
        histogram = Histogram.allocate(layout, rules.n_classes, codes.dtype, n_rows)
        candidates = Candidates.allocate(width, codes.dtype)
        scratch = workspace, histogram, candidates, Reshaper.allocate(rules)
        used = _grow(codes.reshape(-1), layout, rules, *scratch, draft)
        if used[0] == _FULL:
            raise too_many_nodes()
        if used[1] != _FULL:
            return draft.first(*used)
        n_values = min(n_leaves, 4 * n_values)


def grower_is_compiled() -> bool:
    return is_compiled(_grow)


@kernel
def _grow(
    table: Array,
    layout: Layout,
    rules: Rules,
    workspace: _Workspace,
    histogram: Histogram,
    candidates: Candidates,
    reshaper: Reshaper | None,
    draft: Draft,
) -> tuple[int, int]:
    """Returns how many nodes and rows of values it wrote, or _FULL for the one that ran out."""
    stack, width = workspace.stack, len(layout.n_codes)
    n_pending, n_nodes, n_values = int64(1), int64(1), int64(0)
    cached_from = UNLIMITED  # nodes from this height of the stack on have their codes cached
    stack[0].weight, stack[0].amount = sum_rows(workspace.samples, rules)
    while n_pending:
        n_pending -= 1
        pending = stack[at(n_pending)]
        node, start, depth, key = at(pending.node), pending.start, pending.depth, pending.key
        samples = view(workspace.samples, start, pending.n_rows)
        sums = pending.weight, pending.amount
        summary = summarise(samples, sums, workspace.class_weights, histogram, rules)
        draft.weights[node] = summary.weight

        rows = rows_in_table(samples, table, width)
        if n_pending < cached_from:
            cached_from = UNLIMITED
            if len(samples) * width + VECTOR_BYTES <= len(workspace.cached_codes):
                gather_rows(rows, workspace.cached_codes)
                cached_from = n_pending
        if cached_from != UNLIMITED:
            rows = Rows(samples, workspace.cached_codes, width, int64(0))

        split, gain, lane = int64(0), NO_SCORE, int64(0)
        if may_split(summary, depth, rules):
            split, gain, lane = _find_split(
                rows, summary, key, layout, rules, histogram, candidates, reshaper
            )
        least_gain = min(gain, pending.least_gain)
        if gain < rules.min_gain or not _may_be_kept(least_gain, workspace.top_gains):
            n_values = _write_leaf(
                draft, node, n_values, summary, workspace.class_weights, histogram
            )
            if n_values == _FULL:
                return n_nodes, n_values
            continue

        if n_nodes + 2 > len(draft.nodes):
            return _FULL, n_values
        draft.nodes[node], draft.gains[node] = with_children(split, n_nodes), gain
        if has_set(split):
            keep_set(draft.sets[node], reshaper)
        n_left = partition(samples, histogram.row_codes, lane, split, reshaper, workspace.sides)
        left_sums = _sum_left(samples, n_left, sums, rules)
        for side in (1, 0):
            child = stack[at(n_pending)]
            child.node, child.depth, child.key = n_nodes + side, depth + 1, mix(key, side)
            child.start = start + side * n_left
            child.n_rows = len(samples) - n_left if side else n_left
            child.weight = sums[0] - left_sums[0] if side else left_sums[0]
            child.amount = sums[1] - left_sums[1] if side else left_sums[1]
            child.least_gain = least_gain
            n_pending += 1
        n_nodes += 2
    return n_nodes, n_values


@helper
def _find_split(
    rows: Rows,
    summary: Summary,
    key: int,
    layout: Layout,
    rules: Rules,
    histogram: Histogram,
    candidates: Candidates,
    reshaper: Reshaper | None,
) -> tuple[int, float, int]:
    """The best split, its gain or else NO_SCORE, and its lane of the histogram's `row_codes`."""
    # Every column parts two rows alike, and the first candidate would win the tie.
    is_pair = summary.n_rows == 2
    n_candidates = choose_candidates(rows, key, 1 if is_pair else rules.max_features, candidates)
    best, node = Split(NO_SCORE, int64(0)), Searched(key, summary.n_rows, summary.weight)
    columns = view(candidates.columns, 0, 1)
    if is_pair & (n_candidates > 0) & compares_means(summary.n_sums, rules) & (reshaper is None):
        copy_codes(histogram, rows, columns)
        best, n_candidates = split_two_rows(rows.samples, int64(columns[0]), histogram, rules), 0
    for first in range(0, n_candidates, LANES):
        columns = view(candidates.columns, first, min(LANES, n_candidates - first))
        shape = fill(histogram, rows, columns, summary.n_sums, layout, rules)
        best = search(best, histogram, shape, columns, node, layout, rules, reshaper)
    gain = gain_of(best.score, view(histogram.totals, 0, summary.n_sums), summary.weight, rules)
    return best.node, gain, _lane_of_column(column_of(best.node), columns, rows, histogram)


@helper
def _lane_of_column(column: int, last_columns: Array, rows: Rows, histogram: Histogram) -> int:
    """Only the codes of the last eight candidates are at hand. Another column's are copied."""
    found = -1
    for lane in range(len(last_columns)):
        found = lane if last_columns[lane] == column else found
    if found < 0:
        last_columns[0] = column
        copy_codes(histogram, rows, view(last_columns, 0, 1))
    return max(found, 0)


@helper
def _may_be_kept(least_gain: float, top_gains: Array) -> bool:
    """Whether best-first growth to `max_leaves` could reach this split.

    It reaches splits in the order of the least gain on their path, so the largest of those so far
    give a bound. What passes it is a superset, which pruning then cuts to size.
    """
    if not len(top_gains):
        return True
    if least_gain < top_gains[0]:
        return False
    parent, child = 0, 1
    while child < len(top_gains):
        child += child + 1 < len(top_gains) and top_gains[child + 1] < top_gains[child]
        if top_gains[child] >= least_gain:
            break
        top_gains[parent] = top_gains[child]
        parent, child = child, 2 * child + 1
    top_gains[parent] = least_gain
    return True


@helper
def _write_leaf(
    draft: Draft,
    node: Any,
    n_values: int,
    summary: Summary,
    class_weights: Array,
    histogram: Histogram,
) -> int:
    """Returns the new number of rows of values, or _FULL."""
    n_classes = len(class_weights)
    draft.gains[node] = 0.0
    if n_classes and summary.n_sums == 1:
        draft.nodes[node] = int(summary.shared_target)
        return n_values
    if n_values == len(draft.sums):
        return _FULL
    draft.nodes[node] = n_classes + n_values
    draft.shared_targets[at(n_values)] = summary.shared_target
    draft.sums[at(n_values), 0] = histogram.totals[1]
    for label in range(n_classes):
        draft.sums[at(n_values), label] = class_weights[label]
    return n_values + 1


@helper
def _sum_left(parted: Array, n_left: int, sums: tuple[int, int], rules: Rules) -> tuple[int, int]:
    """The left child's share of its parent's sums. Only the smaller child is read."""
    is_larger = 2 * n_left > len(parted)
    smaller = view(parted, n_left * is_larger, min(n_left, len(parted) - n_left))
    weight, amount = sum_rows(smaller, rules)
    return (sums[0] - weight if is_larger else weight), (sums[1] - amount if is_larger else amount)

"""Grow a tree, or a subtree, depth first in one call.

The samples live in a buffer of two halves. A split writes its node's samples to the same place in
the other half, the left child's from the front and the right child's from the back:

    this half    | . . . [ a b c d e f ] . . . |
    other half   | . . . [ a d e|f c b ] . . . |

So each child still visits the table's rows in order, up or down, and nothing is copied back.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dtrees.tree.bag import SAMPLE
from dtrees.tree.candidates import Candidates, choose_candidates
from dtrees.tree.compiled import Array, helper, is_compiled, kernel
from dtrees.tree.criteria import gain_of
from dtrees.tree.draft import Draft, too_many_nodes
from dtrees.tree.hashing import mix
from dtrees.tree.histogram import PREFETCH_ROWS, Histogram, fill
from dtrees.tree.levels import gather_rows
from dtrees.tree.nodes import MAX_NODES, column_of, has_set, with_children
from dtrees.tree.reshape import Reshaper, Searched, best_sends_right, keep_set, search
from dtrees.tree.rules import UNLIMITED, Layout, Rules, amount_of
from dtrees.tree.split import NO_SCORE, Split
from dtrees.tree.vectors import LANES, VECTOR_BYTES, at, int64, prefetch

# Once a node's codes take no more than this, they are copied side by side to stay in cache.
_CACHE_BYTES = 2**18
_WIDEST_ROW_TO_COPY = 256
_FIRST_TRY_SUMS = 2**24
_FULL = -1

_PENDING = np.dtype(
    [(name, np.int64) for name in ("node", "start", "n_rows", "depth", "key")]
    + [("least_gain", np.float64)],  # on the path from the root
    align=True,
)


class Summary(NamedTuple):
    """A node's rows. The sums themselves are in the histogram's `totals`."""

    n_rows: int
    weight: int
    n_sums: int
    shared_target: float  # NaN unless all rows agree


class _Workspace(NamedTuple):
    samples: Array
    stack: Array
    cached_codes: Array
    class_weights: Array  # of the current node
    top_gains: Array  # a heap, for `max_leaves`


def grow(
    codes: Array, samples: Array, layout: Layout, rules: Rules, key: int, depth: int = 0
) -> Draft:
    """The subtree of a node with these samples, key and depth."""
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
            samples=np.empty(2 * n_rows, SAMPLE),
            stack=np.empty(n_leaves + 1, _PENDING),
            cached_codes=np.empty(n_cached + VECTOR_BYTES, codes.dtype),
            class_weights=np.zeros(rules.n_classes, np.int64),
            top_gains=np.zeros(n_top_gains),
        )
        workspace.samples[:n_rows].view(np.int64)[:] = samples.view(np.int64)
        workspace.stack[0] = (0, 0, n_rows, depth, key, math.inf)
        histogram = Histogram.allocate(layout, rules.n_classes, codes.dtype)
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
    stack, half, width = workspace.stack, len(workspace.samples) // 2, len(layout.n_codes)
    n_pending, n_nodes, n_values = int64(1), int64(1), int64(0)
    cached_from = UNLIMITED  # nodes from this height of the stack on have their codes cached
    while n_pending:
        n_pending -= 1
        pending = stack[at(n_pending)]
        node, start, depth, key = at(pending.node), pending.start, pending.depth, pending.key
        samples = workspace.samples[start : start + pending.n_rows]
        summary = _summarise(samples, workspace.class_weights, histogram, rules)
        draft.weights[node] = summary.weight

        if n_pending < cached_from:
            cached_from = UNLIMITED
            if len(samples) * width + VECTOR_BYTES <= len(workspace.cached_codes):
                gather_rows(table, width, samples, workspace.cached_codes)
                cached_from = n_pending
        codes = table if cached_from == UNLIMITED else workspace.cached_codes

        split, gain = int64(0), NO_SCORE
        if may_split(summary, depth, rules):
            split, gain = _find_split(
                codes, samples, summary, key, layout, rules, histogram, candidates, reshaper
            )
        least_gain = min(gain, pending.least_gain)
        if gain < rules.min_gain or not _may_be_kept(least_gain, workspace.top_gains):
            n_values = write_leaf(
                draft, node, n_values, summary, workspace.class_weights, histogram
            )
            if n_values == _FULL:
                return n_nodes, n_values
            continue

        if n_nodes + 2 > len(draft.nodes):
            return _FULL, n_values
        draft.nodes[node], draft.gains[node] = with_children(split, n_nodes), gain
        start += half if start < half else -half
        if has_set(split):
            keep_set(draft.sets[node], reshaper)
        n_left = _partition(codes, width, samples, split, reshaper, workspace.samples[start:])
        for side in (1, 0):
            child = stack[at(n_pending)]
            child.node, child.depth, child.key = n_nodes + side, depth + 1, mix(key, side)
            child.start = start + side * n_left
            child.n_rows = len(samples) - n_left if side else n_left
            child.least_gain = least_gain
            n_pending += 1
        n_nodes += 2
    return n_nodes, n_values


@helper
def _summarise(samples: Array, class_weights: Array, histogram: Histogram, rules: Rules) -> Summary:
    if rules.n_classes > 2:
        for label in range(rules.n_classes):
            class_weights[label] = 0
        for sample in samples:
            class_weights[at(int(sample.target))] += sample.weight
        return summarise_classes(len(samples), class_weights, histogram)

    weight = amount = 0
    first, differs = samples[0].target, False
    for sample in samples:
        weight += sample.weight
        amount += amount_of(sample.target, sample.weight, rules)
        differs |= sample.target != first
    if rules.n_classes:  # classes are neither centred nor scaled: the amount is the second's weight
        class_weights[-1] = amount
        class_weights[0] = weight - amount
        return summarise_classes(len(samples), class_weights, histogram)
    histogram.totals[0], histogram.totals[1] = weight, amount
    return Summary(len(samples), weight, int64(2), math.nan if differs else first)


@helper
def summarise_classes(n_rows: int, class_weights: Array, histogram: Histogram) -> Summary:
    """Give a statistic only to the classes that the node holds. Deep nodes hold few."""
    n_present = weight = last_present = 0
    for label in range(len(class_weights)):
        histogram.slots[label] = n_present
        histogram.totals[at(n_present)] = class_weights[label]
        weight += class_weights[label]
        n_present += class_weights[label] > 0
        last_present = label if class_weights[label] > 0 else last_present
    return Summary(n_rows, weight, n_present, float(last_present) if n_present == 1 else math.nan)


@helper
def may_split(summary: Summary, depth: int, rules: Rules) -> bool:
    return (
        math.isnan(summary.shared_target)
        & (depth < rules.max_depth)
        & (summary.n_rows >= max(rules.min_split_rows, 2 * rules.min_leaf_rows))
        & (summary.weight >= 2 * rules.min_leaf_weight)
    )


@helper
def _find_split(
    codes: Array,
    samples: Array,
    summary: Summary,
    key: int,
    layout: Layout,
    rules: Rules,
    histogram: Histogram,
    candidates: Candidates,
    reshaper: Reshaper | None,
) -> tuple[int, float]:
    """The best split and its gain, which is NO_SCORE if there is none."""
    # Every column parts two rows alike, and the first candidate would win the tie.
    wanted = 1 if len(samples) == 2 else rules.max_features
    n_candidates = choose_candidates(codes, samples, key, wanted, candidates)
    best, node = Split(NO_SCORE, int64(0)), Searched(key, len(samples), summary.weight)
    for first in range(0, n_candidates, LANES):
        columns = candidates.columns[first : min(first + LANES, n_candidates)]
        shape = fill(histogram, codes, samples, columns, summary.n_sums, layout, rules)
        best = search(best, histogram, shape, columns, node, layout, rules, reshaper)
    totals = histogram.totals[: summary.n_sums]
    return best.node, gain_of(best.score, totals, summary.weight, rules)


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
def write_leaf(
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
def _partition(
    codes: Array,
    width: int,
    samples: Array,
    split: int,
    reshaper: Reshaper | None,
    destination: Array,
) -> int:
    """Returns how many samples went left."""
    column, last = column_of(split), len(samples) - 1
    n_right = 0
    for position in range(len(samples)):
        prefetch(codes, samples[at(min(position + 2 * PREFETCH_ROWS, last))].row * width + column)
        # Writing to both ends spares a branch. The wrong one is overwritten later.
        destination[at(position - n_right)] = samples[position]
        destination[at(last - n_right)] = samples[position]
        n_right += best_sends_right(
            split, int64(codes[at(samples[position].row * width + column)]), reshaper
        )
    return len(samples) - n_right

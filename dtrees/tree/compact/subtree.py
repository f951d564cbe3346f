"""Grow a compact subtree depth first, inside the grower's kernel."""

from typing import Any

import numpy as np

from dtrees.kernels import Array, at, helper, int64, mix, view
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import count_bits, lowest_bit
from dtrees.tree.compact.columns import all_columns
from dtrees.tree.compact.cuts import NO_CUT, Cut, no_cut
from dtrees.tree.compact.rows import Scale, Span, copy_rows, partition, rescale, row_at
from dtrees.tree.compact.search import Node, find_split, split_two
from dtrees.tree.compact.targets import Targets, find_targets, gain_of
from dtrees.tree.compact.workspace import Compact
from dtrees.tree.draft import Draft
from dtrees.tree.leaves import FULL, write_leaf, write_single_row
from dtrees.tree.nodes import left_child, with_children
from dtrees.tree.rules import Rules
from dtrees.tree.split.node_sums import sum_rows, summarise
from dtrees.tree.split.rows import Rows

# Below these, a node is scaled anew: its average weight, and its targets' extent beside their size.
_LEAST_WEIGHT, _LEAST_EXTENT, _TINY = 2**8, 2.0**-10, 2.0**-50


@outlined
def grow_compact(
    root: Any,
    rows: Rows,
    used: tuple[int, int],
    rules: Rules,
    workspace: Any,
    compact: Compact,
    draft: Draft,
) -> tuple[int, int]:
    """`root` is a pending node of these rows. Takes and returns the counts that `_grow` does."""
    (n_nodes, n_values), samples, candidates = used, rows.samples, workspace.candidates
    fewest_rows = max(rules.min_split_rows, 2 * rules.min_leaf_rows)
    copy_rows(rows, compact)
    span, n_pending = Span(int64(0), len(samples)), int64(1)
    scale = rescale(span, samples, rules, compact)
    _put(
        compact.stack[0],
        Node(root.node, span, root.depth, root.key, scale, all_columns(rows.width)),
    )
    while n_pending:
        n_pending -= 1
        node = _take(compact.stack[at(n_pending)])
        index, span = node.number, node.span
        if span.n_rows == 1:
            sample = samples[row_at(span.first, compact)]
            n_values += write_single_row(draft, index, n_values, sample, rules)
            continue
        may_split = (node.depth < rules.max_depth) & (span.n_rows >= fewest_rows)

        if may_split & (span.n_rows == 2):
            split, gain, left, right = split_two(node, samples, rules, candidates, compact)
            if gain >= rules.min_gain:
                if n_nodes + 2 > len(draft.nodes):
                    return FULL, n_values
                draft.nodes[at(index)], draft.gains[at(index)] = with_children(split, n_nodes), gain
                n_values += write_single_row(draft, n_nodes, n_values, samples[left], rules)
                n_values += write_single_row(draft, n_nodes + 1, n_values, samples[right], rules)
                n_nodes += 2
                continue
            may_split = False

        targets = find_targets(span, rules, compact)
        if count_bits(targets.classes) == 1:
            _write_pure_leaf(draft, node, lowest_bit(targets.classes), samples, compact)
            continue
        if may_split & _is_blurred(node, targets):
            scale = rescale(span, samples, rules, compact)
            node = Node(index, span, node.depth, node.key, scale, node.may_vary)
            targets = find_targets(span, rules, compact)
        split, cut, varying = int64(0), no_cut(), node.may_vary
        if may_split & (targets.extent > 0):
            split, cut, varying = find_split(node, targets, rules, candidates, compact)
        gain = gain_of(cut.score, node.scale, targets) if cut.score >= 0 else NO_CUT
        if gain < rules.min_gain:
            own = view(compact.leaf_samples, 0, span.n_rows)
            for row in range(span.n_rows):
                own[at(row)] = samples[row_at(span.first + row, compact)]
            n_values = _write_leaf(draft, index, n_values, own, rules, workspace)
            if n_values == FULL:
                return n_nodes, n_values
            continue

        if n_nodes + 2 > len(draft.nodes):
            return FULL, n_values
        draft.nodes[at(index)], draft.gains[at(index)] = with_children(split, n_nodes), gain
        moved = partition(span, cut.lane, split, compact)
        for side in range(1, -1, -1):
            _put(compact.stack[at(n_pending)], _child(node, side, n_nodes, moved, cut, varying))
            n_pending += 1
        n_nodes += 2

    for index in range(n_nodes - 1, used[0] - 1, -1):
        _weigh_split(draft, index)
    _weigh_split(draft, root.node)
    return n_nodes, n_values


@helper
def _put(pending: Any, node: Node) -> None:
    pending.node, pending.depth, pending.key = node.number, node.depth, node.key
    pending.first, pending.n_rows = node.span
    pending.weight, pending.gain_unit = node.scale
    pending.may_vary = node.may_vary


@helper
def _take(pending: Any) -> Node:
    span = Span(int64(pending.first), int64(pending.n_rows))
    scale, depth = Scale(pending.weight, pending.gain_unit), int64(pending.depth)
    return Node(int64(pending.node), span, depth, pending.key, scale, pending.may_vary)


@helper
def _child(
    parent: Node, side: int, left_index: int, moved: tuple[int, int], cut: Cut, varying: int
) -> Node:
    """`moved` is what `partition` returned."""
    (first, n_left), (weight, gain_unit) = moved, parent.scale
    span = Span(first + n_left, parent.span.n_rows - n_left) if side else Span(first, n_left)
    scale = Scale(weight - cut.left_weight if side else cut.left_weight, gain_unit)
    return Node(left_index + side, span, parent.depth + 1, mix(parent.key, side), scale, varying)


@helper
def _is_blurred(node: Node, targets: Targets) -> np.bool_:
    """Whether the scale of an ancestor leaves this node too few bits."""
    is_narrow = targets.extent <= targets.low * np.float32(_LEAST_EXTENT) + np.float32(_TINY)
    return is_narrow | (node.scale.weight < _LEAST_WEIGHT * node.span.n_rows)


@helper
def _write_pure_leaf(
    draft: Draft, node: Node, label: int, samples: Array, compact: Compact
) -> None:
    weight, index = int64(0), at(node.number)
    for position in range(node.span.first, node.span.first + node.span.n_rows):
        weight += samples[row_at(position, compact)].weight
    draft.nodes[index], draft.gains[index], draft.weights[index] = label, 0.0, weight


@outlined
def _write_leaf(
    draft: Draft, index: int, n_values: int, own: Array, rules: Rules, workspace: Any
) -> int:
    """From the samples themselves, so that its sums are exact."""
    class_weights, histogram = workspace.class_weights, workspace.histogram
    summary = summarise(own, sum_rows(own, rules), class_weights, histogram, rules)
    draft.weights[at(index)] = summary.weight
    return write_leaf(draft, at(index), n_values, summary, class_weights, histogram.totals)


@helper
def _weigh_split(draft: Draft, index: int) -> None:
    """Give a split its children's weight. For a leaf, and without a branch, nothing changes."""
    left = left_child(draft.nodes[at(index)])
    is_split = int64(left > 0)
    left += index * (1 - is_split)
    right_weight = draft.weights[at(left + is_split)] * is_split
    draft.weights[at(index)] = draft.weights[at(left)] + right_weight

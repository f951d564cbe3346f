"""Grow a compact subtree depth first, inside the grower's kernel."""

from typing import Any

import numpy as np

from dtrees.kernels import Array, at, helper, int64, mix, view
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import count_bits, lowest_bit
from dtrees.kernels.vectors import LANES
from dtrees.tree.compact.columns import all_columns, find_candidates, next_candidates, pick_codes
from dtrees.tree.compact.cuts import NO_CUT, Cut
from dtrees.tree.compact.pairs import MOST_TINY_ROWS, search_pairs
from dtrees.tree.compact.rows import Span, copy_rows, partition, rescale, row_at
from dtrees.tree.compact.scan import search_bins
from dtrees.tree.compact.targets import Targets, count_pairs, find_targets, gain_of
from dtrees.tree.compact.workspace import Compact
from dtrees.tree.draft import Draft
from dtrees.tree.grow.leaves import FULL, write_leaf, write_single_row
from dtrees.tree.nodes import MISSING, left_child, split_node, with_children
from dtrees.tree.rules import Rules
from dtrees.tree.split.candidates import Candidates
from dtrees.tree.split.criteria import by_class
from dtrees.tree.split.histogram import Histogram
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
    (n_nodes, n_values), samples = used, rows.samples
    fewest_rows, candidates = (
        max(rules.min_split_rows, 2 * rules.min_leaf_rows),
        workspace.candidates,
    )
    copy_rows(rows, compact)
    span = Span(int64(0), len(samples))
    weight, gain_unit = rescale(span, samples, rules, compact)
    _put(
        compact.stack[0],
        root.node,
        span,
        root.depth,
        root.key,
        weight,
        all_columns(rows.width),
        gain_unit,
    )
    n_pending = int64(1)
    while n_pending:
        n_pending -= 1
        pending = compact.stack[at(n_pending)]
        node, span = int64(pending.node), Span(int64(pending.first), int64(pending.n_rows))
        if span.n_rows == 1:
            n_values += write_single_row(
                draft, node, n_values, samples[row_at(span.first, compact)], rules
            )
            continue
        depth, key = int64(pending.depth), pending.key
        weight, varying, gain_unit = pending.weight, pending.may_vary, pending.gain_unit
        may_split = (depth < rules.max_depth) & (span.n_rows >= fewest_rows)

        if may_split & (span.n_rows == 2):
            split, gain, left, right = _split_two(
                span, varying, key, samples, rules, candidates, compact
            )
            if gain >= rules.min_gain:
                if n_nodes + 2 > len(draft.nodes):
                    return FULL, n_values
                draft.nodes[at(node)], draft.gains[at(node)] = with_children(split, n_nodes), gain
                n_values += write_single_row(draft, n_nodes, n_values, samples[left], rules)
                n_values += write_single_row(draft, n_nodes + 1, n_values, samples[right], rules)
                n_nodes += 2
                continue
            may_split = False

        targets = find_targets(span, rules, compact)
        if count_bits(targets.classes) == 1:
            _write_pure_leaf(draft, node, lowest_bit(targets.classes), span, samples, compact)
            continue
        if may_split & _is_blurred(span, weight, targets):
            weight, gain_unit = rescale(span, samples, rules, compact)
            targets = find_targets(span, rules, compact)
        gain, split, cut = NO_CUT, int64(0), Cut(NO_CUT, int64(0), int64(0), int64(0), int64(0))
        if may_split & (targets.extent > 0):
            n_candidates, varying = find_candidates(
                span, varying, key, rules.max_features, candidates, compact
            )
            split, cut = _search(
                span, weight, targets, varying, key, n_candidates, rules, candidates, compact
            )
            gain = gain_of(cut.score, weight, gain_unit, targets) if cut.score >= 0 else NO_CUT
        if gain < rules.min_gain:
            n_values = _write_leaf(
                draft,
                node,
                n_values,
                span,
                samples,
                rules,
                workspace.class_weights,
                workspace.histogram,
                compact,
            )
            if n_values == FULL:
                return n_nodes, n_values
            continue

        if n_nodes + 2 > len(draft.nodes):
            return FULL, n_values
        draft.nodes[at(node)], draft.gains[at(node)] = with_children(split, n_nodes), gain
        first, n_left = partition(span, cut.lane, split, compact)
        for side in range(1, -1, -1):
            child = Span(first + n_left, span.n_rows - n_left) if side else Span(first, n_left)
            own = weight - cut.left_weight if side else cut.left_weight
            _put(
                compact.stack[at(n_pending)],
                n_nodes + side,
                child,
                depth + 1,
                mix(key, side),
                own,
                varying,
                gain_unit,
            )
            n_pending += 1
        n_nodes += 2

    for node in range(n_nodes - 1, used[0] - 1, -1):
        _weigh_split(draft, node)
    _weigh_split(draft, root.node)
    return n_nodes, n_values


@helper
def _put(
    pending: Any,
    node: int,
    span: Span,
    depth: int,
    key: int,
    weight: int,
    may_vary: int,
    gain_unit: float,
) -> None:
    pending.node, pending.first, pending.n_rows, pending.depth = (
        node,
        span.first,
        span.n_rows,
        depth,
    )
    pending.key, pending.weight, pending.may_vary, pending.gain_unit = (
        key,
        weight,
        may_vary,
        gain_unit,
    )


@helper
def _is_blurred(span: Span, weight: int, targets: Targets) -> np.bool_:
    """Whether the scale of an ancestor leaves this node too few bits."""
    is_narrow = targets.extent <= targets.low * np.float32(_LEAST_EXTENT) + np.float32(_TINY)
    return is_narrow | (weight < _LEAST_WEIGHT * span.n_rows)


@helper
def _search(
    span: Span,
    weight: int,
    targets: Targets,
    varying: int,
    key: int,
    n_candidates: int,
    rules: Rules,
    candidates: Candidates,
    compact: Compact,
) -> tuple[int, Cut]:
    """The best split and its cut. Its column's codes are left in the cut's lane of `picked`."""
    best = Cut(NO_CUT, int64(0), int64(0), int64(0), int64(0))
    is_tiny = (span.n_rows <= MOST_TINY_ROWS) & (rules.min_leaf_rows == 1)
    columns, best_columns, first = int64(0), int64(0), int64(0)
    while first < n_candidates:
        n_lanes = min(LANES, n_candidates - first)
        columns, varying = next_candidates(varying, key, first, n_lanes, candidates, compact)
        pick_codes(span, columns, compact)
        if is_tiny & (count_pairs(targets) == 1):
            cut = search_pairs(span, weight, targets, compact)
        else:
            cut = search_bins(span, n_lanes, weight, targets, rules.min_leaf_rows, compact)
        if cut.score > best.score:
            best, best_columns = cut, columns
        first += LANES
    if best_columns != columns:
        _pick_again(span, best_columns, compact)
    return split_node(
        best_columns >> 8 * best.lane & 0xFF, best.last_left, best.missing_right
    ), best


@outlined
def _pick_again(span: Span, columns: int, compact: Compact) -> None:
    pick_codes(span, columns, compact)


@helper
def _split_two(
    span: Span,
    may_vary: int,
    key: int,
    samples: Array,
    rules: Rules,
    candidates: Candidates,
    compact: Compact,
) -> tuple[int, float, int, int]:
    """The split, its gain or else NO_CUT, and the two rows from left to right.

    Every column splits two rows with the same gain, and the first candidate would win the tie.
    """
    one, other = row_at(span.first, compact), row_at(span.first + 1, compact)
    if samples[one].target == samples[other].target:
        return int64(0), NO_CUT, one, other
    n_candidates, varying = find_candidates(
        Span(span.first, int64(2)), may_vary, key, int64(1), candidates, compact
    )
    if not n_candidates:
        return int64(0), NO_CUT, one, other
    column = next_candidates(varying, key, int64(0), int64(1), candidates, compact)[0] & 0xFF
    first = int64(compact.codes[at(compact.starts[at(span.first)] + column)])
    second = int64(compact.codes[at(compact.starts[at(span.first + 1)] + column)])
    left, right = (one, other) if first < second else (other, one)
    weights = float(samples[left].weight), float(samples[right].weight)
    has_both = min(first, second) != MISSING
    split = split_node(
        column, (first + second - 1 >> 1) * has_both, int64(has_both & (weights[0] < weights[1]))
    )
    contrast = (samples[one].target - samples[other].target) * rules.scale
    squared = 2.0 if by_class(rules) else contrast * contrast
    return split, weights[0] * weights[1] / (weights[0] + weights[1]) * squared, left, right


@helper
def _write_pure_leaf(
    draft: Draft, node: int, label: int, span: Span, samples: Array, compact: Compact
) -> None:
    weight = int64(0)
    for position in range(span.first, span.first + span.n_rows):
        weight += samples[row_at(position, compact)].weight
    draft.nodes[at(node)], draft.gains[at(node)], draft.weights[at(node)] = label, 0.0, weight


@outlined
def _write_leaf(
    draft: Draft,
    node: int,
    n_values: int,
    span: Span,
    samples: Array,
    rules: Rules,
    class_weights: Array,
    histogram: Histogram,
    compact: Compact,
) -> int:
    """From the samples themselves, so that its sums are exact."""
    own = view(compact.leaf_samples, 0, span.n_rows)
    for row in range(span.n_rows):
        own[at(row)] = samples[row_at(span.first + row, compact)]
    summary = summarise(own, sum_rows(own, rules), class_weights, histogram, rules)
    draft.weights[at(node)] = summary.weight
    return write_leaf(draft, at(node), n_values, summary, class_weights, histogram.totals)


@helper
def _weigh_split(draft: Draft, node: int) -> None:
    """Give a split its children's weight. For a leaf, and without a branch, nothing changes."""
    left = left_child(draft.nodes[at(node)])
    is_split = int64(left > 0)
    left += node * (1 - is_split)
    draft.weights[at(node)] = (
        draft.weights[at(left)] + draft.weights[at(left + is_split)] * is_split
    )

"""Prune a draft. Leaves merge by their integer sums, exactly as if they had never split."""

import heapq
import math

import numpy as np

from dtrees.kernels import Array, helper, kernel
from dtrees.tree.draft import Draft
from dtrees.tree.nodes import left_child, with_children


def best_first(draft: Draft, max_leaves: int) -> Array:
    """Which nodes stay splits if the one of highest gain is always split next."""
    children, losses = left_child(draft.nodes).tolist(), (-draft.gains).tolist()
    is_split = np.zeros(len(children), bool)
    frontier = [(losses[0], 0)] if children[0] else []
    for _ in range(min(max_leaves - 1, len(children) // 2)):
        _, node = heapq.heappop(frontier)
        is_split[node] = True
        for child in (children[node], children[node] + 1):
            if children[child]:
                heapq.heappush(frontier, (losses[child], child))
    return is_split


@helper
def may_be_kept(least_gain: float, top_gains: Array) -> bool:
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


def prune(draft: Draft, is_split: Array, n_pure: int) -> Draft:
    """The draft with only these splits, numbered as the grower would have numbered them."""
    n_leaves = int(is_split.sum()) + 1
    n_values = min(n_leaves, len(draft.sums) + len(draft.nodes) // 2 + 1 - n_leaves)
    widths = draft.sums.shape[1], draft.sets.shape[1], draft.notes.shape[1]
    pruned = Draft.allocate(2 * n_leaves - 1, n_values, *widths)
    stack = np.empty((len(draft.nodes) // 2 + 2, 2), np.int64)
    return pruned.first(*_prune(draft, is_split, n_pure, stack, pruned))


@kernel
def _prune(
    draft: Draft, is_split: Array, n_pure: int, stack: Array, pruned: Draft
) -> tuple[int, int]:
    stack[0, 0] = stack[0, 1] = 0
    n_pending, n_nodes, n_values = 1, 1, 0
    while n_pending:
        n_pending -= 1
        old, new = stack[n_pending, 0], stack[n_pending, 1]
        node = draft.nodes[old]
        pruned.weights[new] = draft.weights[old]
        pruned.gains[new] = draft.gains[old] if is_split[old] else 0.0
        if is_split[old]:
            pruned.nodes[new] = with_children(node, n_nodes)
            for word in range(draft.sets.shape[1]):
                pruned.sets[new, word] = draft.sets[old, word]
            for note in range(draft.notes.shape[1]):
                pruned.notes[new, note] = draft.notes[old, note]
            for side in (1, 0):
                stack[n_pending, 0], stack[n_pending, 1] = left_child(node) + side, n_nodes + side
                n_pending += 1
            n_nodes += 2
        elif not left_child(node) and node < n_pure:
            pruned.nodes[new] = node
        else:
            pruned.nodes[new] = n_pure + n_values
            shared = math.nan if left_child(node) else draft.shared_targets[node - n_pure]
            pruned.shared_targets[n_values] = shared
            _sum_leaves(draft, old, n_pure, stack[n_pending:], pruned.sums[n_values])
            n_values += 1
    return n_nodes, n_values


@helper
def _sum_leaves(draft: Draft, root: int, n_pure: int, stack: Array, sums: Array) -> None:
    for output in range(len(sums)):
        sums[output] = 0
    stack[0, 0], n_pending = root, 1
    while n_pending:
        n_pending -= 1
        index = stack[n_pending, 0]
        node = draft.nodes[index]
        if left_child(node):
            stack[n_pending, 0], stack[n_pending + 1, 0] = left_child(node), left_child(node) + 1
            n_pending += 2
        elif node < n_pure:
            sums[node] += draft.weights[index]
        else:
            for output in range(len(sums)):
                sums[output] += draft.sums[node - n_pure, output]

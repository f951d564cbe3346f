"""Write a draft's leaves, from inside the grower's kernel."""

from typing import Any

from dtrees.kernels import Array, at, helper
from dtrees.tree.draft import Draft
from dtrees.tree.rules import Rules, weighted_target
from dtrees.tree.split.criteria import by_class
from dtrees.tree.split.node_sums import Summary

FULL = -1


@helper
def write_leaf(
    draft: Draft, node: Any, n_values: int, summary: Summary, class_weights: Array, totals: Array
) -> int:
    """Write a leaf, and return the new number of rows of values, or FULL."""
    n_pure = len(class_weights)
    draft.gains[node] = 0.0
    if summary.n_sums == 1:  # all its rows have one class
        draft.nodes[node] = int(summary.shared_target)
        return n_values
    if n_values == len(draft.sums):
        return FULL
    draft.nodes[node] = n_pure + n_values
    draft.shared_targets[at(n_values)] = summary.shared_target
    for output in range(0 if n_pure else draft.sums.shape[1]):
        draft.sums[at(n_values), output] = totals[output + 1]
    for label in range(n_pure):
        draft.sums[at(n_values), label] = class_weights[label]
    return n_values + 1


@helper
def write_single_row(draft: Draft, node: int, n_values: int, sample: Any, rules: Rules) -> int:
    """Write a leaf of one sample of a single target, and return the rows of values that it took.

    A numeric target has room for a row in every leaf.
    """
    draft.gains[at(node)], draft.weights[at(node)] = 0.0, sample.weight
    if by_class(rules):
        draft.nodes[at(node)] = int(sample.target)
        return 0
    draft.nodes[at(node)], draft.shared_targets[at(n_values)] = n_values, sample.target
    draft.sums[at(n_values), 0] = weighted_target(sample.target, sample.weight, rules)
    return 1

"""C4.5's pruning: a leaf replaces a subtree that is not expected to err less on new rows."""

import math

import numpy as np

from dtrees.kernels import Array, helper, kernel
from dtrees.kernels.distributions import from_log, normal_deviate
from dtrees.kernels.portable_math import log
from dtrees.tree.draft import IS_LINK, Draft
from dtrees.tree.nodes import left_child

_NO_BETTER_IN_TRAINING, _WORTH_A_SUBTREE = 1e-3, 0.1


def splits_to_keep(draft: Draft, counts: Array, confidence: float | None) -> Array:
    """A mask of the splits that survive pruning. `counts` is [node, class].

    Without a confidence, only the splits that correct no training error are removed.
    """
    is_split, errors = left_child(draft.nodes) > 0, np.empty((len(counts), 2))
    deviate = normal_deviate(float(confidence)) if confidence else math.nan
    _replace_subtrees(draft, counts, float(confidence or 0), deviate, errors, is_split)
    return is_split


@kernel
def _replace_subtrees(
    draft: Draft, counts: Array, confidence: float, deviate: float, errors: Array, is_split: Array
) -> None:
    """`errors` gets each node's training errors before pruning, and its expected ones after."""
    for node in range(len(counts) - 1, -1, -1):
        weight = commonest = 0.0
        for count in counts[node]:
            weight, commonest = weight + count, max(commonest, count)
        seen = weight - commonest
        expected = _upper_bound(seen, weight, confidence, deviate) if confidence else math.inf
        left = left_child(draft.nodes[node])
        if left:
            seen_below = errors[left, 0] + errors[left + 1, 0]
            expected_below = errors[left, 1] + errors[left + 1, 1]
            helps = seen_below < seen - _NO_BETTER_IN_TRAINING
            lasts = not confidence or expected > expected_below + _WORTH_A_SUBTREE
            is_split[node] = draft.notes[node, IS_LINK] > 0 or (helps and lasts)
            seen, expected = seen_below, expected_below if is_split[node] else expected
        errors[node, 0], errors[node, 1] = seen, expected


@helper
def _upper_bound(errors: float, weight: float, confidence: float, deviate: float) -> float:
    """An upper bound on the errors: exact for 0, Wilson's from 1 on, and linear in between."""
    at_least_one = max(errors, 1.0)
    rate, square = (at_least_one + 0.5) / weight, deviate * deviate / weight
    bound = max(weight, at_least_one)
    if rate < 1:
        reach = deviate * math.sqrt(rate * (1 - rate) / weight + square / (4 * weight))
        bound = weight * (rate + square / 2 + reach) / (1 + square)
    if errors >= 1:
        return bound
    for_none = weight * (1 - from_log(log(confidence) / weight))
    return for_none + errors * (bound - for_none)

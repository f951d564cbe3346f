"""Cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984), in n log n steps.

A split is pruned with those below it that would outlast it, when alpha reaches the group's mean
gain. Each subtree keeps its groups in a skew heap, the longest lasting on top.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, helper, kernel
from dtrees.tree.nodes import left_child

_NONE = -1


class Links(NamedTuple):
    """When each node is pruned."""

    alphas: Array  # the alpha from which it is pruned
    gains: Array  # of the group that it heads
    sizes: Array  # the splits in that group; 0 if it heads none

    def path(self) -> tuple[Array, Array]:
        """Each step's alpha from 0 on, and how much gain the tree has left after it."""
        heads = np.flatnonzero(self.sizes)
        heads = heads[np.argsort(self.alphas[heads], kind="stable")]
        left = np.cumsum(self.gains[heads][::-1])[::-1]
        return np.append(0.0, self.alphas[heads]), np.append(left, 0.0)


def weakest_links(nodes: Array, gains: Array) -> Links:
    links = Links(np.zeros(len(nodes)), np.array(gains), np.zeros(len(nodes), np.int64))
    _find_links(nodes, links, np.full((len(nodes), 2), _NONE))
    return links


@kernel
def _find_links(nodes: Array, links: Links, heap: Array) -> None:
    alphas, gains, sizes = links
    for node in range(len(nodes) - 1, -1, -1):
        left = left_child(nodes[node])
        if not left:
            continue
        sizes[node] = 1
        right = left + 1 if sizes[left + 1] else _NONE
        top = _meld(left if sizes[left] else _NONE, right, alphas, heap)
        while top != _NONE and alphas[top] >= gains[node] / sizes[node]:
            gains[node] += gains[top]
            sizes[node] += sizes[top]
            sizes[top] = 0
            top = _meld(heap[top, 0], heap[top, 1], alphas, heap)
        alphas[node], heap[node, 0] = gains[node] / sizes[node], top
    for node in range(len(nodes)):
        left = left_child(nodes[node])
        if left:
            for child in (left, left + 1):
                alphas[child] = min(alphas[child], alphas[node])


@helper
def _meld(first: int, second: int, alphas: Array, heap: Array) -> int:
    root = parent = _NONE
    while first != _NONE or second != _NONE:
        if first == _NONE or (second != _NONE and alphas[second] > alphas[first]):
            first, second = second, first
        if parent == _NONE:
            root = first
        else:
            heap[parent, 0] = first
        if second == _NONE:
            break
        parent, first = first, heap[first, 1]
        heap[parent, 1] = heap[parent, 0]
    return root

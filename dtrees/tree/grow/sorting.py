"""A counting sort of samples by the node that they reached."""

import numpy as np

from dtrees.kernels import Array, at, kernel


def sort_by_slot(samples: Array, slots: Array, n_nodes: int) -> tuple[Array, Array]:
    """The samples in the order of their nodes, and the bounds between the nodes.

    `slots` has each sample's node, counted from 1, or 0 to leave it out.
    """
    counts = np.zeros(n_nodes + 1, np.int64)
    _count_slots(slots, counts)
    bounds = counts.cumsum() - counts[0]
    in_order = np.empty(bounds[-1], samples.dtype)
    _place(samples, slots, bounds.copy(), in_order)
    return in_order, bounds


@kernel
def _count_slots(slots: Array, counts: Array) -> None:
    for slot in slots:
        counts[slot] += 1


@kernel
def _place(samples: Array, slots: Array, next_places: Array, in_order: Array) -> None:
    for position in range(len(samples)):
        if slots[position]:
            node = at(slots[position] - 1)
            in_order[at(next_places[node])] = samples[position]
            next_places[node] += 1

"""A counting sort of samples and their codes by the node that they reached.

`slots` has each sample's node, counted from 1, or 0 to leave it out.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, kernel
from dtrees.tree.bag import SAMPLE
from dtrees.tree.block import Block
from dtrees.tree.layout import Layout
from dtrees.tree.sparse import joined


class Sorted(NamedTuple):
    codes: Array  # with ranks for levels
    samples: Array
    next_places: Array  # of each node

    @staticmethod
    def allocate(
        slots: list[Array], n_nodes: int, like: Array, empty: Callable[..., Array] = np.empty
    ) -> "Sorted":
        """Room for the samples of all `slots`, with codes of the width and type of `like`."""
        counts = np.zeros(n_nodes + 1, np.int64)
        for own in slots:
            _count_slots(own, counts)
        bounds = counts.cumsum() - counts[0]
        codes = empty((bounds[-1], like.shape[1]), like.dtype)
        return Sorted(codes, empty((bounds[-1],), SAMPLE), bounds[:-1].copy())

    def by_node(self) -> list[tuple[Array, Array]]:
        """Each node's codes and samples, once `place_rows` has placed them all."""
        spans = map(slice, [0, *self.next_places], self.next_places)
        return [(self.codes[span], self.samples[span]) for span in spans]


def samples_by_node(samples: Array, slots: Array, n_nodes: int) -> list[Array]:
    """Each node's samples, which still point to the same codes."""
    result = Sorted.allocate([slots], n_nodes, np.empty((0, 0)))
    _place_samples(samples, slots, result.next_places, result.samples)
    return [own for _, own in result.by_node()]


def taken_by_node(
    bags: Iterable[tuple[Block, Array]],
    slots: list[Array],
    n_nodes: int,
    layout: Layout,
    ranks: Array,
) -> list[tuple[Any, ...]]:
    """Each node's codes, samples and targets. Slower than `place_rows`, but takes sparse codes."""
    taken, nodes = [], np.concatenate([own[own > 0] for own in slots]) - 1
    for (block, samples), own in zip(bags, slots, strict=True):
        samples = samples[own > 0]
        codes, targets = block.codes[samples["row"]], block.targets[samples["row"]]
        for column in layout.category_columns:
            codes[:, column] = ranks[layout.level_starts[column] + codes[:, column]]
        taken.append((codes, samples, targets))
    arrays = [joined(pieces) for pieces in zip(*taken, strict=True)]
    order, ends = np.argsort(nodes, kind="stable"), np.bincount(nodes, minlength=n_nodes).cumsum()
    return [tuple(array[rows] for array in arrays) for rows in np.split(order, ends[:-1])]


@kernel
def _count_slots(slots: Array, counts: Array) -> None:
    for slot in slots:
        counts[slot] += 1


@kernel
def _place_samples(samples: Array, slots: Array, next_places: Array, placed: Array) -> None:
    for position in range(len(samples)):
        if slots[position]:
            node = at(slots[position] - 1)
            placed[at(next_places[node])] = samples[position]
            next_places[node] += 1


@kernel
def place_rows(
    codes: Array, samples: Array, slots: Array, layout: Layout, ranks: Array, result: Sorted
) -> None:
    for position in range(len(samples)):
        if slots[position]:
            node, row = at(slots[position] - 1), samples[position].row
            place = at(result.next_places[node])
            result.next_places[node] += 1
            result.samples[place] = samples[position]
            for column in range(codes.shape[1]):
                result.codes[place, column] = codes[row, column]
            for column in layout.category_columns:
                level = layout.level_starts[at(column)] + codes[row, at(column)]
                result.codes[place, at(column)] = ranks[at(level)]

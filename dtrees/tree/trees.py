"""Finished trees as flat arrays."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, kernel
from dtrees.tree.draft import Draft
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.rules import Rules
from dtrees.tree.split.criteria import count_pure

# The columns of `Trees.starts`.
NODES, VALUES, LEAVES, COLUMNS, CURVES = range(5)
# The column that indexes each array of uneven length, in the order of the fields.
_PARTS = (NODES, NODES, NODES, VALUES, LEAVES, COLUMNS, COLUMNS, CURVES)
_FEWEST_BYTES_TO_SHARE = 2**23  # among threads, which page in new memory side by side
NO_CURVES = np.empty(0, np.int64)


class Trees(NamedTuple):
    """One tree or many, end to end. Indices in a node count from the start of its own tree."""

    starts: Array  # [tree, part]: where each tree starts in the uneven arrays, then their lengths
    nodes: Array
    sets: Array  # [node, word]; forests have no words
    notes: Array  # [node, note]: those of a classic tree, or for pruning the gain; else none
    values: Array  # [row, output]: the shares of the classes, or the mean
    leaf_weights: Array  # in the order of the nodes; a row of average weight counts one
    split_columns: Array  # the columns that gained anything
    column_shares: Array  # each one's share of its tree's gain; for a booster, the gain itself
    curves: Array  # if a leaf holds a step function: where each row's starts, and then the steps
    ranks: Array  # [tree, level]
    bags: Array  # [tree]: the bag's key, and the first and past-the-last row that it drew from

    @staticmethod
    def skeleton(nodes: Array, sets: Array, ranks: Array) -> "Trees":
        """One tree without leaf values, which can only route rows."""
        return Trees(
            starts=np.array([[0, 0, 0, 0, 0], [len(nodes), 0, 0, 0, 0]], np.int64),
            nodes=nodes,
            sets=sets,
            notes=np.empty((len(nodes), 0)),
            values=np.empty((0, 1)),
            leaf_weights=np.empty(0, np.float32),
            split_columns=np.empty(0, np.uint32),
            column_shares=np.empty(0),
            curves=NO_CURVES,
            ranks=ranks[None],
            bags=np.zeros((1, 3), np.int64),
        )

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    @property
    def n_leaves(self) -> int:
        return len(self.leaf_weights)

    def batches(self) -> "Iterable[Trees]":
        """The trees in batches that fit in memory. These are all in memory, so they are one."""
        return [self]

    @property
    def lengths(self) -> list[int]:
        """The length that `starts` implies for each of the other arrays."""
        return [*(self.starts[-1, part] for part in _PARTS), self.n_trees, self.n_trees]

    def cut(self, first: int, stop: int) -> "Trees":
        """A view of some of the trees."""
        starts = self.starts[first : stop + 1]
        uneven = [slice(starts[0, part], starts[-1, part]) for part in _PARTS]
        spans = uneven + [slice(first, stop)] * 2
        arrays = [one[span] for one, span in zip(self[1:], spans, strict=True)]
        return Trees(starts - starts[0], *arrays)

    def one(self, index: int) -> "Trees":
        return self.cut(index, index + 1)

    @staticmethod
    def join(pieces: "list[Trees]", n_threads: int = 1) -> "Trees":
        """Concatenate the pieces. It empties the list, so that the trees are not held twice."""
        sizes = np.concatenate([np.diff(piece.starts, axis=0) for piece in pieces])
        starts = np.vstack([np.zeros_like(sizes[0]), np.cumsum(sizes, axis=0)])
        lengths = zip(pieces[0][1:], pieces[0]._replace(starts=starts).lengths, strict=True)
        arrays = [np.empty((length, *like.shape[1:]), like.dtype) for like, length in lengths]
        joined, stops = Trees(starts, *arrays), np.cumsum([piece.n_trees for piece in pieces])

        def move(place: int) -> None:
            piece, stop = pieces[place], stops[place]
            pieces[place] = joined  # which frees the piece
            for target, source in zip(joined.cut(stop - piece.n_trees, stop), piece, strict=True):
                target[...] = source

        if n_threads > 1 and joined.nbytes > _FEWEST_BYTES_TO_SHARE:
            with ThreadPoolExecutor(n_threads) as pool:
                list(pool.map(move, reversed(range(len(pieces)))))
        else:
            list(map(move, reversed(range(len(pieces)))))
        pieces.clear()
        return joined

    def importances(self, n_columns: int) -> Array:
        """Each column's share of the gain, averaged over the trees in their order."""
        sums = np.bincount(self.split_columns, self.column_shares, n_columns)
        return sums / (math.fsum(sums) or 1.0)


def finish(
    draft: Draft, rules: Rules, unit: float, n_columns: int, ranks: Array, bag: Iterable[int]
) -> Trees:
    """Turn a draft's integer sums into predictions. `unit` is the weight of an average row."""
    values = np.empty(draft.sums.shape)
    leaf_weights = np.empty((len(draft.nodes) + 1) // 2, np.float32)
    gains = np.zeros(n_columns)
    if (multi_output := rules.multi_output) is not None:  # `shared_targets` has only one output
        draft = draft._replace(shared_targets=np.full(len(values), math.nan))
    _finish(draft, rules._replace(multi_output=None), unit, values, leaf_weights, gains)
    if multi_output is not None:
        values = multi_output.centres + values / multi_output.stretches
    columns = np.flatnonzero(gains).astype(np.uint32)
    sizes = [len(draft.nodes), len(values), len(leaf_weights), len(columns), 0]
    return Trees.skeleton(draft.nodes.copy(), draft.sets.copy(), ranks)._replace(
        starts=np.array([[0] * len(sizes), sizes], np.int64),
        values=values,
        leaf_weights=leaf_weights,
        split_columns=columns,
        column_shares=gains[columns] / math.fsum(gains[columns]),
        bags=np.array([list(bag)], np.int64),
    )


@kernel
def _finish(
    draft: Draft, rules: Rules, unit: float, values: Array, leaf_weights: Array, gains: Array
) -> None:
    n_leaves = 0
    for index in range(len(draft.nodes)):
        node, weight = draft.nodes[index], draft.weights[index]
        if left_child(node):
            gains[column_of(node)] += draft.gains[index]
            continue
        leaf_weights[n_leaves] = weight / unit
        n_leaves += 1
        row = node - count_pure(rules)
        if row < 0:
            continue
        for output in range(values.shape[1]):
            values[row, output] = rules.centre + draft.sums[row, output] / weight / rules.scale
        # The exact target could pass a monotonic bound by its rounding.
        if not math.isnan(draft.shared_targets[row]) and not len(rules.directions):
            values[row, 0] = draft.shared_targets[row]

"""One tree with a weight and a value for every node, where a model keeps only its leaves'."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dtrees.kernels import Array
from dtrees.tree import Predictor
from dtrees.tree.draft import IS_LINK
from dtrees.tree.nodes import MISSING, column_of, left_child, sends_right

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class TreeView:
    """Arrays by stored node. A multiway split is stored as binary ones, with hidden *links*."""

    def __init__(self, predictor: Predictor, leaf_errors: Array | None = None) -> None:
        self.predictor, self.tree, self.leaf_errors = predictor, predictor.trees, leaf_errors
        self.children = left_child(self.tree.nodes)  # the left ones; 0 for a leaf
        self.leaves = np.flatnonzero(self.children == 0)

    @cached_property
    def splits_by_depth(self) -> list[Array]:
        layers, nodes = [], np.zeros(1, np.int64)
        while len(splits := nodes[self.children[nodes] > 0]):
            layers.append(splits)
            nodes = np.concatenate([self.children[splits], self.children[splits] + 1])
        return layers

    @cached_property
    def parents(self) -> Array:
        """Each node's parent. The root is its own."""
        parents, splits = np.zeros(len(self.children), np.int64), np.flatnonzero(self.children)
        parents[self.children[splits]] = parents[self.children[splits] + 1] = splits
        return parents

    def note(self, which: int, otherwise: float = 0.0) -> Array:
        """One of the notes, such as the p-value, that a classic tree keeps for each split."""
        notes = self.tree.notes[:, which] if self.tree.notes.shape[1] else otherwise
        return np.where(self.children > 0, notes, otherwise)

    @cached_property
    def is_link(self) -> Array:
        return self.note(IS_LINK) > 0

    @cached_property
    def numbers(self) -> Array:
        """Each node's number as users see it, which skips the links."""
        return np.cumsum(~self.is_link) - 1

    @cached_property
    def heads(self) -> Array:
        """Each node's parent as users see it: the nearest node above that is not a link."""
        heads = self.parents.copy()
        while (is_below_link := self.is_link[heads]).any():
            heads[is_below_link] = self.parents[heads[is_below_link]]
        return heads

    @cached_property
    def depths(self) -> Array:
        """Each node's depth, in which a multiway split counts once."""
        depths = np.zeros(len(self.children), np.int64)
        for splits in self.splits_by_depth:
            left = self.children[splits]
            depths[left] = depths[left + 1] = depths[splits] + ~self.is_link[splits]
        return depths

    def paths_to(self, leaves: Array) -> "csr_matrix":
        """A sparse matrix with a row for each leaf, and ones at the nodes on the path to it."""
        from scipy.sparse import csr_matrix  # which workers need not load

        ends = np.cumsum(self.depths[leaves] + 1)
        passed, places, nodes = np.empty(ends[-1:].sum(), np.int64), ends - 1, leaves
        while len(nodes):
            passed[places] = self.numbers[nodes]
            places, nodes = places[nodes > 0] - 1, self.heads[nodes[nodes > 0]]
        shape = len(leaves), self.numbers[-1] + 1
        return csr_matrix((np.ones_like(passed), passed, np.append(0, ends)), shape)

    @cached_property
    def variances(self) -> Array:
        """Each node's mean variance. Without `leaf_errors`, it lacks that within the leaves."""
        means, squares = self.values, np.zeros(len(self.children))
        if self.leaf_errors is not None:
            squares[self.leaves] = self.leaf_errors * self.weights[self.leaves]
        for splits in reversed(self.splits_by_depth):
            for child in (self.children[splits], self.children[splits] + 1):
                between = np.square(means[child] - means[splits]).mean(axis=1)
                squares[splits] += squares[child] + self.weights[child] * between
        return squares / self.weights

    @cached_property
    def weights(self) -> Array:
        return self.summed_up(self.tree.leaf_weights.astype(np.float64))

    @cached_property
    def leaf_values(self) -> Array:
        """[leaf, output]: what each leaf predicts."""
        outputs, n_pure = self.tree.nodes[self.leaves], self.predictor.n_pure
        is_pure = outputs < n_pure
        values = np.zeros((len(outputs), self.tree.values.shape[1]))
        values[is_pure, outputs[is_pure]] = 1
        values[~is_pure] = self.tree.values[outputs[~is_pure] - n_pure]
        return values

    @property
    def leaf_outputs(self) -> Array:
        """[leaf, output]: what each adds to the raw scores."""
        values = self.leaf_values
        if not self.predictor.votes_hard:
            return values
        return 1.0 * (np.arange(values.shape[1]) == values.argmax(axis=1)[:, None])

    @cached_property
    def values(self) -> Array:
        """[node, output]: the mean of the leaves below."""
        values = self.summed_up(self.leaf_values * self.weights[self.leaves, None])
        values /= self.weights[:, None]
        values[self.leaves] = self.leaf_values
        return values

    def sides(self, node: int) -> Array:
        """For each code of a split's column, the missing one first, whether it goes right."""
        column, layout = column_of(self.tree.nodes[node]), self.predictor.layout
        codes = np.arange(MISSING, layout.n_codes[column])
        if start := layout.level_starts[column]:
            codes = self.tree.ranks[0, start + codes].astype(np.int64)
        return sends_right(self.tree.nodes[node], self.tree.sets[node], codes) > 0

    def summed_up(self, by_leaf: Array) -> Array:
        sums = np.zeros((len(self.children), *by_leaf.shape[1:]))
        sums[self.leaves] = by_leaf
        for splits in reversed(self.splits_by_depth):
            sums[splits] = sums[self.children[splits]] + sums[self.children[splits] + 1]
        return sums

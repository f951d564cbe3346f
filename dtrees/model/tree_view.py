"""One tree laid open: what a model file keeps for leaves only, for every node."""

from functools import cached_property

import numpy as np

from dtrees.kernels import Array
from dtrees.tree import Predictor
from dtrees.tree.nodes import MISSING, column_of, left_child, sends_right


class TreeView:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.tree = predictor, predictor.trees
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
        """The root is its own."""
        parents, splits = np.zeros(len(self.children), np.int64), np.flatnonzero(self.children)
        parents[self.children[splits]] = parents[self.children[splits] + 1] = splits
        return parents

    @cached_property
    def weights(self) -> Array:
        return self.summed_up(self.tree.leaf_weights.astype(np.float64))

    @cached_property
    def leaf_values(self) -> Array:
        """[leaf, output]."""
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

"""One tree laid open: what a model file keeps for leaves only, for every node."""

from functools import cached_property

import numpy as np

from dtrees.kernels import Array
from dtrees.tree.nodes import MISSING, column_of, left_child, sends_right
from dtrees.tree.rules import Layout
from dtrees.tree.trees import Trees


class TreeView:
    def __init__(self, tree: Trees, n_classes: int) -> None:
        """`n_classes` is 0 for a tree whose leaves hold numbers."""
        self.tree, self.n_classes = tree, n_classes
        self.children = left_child(tree.nodes)  # the left ones; 0 for a leaf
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
        outputs = self.tree.nodes[self.leaves]
        is_pure = outputs < self.n_classes
        values = np.zeros((len(outputs), max(self.n_classes, 1)))
        values[is_pure, outputs[is_pure]] = 1
        values[~is_pure] = self.tree.values[outputs[~is_pure] - self.n_classes]
        return values

    @cached_property
    def values(self) -> Array:
        """[node, output]: the mean of the leaves below."""
        values = self.summed_up(self.leaf_values * self.weights[self.leaves, None])
        values /= self.weights[:, None]
        values[self.leaves] = self.leaf_values
        return values

    def sides(self, node: int, layout: Layout) -> Array:
        """For each code of a split's column, the missing one first, whether it goes right."""
        column = column_of(self.tree.nodes[node])
        codes = np.arange(MISSING, layout.n_codes[column])
        if start := layout.level_starts[column]:
            codes = self.tree.ranks[0, start + codes].astype(np.int64)
        return sends_right(self.tree.nodes[node], self.tree.sets[node], codes)

    def summed_up(self, by_leaf: Array) -> Array:
        sums = np.zeros((len(self.children), *by_leaf.shape[1:]))
        sums[self.leaves] = by_leaf
        for splits in reversed(self.splits_by_depth):
            sums[splits] = sums[self.children[splits]] + sums[self.children[splits] + 1]
        return sums

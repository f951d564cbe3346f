"""A tree as it comes from the grower, with the exact sums that grafting and pruning need."""

from typing import NamedTuple

import numpy as np

from dtrees.tree.compiled import Array


class Draft(NamedTuple):
    """Nodes are numbered in pairs, in the order that a left-first walk splits them."""

    nodes: Array
    gains: Array  # for each node; zero for a leaf
    weights: Array  # for each node
    sums: Array  # for each row of leaf values: the weight of each class, or the amount
    shared_targets: Array  # for each such row: the target if all its rows agree, else NaN

    @staticmethod
    def allocate(n_nodes: int, n_values: int, n_classes: int) -> "Draft":
        return Draft(
            np.empty(n_nodes, np.int64),
            np.empty(n_nodes),
            np.empty(n_nodes, np.int64),
            np.empty((n_values, max(n_classes, 1)), np.int64),
            np.empty(n_values),
        )

    def first(self, n_nodes: int, n_values: int) -> "Draft":
        """A view of the part that was written."""
        by_node = (array[:n_nodes] for array in (self.nodes, self.gains, self.weights))
        return Draft(*by_node, self.sums[:n_values], self.shared_targets[:n_values])  # type: ignore[call-arg]

"""From a booster's grown nodes to a finished tree."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, kernel
from dtrees.targets.losses.derivatives import Scales
from dtrees.tree import Rules, Trees
from dtrees.tree.grow.by_level import NodeTable
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL, Growth
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.trees import NO_CURVES


class Leaves(NamedTuple):
    places: Array  # among the nodes
    steps: Array  # Newton's
    weights: Array
    nodes: Array  # all of them, with each leaf's number as its output
    gains: Array  # by column

    @staticmethod
    def of(growth: Growth, table: NodeTable, rules: Rules, scales: Scales, width: int) -> "Leaves":
        size = len(growth.splits) + 1
        by_leaf = np.empty(size, np.int64), np.empty(size), np.empty(size, np.float32)
        leaves = Leaves(*by_leaf, growth.nodes.copy(), np.zeros(width))
        _fill(table.sums, table.gains, growth.splits, rules.l1, rules.l2, *scales, *leaves)
        return leaves

    @staticmethod
    def of_a_root() -> "Leaves":
        zero = np.zeros(1, np.int64)
        return Leaves(zero, np.zeros(1), np.ones(1, np.float32), zero, np.zeros(0))

    def tree(self, values: Array, sets: Array, ranks: Array) -> Trees:
        [columns], n_nodes, n_leaves = self.gains.nonzero(), len(self.nodes), len(values)
        return Trees(
            starts=np.array([0] * 5 + [n_nodes, n_leaves, n_leaves, len(columns), 0]).reshape(2, 5),
            nodes=self.nodes,
            sets=sets.copy(),
            notes=np.empty((n_nodes, 0)),
            values=values.reshape(-1, 1),
            leaf_weights=self.weights,
            split_columns=columns.astype(np.uint32),
            column_shares=self.gains[columns],
            curves=NO_CURVES,
            ranks=ranks[None],
            bags=np.zeros((1, 3), np.int64),
        )


@kernel
def _fill(
    sums: Array,
    gains: Array,
    splits: Array,
    l1: float,
    l2: float,
    residual_scale: float,
    hessian_scale: float,
    places: Array,
    steps: Array,
    weights: Array,
    nodes: Array,
    by_column: Array,
) -> None:
    """It takes no tuples, whose types Numba is slow to look up."""
    for node in splits:
        gain = gains[node] / residual_scale * (hessian_scale / residual_scale)
        by_column[at(column_of(nodes[node]))] += gain
    leaf = 0
    for node in range(len(nodes)):
        if not left_child(nodes[node]):
            hessian, residual = float(sums[node, HESSIAN]), float(sums[node, RESIDUAL])
            residual -= min(max(residual, -l1), l1)
            steps[leaf] = residual / residual_scale / (max(hessian + l2, 1.0) / hessian_scale)
            weights[leaf] = min(max(hessian / hessian_scale, 1e-30), 1e30)
            places[leaf], nodes[node] = node, leaf
            leaf += 1

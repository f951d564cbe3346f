"""The base of the split rules that grow the top levels of a tree from rows in many blocks.

A node that is small enough is set aside, to be finished where its rows are gathered.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from dtrees.kernels import Array
from dtrees.tree.draft import Draft
from dtrees.tree.grow.block_histograms import Histograms, Query
from dtrees.tree.grow.by_level import LevelGrower, SplitRule
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import left_child
from dtrees.tree.predict.walk import Predictor
from dtrees.tree.rules import UNLIMITED, Bounds, TreePlan
from dtrees.tree.split.criteria import count_pure, count_values
from dtrees.tree.split.levels import weights_in
from dtrees.tree.trees import Trees

REQUEST_BYTES = 2**24  # of the histograms that one block returns


class SmallNode(NamedTuple):
    """The root of a subtree that is still to be grown."""

    node: int
    key: int
    depth: int
    bounds: Bounds
    n_rows: int
    is_counted: bool  # else `n_rows` is estimated from a sample


class HistogramRequest(NamedTuple):
    plan: TreePlan
    router: Predictor
    query: Query
    n_bytes: int  # of the answer
    is_sampled: bool  # whether it asks only about the rows of `sampled_rows`


class TopRule(SplitRule):
    n_notes = 0  # the width of its drafts' `notes`
    stride = 1  # how many rows each one that it sums stands for

    def __init__(self, plan: TreePlan, layout: Layout, most_rows: int) -> None:
        """A node of at most `most_rows` rows is set aside as small."""
        self.plan, self.layout, self.most_rows = plan, layout, most_rows
        self.small: list[SmallNode] = []
        self.subtrees: dict[int, Draft] = {}  # of the nodes that it has made leaves
        self.open_nodes: dict[int, Array] = {}  # with the columns to ask for

    @property
    def is_sampling(self) -> bool:
        return self.stride > 1

    def start(self, n_rows: int) -> LevelGrower[Self]:
        """A grower for the tree. `max_leaves` is left to pruning, which sees the subtrees too."""
        rules = self.plan.rules._replace(max_leaves=UNLIMITED)
        return LevelGrower(self, rules, self.plan.root_key, np.array([0] * rules.n_sums + [n_rows]))

    def set_aside(self, grower: LevelGrower[Any], node: int) -> bool:
        """Set the node aside if it is small, and return whether it was."""
        one = self.as_small(grower, node)
        if is_small := one.n_rows <= self.most_rows:
            self.small.append(one)
        return is_small

    def as_small(self, grower: LevelGrower[Any], node: int) -> SmallNode:
        table = grower.table
        (low, high), n_rows = table.bounds[node], int(table.sums[node, -1]) * self.stride
        key, depth = table.keys[node], table.depths[node]
        return SmallNode(node, key, depth, (low, high), n_rows, not self.is_sampling)

    def request(self, grower: LevelGrower[Any]) -> HistogramRequest | None:
        """Request the histograms of the first open nodes, up to about `REQUEST_BYTES`."""
        layout, asked, n_bytes = self.layout, list[Array](), 0
        for columns in self.open_nodes.values():
            n_cells = int(layout.n_codes[columns].sum()) + 1
            n_bytes += n_cells * grower.table.sums[0].nbytes + 4 * len(layout.n_codes)
            asked.append(columns)
            if n_bytes > REQUEST_BYTES:
                break
        if not asked:
            return None
        router = self.router(grower, list(self.open_nodes)[: len(asked)])
        return HistogramRequest(
            self.plan, router, Query.of(asked, layout), n_bytes, self.is_sampling
        )

    def answered(
        self, grower: LevelGrower[Any], answer: Histograms
    ) -> Iterator[tuple[int, int, Array]]:
        """Record each answered node's sums, and yield its slot, number and columns."""
        for slot, node in enumerate(list(self.open_nodes)[: len(answer.bits)]):
            grower.table.sums[node] = answer.cells[slot]
            yield slot, node, self.open_nodes.pop(node)

    def make_leaf(self, grower: LevelGrower[Any], node: int, shared_target: float) -> None:
        rules, sums = grower.rules, grower.table.sums[node, :-1]
        n_pure, width = count_pure(rules), count_values(rules)
        is_pure = n_pure and not math.isnan(shared_target)
        leaf = Draft.allocate(1, int(not is_pure), width, rules.set_words, self.n_notes)
        leaf.nodes[0] = shared_target if is_pure else n_pure
        leaf.gains[0], leaf.weights[0] = 0.0, weights_in(sums, rules)
        leaf.sums[:] = sums if n_pure else sums[1 : 1 + width]
        leaf.shared_targets[:] = shared_target
        self.subtrees[node] = leaf

    def router(self, grower: LevelGrower[Any], ends: list[int]) -> Predictor:
        """A tree that gives each row the place of its node in this list, from 1.

        The other nodes give 0 if they are finished or set aside, and else one past the list.
        """
        nodes, sets = grower.table.nodes[: grower.n_nodes].copy(), grower.table.sets
        nodes[left_child(nodes) == 0] = len(ends) + 1
        nodes[[*self.subtrees, *(one.node for one in self.small)]] = 0
        nodes[ends] = np.arange(1, len(ends) + 1)
        tree = Trees.skeleton(nodes, sets[: len(nodes)].copy(), self.plan.ranks)
        return Predictor(tree, self.layout)

    def top(self, grower: LevelGrower[Any]) -> Draft:
        table, rules = grower.table, grower.rules
        blank = Draft.allocate(len(table.nodes), 0, count_values(rules), 0, self.n_notes)
        weights = weights_in(table.sums, rules)
        top = blank._replace(nodes=table.nodes, gains=table.gains, weights=weights, sets=table.sets)
        return top.first(grower.n_nodes, 0)

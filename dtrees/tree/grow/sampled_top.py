"""Split a forest's very largest nodes from a sample of their rows.

The sample follows from the bag's key and the rows' positions, so the splits are the same wherever
the rows lie. The idea is that of BOAT (Gehrke et al., 1999) and Woody (Gieseke and Igel, 2018).
"""

from typing import Any, Self

import numpy as np

from dtrees.kernels import Array, at, kernel, mix
from dtrees.tree.block import Block
from dtrees.tree.grow.block_histograms import add_samples, blank_histograms
from dtrees.tree.grow.by_level import LevelGrower
from dtrees.tree.grow.cart_rule import CartRule
from dtrees.tree.grow.summed import Scratch
from dtrees.tree.grow.top import HistogramRequest
from dtrees.tree.predict.traverse import route
from dtrees.tree.rules import TreePlan

STRIDE = 16  # the sample has one of each so many consecutive rows, if the bag has that one


class SampledRule(CartRule):
    """It splits from the sample as far as it may, and then from all rows as far as it must."""

    def __init__(self, plan: TreePlan, scratch: Scratch, most_rows: int) -> None:
        super().__init__(plan, scratch, plan.most_exact_rows)
        self.stride, self._most_rows_at_last = STRIDE, most_rows

    def start(self, n_rows: int) -> LevelGrower[Self]:
        return super().start(n_rows // STRIDE)

    def make_leaf(self, grower: LevelGrower[Any], node: int, shared_target: float) -> None:
        """A node that its sample cannot split is left to all its rows."""
        if self.is_sampling:
            self.small.append(self.as_small(grower, node))
        else:
            super().make_leaf(grower, node, shared_target)

    def request(self, grower: LevelGrower[Any]) -> HistogramRequest | None:
        if self.is_sampling and not self.open_nodes:
            self._turn_to_all_rows(grower)
        return super().request(grower)

    def _turn_to_all_rows(self, grower: LevelGrower[Any]) -> None:
        """Open again the nodes that were set aside, if they are too large for one task."""
        self.stride, self.most_rows = 1, self._most_rows_at_last
        large = [one.node for one in self.small if one.n_rows > self.most_rows]
        self.small = [one for one in self.small if one.n_rows <= self.most_rows]
        for node in large:
            self.ask_about(grower, node, self.layout.may_vary)


def sampled_rows(block: Block, plan: TreePlan) -> Array:
    """The rows of a block that are in the tree's sample if they are in its bag."""
    rows = np.empty(len(block) // STRIDE + 2, np.uint32)
    return rows[: _list_sampled_rows(plan.bag_key, block.first_row, len(block), rows)]


def grow_top(rule: SampledRule, n_rows: int, codes: Array, sample: Array) -> LevelGrower[Any]:
    """For a bag of `n_rows` that are all here, so that the rule need never ask for all of them."""
    grower, codes = rule.start(n_rows), codes.take(sample["row"], axis=0)  # for the cache
    sample["row"] = np.arange(len(sample))
    while (request := grower.request) is not None:
        answer = blank_histograms(codes, request.query, rule.plan.rules)
        slots = route(request.router, codes, sample)
        asked = np.where(slots > len(answer.bits), 0, slots)
        add_samples(codes, sample, asked, request.query, rule.plan.rules, answer)
        grower.learn(answer)
    return grower


@kernel
def _list_sampled_rows(bag_key: int, first_row: int, n_rows: int, rows: Array) -> int:
    key, n_listed = mix(bag_key, -1), 0
    for stretch in range(first_row // STRIDE, (first_row + n_rows - 1) // STRIDE + 1):
        row = STRIDE * stretch + mix(key, stretch) % STRIDE - first_row
        rows[at(n_listed)] = row
        n_listed += (row >= 0) & (row < n_rows)
    return n_listed

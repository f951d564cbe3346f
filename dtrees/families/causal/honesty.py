"""Honest trees: each splits on half of its rows, and fills its leaves from the other half.

With w and y the centred treatment and outcome, a node's effect is sum(wy) / sum(w²). That is the
mean of y / w with the weights w², so the splits are a regression tree's, on the R-loss of Nie and
Wager (2021). No row is relabelled, and the forest's own growers serve.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dtrees.families.causal.target import OUTCOME, TREATMENT
from dtrees.kernels import Array, ExactSums, at, int64, kernel, mix
from dtrees.kernels.hashing import uniform
from dtrees.kernels.portable_math import LN_2
from dtrees.runtime.adding import Each, total
from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import ROOM_FOR_A_SUM, power_of_two_within
from dtrees.tree import Block, Predictor, Sampling, Trees
from dtrees.tree.bag import ALL_ROWS, bag_buffer, chances_to_be_left_out, identity_of
from dtrees.tree.draft import Draft
from dtrees.tree.nodes import left_child
from dtrees.tree.predict.traverse import route

# A pair's rows are those of a bag that leaves out half, so the usual scoring finds the rest.
HALF_SAMPLES = Sampling(True, 1.0, 1.0, np.empty(0), group_rate=LN_2)
_FLOOR = 0.01  # of the mean w², which each row's gets, as it may be 0
_EMPTY_LEAF = 1e-6  # the weight that stands for no rows


class _Halves(NamedTuple):
    left_out: float  # the chance to be in neither tree of a pair
    share: float  # of the pair's rows that one half of a tree takes
    floor: float
    most: float  # the largest w², with the floor
    effect: float  # that of all rows, around which the trees split


@dataclass(frozen=True, eq=False)
class Honesty:
    """The `Refit` of a causal tree."""

    halves: _Halves
    farthest: float  # of the surrogate targets
    row_weight: float  # the factor that makes the mean weight 1
    scales: Array  # of a leaf's sums in fixed point: the weight, and the four `Moments`

    trees_per_bag, gain_scale = 2, 1.0

    @staticmethod
    def of(table: EncodedTable, max_samples: float) -> "Honesty":
        signed, sizes, largest = table.total(_sum_terms).items
        (weight, *_, products, squares), (dose, outcome) = signed.floats(), np.max(largest, axis=0)
        floor = _FLOOR * squares / weight or 1.0
        effect = products / (squares or 1.0)
        one_row = Block(np.empty((1, 0)), np.zeros(1), np.empty(0), 0)
        left_out = float(chances_to_be_left_out(one_row, HALF_SAMPLES)[0])
        halves = _Halves(left_out, float(max_samples), floor, dose * dose + floor, effect)
        farthest = (outcome + abs(effect) * dose) / (2 * math.sqrt(floor))
        scales = [power_of_two_within(ROOM_FOR_A_SUM / max(x, 1e-280)) for x in sizes.floats()]
        return Honesty(halves, farthest or 1.0, table.totals.n_rows / weight, np.array(scales))

    @property
    def identity(self) -> dict[str, Any]:
        """Its sums stand for the residuals, which another release may centre otherwise."""
        return {"honest_share": self.halves.share, "residuals": [*self.halves[2:]]}

    def samples(
        self, block: Block, sampling: Sampling, key: int, buffer: Array | None, among: Array
    ) -> Array:
        return self._half(block, sampling, key, 0, buffer, among)

    def tally(self, tree: Predictor, blocks: list[Block], sampling: Sampling) -> Array:
        """[leaf, sum], from the half that made no split."""
        sums = np.zeros((len(tree.trees.values), len(self.scales)), np.int64)
        for block in blocks:
            samples = self._half(block, sampling, int(tree.trees.bags[0, 0]), 1, None, ALL_ROWS)
            leaves = route(tree, block.codes, samples)
            _add_moments(block.targets, block.weights, samples, leaves, self.scales, sums)
        return sums

    def filled(self, tree: Trees, tallies: list[Array], unit: float) -> Trees:
        """An empty leaf takes its parent's means."""
        by_node = np.zeros((len(tree.nodes), len(self.scales)), np.int64)
        leaves = np.flatnonzero(left_child(tree.nodes) == 0)
        by_node[leaves] = total(tallies)[tree.nodes[leaves]]
        weights = by_node[leaves, 0] / self.scales[0] * self.row_weight
        _inherit(tree.nodes, by_node)
        sums, values = by_node[leaves] / self.scales, np.empty((len(leaves), len(self.scales) - 1))
        values[tree.nodes[leaves]] = sums[:, 1:] / np.maximum(sums[:, :1], 1e-300)
        bags = tree.bags & np.array([~1, -1, -1])  # the pair's key
        leaf_weights = np.maximum(weights, _EMPTY_LEAF).astype(np.float32)
        return tree._replace(values=values, leaf_weights=leaf_weights, bags=bags)

    def credited(self, draft: Draft) -> Array:
        """Deep splits mostly follow noise, so a gain counts by the square of its node's share."""
        return draft.gains * np.square(draft.weights / draft.weights[0])

    def _half(
        self, block: Block, sampling: Sampling, key: int, half: int, buffer: Any, among: Array
    ) -> Array:
        samples = bag_buffer(block) if buffer is None else buffer
        rows = block.targets, block.weights, block.groups, block.first_row, among
        unit = sampling.rate * sampling.unit
        return samples[: _draw_half(rows, key, half, unit, self.halves, samples)]


def _sum_terms(block: Block) -> Each:
    weights = block.all_weights()
    dose, outcome = (block.targets[:, at] * (weights > 0) for at in (TREATMENT, OUTCOME))
    terms = [weights * term for term in (1.0, dose, outcome, dose * outcome, dose * dose)]
    largest = [[np.abs(dose).max(), np.abs(outcome).max()]]
    return Each([ExactSums.of(*terms), ExactSums.of(*map(np.abs, terms)), largest])


@kernel
def _draw_half(rows: Any, key: int, half: int, unit: float, halves: _Halves, samples: Array) -> int:
    """The last bit of the key tells the two trees of a pair apart."""
    targets, weights, groups, first_row, among = rows
    own_key, n_samples = mix(key, int64(-2)), 0
    for place in range(len(among) or len(targets)):
        row = int64(among[place]) if len(among) else place
        identity = identity_of(groups, first_row, row)
        is_in_pair = uniform(key & ~1, identity) >= halves.left_out
        draw = uniform(own_key, identity)
        is_in_half = (draw >= half * halves.share) & (draw < (half + 1) * halves.share)
        samples[at(n_samples)].row = row
        n_samples += is_in_pair & is_in_half & (weights[at(row)] > 0 if len(weights) else True)
    for sample in samples[: 0 if half else n_samples]:
        dose, outcome = targets[sample.row, TREATMENT], targets[sample.row, OUTCOME]
        square, weight = dose * dose + halves.floor, weights[sample.row] if len(weights) else 1.0
        sample.weight = max(1, int(weight * unit * (square / halves.most)))
        sample.target = dose * (outcome - halves.effect * dose) / square
    return n_samples


@kernel
def _add_moments(
    targets: Array, weights: Array, samples: Array, leaves: Array, scales: Array, sums: Array
) -> None:
    for place in range(len(samples)):
        row, own = samples[place].row, sums[leaves[place]]
        dose, outcome = targets[row, TREATMENT], targets[row, OUTCOME]
        weight = weights[row] if len(weights) else 1.0
        for which, term in enumerate((1.0, dose, outcome, dose * outcome, dose * dose)):
            own[which] += int(weight * term * scales[which])


@kernel
def _inherit(nodes: Array, sums: Array) -> None:
    """Sum the leaves up the tree, and give each node without rows the sums of its parent."""
    for node in range(len(nodes) - 1, -1, -1):
        left = left_child(nodes[node])
        for which in range(sums.shape[1] if left else 0):
            sums[node, which] = sums[left, which] + sums[left + 1, which]
    for node in range(len(nodes)):
        left = left_child(nodes[node])
        for child in range(left, left + 2 if left else 0):
            for which in range(0 if sums[child, 0] else sums.shape[1]):
                sums[child, which] = sums[node, which]

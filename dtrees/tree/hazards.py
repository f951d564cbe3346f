"""The leaves of a survival tree: the hazard among their rows, at each point of a grid of times.

A leaf's row of values is its risk, the sum of its cumulative hazard over the grid. Each step of its
curve follows in a row of its own, as `-(point + hazard / 2)`, with points from 1. So the curves
travel wherever trees do, and a leaf pays only for the events that it holds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, kernel
from dtrees.tree.nodes import left_child
from dtrees.tree.predict.traverse import route
from dtrees.tree.predict.walk import TILE_ROWS, Predictor, Walk, descend, take_rows, tree_at
from dtrees.tree.rules import Block
from dtrees.tree.sparse import for_kernels
from dtrees.tree.trees import VALUES, Trees

# A row's targets. Its step is twice the last point at which it is at risk, and 1 more for an event.
SCORE, STEP, TIME = range(3)
_STEP_BITS = 18


class Tally(NamedTuple):
    keys: Array  # `leaf << _STEP_BITS | step`, rising
    weights: Array

    @staticmethod
    def of(keys: Array, weights: Array) -> "Tally":
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return Tally(keys[order[firsts]], np.add.reduceat(weights[order], firsts, dtype=np.int64))

    @staticmethod
    def join(tallies: "list[Tally]") -> "Tally":
        return (
            Tally.of(*map(np.concatenate, zip(*tallies, strict=True)))
            if tallies[1:]
            else tallies[0]
        )


@dataclass(frozen=True)
class Hazards:
    """Fills a grown tree's leaves from the rows of its bag, which may lie in many blocks."""

    n_times: int

    def tally(self, tree: Predictor, block: Block, samples: Array) -> Tally:
        leaves = route(tree, block.codes, samples).astype(np.int64)
        steps = block.targets[samples["row"], STEP].astype(np.int64)
        return Tally.of(leaves << _STEP_BITS | steps, samples["weight"])

    def filled(self, tree: Trees, tallies: list[Tally]) -> Trees:
        keys, weights = (np.require(one, requirements="W") for one in Tally.join(tallies))
        values = np.empty((len(tree.values) + int((keys & 1).sum()), 1))
        firsts = np.empty(len(tree.values), np.int64)
        _write_curves(keys, weights, self.n_times, values, firsts)
        nodes, starts, is_leaf = tree.nodes.copy(), tree.starts.copy(), left_child(tree.nodes) == 0
        nodes[is_leaf], starts[-1, VALUES] = firsts[nodes[is_leaf]], len(values)
        return tree._replace(starts=starts, nodes=nodes, values=values)


@kernel
def _write_curves(keys: Array, weights: Array, n_times: int, values: Array, firsts: Array) -> None:
    """From the end, so that those at risk add up on the way."""
    place, entry = len(values), len(keys) - 1
    for leaf in range(len(firsts) - 1, -1, -1):
        at_risk, risk = 0, 0.0
        while entry >= 0 and keys[entry] >> _STEP_BITS == leaf:
            at_risk += weights[entry]
            if keys[entry] & 1:
                point, is_last = (keys[entry] & (2**_STEP_BITS - 1)) >> 1, entry == 0
                has_censored = not is_last and keys[entry - 1] == keys[entry] - 1
                hazard = weights[entry] / (at_risk + (weights[entry - 1] if has_censored else 0))
                place -= 1
                values[place, 0] = -(point + hazard / 2)
                risk += hazard * (n_times + 1 - point)
            entry -= 1
        place -= 1
        values[place, 0], firsts[leaf] = risk, place


def add_drops(predictor: Predictor, codes: Array, drops: Array) -> None:
    """Add how far each tree's Kaplan-Meier curve falls to `drops[row, point]`."""
    _add_drops(predictor, for_kernels(codes), Walk.allocate(), drops)


@kernel
def _add_drops(predictor: Predictor, codes: Array, walk: Walk, drops: Array) -> None:
    for number in range(len(predictor.trees.bags)):
        tree = tree_at(predictor, number)
        for first in range(0, len(drops), TILE_ROWS):
            n_rows = take_rows(walk, first, len(drops))
            descend(tree, codes, walk, n_rows)
            for position in range(n_rows):
                place, left = tree.nodes[walk.leaves[position]] + 1, 1.0
                while place < len(tree.values) and -drops.shape[1] < tree.values[at(place), 0] < 0:
                    step = -tree.values[at(place), 0]
                    drop = left * 2 * (step - int(step))
                    drops[at(first + position), at(int(step))] += drop
                    place, left = place + 1, left - drop

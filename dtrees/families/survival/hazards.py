"""The leaves of a survival tree: the Kaplan-Meier curve of their rows, at those rows' own times.

A leaf's value is its risk, the sum of its cumulative hazard over a grid of times. Its curve lies in
the tree's `curves`, which start with where each leaf's steps do. A step's 64 bits:

    1 0 | the time's code, 31 bits | the chance to outlive that time, 31 bits in fixed point

As a float, that lies above -1. Format version 2 had steps only at the grid's points, which count
from 1, and stored each as `-(point + hazard / 2)`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.tree.bag import Sampling, draw_bag
from dtrees.tree.block import Block
from dtrees.tree.draft import Draft
from dtrees.tree.nodes import left_child
from dtrees.tree.predict.traverse import route
from dtrees.tree.predict.walk import TILE_ROWS, Predictor, Walk, descend, take_rows, tree_at
from dtrees.tree.sparse import for_kernels
from dtrees.tree.trees import CURVES, Trees

# A row's targets: its log-rank score, a number that is odd for an event, and its time.
SCORE, STEP, TIME = range(3)
_BITS = 31
_ONE, _MASK, _SIGN = 2**_BITS, 2**_BITS - 1, -(2**63)
_LATEST = 1e30  # times the grid's end
_LEAST = 2.0**-6  # of the usual exposure, which is added to each row's, as that may be 0
_STEPS_IN_A_LEAF = 256  # or as many as the grid has points, if that is more
_KEYS_IN_A_TALLY, _KEYS_FOR_A_LEAF = 2**20, 2**12


@dataclass(frozen=True)
class Tally:
    """The weight of a bag's rows by leaf, time and event.

    Past `most_keys`, times lose as few of their last bits as will do, which no grouping of the rows
    can change. So a shallow tree's tally stays small, however long the table is.
    """

    keys: Array  # `leaf << 32 | time << 1 | is censored`, rising
    weights: Array
    most_keys: int
    lost_bits: int

    @staticmethod
    def of(keys: Array, weights: Array, most_keys: int, lost_bits: int = 0) -> "Tally":
        while True:
            keys = keys & ~((2 << lost_bits) - 2)
            order = np.argsort(keys)
            firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
            keys = keys[order[firsts]]
            weights = np.add.reduceat(weights[order], firsts, dtype=np.int64)
            if len(keys) <= most_keys:
                return Tally(keys, weights, most_keys, lost_bits)
            lost_bits += 1

    @staticmethod
    def join(tallies: "list[Tally]") -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        keys = np.concatenate([one.keys for one in tallies])
        weights = np.concatenate([one.weights for one in tallies])
        return Tally.of(keys, weights, tallies[0].most_keys, max(one.lost_bits for one in tallies))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally.join([self, other])

    def __sizeof__(self) -> int:
        return self.keys.nbytes + self.weights.nbytes


class _Columns(NamedTuple):
    """The rising times by which the drops of curves are summed. They include the grid's."""

    codes: Array
    of_points: Array  # the column of each point of the grid


@dataclass(frozen=True, eq=False)
class Hazards:
    """A survival tree's `Refit`. It weighs a bag for the splits, and fills the leaves."""

    grid: Array
    usual_exposure: float  # a row's exposure is the whole table's cumulative hazard at its time
    most_exposure: float

    trees_per_bag = 1

    @property
    def n_times(self) -> int:
        return len(self.grid)

    @property
    def identity(self) -> dict[str, Any]:
        return {"n_times": self.n_times}

    @property
    def gain_scale(self) -> float:
        """The exposure at which a sample keeps its whole weight."""
        return self.most_exposure + self.usual_exposure * _LEAST or 1.0

    def credited(self, draft: Draft) -> Array:
        return draft.gains

    def samples(
        self, block: Block, sampling: Sampling, key: int, buffer: Array | None, among: Array
    ) -> Array:
        """Log-rank scores, weighted by exposure. Each keeps the product of weight and score.

        A side's sum of scores is its events less those expected, O - E, and its weight becomes E.
        The gain in squared error is then the log-rank statistic in Peto's form, the sum of
        (O - E)² / E. By rows instead, a few early events would count for no more than noise.
        """
        scores = replace(block, targets=block.targets[:, SCORE].copy())
        samples = draw_bag(scores, sampling, key, buffer, among)
        targets, least = block.targets.take(samples["row"], axis=0), self.usual_exposure * _LEAST
        exposures = (targets[:, STEP].astype(np.int64) & 1) - targets[:, SCORE]
        weights = samples["weight"].astype(np.float64)
        shares = (exposures + least) / self.gain_scale
        samples["weight"] = (weights * shares).clip(1, weights)
        samples["target"] *= weights / samples["weight"]
        return samples

    def codes_of(self, times: Array) -> Array:
        """Integers that rise with the times: their bits in single precision, in any unit."""
        unit = float(self.grid[-1]) or 1.0
        scaled = times.clip(0, _LATEST * unit) / unit
        return scaled.astype(np.float32).view(np.int32).astype(np.int64) & _MASK

    def tally(self, tree: Predictor, blocks: list[Block], sampling: Sampling) -> Tally:
        key = int(tree.trees.bags[0, 0])
        return Tally.join([self._tally(tree, one, draw_bag(one, sampling, key)) for one in blocks])

    def _tally(self, tree: Predictor, block: Block, samples: Array) -> Tally:
        leaves = route(tree, block.codes, samples).astype(np.int64)
        targets = block.targets.take(samples["row"], axis=0)
        is_censored = ~targets[:, STEP].astype(np.int64) & 1
        keys = leaves << _BITS + 1 | self.codes_of(targets[:, TIME]) << 1 | is_censored
        most_keys = _KEYS_IN_A_TALLY + _KEYS_FOR_A_LEAF * tree.trees.n_leaves
        return Tally.of(keys, samples["weight"], most_keys)

    def filled(self, tree: Trees, tallies: list[Tally], unit: float) -> Trees:
        """`unit` is the weight of an average row."""
        tally, most_steps = Tally.join(tallies), max(_STEPS_IN_A_LEAF, self.n_times)
        keys, weights = (np.require(one, requirements="W") for one in (tally.keys, tally.weights))
        risks = np.empty(len(tree.values))
        curves = np.empty(len(risks) + 1 + int((~keys & 1).sum()), np.int64)
        _write_curves(keys, weights, self.codes_of(self.grid), most_steps, risks, curves)
        starts = tree.starts.copy()
        starts[-1, CURVES] = length = curves[len(risks)]
        leaves = tree.nodes[left_child(tree.nodes) == 0]
        by_leaf = np.add.reduceat(weights, np.flatnonzero(np.diff(keys >> _BITS + 1, prepend=-1)))
        return tree._replace(
            starts=starts,
            values=risks[:, None],
            leaf_weights=(by_leaf[leaves] / unit).astype(np.float32),
            curves=curves[:length].copy(),
        )

    def fallen(self, predictors: Iterable[Predictor], codes: Array, times: Array) -> Array:
        """[row, time]: the sum over the trees of how far their curves have fallen."""
        every = np.union1d(self.grid, times)
        columns = _Columns(self.codes_of(every), every.searchsorted(self.grid))
        drops = np.zeros((len(codes), len(every) + 1))
        for predictor in predictors:
            floats = predictor.trees.curves.view(np.float64)
            _add_drops(predictor, floats, for_kernels(codes), Walk.allocate(), columns, drops)
        return drops.cumsum(axis=1, out=drops)[:, every.searchsorted(times)]


@helper
def _count_below(rising: Array, code: int) -> int:
    low, width = 0, len(rising)
    while width > 1:
        half = width >> 1
        low += half * (rising[at(low + half - 1)] < code)
        width -= half
    return low + (rising[at(low)] < code)


@helper
def _whole_fall(keys: Array, weights: Array, at_risk: int) -> float:
    left = 1.0
    for entry in range(len(keys)):
        if not keys[entry] & 1:
            left *= 1 - weights[entry] / at_risk
        at_risk -= weights[entry]
    return 1 - left


@kernel
def _write_curves(
    keys: Array, weights: Array, grid: Array, most_steps: int, risks: Array, curves: Array
) -> None:
    """A curve of over `most_steps` events keeps steps of about equal height."""
    place, stop = len(risks) + 1, 0
    for leaf in range(len(risks)):
        start, at_risk, n_events = stop, 0, 0
        while stop < len(keys) and keys[stop] >> _BITS + 1 == leaf:
            at_risk += weights[stop]
            n_events += ~keys[stop] & 1
            stop += 1
        least_drop = 0.0
        if n_events > most_steps:
            least_drop = _whole_fall(keys[start:stop], weights[start:stop], at_risk) / most_steps
        curves[leaf], risk, left, written = place, 0.0, 1.0, 1.0
        for entry in range(start, stop):
            if not keys[entry] & 1:
                time, hazard = keys[entry] >> 1 & _MASK, weights[entry] / at_risk
                risk += hazard * max(1, len(grid) - _count_below(grid, time))
                left, n_events = left * (1 - hazard), n_events - 1
                if written - left >= least_drop or not n_events:
                    curves[place] = _SIGN | time << _BITS | min(int64(left * _ONE + 0.5), _MASK)
                    place, written = place + 1, left
            at_risk -= weights[entry]
        risks[leaf] = risk
    curves[len(risks)] = place


@kernel
def _add_drops(
    predictor: Predictor, floats: Array, codes: Array, walk: Walk, columns: _Columns, drops: Array
) -> None:
    """`floats` is a view of the trees' `curves`."""
    curves = predictor.trees.curves
    for number in range(len(predictor.trees.bags)):
        tree, start = tree_at(predictor, number), predictor.trees.starts[number, CURVES]
        for first in range(0, len(drops), TILE_ROWS):
            n_rows = take_rows(walk, first, len(drops))
            descend(tree, codes, walk, n_rows)
            for position in range(n_rows):
                leaf, left = start + tree.nodes[walk.leaves[position]], 1.0
                for place in range(start + curves[at(leaf)], start + curves[at(leaf + 1)]):
                    step, point = curves[at(place)], -floats[at(place)]
                    if 1 <= point < len(columns.of_points) + 1:
                        column = columns.of_points[at(int(point) - 1)]
                        drop = left * 2 * (point - int(point))
                    else:
                        column = _count_below(columns.codes, step >> _BITS & _MASK)
                        drop = left - (step & _MASK) / _ONE
                    drops[at(first + position), at(column)] += drop
                    left -= drop

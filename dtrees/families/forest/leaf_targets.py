"""The training targets in each leaf, for quantiles. It is the same for every strategy.

Targets are rounded to points: those of the survey's sample, and any that lie far from all of those.
"""

from dataclasses import dataclass

import numpy as np

from dtrees.families.forest.quantiles import MAX_POINTS, LeafTargets
from dtrees.kernels import Array
from dtrees.runtime.adding import Each
from dtrees.training.encoded import EncodedTable
from dtrees.tree import NODES, Block, Predictor, Trees, find_leaves

_ROUND_VISITS = 2**22  # rows times trees
_HEAVIEST = 2**20  # weights are whole numbers up to this, so that their sums are exact
_ENTRY_BYTES = 12  # a place and a share, twice over while they are joined
_MOST_MISSED = MAX_POINTS // 4
_FAR = 2.0**-10  # of a target's distance from the centre, or of the typical one if that is more


@dataclass(frozen=True)
class _Counts:
    keys: Array  # leaf * MAX_POINTS + place, in ascending order
    weights: Array

    @staticmethod
    def of(keys: Array, weights: Array) -> "_Counts":
        distinct, indices = np.unique(keys, return_inverse=True)
        return _Counts(distinct, np.bincount(indices, weights, len(distinct)))

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts.of(np.append(self.keys, other.keys), np.append(self.weights, other.weights))


def bytes_of_leaf_targets(n_rows: int, trees: Trees) -> int:
    """An upper bound on the bytes that these trees' leaf targets take."""
    n_entries = min(n_rows * trees.n_trees, len(trees.leaf_weights) * MAX_POINTS)
    return _ENTRY_BYTES * n_entries + 2 * trees.nodes.nbytes


def count_leaf_targets(trees: Trees, table: EncodedTable) -> LeafTargets:
    points = choose_points(table)
    arguments = points, float(table.totals.heaviest[0])
    sizes, places, shares = [np.zeros(1, np.int64)], [], []
    step = max(1, _ROUND_VISITS // table.n_rows)
    with table.runner.progress.stage("Filling leaves", trees.n_trees) as advance:
        for first in range(0, trees.n_trees, step):
            some = trees.cut(first, first + step)
            counted = table.total(_count, Predictor(some, table.schema.layout), *arguments).items
            for counts, n_nodes in zip(counted, np.diff(some.starts[:, NODES]), strict=True):
                leaves, place = np.divmod(counts.keys, MAX_POINTS)
                leaf_weights = np.bincount(leaves, counts.weights)[leaves]
                sizes.append(np.bincount(leaves, minlength=n_nodes))
                places.append(place.astype(np.uint16))
                shares.append((counts.weights / leaf_weights).astype(np.float32))
            advance(some.n_trees)
    first_entries = np.concatenate(sizes).cumsum()
    return LeafTargets(points, first_entries, np.concatenate(places), np.concatenate(shares))


def _count(block: Block, trees: Predictor, points: Array, heaviest: float) -> Each:
    weights = block.all_weights()
    counts = weights > 0
    whole = np.ceil(weights[counts] / heaviest * _HEAVIEST)
    places = nearest_places(points, block.targets[counts])
    leaves = find_leaves(trees, block.codes)[counts]
    return Each([_Counts.of(by_row * MAX_POINTS + places, whole) for by_row in leaves.T])


@dataclass(frozen=True)
class _Missed:
    """Targets that lie far from every quantile point, thinned to the lowest in each bucket."""

    targets: Array
    centre: float
    shift: int = 0  # a bucket's distances from the centre differ in so many of their last bits

    def coarsened(self) -> "_Missed":
        targets, shift = np.unique(self.targets), self.shift
        while True:
            buckets = (targets - self.centre).view(np.int64) >> shift
            targets = targets[np.sort(np.unique(buckets, return_index=True)[1])]
            if len(targets) <= _MOST_MISSED:
                return _Missed(targets, self.centre, shift)
            shift += 1

    def __add__(self, other: "_Missed") -> "_Missed":
        targets, shift = np.append(self.targets, other.targets), max(self.shift, other.shift)
        return _Missed(targets, self.centre, shift).coarsened()


def choose_points(table: EncodedTable) -> Array:
    sampled = np.unique(np.concatenate(table.target_findings))
    for n_points in (MAX_POINTS, MAX_POINTS - _MOST_MISSED):
        points = sampled[np.unique(np.linspace(0, len(sampled) - 1, n_points).astype(int))]
        missed = table.total(_find_missed, points, table.target.centre).targets
        if len(points) + len(missed) <= MAX_POINTS:
            break
    return np.union1d(points, missed)


def nearest_places(points: Array, targets: Array) -> Array:
    return np.searchsorted(points[:-1] / 2 + points[1:] / 2, targets)


def _find_missed(block: Block, points: Array, centre: float) -> _Missed:
    targets = block.targets[block.all_weights() > 0]
    distances = np.maximum(np.abs(targets - centre), np.median(np.abs(points - centre)))
    errors = np.abs(targets - points[nearest_places(points, targets)])
    return _Missed(targets[errors > _FAR * distances], centre).coarsened()

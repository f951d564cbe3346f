"""The values to which the targets are rounded for quantiles.

They are those of the survey's sample, and then any that lie far from all of those.
"""

from dataclasses import dataclass

import numpy as np

from dtrees.families.forest.quantiles import MAX_POINTS
from dtrees.kernels import Array
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block

_MOST_MISSED = MAX_POINTS // 4
_FAR = 2.0**-10  # of a target's distance from the centre, or of the typical one if that is more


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

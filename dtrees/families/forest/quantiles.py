"""Quantile regression forests (Meinshausen, 2006): the training targets that each leaf holds."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, kernel

MAX_POINTS = 2**16
_COARSE_SHIFT = 8
_ROUNDING = 1e-6  # of shares in single precision


class LeafTargets(NamedTuple):
    points: Array  # the values to which targets are rounded, in ascending order
    first_entries: Array  # for each node of all trees, and one more
    places: Array  # of each entry, among the points
    shares: Array  # of each entry, in its leaf

    def quantiles(self, leaves: Array, levels: Array) -> Array:
        """[row, level], for `leaves` as [row, tree] among the nodes of all trees."""
        results = np.empty((len(leaves), len(levels)))
        fine, coarse = np.zeros(MAX_POINTS), np.zeros(MAX_POINTS >> _COARSE_SHIFT)
        _find_quantiles(self, leaves, levels, fine, coarse, results)
        return results


@kernel
def _find_quantiles(
    targets: LeafTargets, leaves: Array, levels: Array, fine: Array, coarse: Array, results: Array
) -> None:
    first_entries, places = targets.first_entries, targets.places
    for row in range(len(leaves)):
        total = 0.0
        for leaf in leaves[row]:
            for entry in range(first_entries[leaf], first_entries[leaf + 1]):
                fine[places[entry]] += targets.shares[entry]
                coarse[at(places[entry] >> _COARSE_SHIFT)] += targets.shares[entry]
                total += targets.shares[entry]
        for index, level in enumerate(levels):
            bucket, rest = _reach(coarse, level * total * (1 - _ROUNDING * (level < 1)))
            start = bucket << _COARSE_SHIFT
            place = start + _reach(fine[start : start + (1 << _COARSE_SHIFT)], rest)[0]
            results[row, index] = targets.points[place]
        for leaf in leaves[row]:
            for entry in range(first_entries[leaf], first_entries[leaf + 1]):
                fine[places[entry]] = coarse[at(places[entry] >> _COARSE_SHIFT)] = 0.0


@helper
def _reach(shares: Array, wanted: float) -> tuple[int, float]:
    """The first share with which their sum reaches `wanted`, and what it has to add for that."""
    found, rest = 0, wanted
    for place, share in enumerate(shares):
        if share:
            found, rest = place, wanted
            if share >= wanted:
                break
            wanted -= share
    return found, rest

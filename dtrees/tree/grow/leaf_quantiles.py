"""The exact weighted quantile of the residuals in each leaf, from rows in many blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.kernels import Array, at, kernel, plain_helper
from dtrees.kernels.vectors import reinterpret
from dtrees.tree.grow.tiles import HESSIAN, TILE_ROWS, Tiles, span_of

_QUANTILE_BINS, _LEAVES_AT_ONCE = 256, 2048
WEIGHT, LOWEST, NEGATED_HIGHEST = range(3)
_MAX_KEY = np.iinfo(np.int64).max


@dataclass(frozen=True)
class ResidualBins:
    bins: Array  # [range, statistic, bin]

    @staticmethod
    def of(tiles: Tiles, targets: Array, raw: Array, ranges: Array) -> "ResidualBins":
        """Bin the residuals. Each row of `ranges` is a leaf, its lowest key and its highest."""
        bins = np.full((len(ranges), 3, _QUANTILE_BINS), _MAX_KEY)
        bins[:, WEIGHT] = 0
        _bin_residuals(tiles, targets, raw, ranges, bins)
        return ResidualBins(bins)

    def __add__(self, other: "ResidualBins") -> "ResidualBins":
        bins = np.minimum(self.bins, other.bins)
        bins[:, WEIGHT] = self.bins[:, WEIGHT] + other.bins[:, WEIGHT]
        return ResidualBins(bins)


def find_quantiles(leaves: Array, level: float, ask: Callable[[Array], ResidualBins]) -> Array:
    """Each pass narrows a leaf's range to the bin that holds its quantile."""
    ranges = np.column_stack(np.broadcast_arrays(leaves, -_MAX_KEY, _MAX_KEY))
    wanted = np.zeros(len(leaves), np.int64)  # of each leaf's weight, from the start of its range
    while len(open_ := np.flatnonzero(ranges[:, 1] < ranges[:, 2])[:_LEAVES_AT_ONCE]):
        bins = ask(ranges[open_]).bins
        reached = bins[:, WEIGHT].cumsum(axis=1)
        at_first = np.ceil(level * reached[:, -1]).astype(np.int64).clip(1, reached[:, -1])
        wanted[open_] = np.where(wanted[open_], wanted[open_], at_first)
        chosen = np.arange(len(bins)), (reached >= wanted[open_, None]).argmax(axis=1)
        wanted[open_] -= (reached - bins[:, WEIGHT])[chosen]
        ranges[open_, 1] = bins[:, LOWEST][chosen]
        ranges[open_, 2] = -bins[:, NEGATED_HIGHEST][chosen]
    return _key_of(ranges[:, 1]).view(np.float64)


@plain_helper
def _key_of(bits: Any) -> Any:
    """Map the bits of floats to integers that sort in the same order. It is its own inverse."""
    return bits ^ ((bits >> 63) & _MAX_KEY)


@kernel
def _bin_residuals(tiles: Tiles, targets: Array, raw: Array, ranges: Array, bins: Array) -> None:
    for slot in range(len(ranges)):
        leaf, lowest, highest = ranges[slot, 0], ranges[slot, 1], ranges[slot, 2]
        shift = 57
        while shift and (highest >> (shift - 1)) - (lowest >> (shift - 1)) < _QUANTILE_BINS:
            shift -= 1
        for tile in range(len(tiles.rows)):
            for place in tiles.rows[tile, span_of(tiles, tile, leaf)]:
                row = at(tile * TILE_ROWS + place)
                key = _key_of(reinterpret(targets[row] - raw[row] + 0.0))
                if lowest <= key <= highest:
                    bin_ = at((key >> shift) - (lowest >> shift))
                    bins[slot, WEIGHT, bin_] += tiles.pairs[row, HESSIAN]
                    bins[slot, LOWEST, bin_] = min(bins[slot, LOWEST, bin_], key)
                    bins[slot, NEGATED_HIGHEST, bin_] = min(bins[slot, NEGATED_HIGHEST, bin_], -key)

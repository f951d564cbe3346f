"""How MARS reads the rows: weights that sum to one, responses of unit size, and bins with ends."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtrees.families.mars.terms import is_known
from dtrees.kernels import Array, ExactSums, at, kernel
from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import total_weight
from dtrees.tree import Block
from dtrees.tree.nodes import MISSING

_TILE_CELLS, _TILE_ROWS = 2**17, range(256, 4096)


def tiles(block: Block, weight: float) -> Iterator[Block]:
    """The rows of positive weight in cache-sized pieces, with weights divided by `weight`."""
    step = min(max(_TILE_CELLS // block.codes.shape[1], _TILE_ROWS.start), _TILE_ROWS.stop)
    for tile in block.runs(step):
        weights = tile.all_weights()
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        shares = weights[rows] / weight
        yield Block(tile.codes[rows], tile.targets[rows], shares, 0, values=tile.values[rows])


@dataclass(frozen=True)
class Responses:
    """What least squares fits: the target in standard units, or an indicator for each class."""

    weight: float  # of all rows
    means: Array
    squares: float  # the sum of their mean squares
    classes: Array  # empty for a number
    centre: float = 0.0
    spread: float = 1.0

    @staticmethod
    def of(table: EncodedTable) -> "Responses":
        weight = total_weight(table.totals, np.empty(0))
        if n_classes := len(table.target.labels):
            classes = np.arange(n_classes)[int(n_classes == 2) :]  # two classes need one
            shares = table.totals.weights.floats()[classes] / weight
            return Responses(weight, shares, math.fsum(shares), classes)
        _, reach, shift = (total / weight for total in table.totals.deviations.floats().tolist())
        centre, no_classes = table.target.zero + shift, np.empty(0, np.int64)
        if not reach:
            return Responses(weight, np.zeros(1), 0.0, no_classes, centre)
        mean, square = table.total(_moments, weight, centre, reach).floats()
        root = math.sqrt(square)
        return Responses(weight, np.array([mean / root]), 1.0, no_classes, centre, reach * root)

    def at(self, targets: Array) -> Array:
        """The responses [response, row] of these targets."""
        if len(self.classes):
            return targets == self.classes[:, None]
        return (targets[None] - self.centre) / self.spread


def _moments(block: Block, weight: float, centre: float, reach: float) -> ExactSums:
    sums = ExactSums.zeros(2)
    for tile in tiles(block, weight):
        deviations = (tile.targets - centre) / reach
        sums += ExactSums.of(tile.weights * deviations, tile.weights * deviations * deviations)
    return sums


class Bins(NamedTuple):
    """The bins by [column, code]. Missing values, levels and unused codes have no width.

    A bin starts at its least value, not midway to its neighbour's. So a knot is a value of the
    data, as in the paper, which matters for columns of few values.
    """

    lows: Array  # the knots
    widths: Array
    is_numeric: Array
    n_predictors: int  # the columns, counting an indicator for each level and for missing values

    @staticmethod
    def of(table: EncodedTable) -> "Bins":
        n_codes = table.schema.layout.n_codes
        minima = table.total(_Ends.of, int(n_codes.max())).least
        # Zeros lose their sign, which depends on the order of the rows.
        least, highest = minima[:, :-1] + 0.0, 0.0 - minima[:, -1]
        (lows, widths), is_numeric = np.zeros((2, *least.shape)), np.zeros(least.shape, bool)
        n_predictors = int(np.isfinite(least[:, MISSING]).sum())
        for column, count in enumerate(n_codes.tolist()):
            if column in table.schema.levels:
                n_predictors += count - 2
            elif np.isfinite(highest[column]):
                own = column, slice(1, count)
                # An empty bin starts where the next one does.
                ends = np.minimum.accumulate(np.append(least[own], highest[column])[::-1])[::-1]
                lows[own], widths[own], is_numeric[own] = ends[:-1], np.diff(ends), True
                n_predictors += 1
        return Bins(lows, widths, is_numeric, max(n_predictors, 1))


@dataclass(frozen=True)
class _Ends:
    # [column, code]: the least value, or 0 if missing. The last is minus the column's highest.
    least: Array

    @staticmethod
    def of(block: Block, n_codes: int) -> "_Ends":
        least = np.full((block.codes.shape[1], n_codes + 1), np.inf)
        for tile in tiles(block, 1.0):
            _update_minima(tile.codes, tile.values, least)
        return _Ends(least)

    def __add__(self, other: "_Ends") -> "_Ends":
        return _Ends(np.minimum(self.least, other.least))


@kernel
def _update_minima(codes: Array, values: Array, least: Array) -> None:
    for row in range(len(values)):
        for column in range(len(least)):
            value, own = values[at(row), at(column)], least[at(column)]
            if is_known(value):
                code = codes[at(row), at(column)]
                own[at(code)], own[-1] = min(own[at(code)], value), min(own[-1], -value)
            else:
                own[MISSING] = 0.0

"""The pass over the rows: for pairs of functions of a row, sums of their product by bin.

A *channel* is a response or a term, and has a mean square of at most one. So by Cauchy and
Schwarz no sum exceeds one, whatever the outliers, and all share one fixed point. A sum's three
*moments* have the factors 1, f and f², where f is how far the row lies through its bin.
"""

from typing import NamedTuple

import numpy as np

from dtrees.families.mars.rows import Bins, Responses, tiles
from dtrees.families.mars.terms import Term, Terms, fill_terms, is_known
from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.fixed_point import UNIT, add_truncated
from dtrees.kernels.vectors import LANES, Vector, load, store
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block

Pair = tuple[int, int]  # of channels: the responses, and then the terms
SUPPORT = -1  # in place of the second: the weight of the rows where the first is not 0
_N_MOMENTS = 3
_BYTES_PER_PASS = 2**24
_LEAST_WIDTH = 1e-300


class _Request(NamedTuple):
    pairs: Array  # [group, lane, 2]
    n_squared: int  # how many groups, from the first, get the last moment
    lows: Array
    inverse_widths: Array


class _Scratch(NamedTuple):
    codes: Array  # [column, row]
    fractions: Array  # [column, row]
    products: Array  # [row, lane]


class BinSums(NamedTuple):
    table: EncodedTable
    bins: Bins
    responses: Responses

    def of_pairs(
        self, pairs: list[Pair], terms: list[Term], scales: list[float]
    ) -> dict[Pair, Array]:
        """The sums [moment, column, code] of each pair. Only squares surely get the last moment."""
        pairs = sorted(set(pairs), key=lambda pair: (pair[0] != pair[1], pair))
        step = LANES * max(1, _BYTES_PER_PASS // (LANES * _N_MOMENTS * self.bins.lows.nbytes))
        by_pair: dict[Pair, Array] = {}
        for start in range(0, len(pairs), step):
            batch = pairs[start : start + step]
            by_pair.update(zip(batch, self._one_pass(batch, terms, scales), strict=False))
        return by_pair

    def _one_pass(self, pairs: list[Pair], terms: list[Term], scales: list[float]) -> Array:
        first = len(self.responses.means)
        lanes = np.array(pairs + pairs[-1:] * (-len(pairs) % LANES), np.int64)
        # Only the requested terms are computed.
        used, places = np.unique(lanes[lanes >= first] - first, return_inverse=True)
        lanes[lanes >= first] = first + places
        widths, n_squares = self.bins.widths, sum(left == right for left, right in pairs)
        inverse_widths = np.divide(1, widths, np.zeros_like(widths), where=widths > _LEAST_WIDTH)
        n_squared = -(-n_squares // LANES)
        request = _Request(lanes.reshape(-1, LANES, 2), n_squared, self.bins.lows, inverse_widths)
        channels = Terms.of([terms[index] for index in used]), np.array(scales)[used]
        sums = self.table.total(_sum_by_bin, request, self.responses, *channels)
        return sums.transpose(0, 4, 3, 1, 2).reshape(-1, _N_MOMENTS, *widths.shape) / UNIT


def _sum_by_bin(
    block: Block, request: _Request, responses: Responses, terms: Terms, scales: Array
) -> Array:
    """One block's sums, as [group, column, code, moment, lane]."""
    sums = np.zeros((len(request.pairs), *request.lows.shape, _N_MOMENTS, LANES), np.int64)
    first = len(responses.means)
    for tile in tiles(block, responses.weight):
        channels, shape = np.empty((first + len(scales), len(tile))), tile.codes.shape[::-1]
        channels[:first] = responses.at(tile.targets)
        fill_terms(terms, scales, tile.values, channels[first:])
        scratch = _Scratch(np.empty(shape, np.uint16), np.empty(shape), np.empty((shape[1], LANES)))
        _locate(tile.codes, tile.values, request, scratch)
        _add_tile(channels, tile.weights, request, scratch, sums)
    return sums


@kernel
def _locate(codes: Array, values: Array, request: _Request, scratch: _Scratch) -> None:
    """Write each value's code, and how far through its bin it lies, to the scratch space."""
    for column in range(codes.shape[1]):
        lows, inverse_widths = request.lows[column], request.inverse_widths[column]
        for row in range(len(codes)):
            value, code, fraction = values[at(row), at(column)], 0, 0.0
            if is_known(value):
                code = int64(codes[at(row), at(column)])
                fraction = (value - lows[at(code)]) * inverse_widths[at(code)]
            scratch.codes[at(column), at(row)] = code
            scratch.fractions[at(column), at(row)] = fraction


@kernel
def _add_tile(
    channels: Array, weights: Array, request: _Request, scratch: _Scratch, sums: Array
) -> None:
    for group in range(len(sums)):
        _multiply(channels, weights, request.pairs[group], scratch.products)
        is_squared = group < request.n_squared
        for column in range(len(scratch.codes)):  # one column's sums fit in the L1 cache
            own, codes = sums[group, column], scratch.codes[column]
            fractions = scratch.fractions[column]
            for row in range(len(weights)):
                products, fraction = load(scratch.products, row * LANES), fractions[at(row)]
                cell = int64(codes[at(row)]) * (_N_MOMENTS * LANES)
                _add(own, cell, products)
                _add(own, cell + LANES, products * fraction)
                if is_squared:
                    _add(own, cell + 2 * LANES, products * fraction * fraction)


@helper
def _multiply(channels: Array, weights: Array, pairs: Array, products: Array) -> None:
    for lane in range(LANES):
        left, right = channels[pairs[lane, 0]], channels[max(pairs[lane, 1], 0)]
        is_support = pairs[lane, 1] == SUPPORT
        for row in range(len(weights)):
            product = 1.0 * (left[at(row)] != 0) if is_support else left[at(row)] * right[at(row)]
            products[at(row), at(lane)] = product * weights[at(row)] * UNIT


@helper
def _add(sums: Array, offset: int, terms: Vector) -> None:
    store(sums, offset, add_truncated(load(sums, offset), terms))

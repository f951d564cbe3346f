"""Random permutations of which any entry can be computed alone, so that no rows need to move."""

import numpy as np

from dtrees.kernels.compiling import Array, helper, kernel
from dtrees.kernels.hashing import mix
from dtrees.kernels.intrinsics import at, int64

_N_ROUNDS, _FEWEST_BITS = 4, 3


def shuffled_ranks(key: int, strata: Array, firsts: Array, sizes: Array) -> Array:
    """Each row's place in a random order of its stratum's rows.

    By stratum, `sizes` counts the rows of the whole table, and `firsts` those before these.
    """
    places = np.empty(len(strata), np.int64)
    _fill_places(key, strata.astype(np.int64), firsts.astype(np.int64), sizes.copy(), places)
    return places


@kernel
def _fill_places(key: int, strata: Array, ranks: Array, sizes: Array, places: Array) -> None:
    for row, stratum in enumerate(strata):
        places[row] = _permuted(mix(key, stratum), ranks[at(stratum)], sizes[at(stratum)])
        ranks[at(stratum)] += 1


@helper
def _permuted(key: int, rank: int, size: int) -> int:
    """A Feistel network permutes a power of four. It is repeated until the result is in range."""
    bits = int64(_FEWEST_BITS)
    while 1 << 2 * bits < size:
        bits += 1
    mask = (1 << bits) - 1
    while True:
        left, right = rank >> bits, rank & mask
        for round_ in range(_N_ROUNDS):
            left, right = right, left ^ mix(key, right * _N_ROUNDS + round_) & mask
        rank = left << bits | right
        if rank < size:
            return rank

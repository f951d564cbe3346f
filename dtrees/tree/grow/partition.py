"""Partition a node's samples in place, by the codes that were copied for its histogram.

Each sample first gets a bit for its side, eight at a time. Then only the misplaced ones move:

    sides      0 1 0 0 1 | 1 0 0 1
    samples    a b c d e | f g h i    ->    a g c d h | f b e i

Sums are exact, so the order within a child does not matter.
"""

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.intrinsics import count_bits, lowest_bit, swap
from dtrees.kernels.vectors import LANES, lane_bits, load_spaced
from dtrees.tree.nodes import goes_right, has_set, sends_right
from dtrees.tree.split.rearrange import BinSorter


@helper
def partition(
    samples: Array, row_codes: Array, lane: int, split: int, sorter: BinSorter | None, sides: Array
) -> int:
    """`row_codes[row, lane]` has the split's column. Returns how many samples went left."""
    n_left = _mark_sides(len(samples), row_codes, lane, split, sorter, sides)
    _swap_misplaced(samples, n_left, sides)
    return n_left


@helper
def _mark_sides(
    n_samples: int, row_codes: Array, lane: int, split: int, sorter: BinSorter | None, sides: Array
) -> int:
    n_left = n_samples
    for first in range(0, n_samples, 64):
        n_rows, bits = min(64, n_samples - first), 0
        for row in range(0, n_rows, LANES):
            bits |= _eight_sides(row_codes, (first + row) * LANES + lane, split, sorter) << row
        sides[at(first >> 6)] = bits = _low_bits(bits, n_rows)
        n_left -= count_bits(bits)
    return n_left


@helper
def _swap_misplaced(samples: Array, n_left: int, sides: Array) -> None:
    """Both sides have equally many misplaced samples, so bits past the end are never reached."""
    word = n_left >> 6
    lefts = ~sides[at(word)] & (-1 << (n_left & 63))
    for first in range(0, n_left, 64):
        rights = _low_bits(sides[at(first >> 6)], min(64, n_left - first))
        while rights:
            while not lefts:
                word += 1
                lefts = ~sides[at(word)]
            swap(samples, first + lowest_bit(rights), 64 * word + lowest_bit(lefts))
            rights, lefts = rights & (rights - 1), lefts & (lefts - 1)


@helper
def _eight_sides(row_codes: Array, start: int, split: int, sorter: BinSorter | None) -> int:
    if sorter is not None:  # noqa: SIM102 - Numba prunes this branch only if it stands alone
        if has_set(split):
            bits, last_code = 0, 64 * len(sorter.best_set) - 1
            for row in range(LANES):  # those past the node's end may be of any column
                code = min(int64(row_codes[at(start + row * LANES)]), last_code)
                bits |= sends_right(split, sorter.best_set, code) << row
            return bits
    return lane_bits(goes_right(split, load_spaced(row_codes, start)))


@helper
def _low_bits(bits: int, n_bits: int) -> int:
    """The lowest `n_bits` bits, for `n_bits` from 1 to 64."""
    return bits & ~(-2 << (n_bits - 1))

"""A bit for each row: whether it is in a tree's bag, and in a node that may still split."""

import numpy as np

from dtrees.kernels import Array, at, int64, kernel
from dtrees.kernels.intrinsics import lowest_bit


def blank_bits(n_rows: int) -> Array:
    return np.zeros(-(-n_rows // 64), np.int64)


@kernel
def list_rows(bits: Array, rows: Array) -> int:
    """Write the rows whose bit is set to `rows`, and return their count."""
    n_rows = 0
    for index, word in enumerate(bits):
        while word:
            rows[at(n_rows)] = 64 * index + lowest_bit(word)
            n_rows, word = n_rows + 1, word & (word - 1)
    return n_rows


@kernel
def note_rows(bits: Array, samples: Array, slots: Array, n_asked: int) -> None:
    """Set the bits of samples in unfinished nodes (slot > 0), and zero the slots past `n_asked`."""
    for position, slot in enumerate(slots):
        row = int64(samples[position].row)
        bits[at(row >> 6)] |= int64(slot > 0) << (row & 63)
        slots[position] = slot * (slot <= n_asked)

"""The rows of one node: its samples, and the codes that they point to."""

from typing import NamedTuple

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.intrinsics import prefetch
from dtrees.kernels.vectors import VECTOR_BYTES, load_padded, store

_ROWS_AHEAD = 48


class Rows(NamedTuple):
    samples: Array
    codes: Array  # row after row
    width: int
    n_to_fetch: int  # how many positions prefetch a later row; 0 if the codes are cached


@helper
def rows_in_table(samples: Array, codes: Array, width: int) -> Rows:
    return Rows(samples, codes, width, len(samples) - _ROWS_AHEAD)


@helper
def rows_in_cache(samples: Array, codes: Array, width: int) -> Rows:
    return Rows(samples, codes, width, int64(0))


@helper
def fetch_row_ahead(rows: Rows, position: int) -> None:
    if position < rows.n_to_fetch:
        start = rows.samples[at(position + _ROWS_AHEAD)].row * rows.width
        prefetch(rows.codes, start)
        prefetch(rows.codes, start + rows.width - 1)


@helper
def gather_rows(rows: Rows, gathered: Array) -> None:
    """Copy the codes to `gathered`, which has a vector to spare, and point the samples there."""
    for position in range(len(rows.samples)):
        fetch_row_ahead(rows, position)
        sample = rows.samples[position]
        for column in range(0, rows.width, VECTOR_BYTES // rows.codes.itemsize):
            codes = load_padded(rows.codes, sample.row * rows.width + column)
            store(gathered, position * rows.width + column, codes)
        sample.row = position

"""A sample of each column's distinct values: those with the lowest hashes.

A frequent value cannot crowd out the others, and the samples of chunks merge exactly.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, kernel, mix
from dtrees.kernels.vectors import reinterpret


class Lowest(NamedTuple):
    starts: Array  # where each column's values begin
    counts: Array
    values: Array  # in the order of their hashes
    limit: int

    @staticmethod
    def of(columns: Array, values: Array, n_columns: int, limit: int) -> "Lowest":
        """The sample of some cells, given as columns and values in any order. NaN is skipped."""
        is_value = ~np.isnan(values)
        columns, values = columns[is_value].astype(np.int64), values[is_value] + 0.0
        result = Lowest._blank(np.bincount(columns, minlength=n_columns), limit)
        hashes = np.empty(len(values), np.int64)
        _fill_hashes(values, hashes)
        _append_in_order(hashes.argsort(), columns, values, result)
        return result

    @staticmethod
    def _blank(most: Array, limit: int) -> "Lowest":
        starts = np.append(0, np.minimum(most, limit).cumsum())
        return Lowest(starts, np.zeros(len(most), np.int64), np.empty(starts[-1]), limit)

    def __add__(self, other: "Lowest") -> "Lowest":  # type: ignore[override]
        result = Lowest._blank(self.counts + other.counts, self.limit)
        _merge(self._writable(), other._writable(), result)
        return result

    def _writable(self) -> "Lowest":
        return Lowest._make([*(np.require(one, requirements="W") for one in self[:3]), self.limit])

    def of_column(self, column: int) -> Array:
        return self.values[self.starts[column] :][: self.counts[column]]

    def padded(self, columns: Array) -> Array:
        """These columns' values as the rows of a matrix, padded with NaN."""
        places = np.arange(self.counts[columns].max(initial=0))
        values = self.values.take(self.starts[columns, None] + places, mode="clip")
        return np.where(places < self.counts[columns, None], values, np.nan)


@helper
def _hash(value: float) -> int:
    return mix(reinterpret(value), 0)


@kernel
def _fill_hashes(values: Array, hashes: Array) -> None:
    for place, value in enumerate(values):
        hashes[place] = _hash(value)


@helper
def _append(lowest: Lowest, column: int, value: float) -> None:
    count, start = lowest.counts[at(column)], lowest.starts[at(column)]
    if count < lowest.limit and not (count and lowest.values[at(start + count - 1)] == value):
        lowest.values[at(start + count)], lowest.counts[at(column)] = value, count + 1


@kernel
def _append_in_order(order: Array, columns: Array, values: Array, result: Lowest) -> None:
    for cell in order:
        _append(result, columns[at(cell)], values[at(cell)])


@kernel
def _merge(first: Lowest, second: Lowest, result: Lowest) -> None:
    for column in range(len(result.counts)):
        mine, theirs = first.starts[column], second.starts[column]
        my_end, their_end = mine + first.counts[column], theirs + second.counts[column]
        while mine < my_end or theirs < their_end:
            is_mine = theirs == their_end or (
                mine < my_end and _hash(first.values[mine]) < _hash(second.values[theirs])
            )
            _append(result, column, first.values[mine] if is_mine else second.values[theirs])
            mine, theirs = mine + is_mine, theirs + 1 - is_mine

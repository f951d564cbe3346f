"""The codes of a sparse table: only those that differ from the code of zero in their column."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, generic, int64, kernel, mix, variant


class Entries(NamedTuple):
    """Sparse codes in CSR form. In the CSC form, a column's rows are sorted by their codes."""

    starts: Array  # where each row starts; then the total
    indices: Array  # each code's column, rising within a row
    codes: Array
    zeros: Array  # each column's code of zero
    shape: tuple[int, int]


class SparseCodes:
    """A sparse stand-in for an array of [row, column]. Indexing selects whole rows only."""

    def __init__(self, starts: Array, indices: Array, codes: Array, zeros: Array) -> None:
        # A read-only array would make Numba compile each kernel a second time.
        arrays = [
            np.require(one, requirements=["C", "W"]) for one in (starts, indices, codes, zeros)
        ]
        self.shape, self.dtype = (len(starts) - 1, len(zeros)), codes.dtype
        self.size, self.nbytes = len(codes), sum(array.nbytes for array in arrays)
        self.by_row = Entries._make([*arrays, self.shape])

    @staticmethod
    def of(dense: Array, zeros: Array) -> "SparseCodes":
        rows, columns = np.nonzero(dense != zeros)
        starts = rows.searchsorted(np.arange(len(dense) + 1))
        return SparseCodes(starts, columns.astype(np.uint32), dense[rows, columns], zeros)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseCodes, self.by_row[:-1]

    def __len__(self) -> int:
        return self.shape[0]

    def __sizeof__(self) -> int:
        return self.nbytes

    def __getitem__(self, rows: slice | Array) -> "SparseCodes":
        starts, indices, codes, zeros, _ = self.by_row
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self))
            if (first, stop) == (0, len(self)):
                return self  # keeps the cached `by_column`
            own = slice(starts[first], starts[stop])
            bounds = starts[first : stop + 1] - own.start
            return SparseCodes(bounds, indices[own], codes[own], zeros)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        bounds = np.append(0, np.cumsum(starts[rows + 1] - starts[rows]))
        taken = SparseCodes(bounds, *_blank_entries(bounds[-1], self.dtype), zeros)
        _take(self.by_row, rows, taken.by_row)
        return taken

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        starts, indices, codes, zeros, _ = self.by_row
        dense = np.tile(zeros, (len(self), 1))
        dense[np.repeat(np.arange(len(self)), np.diff(starts)), indices] = codes
        return dense

    def checksum(self, key: int, first_row: int) -> int:
        """A hash of the rows. The checksums of a table's pieces XOR to that of the whole."""
        return _checksum(key, first_row, self.by_row)

    @cached_property
    def by_column(self) -> Entries:
        n_rows, n_columns = self.shape
        entries = _blank_entries(self.size, self.dtype)
        result = Entries(np.zeros(n_columns + 2, np.int64), *entries, *self.by_row[-2:])
        counts = np.zeros(np.iinfo(self.dtype).max + 2, np.int64)
        _transpose(self.by_row, result)
        _sort_by_code(result, counts, np.empty(n_rows, np.int64))
        return result


def _blank_entries(size: int, code_type: np.dtype) -> tuple[Array, Array]:
    return np.empty(size, np.uint32), np.empty(size, code_type)


def joined(pieces: Sequence[Any]) -> Any:
    """As `numpy.concatenate`, for sparse codes too."""
    if not all(isinstance(piece, SparseCodes) for piece in pieces):
        return np.concatenate(pieces)
    starts, indices, codes, zeros, _ = zip(*(piece.by_row for piece in pieces), strict=True)
    bounds = np.append(0, np.cumsum(np.concatenate([np.diff(own) for own in starts])))
    return SparseCodes(bounds, np.concatenate(indices), np.concatenate(codes), zeros[0])


def count_cells(codes: Any, firsts: Array) -> Array:
    """The rows with each code of each column. `firsts` are the columns' places, and the total."""
    if not isinstance(codes, SparseCodes):
        return np.bincount((codes + firsts[:-1]).ravel(), minlength=firsts[-1])
    _, columns, stored, zeros, _ = codes.by_row
    counts = np.bincount(firsts[columns] + stored, minlength=firsts[-1])
    counts[firsts[:-1] + zeros] += len(codes) - np.bincount(columns, minlength=len(zeros))
    return counts


def for_kernels(codes: Array | SparseCodes) -> Any:
    return codes.by_row if isinstance(codes, SparseCodes) else codes


@generic
def start_of_row(codes: Any, row: int) -> int:
    """The handle by which `code_at` finds a row."""
    return int64(row) * codes.shape[1]


@generic
def code_at(codes: Any, start: int, column: int) -> int:
    return int64(codes.flat[at(start + column)])


@variant(start_of_row, Entries)
def _row_itself(codes: Entries, row: int) -> int:
    return int64(row)


@variant(code_at, Entries)
def _look_up(codes: Entries, row: int, column: int) -> int:
    low, n_open = codes.starts[at(row)], codes.starts[at(row + 1)] - codes.starts[at(row)]
    while n_open > 1:
        half = n_open >> 1
        low += half & -int64(codes.indices[at(low + half)] <= column)
        n_open -= half
    if n_open and codes.indices[at(low)] == column:
        return int64(codes.codes[at(low)])
    return int64(codes.zeros[at(column)])


@kernel
def _checksum(key: int, first_row: int, rows: Entries) -> int:
    total = 0
    for row in range(rows.shape[0]):
        state = mix(key, first_row + row)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            state = mix(state, int64(rows.indices[at(entry)]) << 16 | int64(rows.codes[at(entry)]))
        total ^= state
    return total


@kernel
def _take(source: Entries, rows: Array, taken: Entries) -> None:
    for place, row in enumerate(rows):
        shift = source.starts[row] - taken.starts[place]
        for entry in range(taken.starts[place], taken.starts[place + 1]):
            taken.indices[at(entry)] = source.indices[at(entry + shift)]
            taken.codes[at(entry)] = source.codes[at(entry + shift)]


@kernel
def _transpose(source: Entries, result: Entries) -> None:
    """A counting sort. `starts` is counted one place ahead, and is right once all are placed."""
    starts = result.starts
    for column in source.indices:
        starts[column + 2] += 1
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    for row in range(source.shape[0]):
        for entry in range(source.starts[row], source.starts[row + 1]):
            ahead = at(source.indices[at(entry)] + 1)
            result.indices[at(starts[ahead])] = row
            result.codes[at(starts[ahead])] = source.codes[at(entry)]
            starts[ahead] += 1


@kernel
def _sort_by_code(columns: Entries, counts: Array, spare: Array) -> None:
    for column in range(columns.shape[1]):
        start, stop, highest = columns.starts[column], columns.starts[column + 1], 0
        for entry in range(start, stop):
            code = int64(columns.codes[at(entry)])
            spare[at(entry - start)] = code << 32 | columns.indices[at(entry)]
            counts[at(code + 1)] += 1
            highest = max(highest, code)
        for code in range(highest):
            counts[code + 1] += counts[code]
        for packed in spare[: stop - start]:
            place = at(start + counts[at(packed >> 32)])
            columns.indices[place], columns.codes[place] = packed & 0xFFFFFFFF, packed >> 32
            counts[at(packed >> 32)] += 1
        for code in range(highest + 2):
            counts[code] = 0

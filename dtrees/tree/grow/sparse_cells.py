"""Boosting's histograms of a sparse table, as lists of the cells that a node's rows occupy.

A list is [cell, 1 + statistic], in the order of the cells' keys, `column << 16 | code`. It starts
with the node's totals, under the key -1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, int64, kernel
from dtrees.kernels.intrinsics import add_pair, lowest_bit, prefetch
from dtrees.tree.grow.tiles import (
    HESSIAN,
    RESIDUAL,
    ROWS,
    TILE_ROWS,
    Growth,
    Partition,
    Tiles,
    follow,
    span_of,
)
from dtrees.tree.layout import Layout
from dtrees.tree.sparse import Entries, SparseCodes

KEY, CODE_BITS = 0, 16
_PREFETCH_ENTRIES = 32


@dataclass(frozen=True)
class CellLists:
    lists: list[Array]
    zeros: Array  # each column's code of zero

    def __add__(self, other: "CellLists") -> "CellLists":
        return CellLists(list(map(_sum_of, self.lists, other.lists)), self.zeros)

    def __sizeof__(self) -> int:
        return sum(cells.nbytes for cells in self.lists)


class Tallies(NamedTuple):
    """The cells that occur in one block, with scratch space that its trees share."""

    places: Array  # of each stored code, among the cells
    keys: Array
    sums: Array  # [cell, statistic], all zero between uses
    marks: Array  # a bit for each cell, likewise

    @staticmethod
    def of(codes: SparseCodes, layout: Layout, n_statistics: int) -> "Tallies":
        first_cells, n_cells = layout.first_cells(), min(codes.size, int(layout.n_codes.sum()))
        places = np.zeros(codes.size + _PREFETCH_ENTRIES, np.uint32)
        keys = np.empty(n_cells, np.int64)
        numbers = np.zeros(first_cells[-1], np.uint32)
        n_cells = _number_cells(codes.by_row, first_cells, numbers, places, keys)
        sums = np.zeros((n_cells, n_statistics), np.int64)
        return Tallies(places, keys[:n_cells], sums, np.zeros(n_cells // 64 + 1, np.int64))


class SparsePartition(Partition):
    def __init__(self, codes: SparseCodes, layout: Layout, tallies: Tallies) -> None:
        super().__init__(codes, layout)
        self._tallies = tallies

    def histograms(self, growth: Growth, nodes: Array, n_statistics: int) -> CellLists:
        _follow_all(self._pending_splits(growth), self._tiles)
        lists = []
        for node in nodes.tolist():
            totals = np.zeros(n_statistics, np.int64)
            n_entries = _tally(self._tiles, node, self._tallies, totals)
            cells = np.empty((1 + min(n_entries, len(self._tallies.keys)), 1 + n_statistics), int)
            cells[0] = -1, *totals
            lists.append(cells[: _list_marked(self._tallies, cells)])
        return CellLists(lists, self._tiles.codes.zeros)


def _sum_of(first: Array, second: Array) -> Array:
    both = np.empty((len(first) + len(second), first.shape[1]), np.int64)
    first, second = (np.require(cells, requirements="W") for cells in (first, second))
    return both[: _merge(first, second, both)]


@kernel
def _number_cells(
    codes: Entries, first_cells: Array, numbers: Array, places: Array, keys: Array
) -> int:
    for entry, column in enumerate(codes.indices):
        places[entry] = first_cells[column] + codes.codes[entry]
        numbers[places[entry]] = 1
    n_cells = 0
    for column in range(codes.shape[1]):
        for cell in range(first_cells[column], first_cells[column + 1]):
            if numbers[cell]:
                keys[at(n_cells)] = column << CODE_BITS | int64(cell) - int64(first_cells[column])
                numbers[cell] = n_cells
                n_cells += 1
    for entry in range(len(codes.indices)):
        places[entry] = numbers[places[entry]]
    return n_cells


@kernel
def _follow_all(growth: Growth, tiles: Tiles) -> None:
    for tile in range(len(tiles.rows)):
        follow(growth, tiles, tile)


@kernel
def _tally(tiles: Tiles, node: int, tallies: Tallies, totals: Array) -> int:
    """Add the node's rows to the tallies, and return the count of their stored codes."""
    (places, _, sums, marks), starts, width, n_entries = tallies, tiles.codes.starts, len(totals), 0
    for tile in range(len(tiles.rows)):
        for place in tiles.rows[tile, span_of(tiles, tile, node)]:
            row = tile * TILE_ROWS + place
            hessian, residual = tiles.pairs[at(row), HESSIAN], tiles.pairs[at(row), RESIDUAL]
            add_pair(totals, 0, hessian, residual)
            if width > ROWS:
                totals[ROWS] += 1
            n_entries += starts[at(row + 1)] - starts[at(row)]
            for entry in range(starts[at(row)], starts[at(row + 1)]):
                cell = int64(places[at(entry)])
                prefetch(sums, width * places[at(entry + _PREFETCH_ENTRIES)])
                add_pair(sums, width * cell, hessian, residual)
                if width > ROWS:
                    sums[at(cell), ROWS] += 1
                marks[at(cell >> 6)] |= 1 << (cell & 63)
    return n_entries


@kernel
def _list_marked(tallies: Tallies, cells: Array) -> int:
    (_, keys, sums, marks), n_cells = tallies, 1
    for word, bits in enumerate(marks):
        marks[word] = 0
        while bits:
            cell = at(64 * word + lowest_bit(bits))
            cells[at(n_cells), KEY] = keys[cell]
            for statistic in range(sums.shape[1]):
                cells[at(n_cells), statistic + 1], sums[cell, statistic] = sums[cell, statistic], 0
            n_cells, bits = n_cells + 1, bits & (bits - 1)
    return n_cells


@kernel
def _merge(first: Array, second: Array, both: Array) -> int:
    one = other = n_cells = 0
    while one < len(first) and other < len(second):
        key = min(first[at(one), KEY], second[at(other), KEY])
        has_one, has_other = int64(first[at(one), KEY] == key), int64(second[at(other), KEY] == key)
        both[at(n_cells), KEY] = key
        for field in range(1, both.shape[1]):
            both[at(n_cells), field] = (first[at(one), field] & -has_one) + (
                second[at(other), field] & -has_other
            )
        one, other, n_cells = one + has_one, other + has_other, n_cells + 1
    for rest in (first[one:], second[other:]):
        for number in range(rest.size):
            both.flat[at(n_cells * both.shape[1] + number)] = rest.flat[number]
        n_cells += len(rest)
    return n_cells


@kernel
def subtract(cells: Array, part: Array) -> int:
    """Subtract `part` in place and drop the cells left empty. Returns how many remain."""
    taken = n_cells = 0
    for cell in range(len(cells)):
        other = at(min(taken, len(part) - 1))
        is_taken = int64(part[other, KEY] == cells[cell, KEY])
        cells[at(n_cells), KEY] = cells[cell, KEY]
        for field in range(1, cells.shape[1]):
            cells[at(n_cells), field] = cells[cell, field] - (part[other, field] & -is_taken)
        taken, n_cells = taken + is_taken, n_cells + (cells[at(n_cells), 1 + HESSIAN] > 0)
    return n_cells

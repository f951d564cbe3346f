"""The rows of one block, sorted by the node of the growing tree that they are in.

Rows are sorted within tiles, so that a tile stays in cache for all nodes' histograms. A node's
rows lie side by side in each tile, and a split divides that span between its children.
"""

from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import add_pair, prefetch
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import column_of, goes_right, has_set, left_child
from dtrees.tree.rules import Rules
from dtrees.tree.sparse import code_at, for_kernels, start_of_row

HESSIAN, RESIDUAL, ROWS = range(3)  # a row's pair, and the statistics of a histogram
TILE_ROWS = 2**14
_PREFETCH_ROWS = 12


class Growth(NamedTuple):
    """The tree as grown so far."""

    nodes: Array
    sets: Array
    splits: Array  # the nodes that were split, in that order

    @staticmethod
    def root(rules: Rules) -> "Growth":
        sets = np.zeros((1, rules.set_words), np.int64)
        return Growth(np.zeros(1, np.int64), sets, np.zeros(0, np.int64))


class Tiles(NamedTuple):
    codes: Any
    pairs: Array
    first_cells: Array
    rows: Array  # [tile, place]
    spans: Array  # [node, tile]: where its rows start and stop
    spare: Array


class _Rows(NamedTuple):
    """The rows of one node in one tile."""

    places: Array
    stop: int
    codes: Array
    pairs: Array


class Partition:
    def __init__(self, codes: Any, layout: Layout) -> None:
        self.pairs, n_tiles = np.empty((len(codes), 2), np.int64), -(-len(codes) // TILE_ROWS)
        rows = np.zeros((n_tiles, TILE_ROWS + 2 * _PREFETCH_ROWS), np.uint16)
        places = rows, np.zeros((1, n_tiles, 2), np.uint16), np.empty((2, TILE_ROWS), np.uint16)
        self._tiles = Tiles(for_kernels(codes), self.pairs, layout.first_cells(), *places)
        self.n_splits = 0  # that the rows have followed

    def start(self, chosen: Array) -> None:
        _start(chosen, self._tiles)
        self.n_splits = 0

    def histograms(self, growth: Growth, nodes: Array, n_statistics: int) -> Any:
        """[node, cell, statistic]: the sums of the pairs by code. A third counts the rows."""
        cells = np.zeros((len(nodes), self._tiles.first_cells[-1], n_statistics), np.int64)
        _fill(self._pending_splits(growth), self._tiles, nodes, cells)
        return cells

    def add_leaves(self, growth: Growth, values: Array, raw: Array) -> None:
        _add_leaves(self._pending_splits(growth), self._tiles, values, raw)

    def caught_up(self, growth: Growth) -> Tiles:
        self.histograms(growth, np.empty(0, np.int64), 2)
        return self._tiles

    def with_room(self, n_nodes: int) -> Tiles:
        spans = self._tiles.spans
        if len(spans) < n_nodes:
            roomy = np.zeros((2 * n_nodes, *spans.shape[1:]), spans.dtype)
            roomy[: len(spans)] = spans
            self._tiles = self._tiles._replace(spans=roomy)
        return self._tiles

    def _pending_splits(self, growth: Growth) -> Growth:
        """The tree with only those splits that the rows have not yet been partitioned by."""
        self.with_room(len(growth.nodes))
        due = Growth(growth.nodes, growth.sets, growth.splits[self.n_splits :])
        self.n_splits += len(due.splits)
        return due


@helper
def span_of(tiles: Tiles, tile: int, node: int) -> slice:
    return slice(int64(tiles.spans[node, tile, 0]), int64(tiles.spans[node, tile, 1]))


@kernel
def _start(chosen: Array, tiles: Tiles) -> None:
    for tile in range(len(tiles.rows)):
        n_rows = 0
        for row, is_chosen in enumerate(chosen[tile * TILE_ROWS : (tile + 1) * TILE_ROWS]):
            tiles.rows[tile, at(n_rows)] = row
            n_rows += is_chosen
        tiles.spans[0, tile, 1] = n_rows


@helper
def follow(growth: Growth, tiles: Tiles, tile: int) -> None:
    codes, spans, spare = tiles.codes, tiles.spans, tiles.spare
    for node in growth.splits:
        split, words = growth.nodes[node], growth.sets[node]
        rows = tiles.rows[tile, span_of(tiles, tile, node)]
        if has_set(split):
            n_left = _partition(rows, codes, tile, split, words, spare, np.True_)
        else:
            n_left = _partition(rows, codes, tile, split, words, spare, np.False_)
        left, start = left_child(split), spans[node, tile, 0]
        spans[left, tile, 0], spans[left + 1, tile, 1] = start, start + len(rows)
        spans[left, tile, 1] = spans[left + 1, tile, 0] = start + n_left


@helper
def _partition(
    rows: Array, codes: Any, tile: int, split: int, words: Array, spare: Array, is_set: np.bool_
) -> int:
    """Partition the rows, keeping their order on each side. Returns how many went left."""
    column, n_right, first = column_of(split), int64(0), tile * TILE_ROWS
    lefts, rights = spare[0], spare[1]  # a write to `rows` would hold up the reads that follow
    for place in range(len(rows)):
        row = rows[place]
        code = code_at(codes, start_of_row(codes, first + row), column)
        lefts[at(place - n_right)] = rights[at(n_right)] = row
        n_right += words[at(code >> 6)] >> (code & 63) & 1 if is_set else goes_right(split, code)
    n_left = len(rows) - n_right
    for place in range(n_left):
        rows[at(place)] = lefts[at(place)]
    for place in range(n_right):
        rows[at(n_left + place)] = rights[at(place)]
    return n_left


@kernel
def _fill(growth: Growth, tiles: Tiles, nodes: Array, cells: Array) -> None:
    for tile in range(len(tiles.rows)):
        follow(growth, tiles, tile)
        for slot, node in enumerate(nodes):
            add_node(tiles, tile, node, cells[slot])


@outlined
def add_node(tiles: Tiles, tile: int, node: int, cells: Array) -> None:
    """Add a node's rows in one tile to its histograms."""
    span, first = span_of(tiles, tile, node), tile * TILE_ROWS
    rows = _Rows(tiles.rows[tile], span.stop, tiles.codes[first:], tiles.pairs[first:])
    if cells.shape[1] > ROWS:  # with a constant width, the loop needs no multiplication
        _add_rows(rows, span.start, tiles.first_cells, cells, int64(3))
    else:
        _add_rows(rows, span.start, tiles.first_cells, cells, int64(2))


@helper
def _add_rows(rows: _Rows, start: int, first_cells: Array, sums: Array, width: int) -> None:
    """Add rows to a histogram four at a time, so that they share the loop over the columns."""
    for one in range(start, rows.stop, 4):
        four = _take(rows, one), _take(rows, one + 1), _take(rows, one + 2), _take(rows, one + 3)
        for column in range(rows.codes.shape[1]):
            first_cell = width * int64(first_cells[column])
            for row, hessian, residual in four:
                cell = first_cell + width * rows.codes[row, column]
                add_pair(sums, cell, hessian, residual)
                if width > ROWS:
                    sums.flat[at(cell + ROWS)] += hessian > 0


@helper
def _take(rows: _Rows, place: int) -> tuple[int, int, int]:
    """A row with its hessian and residual, or with zeros past the node's end."""
    row, ahead = rows.places[at(place)], rows.places[at(place + _PREFETCH_ROWS)]
    prefetch(rows.pairs, 2 * ahead)
    prefetch(rows.codes, rows.codes.shape[1] * ahead)
    if place >= rows.stop:
        return at(row), int64(0), int64(0)
    return at(row), rows.pairs[row, HESSIAN], rows.pairs[row, RESIDUAL]


@kernel
def _add_leaves(growth: Growth, tiles: Tiles, values: Array, raw: Array) -> None:
    for tile in range(len(tiles.rows)):
        follow(growth, tiles, tile)
        tile_raw = raw[tile * TILE_ROWS :]
        for index, node in enumerate(growth.nodes):
            if not left_child(node):
                value = values[node, 0]
                for row in tiles.rows[tile, span_of(tiles, tile, index)]:
                    tile_raw[row] += value

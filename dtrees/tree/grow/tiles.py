"""The rows of one block, sorted by the node of the growing tree that they are in.

Rows are sorted within tiles, so that a tile stays in cache while all its nodes are served. A node's
rows lie side by side in each tile, and a split leaves its children's in the same place.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.intrinsics import add_pair, prefetch
from dtrees.kernels.vectors import reinterpret
from dtrees.tree.nodes import column_of, goes_right, has_set, is_in_set, left_child
from dtrees.tree.rules import Rules

_TILE_ROWS = 2**14
_PREFETCH_ROWS = 12
_QUANTILE_BINS = 256
WEIGHT, LOWEST, NEGATED_HIGHEST = range(3)
_TOP = np.iinfo(np.int64).max


class Growth(NamedTuple):
    """A tree so far."""

    nodes: Array
    sets: Array
    splits: Array  # the nodes that were split, in that order

    @staticmethod
    def root(rules: Rules) -> "Growth":
        sets = np.zeros((1, rules.set_words), np.int64)
        return Growth(np.zeros(1, np.int64), sets, np.zeros(0, np.int64))


class Residuals(NamedTuple):
    """The targets less the raw scores."""

    targets: Array
    raw: Array


class _Tiles(NamedTuple):
    rows: Array  # [tile, place]
    spans: Array  # [node, tile]: where its rows start and stop
    spare: Array


class _Rows(NamedTuple):
    """Those of one node in one tile."""

    places: Array
    stop: int
    codes: Array
    pairs: Array
    are_counted: bool  # in place of summed


class Partition:
    def __init__(self, codes: Array) -> None:
        self._codes, n_tiles = codes, -(-len(codes) // _TILE_ROWS)
        rows = np.zeros((n_tiles, _TILE_ROWS + 2 * _PREFETCH_ROWS), np.uint16)
        self._tiles = _Tiles(rows, np.zeros((1, n_tiles, 2), np.uint16), np.empty_like(rows[0]))
        self._n_splits = 0

    def start(self, chosen: Array) -> None:
        _start(chosen, self._tiles)
        self._n_splits = 0

    def histograms(
        self, growth: Growth, nodes: Array, pairs: Array, first_cells: Array, n_planes: int
    ) -> Array:
        """[node, plane, cell]: the sums of the pairs by code. A second plane counts the rows."""
        cells = np.zeros((len(nodes), n_planes, first_cells[-1]), np.int64)
        _fill(self._codes, self._due(growth), self._tiles, nodes, pairs, first_cells, cells)
        return cells

    def add_leaves(self, growth: Growth, values: Array, raw: Array) -> None:
        _add_leaves(self._codes, self._due(growth), self._tiles, values, raw)

    def residual_bins(self, growth: Growth, rows: Residuals, pairs: Array, ranges: Array) -> Array:
        """[range, statistic, bin], for `ranges` of a leaf, and its lowest and highest key."""
        self.histograms(growth, np.empty(0, np.int64), pairs, np.zeros(1, np.uint32), 1)
        bins = np.full((len(ranges), 3, _QUANTILE_BINS), _TOP)
        bins[:, WEIGHT] = 0
        _bin_residuals(self._tiles, rows, pairs, ranges, bins)
        return bins

    def _due(self, growth: Growth) -> Growth:
        """With only the splits that the rows have yet to follow."""
        spans = self._tiles.spans
        if len(spans) < len(growth.nodes):
            roomy = np.zeros((2 * len(growth.nodes), *spans.shape[1:]), spans.dtype)
            roomy[: len(spans)] = spans
            self._tiles = self._tiles._replace(spans=roomy)
        due = Growth(growth.nodes, growth.sets, growth.splits[self._n_splits :])
        self._n_splits += len(due.splits)
        return due


def key_of(bits: Array) -> Array:
    """The bits of floats as integers that sort alike, or the reverse."""
    return bits ^ ((bits >> 63) & _TOP)


@helper
def _span(tiles: _Tiles, tile: int, node: int) -> slice:
    return slice(int64(tiles.spans[node, tile, 0]), int64(tiles.spans[node, tile, 1]))


@kernel
def _start(chosen: Array, tiles: _Tiles) -> None:
    for tile in range(len(tiles.rows)):
        n_rows = 0
        for row, is_chosen in enumerate(chosen[tile * _TILE_ROWS : (tile + 1) * _TILE_ROWS]):
            tiles.rows[tile, at(n_rows)] = row
            n_rows += is_chosen
        tiles.spans[0, tile, 1] = n_rows


@helper
def _follow(codes: Array, growth: Growth, tiles: _Tiles, tile: int) -> None:
    spans, spare = tiles.spans, tiles.spare
    for node in growth.splits:
        split, words, rows = (
            growth.nodes[node],
            growth.sets[node],
            tiles.rows[tile, _span(tiles, tile, node)],
        )
        column, n_right = column_of(split), 0
        for place in range(len(rows)):
            row = rows[place]
            code = int64(codes[row, at(column)])
            rows[at(place - n_right)] = spare[at(n_right)] = row
            n_right += is_in_set(words, code) if has_set(split) else goes_right(split, code)
        n_left = len(rows) - n_right
        for place in range(n_right):
            rows[at(n_left + place)] = spare[place]
        left, start = left_child(split), spans[node, tile, 0]
        spans[left, tile, 0], spans[left + 1, tile, 1] = start, start + len(rows)
        spans[left, tile, 1] = spans[left + 1, tile, 0] = start + n_left


@kernel
def _fill(
    codes: Array,
    growth: Growth,
    tiles: _Tiles,
    nodes: Array,
    pairs: Array,
    first_cells: Array,
    cells: Array,
) -> None:
    for tile in range(len(tiles.rows)):
        tile_codes, tile_pairs = codes[tile * _TILE_ROWS :], pairs[tile * _TILE_ROWS :]
        _follow(tile_codes, growth, tiles, tile)
        for slot, node in enumerate(nodes):
            span = _span(tiles, tile, node)
            for plane, sums in enumerate(cells[slot]):
                rows = _Rows(tiles.rows[tile], span.stop, tile_codes, tile_pairs, plane > 0)
                for place in range(span.start, span.stop, 4):
                    _add_four_rows(rows, place, first_cells, sums)


@helper
def _add_four_rows(rows: _Rows, place: int, first_cells: Array, sums: Array) -> None:
    """Together, so that they share the loop over the columns."""
    four = (
        _take(rows, place),
        _take(rows, place + 1),
        _take(rows, place + 2),
        _take(rows, place + 3),
    )
    for column in range(rows.codes.shape[1]):
        first_cell = int64(first_cells[column])
        for row, residual, hessian in four:
            add_pair(sums, first_cell + 2 * rows.codes[row, column], residual, hessian)


@helper
def _take(rows: _Rows, place: int) -> tuple[int, int, int]:
    """A row and its pair, which is zero past the node's end."""
    row, ahead = rows.places[at(place)], rows.places[at(place + _PREFETCH_ROWS)]
    prefetch(rows.pairs, 2 * ahead)
    prefetch(rows.codes, rows.codes.shape[1] * ahead)
    if place >= rows.stop or rows.are_counted:
        return at(row), int64(0), int64(place < rows.stop)
    return at(row), rows.pairs[row, 0], rows.pairs[row, 1]


@kernel
def _add_leaves(codes: Array, growth: Growth, tiles: _Tiles, values: Array, raw: Array) -> None:
    for tile in range(len(tiles.rows)):
        _follow(codes[tile * _TILE_ROWS :], growth, tiles, tile)
        tile_raw = raw[tile * _TILE_ROWS :]
        for index, node in enumerate(growth.nodes):
            if not left_child(node):
                value = values[node, 0]
                for row in tiles.rows[tile, _span(tiles, tile, index)]:
                    tile_raw[row] += value


@kernel
def _bin_residuals(
    tiles: _Tiles, rows: Residuals, pairs: Array, ranges: Array, bins: Array
) -> None:
    for slot in range(len(ranges)):
        leaf, lowest, highest = ranges[slot, 0], ranges[slot, 1], ranges[slot, 2]
        shift = 57
        while shift and (highest >> (shift - 1)) - (lowest >> (shift - 1)) < _QUANTILE_BINS:
            shift -= 1
        for tile in range(len(tiles.rows)):
            for place in tiles.rows[tile, _span(tiles, tile, leaf)]:
                row = at(tile * _TILE_ROWS + place)
                bits = reinterpret(rows.targets[row] - rows.raw[row] + 0.0)
                key = bits ^ ((bits >> 63) & _TOP)
                if lowest <= key <= highest:
                    bin_ = at((key >> shift) - (lowest >> shift))
                    bins[slot, WEIGHT, bin_] += pairs[row, 1]
                    bins[slot, LOWEST, bin_] = min(bins[slot, LOWEST, bin_], key)
                    bins[slot, NEGATED_HIGHEST, bin_] = min(bins[slot, NEGATED_HIGHEST, bin_], -key)

"""Columns of few codes, such as one-hot ones, bundled so that a row adds to fewer histograms.

A bundle has a code for each combination of its columns' codes that occurs in the block. Their
histograms follow exactly from its own, so each block may bundle as suits it.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel, plain_helper
from dtrees.kernels.intrinsics import add_pair
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL, ROWS, Growth, Partition
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import column_of, sends_right, split_node, with_set

_MOST_CODES, _MOST_CODES_OF_A_MEMBER = 256, 64
_ROWS_FOR_A_CODE = 64  # with fewer, taking a histogram apart would cost more than it saves
_WORTHWHILE_SHARE = 0.8  # bundling must cut the number of columns to this share


class Bundles(NamedTuple):
    codes: Array  # [row, bundle]
    first_cells: Array  # where each bundle's histogram starts; then the total
    homes: Array  # each column's bundle
    members: Array  # each column's row of `meanings`, or -1 if it is alone and keeps its codes
    meanings: Array  # [member, code of its bundle]: the column's code

    @staticmethod
    def none(code_type: np.dtype) -> "Bundles":
        blank, meanings = np.zeros(0, np.int64), np.zeros((0, 0), np.uint8)
        return Bundles(np.zeros((0, 0), code_type), np.zeros(1, np.int64), blank, blank, meanings)

    @staticmethod
    def of(codes: Array, layout: Layout) -> "Bundles":
        """Bundle the columns, or none of them if that would save little."""
        n_rows, n_columns = codes.shape
        room = min(_MOST_CODES, n_rows // _ROWS_FOR_A_CODE)
        is_small = layout.n_codes <= min(_MOST_CODES_OF_A_MEMBER, room // 2)
        small, large = np.flatnonzero(is_small), np.flatnonzero(~is_small)
        if len(large) + 1 > _WORTHWHILE_SHARE * n_columns:
            return Bundles.none(codes.dtype)
        bundles = _bundled(codes, small[layout.n_codes[small].argsort(kind="stable")], room)
        if len(large) + len(bundles) > _WORTHWHILE_SHARE * n_columns:
            return Bundles.none(codes.dtype)
        joint = np.empty((n_rows, len(large) + len(bundles)), codes.dtype)
        homes, members = np.zeros(n_columns, np.int64), np.full(n_columns, -1)
        meanings = np.zeros((len(small), _MOST_CODES), np.uint8)
        joint[:, : len(large)], homes[large] = codes[:, large], np.arange(len(large))
        members[small] = np.arange(len(small))
        for home, bundle in enumerate(bundles, len(large)):
            joint[:, home], homes[bundle.columns] = bundle.codes, home
            examples = codes[bundle.examples][:, bundle.columns]
            meanings[members[bundle.columns], : len(examples)] = examples.T
        sizes = [0, *layout.n_codes[large], *(len(bundle.examples) for bundle in bundles)]
        return Bundles(joint, np.cumsum(sizes, dtype=np.int64), homes, members, meanings)

    @staticmethod
    def blank_growth(n_nodes: int, set_words: int, splits: Array) -> Growth:
        """Room for a tree's splits in the codes of bundles."""
        sets = np.zeros((n_nodes, max(set_words, _MOST_CODES // 64)), np.int64)
        return Growth(np.zeros(n_nodes, np.int64), sets, splits)


def most_bundles(layout: Layout) -> int:
    """An upper bound on the number of bundles, each of which stores one more code per row."""
    n_large = (layout.n_codes > _MOST_CODES_OF_A_MEMBER).sum()
    most = _WORTHWHILE_SHARE * len(layout.n_codes)
    return int(most) if n_large + 1 <= most else 0


class _Bundle(NamedTuple):
    columns: list[int]
    codes: Array
    examples: Array  # a row that has each code


def _bundled(codes: Array, columns: Array, room: int) -> list[_Bundle]:
    """Each column joins the last bundle, unless that would take more than `room` codes."""
    bundles: list[_Bundle] = []
    blank = _Bundle([], np.zeros(len(codes), np.uint8), np.empty(0))
    for column in columns.tolist():
        if bundles and (wider := _with_column(bundles[-1], codes, column, room)):
            bundles[-1] = wider
        else:
            bundles += filter(None, [_with_column(blank, codes, column, room)])
    return bundles


def _with_column(bundle: _Bundle, codes: Array, column: int, room: int) -> _Bundle | None:
    columns = [*bundle.columns, column]
    wider = _Bundle(columns, np.empty_like(bundle.codes), np.empty(room, np.int64))
    numbers = np.full((_MOST_CODES, _MOST_CODES_OF_A_MEMBER), -1, np.int16)
    n_codes = _combine(bundle.codes, codes, column, numbers, wider.codes, wider.examples)
    return wider._replace(examples=wider.examples[:n_codes]) if n_codes else None


@kernel
def _combine(
    old: Array, codes: Array, column: int, numbers: Array, new: Array, examples: Array
) -> int:
    """Number the pairs of an old code and the column's. Returns how many, or 0 if too many."""
    n_codes = 0
    for row in range(len(old)):
        pair = old[row], codes[row, at(column)]
        if numbers[pair] < 0:
            if n_codes == len(examples):
                return 0
            numbers[pair], examples[n_codes] = n_codes, row
            n_codes += 1
        new[row] = numbers[pair]
    return n_codes


class BundledPartition(Partition):
    def __init__(self, bundles: Bundles, layout: Layout) -> None:
        super().__init__(bundles.codes, layout)
        self._bundles, self._first_cells = bundles, self._tiles.first_cells
        first_cells = bundles.first_cells.astype(self._first_cells.dtype)
        self._tiles = self._tiles._replace(first_cells=first_cells)

    def histograms(self, growth: Growth, nodes: Array, n_statistics: int) -> Array:
        cells = np.zeros((len(nodes), self._first_cells[-1], n_statistics), np.int64)
        bundled = super().histograms(growth, nodes, n_statistics)
        _unbundle(bundled, self._bundles, self._first_cells, cells)
        return cells

    def _pending_splits(self, growth: Growth) -> Growth:
        growth = super()._pending_splits(growth)
        own = Bundles.blank_growth(len(growth.nodes), growth.sets.shape[1], growth.splits)
        own.nodes[:] = growth.nodes
        _translate(growth, self._bundles, own)
        return own


@kernel
def _unbundle(bundled: Array, bundles: Bundles, first_cells: Array, cells: Array) -> None:
    for node in range(len(cells)):
        unbundle(bundled[node], bundles, first_cells, cells[node])


@helper
def unbundle(bundled: Array, bundles: Bundles, first_cells: Array, cells: Array) -> None:
    """Add one node's histograms of the bundles to those of their columns."""
    width = cells.shape[1]
    for column, home in enumerate(bundles.homes):
        start, member = bundles.first_cells[home], bundles.members[column]
        for code in range(bundles.first_cells[home + 1] - start):
            own = code if member < 0 else int64(bundles.meanings[at(member), code])
            cell, sums = width * (first_cells[column] + own), bundled[at(start + code)]
            add_pair(cells, cell, sums[HESSIAN], sums[RESIDUAL])
            if width > ROWS:
                cells.flat[at(cell + ROWS)] += sums[ROWS]


@plain_helper
def translate(growth: Growth, bundles: Bundles, own: Growth) -> None:
    """Rewrite each split on a bundled column as a split on a set of its bundle's codes."""
    for node in growth.splits:
        split, words = growth.nodes[node], growth.sets[node]
        column, zero = column_of(split), int64(0)
        member = bundles.members[column]
        own.nodes[node] = split ^ split_node(column ^ bundles.homes[column], zero, zero)
        for word in range(own.sets.shape[1]):
            own.sets[node, word] = words[word] if member < 0 and word < len(words) else 0
        if member < 0:
            continue
        own.nodes[node] = with_set(own.nodes[node])
        for code in range(_MOST_CODES):
            side = sends_right(split, words, int64(bundles.meanings[member, code]))
            own.sets[node, code >> 6] |= side << (code & 63)


_translate = kernel(translate)

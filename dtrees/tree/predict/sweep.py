"""Small trees on many rows: every split tests a whole vector of rows, whichever node they are in.

That does more tests than a walk, but 32 at a time, and fetches nothing by a row's own path.
"""

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.vectors import VECTOR_BYTES, load, store, where
from dtrees.tree.nodes import column_of, cut_of, has_set, left_child, missing_goes_right
from dtrees.tree.predict.walk import Predictor, Tree, tree_at
from dtrees.tree.trees import NODES

_TILE_ROWS, _ROWS_AT_ONCE = 512, VECTOR_BYTES // 2
_FEWEST_STEPS = 200_000  # rows times trees: less is not worth loading a kernel
_MOST_NODES = 255  # in the mean tree
_SPLITS_WORTH_A_COLUMN = 32
_MOST_SET_WORDS = 4  # as a row's level is compared with every 16 bits of a set


def suits_a_sweep(predictor: Predictor, codes: Array) -> bool:
    trees, (n_rows, n_columns) = predictor.trees, codes.shape
    if (
        n_rows < _TILE_ROWS
        or n_rows * trees.n_trees < _FEWEST_STEPS
        or not isinstance(codes, np.ndarray)
    ):
        return False
    has_plain_leaves = trees.values.shape[1] == 1 and not predictor.n_pure
    most_nodes = _MOST_NODES * trees.n_trees
    is_worth_it = 2 * _SPLITS_WORTH_A_COLUMN * n_columns <= len(trees.nodes) <= most_nodes
    fits = np.diff(trees.starts[:, NODES]).max(initial=0) < 2**16
    return has_plain_leaves and is_worth_it and fits and trees.sets.shape[1] <= _MOST_SET_WORDS


def sweep(predictor: Predictor, codes: Array, sums: Array) -> None:
    """Add all trees to `sums[row, output]`, with the same result as a walk."""
    by_column = np.zeros((2, codes.shape[1], _TILE_ROWS), np.uint16)
    ranks = predictor.trees.ranks
    has_new_ranks = np.append(True, (ranks[1:] != ranks[:-1]).any(axis=1))
    _sweep(predictor, codes, has_new_ranks, by_column, np.zeros(_TILE_ROWS, np.uint16), sums)


@kernel
def _sweep(
    predictor: Predictor,
    codes: Array,
    has_new_ranks: Array,
    by_column: Array,
    nodes: Array,
    sums: Array,
) -> None:
    plain, ranked = by_column[0], by_column[1]
    layout, starts = predictor.layout, predictor.trees.starts
    for first in range(0, len(codes), _TILE_ROWS):
        tile, own = codes[first : first + _TILE_ROWS], sums[first:]
        for row in range(len(tile)):
            for column in range(tile.shape[1]):
                plain[column, row] = ranked[column, row] = tile[row, column]
        for number in range(len(starts) - 1):
            tree, turn = tree_at(predictor, number), at(number % sums.shape[1])
            for column in layout.category_columns:
                ranks = tree.ranks[layout.level_starts[column] :]
                for row in range(_TILE_ROWS * has_new_ranks[number]):
                    ranked[at(column), row] = ranks[plain[at(column), row]]
            _pass_splits(tree, starts[number + 1, NODES] - starts[number, NODES], ranked, nodes)
            for row in range(len(tile)):
                own[row, turn] += tree.values[at(tree.nodes[nodes[row]]), 0]


@helper
def _pass_splits(tree: Tree, n_nodes: int, ranked: Array, nodes: Array) -> None:
    """Children come after their parents, so one pass takes each row to its leaf."""
    for row in range(0, _TILE_ROWS, _ROWS_AT_ONCE):
        store(nodes, row, 0)
    for index in range(n_nodes):
        split = tree.nodes[index]
        left, shift = left_child(split), int64(missing_goes_right(split))
        if not left:
            continue
        codes, cut = ranked[at(column_of(split))], cut_of(split) - shift
        if has_set(split):
            n_codes = tree.layout.n_codes[at(column_of(split))]
            _pass_set(index, left, tree.sets[index], n_codes, codes, nodes)
            continue
        left += cut < 0  # no code goes left
        right = left + (cut >= 0)
        for row in range(0, _TILE_ROWS, _ROWS_AT_ONCE):
            here, own = load(nodes, row), load(codes, row) - shift
            children = where(own > cut, (own ^ own) + right, left)
            store(nodes, row, where(here == index, children, here))


@helper
def _pass_set(
    index: int, left: int, words: Array, n_codes: int, codes: Array, nodes: Array
) -> None:
    for row in range(0, _TILE_ROWS, _ROWS_AT_ONCE):
        here, own = load(nodes, row), load(codes, row)
        bits = own ^ own
        for piece in range((n_codes + 15) >> 4):
            bits = where(own >> 4 == piece, words[piece >> 2] >> 16 * (piece & 3), bits)
        store(nodes, row, where(here == index, (bits >> (own & 15) & 1) + left, here))

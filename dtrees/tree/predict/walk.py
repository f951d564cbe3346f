"""Send a tile of rows down one tree.

The rows step together, and those that reach a leaf drop out. A step alternates between plain
fetching and arithmetic on vectors. No iteration depends on the one before it, so the processor
overlaps the cache misses, and no branch depends on a row's side.
"""

from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.vectors import LANES, load, store, where
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import column_of, goes_right, left_child, sends_right
from dtrees.tree.sparse import code_at, start_of_row
from dtrees.tree.split.levels import rank_of
from dtrees.tree.trees import NODES, VALUES, Trees

TILE_ROWS = 256
_STEPS_BETWEEN_DROPS = 3  # until then, a row waits in its leaf


class Predictor(NamedTuple):
    """Trees, with the column layout and leaf conventions needed to predict with them."""

    trees: Trees
    layout: Layout
    n_pure: int = 0
    votes_hard: bool = False


class Tree(NamedTuple):
    """The arrays of one tree. They may run on past its end."""

    nodes: Array
    sets: Array
    values: Array
    ranks: Array
    layout: Layout


class Walk(NamedTuple):
    rows: Array  # those that take part, counted from the first of the codes
    leaves: Array  # for each of those, the node where it ends
    # For each row that is still on its way:
    positions: Array  # in `rows`
    starts: Array  # of its codes
    indices: Array  # of its node
    nodes: Array
    columns: Array
    codes: Array

    @staticmethod
    def allocate() -> "Walk":
        return Walk(*np.zeros((2, TILE_ROWS), np.uint32), *np.zeros((6, TILE_ROWS), np.int64))


@helper
def tree_at(predictor: Predictor, tree: int) -> Tree:
    trees = predictor.trees
    first, values = trees.starts[tree, NODES], trees.values[trees.starts[tree, VALUES] :]
    nodes, sets = trees.nodes[first:], trees.sets[first:]
    return Tree(nodes, sets, values, trees.ranks[tree], predictor.layout)


@helper
def child_for(tree: Tree, index: Any, column: int, code: int) -> int:
    """The child to which a node sends this code of its column."""
    return _child_for_rank(tree, index, rank_of(int64(code), column, tree.ranks, tree.layout))


@helper
def take_rows(walk: Walk, first: int, stop: int) -> int:
    n_rows = min(stop - first, TILE_ROWS)
    for position in range(n_rows):
        walk.rows[position] = first + position
    return n_rows


@helper
def descend(tree: Tree, codes: Array, walk: Walk, n_rows: int) -> None:
    """Walk the first `n_rows` of `walk.rows` to their leaves, and set `walk.leaves`."""
    for position in range(n_rows):
        walk.positions[position], walk.indices[position] = position, 0
        walk.starts[position] = start_of_row(codes, walk.rows[position])
    while n_rows:
        for _ in range(_STEPS_BETWEEN_DROPS):
            _fetch_codes(tree, codes, walk, n_rows)
            _step(tree, walk, n_rows)
        n_rows = _drop_finished(tree, walk, n_rows)


@helper
def _fetch_codes(tree: Tree, codes: Array, walk: Walk, n_rows: int) -> None:
    for slot in range(n_rows):
        walk.nodes[slot] = tree.nodes[at(walk.indices[slot])]
    for first in range(0, n_rows, LANES):
        nodes = load(walk.nodes, first)
        store(walk.columns, first, where(left_child(nodes) > 0, column_of(nodes), 0))
    for slot in range(n_rows):
        walk.codes[slot] = code_at(codes, walk.starts[slot], walk.columns[slot])
    for slot in range(n_rows if tree.layout.n_levels > 1 else 0):
        walk.codes[slot] = rank_of(walk.codes[slot], walk.columns[slot], tree.ranks, tree.layout)


@helper
def _step(tree: Tree, walk: Walk, n_rows: int) -> None:
    if tree.sets.shape[1]:
        for slot in range(n_rows):
            index = walk.indices[slot]
            child = _child_for_rank(tree, at(index), walk.codes[slot])
            walk.indices[slot] = child + index * (left_child(walk.nodes[slot]) == 0)
        return
    for first in range(0, n_rows, LANES):
        nodes = load(walk.nodes, first)
        left = left_child(nodes)
        children = where(goes_right(nodes, load(walk.codes, first)), left + 1, left)
        store(walk.indices, first, where(left > 0, children, load(walk.indices, first)))


@helper
def _drop_finished(tree: Tree, walk: Walk, n_rows: int) -> int:
    """Drop the rows that are in a leaf. Returns how many go on."""
    n_going_on = 0
    for slot in range(n_rows):
        position, start, index = walk.positions[slot], walk.starts[slot], walk.indices[slot]
        walk.leaves[at(position)] = index
        kept = at(n_going_on)
        walk.positions[kept], walk.starts[kept], walk.indices[kept] = position, start, index
        n_going_on += left_child(tree.nodes[at(index)]) > 0
    return n_going_on


@helper
def _child_for_rank(tree: Tree, index: Any, rank: int) -> int:
    """The child to which a node sends this rank, or 0 if it is a leaf."""
    left = left_child(tree.nodes[index])
    return left + (sends_right(tree.nodes[index], tree.sets[index], rank) & (left > 0))

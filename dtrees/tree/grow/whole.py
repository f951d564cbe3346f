"""A booster's tree in one call, where one block holds all its rows.

It makes the splits of `GradientRule`, and numbers them alike. But it sums, subtracts and searches
a pair of siblings at a time, while their histograms are in cache, and never returns to Python.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.tree.grow.bundles import Bundles, translate, unbundle
from dtrees.tree.grow.by_level import NodeTable, make_splits
from dtrees.tree.grow.gradient_rule import Search, batch_size, lighter_of, search_node
from dtrees.tree.grow.tiles import Growth, Partition, Tiles, add_node, follow
from dtrees.tree.layout import Layout
from dtrees.tree.rules import UNLIMITED, Rules

_MOST_DEPTH = 12


class _Room(NamedTuple):
    cells: Array  # [slot, cell, statistic]
    bundled: Array  # [cell, statistic]: one histogram of the bundles
    searched: Array  # a level's nodes, the lighter ones first
    parents: Array
    translated: Growth  # the splits in the codes of the bundles


def grows_whole(layout: Layout, rules: Rules, n_statistics: int) -> bool:
    """Whether `GradientRule` would take each level as one batch, which is the order kept here."""
    if rules.max_leaves != UNLIMITED or rules.max_depth > _MOST_DEPTH:
        return False
    return 2 ** (rules.max_depth - 1) <= batch_size(int(layout.n_codes.sum()), n_statistics)


class WholeGrower:
    """Serves one thread. Each tree's nodes replace those of the last."""

    def __init__(self, search: Search, rules: Rules, n_statistics: int, bundles: Bundles) -> None:
        n_nodes = 2 ** (rules.max_depth + 1)
        self._search, self._bundles = search, bundles
        self.table = NodeTable.allocate(n_nodes, rules.set_words, n_statistics)
        self._room = _Room(
            np.empty((n_nodes // 8 + 2, search.scratch.first_cells[-1], n_statistics), np.int64),
            np.empty((bundles.first_cells[-1], n_statistics), np.int64),
            *np.empty((2, n_nodes), np.int64),
            translated=bundles.blank_growth(n_nodes, rules.set_words, self.table.splits),  # type: ignore[misc]
        )

    def grow(self, partition: Partition, root: Array, rules: Rules, key: int) -> int:
        """Grow a tree from its root's histograms, and return the number of its splits."""
        self.table.start(key, self._search.totals(root))
        self._room.cells[0] = root[0]
        tiles = partition.with_room(len(self.table.nodes))
        n_splits = _grow(self.table, tiles, self._bundles, self._room, self._search, rules)
        partition.n_splits = n_splits
        return n_splits


@kernel
def _grow(
    table: NodeTable, tiles: Tiles, bundles: Bundles, room: _Room, search: Search, rules: Rules
) -> int:
    n_splits, n_slots, n_pairs, depth = int64(0), int64(1), int64(1), int64(0)
    room.searched[1] = -1  # the root has no sibling
    while n_pairs:
        for pair in range(n_pairs):
            lighter = heavier = int64(0)
            if depth:
                parent, left = room.parents[pair], 2 * (n_splits - n_pairs + pair) + 1
                lighter = lighter_of(table.sums, left)
                heavier = 2 * left + 1 - lighter
                table.slots[lighter], table.slots[heavier] = n_slots, table.slots[parent]
                _sum_node(tiles, lighter, bundles, room, search, room.cells[n_slots])
                _subtract(room.cells[table.slots[parent]], room.cells[n_slots])
                n_slots += depth + 1 < rules.max_depth  # else no children will need it
            else:
                table.slots[0] = 0
            for side in range(2 if depth else 1):
                node = heavier if side else lighter
                is_worth = search_node(table, node, room.cells[table.slots[node]], search, rules)
                room.searched[side * n_pairs + pair] = node if is_worth else -1
        n_parents = int64(0)
        for node in room.searched[: 2 * n_pairs]:
            room.parents[at(n_parents)] = node
            n_parents += node >= 0
        n_splits = make_splits(table, n_splits, room.parents[:n_parents], rules)
        _move_rows(Growth(table.nodes, table.sets, room.parents[:n_parents]), tiles, bundles, room)
        depth += 1
        n_pairs = n_parents * (depth < rules.max_depth)
    return n_splits


@helper
def _move_rows(growth: Growth, tiles: Tiles, bundles: Bundles, room: _Room) -> None:
    if len(bundles.homes):
        translate(growth, bundles, room.translated)
        growth = Growth(room.translated.nodes, room.translated.sets, growth.splits)
    for tile in range(len(tiles.rows)):
        follow(growth, tiles, tile)


@helper
def _sum_node(
    tiles: Tiles, node: int, bundles: Bundles, room: _Room, search: Search, cells: Array
) -> None:
    summed = room.bundled if len(bundles.homes) else cells
    _clear(summed)
    for tile in range(len(tiles.rows)):
        add_node(tiles, tile, node, summed)
    if len(bundles.homes):
        _clear(cells)
        unbundle(summed, bundles, search.scratch.first_cells, cells)


@helper
def _clear(cells: Array) -> None:
    for cell in range(cells.size):
        cells.flat[cell] = 0


@helper
def _subtract(parent: Array, child: Array) -> None:
    for cell in range(parent.size):
        parent.flat[cell] -= child.flat[cell]

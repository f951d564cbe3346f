"""Which cuts and levels some trees test, as cells: places in a list of all columns' codes.

A column with an order has a cell for each cut. A category has that of the missing code if it is
split at all, and that of each level which some split parts from the missing code. A second such
list follows, for the levels that are parted from the last code, which is that of any rare levels.
"""

import numpy as np

from dtrees.kernels import Array
from dtrees.tree import Layout, Trees
from dtrees.tree.draft import N_NOTES, OWN_LEVEL
from dtrees.tree.nodes import MISSING, column_of, cut_of, has_set, left_child, missing_goes_right

_NODES_AT_A_TIME = 2**20


def used_cells(trees: Trees, layout: Layout, categories: Array | None = None) -> Array:
    """The used cells, sorted. Only these `categories` have their levels examined, or else all."""
    firsts = layout.first_cells().astype(np.int64)
    is_used = np.zeros((2, firsts[-1]), bool)
    for start in range(0, len(trees.nodes), _NODES_AT_A_TIME):
        nodes = trees.nodes[start : start + _NODES_AT_A_TIME]
        splits = nodes[left_child(nodes) > 0]
        columns = column_of(splits)
        cuts = np.minimum(cut_of(splits), layout.n_codes[columns] - 1)
        is_used[0, firsts[columns] + cuts * (layout.level_starts[columns] == 0)] = True
    for column in layout.category_columns if categories is None else categories:
        from_missing, from_last = is_used[:, firsts[column] : firsts[column + 1]]
        for index in range(trees.n_trees if from_missing[MISSING] else 0):
            if from_missing.all() and from_last[:-1].all():
                break
            from_missing |= _parted_from(MISSING, trees.one(index), layout, column)
            from_last |= _parted_from(-1, trees.one(index), layout, column)
    return np.flatnonzero(is_used)


def _parted_from(code: int, tree: Trees, layout: Layout, column: int) -> Array:
    """For each code of a category, whether this tree tells it from that one."""
    start = layout.level_starts[column]
    ranks = tree.ranks[0, start : start + layout.n_codes[column]].astype(np.int64)
    is_here = (left_child(tree.nodes) > 0) & (column_of(tree.nodes) == column)
    by_set = is_here & (has_set(tree.nodes) > 0)
    is_parted = _parted_by_cuts(tree.nodes[is_here & ~by_set], ranks, code)
    if by_set.any():
        words = tree.sets[by_set]
        goes_right = (words[:, [ranks[code] >> 6]] >> (ranks[code] & 63)) & 1
        other_side = np.bitwise_or.reduce(words ^ -goes_right, axis=0)
        is_parted |= (other_side[ranks >> 6] >> (ranks & 63)) & 1 > 0
    if tree.notes.shape[1] == N_NOTES:  # a fork's heaviest branch is named for its own level
        own_levels = tree.notes[is_here, OWN_LEVEL].astype(np.int64) - 1
        is_parted[own_levels[own_levels > MISSING]] = True
    return is_parted


def _parted_by_cuts(splits: Array, ranks: Array, code: int) -> Array:
    cuts, missing_on_right = cut_of(splits), missing_goes_right(splits) > 0
    lowest, highest = (
        cuts[~missing_on_right].min(initial=2**16),
        cuts[missing_on_right].max(initial=0),
    )
    parts_from_missing = (ranks != MISSING) & ((ranks > lowest) | (ranks <= highest))
    if ranks[code] == MISSING:
        return parts_from_missing
    n_cuts_below = np.sort(cuts).searchsorted(ranks)
    return np.where(ranks == MISSING, parts_from_missing[code], n_cuts_below != n_cuts_below[code])

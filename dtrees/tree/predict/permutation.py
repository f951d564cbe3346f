"""How much worse a tree does on its out-of-bag rows when one column's values are replaced.

Only the columns on a row's path can matter, and only from their first split on.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.hashing import below, mix
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.predict.traverse import ScoredRows, commonest, is_left_out
from dtrees.tree.predict.walk import Tree, child_for, tree_at
from dtrees.tree.rules import Layout
from dtrees.tree.trees import Trees


class Swap(NamedTuple):
    key: int
    donors: Array  # the codes of some rows, from which replacements are drawn
    n_classes: int
    scale: float  # a loss times this is summed as an integer


def loss_changes(
    trees: Trees, layout: Layout, codes: Array, scored_rows: ScoredRows, swap: Swap
) -> Array:
    """[tree, column]: the total rise in the loss. A last column counts the rows."""
    changes = np.zeros((trees.n_trees, codes.shape[1] + 1), np.int64)
    last_visits = np.empty(codes.shape[1], np.int64)
    _add_changes(trees, layout, codes, scored_rows, swap, last_visits, changes)
    return changes


@kernel
def _add_changes(
    trees: Trees,
    layout: Layout,
    codes: Array,
    scored_rows: ScoredRows,
    swap: Swap,
    last_visits: Array,
    changes: Array,
) -> None:
    for number in range(len(trees.bags)):
        tree, key = tree_at(trees, number), mix(swap.key, trees.bags[number, 0])
        for column in range(len(last_visits)):
            last_visits[column] = -1
        for row, target in enumerate(scored_rows.targets):
            if target != target or not is_left_out(row, trees.bags[number], scored_rows):
                continue
            changes[number, -1] += 1
            index, row_key = int64(0), mix(key, scored_rows.first_row + row)
            loss = _loss(tree, index, codes[row], int64(-1), int64(0), target, layout, swap)
            while left_child(tree.nodes[index]):
                column = column_of(tree.nodes[index])
                if last_visits[column] != row:
                    last_visits[column] = row
                    code = int64(swap.donors[below(row_key, column, len(swap.donors)), column])
                    swapped = _loss(tree, index, codes[row], column, code, target, layout, swap)
                    changes[number, column] += swapped - loss
                index = child_for(tree, at(index), column, codes[row, column], layout)


@helper
def _loss(
    tree: Tree,
    index: int,
    codes: Array,
    swapped_column: int,
    swapped_code: int,
    target: float,
    layout: Layout,
    swap: Swap,
) -> int:
    while left_child(tree.nodes[at(index)]):
        column = column_of(tree.nodes[at(index)])
        code = swapped_code if column == swapped_column else int64(codes[at(column)])
        index = child_for(tree, at(index), column, code, layout)
    output = tree.nodes[at(index)]
    if not swap.n_classes:
        error = tree.values[output, 0] - target
        return int(error * error * swap.scale)
    if output >= swap.n_classes:
        output = commonest(tree.values, output - swap.n_classes, 1.0)
    return int(swap.scale * (output != target))

"""How much worse a tree does on its out-of-bag rows when one column's values are replaced.

Only the columns on a row's path can matter, and only from their first split on.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, below, helper, int64, kernel, mix
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.predict.traverse import class_of
from dtrees.tree.predict.votes import ScoredRows, is_left_out
from dtrees.tree.predict.walk import Predictor, Tree, child_for, tree_at
from dtrees.tree.split.criteria import MISCLASSIFICATION


class Swap(NamedTuple):
    key: int
    donors: Array  # the codes of some rows, from which replacements are drawn
    scale: float  # an error times this is summed as an integer


def error_changes(predictor: Predictor, rows: ScoredRows, swap: Swap) -> Array:
    """[tree, column]: the total rise in the error. A last column counts the rows."""
    n_columns = rows.codes.shape[1]
    changes = np.zeros((predictor.trees.n_trees, n_columns + 1), np.int64)
    _add_changes(predictor, rows, swap, np.empty(n_columns, np.int64), changes)
    return changes


@kernel
def _add_changes(
    predictor: Predictor, rows: ScoredRows, swap: Swap, last_visits: Array, changes: Array
) -> None:
    for number, bag in enumerate(predictor.trees.bags):
        tree, key = tree_at(predictor, number), mix(swap.key, bag[0])
        for column in range(len(last_visits)):
            last_visits[column] = -1
        for row, codes in enumerate(rows.codes):
            if rows.targets[row] != rows.targets[row] or not is_left_out(row, bag, rows):
                continue
            changes[number, -1] += 1
            index, row_key = int64(0), mix(key, rows.first_row + row)
            output = _output(tree, index, codes, int64(-1), int64(0))
            error = int(swap.scale * _error(tree, output, predictor.n_pure, rows, row))
            while left_child(tree.nodes[index]):
                column = column_of(tree.nodes[index])
                if last_visits[column] != row:
                    last_visits[column] = row
                    code = int64(swap.donors[below(row_key, column, len(swap.donors)), column])
                    output = _output(tree, index, codes, column, code)
                    swapped = _error(tree, output, predictor.n_pure, rows, row)
                    changes[number, column] += int(swap.scale * swapped) - error
                index = child_for(tree, at(index), column, codes[column])


@helper
def _output(tree: Tree, index: int, codes: Array, swapped_column: int, swapped_code: int) -> int:
    while left_child(tree.nodes[at(index)]):
        column = column_of(tree.nodes[at(index)])
        code = swapped_code if column == swapped_column else int64(codes[at(column)])
        index = child_for(tree, at(index), column, code)
    return tree.nodes[at(index)]


@helper
def _error(tree: Tree, output: int, n_pure: int, rows: ScoredRows, row: int) -> float:
    if rows.error == MISCLASSIFICATION:
        return 1.0 * (class_of(tree, output, n_pure) != rows.targets[row])
    error = tree.values[output, 0] - rows.targets[row]
    return error * error

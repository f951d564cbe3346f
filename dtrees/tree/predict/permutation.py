"""How much worse a tree does on its out-of-bag rows when one column's values are replaced.

Only the columns on a row's path can matter, and only from their first split on.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, below, helper, int64, kernel, mix
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.predict.errors import ScoredRows, error_of
from dtrees.tree.predict.votes import is_left_out
from dtrees.tree.predict.walk import Predictor, Tree, child_for, tree_at
from dtrees.tree.sparse import code_at, start_of_row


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
        for row in range(len(rows.targets)):
            if rows.targets[row] != rows.targets[row] or not is_left_out(row, bag, rows):
                continue
            changes[number, -1] += 1
            index, row_key = int64(0), mix(key, rows.first_row + row)
            output = _output(tree, index, rows, row, int64(-1), int64(0))
            error = int(swap.scale * _error(tree, output, predictor.n_pure, rows, row))
            while left_child(tree.nodes[index]):
                column = column_of(tree.nodes[index])
                if last_visits[column] != row:
                    last_visits[column] = row
                    code = int64(swap.donors[below(row_key, column, len(swap.donors)), column])
                    output = _output(tree, index, rows, row, column, code)
                    swapped = _error(tree, output, predictor.n_pure, rows, row)
                    changes[number, column] += int(swap.scale * swapped) - error
                index = child_for(tree, at(index), column, _code_of(rows, row, column))


@helper
def _code_of(rows: ScoredRows, row: int, column: int) -> int:
    return code_at(rows.codes, start_of_row(rows.codes, row), column)


@helper
def _output(
    tree: Tree, index: int, rows: ScoredRows, row: int, swapped_column: int, swapped_code: int
) -> int:
    while left_child(tree.nodes[at(index)]):
        column = column_of(tree.nodes[at(index)])
        code = swapped_code if column == swapped_column else _code_of(rows, row, column)
        index = child_for(tree, at(index), column, code)
    return tree.nodes[at(index)]


@helper
def _error(tree: Tree, output: int, n_pure: int, rows: ScoredRows, row: int) -> float:
    if output < n_pure:
        return 1.0 * (output != rows.targets[row])
    return error_of(rows, row, tree.values, output - n_pure, 1.0)

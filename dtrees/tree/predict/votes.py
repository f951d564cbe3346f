"""Out-of-bag predictions: each tree scores the rows that its bag left out."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.exact import add_exactly
from dtrees.kernels.hashing import uniform
from dtrees.tree.bag import identity_of
from dtrees.tree.predict.errors import ScoredRows, error_of
from dtrees.tree.predict.traverse import add_leaves
from dtrees.tree.predict.walk import TILE_ROWS, Predictor, Walk, descend, tree_at


class Votes(NamedTuple):
    sums: Array  # [row, output]
    counts: Array  # how many trees scored the row
    errors: Array  # of the current prediction
    error_changes: Array  # for each tree, the limbs of the exact change in their total
    newly_scored: Array  # for each tree, the rows that it was the first to predict

    def means(self) -> Array:
        """Each row's mean prediction, or NaN if no tree has scored it."""
        return self.sums / np.where(self.counts, self.counts, np.nan)[:, None]


@helper
def is_left_out(row: int, bag: Array, rows: ScoredRows) -> bool:
    """Whether the row is out of bag. Without groups, all rows outside the bag's range are."""
    draw = uniform(bag[0], identity_of(rows.groups, rows.first_row, row))
    position = rows.first_row + row
    is_elsewhere = ((position < bag[1]) | (position >= bag[2])) & (len(rows.groups) == 0)
    return is_elsewhere | (draw < rows.chances_to_be_left_out[at(row)])


@helper
def _take_rows_left_out(walk: Walk, first: int, bag: Array, rows: ScoredRows) -> int:
    n_rows = 0
    for row in range(first, min(first + TILE_ROWS, len(rows.targets))):
        walk.rows[at(n_rows)] = row
        n_rows += is_left_out(row, bag, rows)
    return n_rows


@kernel
def add_votes(predictor: Predictor, rows: ScoredRows, walk: Walk, votes: Votes) -> None:
    """Add the predictor's trees, which are the last of those that `votes` has room for."""
    for number, bag in enumerate(predictor.trees.bags):
        place = len(votes.newly_scored) - len(predictor.trees.bags) + number
        for first in range(0, len(rows.targets), TILE_ROWS):
            n_rows = _take_rows_left_out(walk, first, bag, rows)
            descend(tree_at(predictor, number), rows.codes, walk, n_rows)
            add_leaves(predictor, number, walk, n_rows, votes.sums)
            for row in walk.rows[:n_rows]:
                votes.counts[row] += 1
                target, count = rows.targets[row], float(votes.counts[row])
                if target != target:
                    continue
                error = error_of(rows, int64(row), votes.sums, int64(row), count)
                if error != votes.errors[row]:
                    add_exactly(votes.error_changes, place, -votes.errors[row])
                    add_exactly(votes.error_changes, place, error)
                votes.newly_scored[at(place)] += count == 1
                votes.errors[row] = error

"""Predictions when one column's value is replaced, for many columns in one pass.

A replacement matters only where it sends a row the other way at a split on its path, so only there
is the tree walked again. Leaves are added in the order of the trees, so a sum has the same bits as
in a prediction of the changed row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.hashing import uniform
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.predict.errors import ScoredRows
from dtrees.tree.predict.traverse import add_leaves
from dtrees.tree.predict.votes import is_left_out
from dtrees.tree.predict.walk import Predictor, Tree, Walk, child_for, tree_at
from dtrees.tree.sparse import code_at, start_of_row


class Trials(NamedTuple):
    """A trial replaces one column in all rows. They are numbered by column, and then by repeat."""

    places: Array  # of each of the table's columns among those that are replaced, or -1
    keys: Array  # [place, repeat]: for the choice of each row's donor
    donors: Array  # [place, donor]: the values from which replacements are drawn


class Versions(NamedTuple):
    """The versions of each row: the intact one, then one for each trial that changes a leaf."""

    sums: Array  # [row * room for versions + version, output]
    trials: Array  # [row, version]
    by_trial: Array  # [row, trial]: the version, or 0
    n_versions: Array
    n_votes: Array  # how many trees scored the row

    @staticmethod
    def allocate(n_rows: int, n_trials: int, n_outputs: int) -> "Versions":
        return Versions(
            np.empty((n_rows * (n_trials + 1), n_outputs)),
            np.empty((n_rows, n_trials + 1), np.int32),
            np.zeros((n_rows, n_trials), np.int32),
            *np.zeros((2, n_rows), np.int64),
        )


class Replaced(NamedTuple):
    intact: Array  # [row, output]: the sums
    n_votes: Array
    # For each row and trial in which a leaf changes:
    rows: Array
    trials: Array
    sums: Array


def sums_when_replaced(
    predictors: Iterator[Predictor], rows: ScoredRows, starts: Array, trials: Trials, room: Versions
) -> Replaced:
    """Add the trees to `starts` for every trial. `room` is left ready for the next tile."""
    n_rows, width = len(starts), room.trials.shape[1]
    intact = room.sums[: n_rows * width : width]
    intact[:], room.n_versions[:], room.n_votes[:] = starts, 1, 0
    places, leaves = np.zeros((2, width), np.uint32)
    walk = Walk.allocate()._replace(rows=places, leaves=leaves)
    for predictor in predictors:
        _add_versions(predictor, rows, trials, walk, room)
    counts = room.n_versions[:n_rows] - 1
    changed = np.arange(n_rows).repeat(counts)
    versions = 1 + np.arange(len(changed)) - (counts.cumsum() - counts)[changed]
    numbers, sums = room.trials[changed, versions], room.sums.take(changed * width + versions, 0)
    room.by_trial[changed, numbers] = 0
    return Replaced(intact.copy(), room.n_votes[:n_rows].copy(), changed, numbers, sums)


@kernel
def _add_versions(
    predictor: Predictor, rows: ScoredRows, trials: Trials, walk: Walk, room: Versions
) -> None:
    """`walk.leaves` has each version's leaf for one row, or 0 while it is on the intact path."""
    for number, bag in enumerate(predictor.trees.bags):
        tree = tree_at(predictor, number)
        for row in range(len(rows.targets)):
            if not is_left_out(row, bag, rows):
                continue
            leaf = _follow_path(tree, rows, row, trials, walk.leaves, room)
            n_versions = room.n_versions[row]
            for version in range(n_versions):
                walk.rows[version] = row * room.trials.shape[1] + version
                walk.leaves[version] += leaf * (walk.leaves[version] == 0)
            add_leaves(predictor, number, walk, n_versions, room.sums)
            for version in range(n_versions):
                walk.leaves[version] = 0
            room.n_votes[row] += 1


@helper
def _follow_path(
    tree: Tree, rows: ScoredRows, row: int, trials: Trials, leaves: Array, room: Versions
) -> int:
    """Returns the intact row's leaf, and sets those of the versions that leave its path."""
    index, start, n_repeats = int64(0), start_of_row(rows.codes, row), trials.keys.shape[1]
    while left_child(tree.nodes[at(index)]):
        column = column_of(tree.nodes[at(index)])
        child = child_for(tree, at(index), column, code_at(rows.codes, start, column))
        place = trials.places[at(column)]
        for repeat in range(n_repeats if place >= 0 else 0):
            draw = uniform(trials.keys[at(place), repeat], rows.first_row + row)
            code = int64(trials.donors[at(place), at(int(draw * trials.donors.shape[1]))])
            other = child_for(tree, at(index), column, code)
            if other != child:
                version = _version_for(room, row, place * n_repeats + repeat)
                if not leaves[at(version)]:
                    leaves[at(version)] = _leaf_below(tree, other, rows, start, column, code)
        index = child
    return index


@helper
def _version_for(room: Versions, row: int, trial: int) -> int:
    """The row's version for a trial. A new one starts from the intact row's sums so far."""
    if not room.by_trial[row, at(trial)]:
        version, first = room.n_versions[row], row * room.trials.shape[1]
        room.by_trial[row, at(trial)], room.trials[row, at(version)] = version, trial
        room.n_versions[row] += 1
        for output in range(room.sums.shape[1]):
            room.sums[at(first + version), output] = room.sums[at(first), output]
    return int64(room.by_trial[row, at(trial)])


@helper
def _leaf_below(
    tree: Tree, index: int, rows: ScoredRows, start: int, replaced: int, replacement: int
) -> int:
    while left_child(tree.nodes[at(index)]):
        column = column_of(tree.nodes[at(index)])
        code = replacement if column == replaced else code_at(rows.codes, start, column)
        index = child_for(tree, at(index), column, code)
    return index

"""What trees say of rows: their leaves, their outputs, and their votes out of bag."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.exact import ExactSums, add_exactly
from dtrees.kernels.hashing import uniform
from dtrees.tree.bag import identity_of
from dtrees.tree.predict.walk import TILE_ROWS, Walk, descend, take_rows, tree_at
from dtrees.tree.rules import Layout
from dtrees.tree.trees import Trees


class Votes(NamedTuple):
    """What the trees so far say of some rows."""

    sums: Array  # [row, output]
    counts: Array  # how many trees had a say
    losses: Array  # of the current prediction: 0 or 1 for a class, else the squared error

    @staticmethod
    def blank(n_rows: int, n_classes: int) -> "Votes":
        sums = np.zeros((n_rows, max(n_classes, 1)))
        return Votes(sums, np.zeros(n_rows, np.uint32), np.zeros(n_rows))

    def means(self) -> Array:
        """NaN where no tree had a say."""
        return self.sums / np.where(self.counts, self.counts, np.nan)[:, None]


class ScoredRows(NamedTuple):
    """Which rows a tree has a say on, and what it should have said."""

    first_row: int
    groups: Array
    chances_to_be_left_out: Array  # of a bag
    targets: Array  # float64; NaN for a row that is not scored


def find_leaves(trees: Trees, layout: Layout, codes: Array) -> Array:
    """[row, tree]: the node in which each row ends."""
    leaves = np.empty((len(codes), trees.n_trees), np.int64)
    _find_leaves(trees, layout, codes, Walk.allocate(), leaves)
    return leaves


def route(tree: Trees, layout: Layout, codes: Array, samples: Array) -> Array:
    """For each sample, the output of the leaf that it reaches in one tree."""
    outputs = np.empty(len(samples), np.uint32)
    _route(tree, layout, codes, samples, Walk.allocate(), outputs)
    return outputs


def add_outputs(
    trees: Trees, layout: Layout, codes: Array, n_classes: int, hard: bool, sums: Array
) -> None:
    """Add all trees, in their order, to `sums[row, output]`.

    Trees whose leaves hold numbers take turns among the outputs.
    """
    _add_outputs(trees, layout, codes, n_classes, hard, Walk.allocate(), sums)


def add_votes(
    trees: Trees,
    layout: Layout,
    codes: Array,
    n_classes: int,
    hard: bool,
    scored_rows: ScoredRows,
    votes: Votes,
) -> tuple[ExactSums, Array]:
    """Add to `votes` each tree's say on the rows that its bag left out.

    Returns, for each tree, the change in the total loss and the number of rows scored at last.
    """
    changes, newly_scored = ExactSums.zeros(trees.n_trees), np.zeros(trees.n_trees, np.int64)
    walk, limbs = Walk.allocate(), changes.limbs
    _add_votes(trees, layout, codes, n_classes, hard, scored_rows, walk, votes, limbs, newly_scored)
    return changes, newly_scored


@helper
def _add_leaves(
    trees: Trees, tree: int, n_classes: int, hard: bool, walk: Walk, n_rows: int, sums: Array
) -> None:
    nodes, _, values, _ = tree_at(trees, tree)
    turn = at(tree % sums.shape[1])
    for position in range(n_rows):
        row, output = walk.rows[position], nodes[walk.leaves[position]]
        if not n_classes:
            sums[row, turn] += values[at(output), 0]
        elif output < n_classes:
            sums[row, at(output)] += 1.0
        elif hard:
            sums[row, at(commonest(values, output - n_classes, 1.0))] += 1.0
        else:
            for label in range(n_classes):
                sums[row, label] += values[at(output - n_classes), label]


@helper
def commonest(sums: Array, row: int, count: float) -> int:
    """The first class of the highest share."""
    best, best_share = 0, -1.0
    for label in range(sums.shape[1]):
        share = sums[at(row), label] / count
        best = label if share > best_share else best
        best_share = max(share, best_share)
    return best


@kernel
def _find_leaves(trees: Trees, layout: Layout, codes: Array, walk: Walk, leaves: Array) -> None:
    for tree in range(len(trees.bags)):
        for first in range(0, len(codes), TILE_ROWS):
            n_rows = take_rows(walk, first, len(codes))
            descend(trees, tree, layout, codes, walk, n_rows)
            for position in range(n_rows):
                leaves[first + position, tree] = walk.leaves[position]


@kernel
def _route(
    tree: Trees, layout: Layout, codes: Array, samples: Array, walk: Walk, outputs: Array
) -> None:
    for first in range(0, len(samples), TILE_ROWS):
        n_rows = min(len(samples) - first, TILE_ROWS)
        for position in range(n_rows):
            walk.rows[position] = samples[at(first + position)].row
        descend(tree, int64(0), layout, codes, walk, n_rows)
        for position in range(n_rows):
            outputs[at(first + position)] = tree.nodes[walk.leaves[position]]


@kernel
def _add_outputs(
    trees: Trees, layout: Layout, codes: Array, n_classes: int, hard: bool, walk: Walk, sums: Array
) -> None:
    for tree in range(len(trees.bags)):
        for first in range(0, len(codes), TILE_ROWS):
            n_rows = take_rows(walk, first, len(codes))
            descend(trees, tree, layout, codes, walk, n_rows)
            _add_leaves(trees, tree, n_classes, hard, walk, n_rows, sums)


@helper
def is_left_out(row: int, bag: Array, scored_rows: ScoredRows) -> bool:
    """A row of another partition is, unless the bag drew its group."""
    draw = uniform(bag[0], identity_of(scored_rows.groups, scored_rows.first_row, row))
    position = scored_rows.first_row + row
    is_elsewhere = ((position < bag[1]) | (position >= bag[2])) & (len(scored_rows.groups) == 0)
    return is_elsewhere | (draw < scored_rows.chances_to_be_left_out[at(row)])


@helper
def _take_rows_left_out(walk: Walk, first: int, bag: Array, scored_rows: ScoredRows) -> int:
    n_rows = 0
    for row in range(first, min(first + TILE_ROWS, len(scored_rows.targets))):
        walk.rows[at(n_rows)] = row
        n_rows += is_left_out(row, bag, scored_rows)
    return n_rows


@kernel
def _add_votes(
    trees: Trees,
    layout: Layout,
    codes: Array,
    n_classes: int,
    hard: bool,
    scored_rows: ScoredRows,
    walk: Walk,
    votes: Votes,
    loss_changes: Array,
    newly_scored: Array,
) -> None:
    for tree in range(len(trees.bags)):
        for first in range(0, len(codes), TILE_ROWS):
            n_rows = _take_rows_left_out(walk, first, trees.bags[tree], scored_rows)
            descend(trees, tree, layout, codes, walk, n_rows)
            _add_leaves(trees, tree, n_classes, hard, walk, n_rows, votes.sums)
            for row in walk.rows[:n_rows]:
                votes.counts[row] += 1
                target, count = scored_rows.targets[row], float(votes.counts[row])
                if target != target:
                    continue
                if n_classes:
                    loss = 1.0 * (commonest(votes.sums, int64(row), count) != target)
                else:
                    error = votes.sums[row, 0] / count - target
                    loss = error * error
                    add_exactly(loss_changes, tree, -votes.losses[row])
                add_exactly(loss_changes, tree, loss - votes.losses[row] if n_classes else loss)
                newly_scored[tree] += count == 1
                votes.losses[row] = loss

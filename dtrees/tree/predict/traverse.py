"""Find the leaves that rows reach, and add up the leaves' outputs."""

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.tree.predict.sweep import suits_a_sweep, sweep
from dtrees.tree.predict.walk import TILE_ROWS, Predictor, Tree, Walk, descend, take_rows, tree_at
from dtrees.tree.sparse import for_kernels


def find_leaves(predictor: Predictor, codes: Array) -> Array:
    """[row, tree]: the node in which each row ends."""
    leaves = np.empty((len(codes), predictor.trees.n_trees), np.int64)
    _find_leaves(predictor, for_kernels(codes), Walk.allocate(), leaves)
    return leaves


def route(router: Predictor, codes: Array, samples: Array) -> Array:
    """For each sample, the output of the leaf that it reaches in one tree."""
    outputs = np.empty(len(samples), np.uint32)
    _route(router, for_kernels(codes), samples, Walk.allocate(), outputs)
    return outputs


def add_outputs(predictor: Predictor, codes: Array, sums: Array) -> None:
    """Add all trees, in their order, to `sums[row, output]`.

    Trees whose leaves hold one number take turns among the outputs.
    """
    if suits_a_sweep(predictor, codes):
        sweep(predictor, codes, sums)
    else:
        _add_outputs(predictor, for_kernels(codes), Walk.allocate(), sums)


@helper
def add_leaves(predictor: Predictor, number: int, walk: Walk, n_rows: int, sums: Array) -> None:
    tree, n_pure = tree_at(predictor, number), predictor.n_pure
    turn, width = at(number % sums.shape[1]), tree.values.shape[1]
    for position in range(n_rows):
        row, output = walk.rows[position], tree.nodes[walk.leaves[position]]
        if output < n_pure:
            sums[row, at(output)] += 1.0
        elif width == 1:
            sums[row, turn] += tree.values[at(output - n_pure), 0]
        elif predictor.votes_hard:
            sums[row, at(class_of(tree, output, n_pure))] += 1.0
        else:
            for label in range(width):
                sums[row, label] += tree.values[at(output - n_pure), label]


@helper
def class_of(tree: Tree, output: int, n_pure: int) -> int:
    return output if output < n_pure else commonest(tree.values, output - n_pure, 1.0)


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
def _find_leaves(predictor: Predictor, codes: Array, walk: Walk, leaves: Array) -> None:
    for number in range(leaves.shape[1]):
        for first in range(0, codes.shape[0], TILE_ROWS):
            n_rows = take_rows(walk, first, codes.shape[0])
            descend(tree_at(predictor, number), codes, walk, n_rows)
            for position in range(n_rows):
                leaves[first + position, number] = walk.leaves[position]


@kernel
def _route(router: Predictor, codes: Array, samples: Array, walk: Walk, outputs: Array) -> None:
    tree = tree_at(router, int64(0))
    for first in range(0, len(samples), TILE_ROWS):
        n_rows = min(len(samples) - first, TILE_ROWS)
        for position in range(n_rows):
            walk.rows[position] = samples[at(first + position)].row
        descend(tree, codes, walk, n_rows)
        for position in range(n_rows):
            outputs[at(first + position)] = tree.nodes[walk.leaves[position]]


@kernel
def _add_outputs(predictor: Predictor, codes: Array, walk: Walk, sums: Array) -> None:
    for number in range(len(predictor.trees.bags)):
        for first in range(0, codes.shape[0], TILE_ROWS):
            n_rows = take_rows(walk, first, codes.shape[0])
            descend(tree_at(predictor, number), codes, walk, n_rows)
            add_leaves(predictor, number, walk, n_rows, sums)

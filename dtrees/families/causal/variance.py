"""The variance of a row's effect, from how much the two trees of each pair agree.

They share a half-sample and nothing else, so the mean product of their errors is the variance
between half-samples (Sexton and Laake's bootstrap of little bags).
"""

import math
from collections.abc import Iterable

import numpy as np

from dtrees.kernels import Array, at, kernel
from dtrees.kernels.portable_math import exponentials
from dtrees.tree.predict.walk import TILE_ROWS, Predictor, Walk, descend, take_rows, tree_at
from dtrees.tree.sparse import for_kernels

_LAST, _SQUARES, _PRODUCTS = range(3)
_LEAST_RATIO = -4.0  # below which the next formula loses its digits
# The normal tail over the density, as in Abramowitz and Stegun, 26.2.17.
_TAIL_STEP, _TAIL = 0.2316419, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)


def variances_of(predictors: Iterable[Predictor], codes: Array, factors: Array) -> Array:
    """That of `factors[row]` times a leaf's moments and a 1, whose mean over the trees is 0."""
    sums, n_trees = np.zeros((len(codes), 3)), 0
    for predictor in predictors if len(codes) else ():
        _add_errors(predictor, n_trees, for_kernels(codes), factors, Walk.allocate(), sums)
        n_trees += predictor.trees.n_trees
    n_pairs = max(n_trees // 2, 1)
    whole, agreed = sums[:, _SQUARES] / (2 * n_pairs), sums[:, _PRODUCTS] / n_pairs
    return _kept_positive(agreed, (whole + np.abs(agreed)) / 2 * math.sqrt(2 / n_pairs))


def _kept_positive(estimates: Array, errors: Array) -> Array:
    """The posterior mean of a variance, from an estimate that may be negative and a flat prior."""
    ratios = np.maximum(estimates / np.maximum(errors, 1e-300), _LEAST_RATIO)
    steps, tails = 1 / (1 + _TAIL_STEP * np.abs(ratios)), np.zeros(len(ratios))
    for coefficient in _TAIL:
        tails = (tails + coefficient) * steps
    densities = exponentials(ratios * ratios / -2) / math.sqrt(2 * math.pi)
    return errors * (ratios + np.where(ratios < 0, 1 / tails, densities / (1 - densities * tails)))


@kernel
def _add_errors(
    predictor: Predictor, n_before: int, codes: Array, factors: Array, walk: Walk, sums: Array
) -> None:
    for number in range(len(predictor.trees.bags)):
        tree, ends_pair = tree_at(predictor, number), (n_before + number) % 2
        for first in range(0, len(sums), TILE_ROWS):
            n_rows = take_rows(walk, first, len(sums))
            descend(tree, codes, walk, n_rows)
            for position in range(n_rows):
                own, moments = (
                    sums[at(first + position)],
                    tree.values[at(tree.nodes[walk.leaves[position]])],
                )
                error = factors[at(first + position), len(moments)]
                for which in range(len(moments)):
                    error += factors[at(first + position), which] * moments[which]
                own[_SQUARES] += error * error
                own[_PRODUCTS] += error * own[_LAST] * ends_pair
                own[_LAST] = error

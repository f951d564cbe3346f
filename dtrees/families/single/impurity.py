"""The impurity of a whole table, from which a pruning path counts."""

import math

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.kernels.portable_math import LN_2, logarithms
from dtrees.targets.target import Target
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block
from dtrees.tree.split.criteria import ENTROPY, GINI, POISSON, SQUARED_ERROR


def root_impurity(table: EncodedTable, criterion: str, weights: Array) -> float:
    """The mean over the targets. `weights` are the totals by class, after any class weights."""
    parts, impurities = table.target.parts, []
    for column, part in enumerate(parts):
        code = part.criteria[criterion]
        if code == SQUARED_ERROR:
            weight, target_sum, squares = table.total(_sums, column, part, code).fractions()
            impurities.append(float(squares / weight - (target_sum / weight) ** 2))
        elif code == POISSON:
            mean, with_logs = table.total(_sums, column, part, code).floats() / weights[0]
            impurities.append(with_logs - mean * logarithms(np.array([mean]))[0])
        else:
            own = table.total(_sums, column, part, code).floats() if parts[1:] else weights
            impurities.append(_of_classes(own[own > 0] / math.fsum(own), code))
    return math.fsum(impurities) / len(parts)


def _of_classes(shares: Array, criterion: int) -> float:
    if criterion == ENTROPY:
        return -math.fsum(shares * logarithms(shares)) / LN_2
    return 1 - (math.fsum(shares * shares) if criterion == GINI else shares.max())


def _sums(block: Block, column: int, part: Target, criterion: int) -> ExactSums:
    targets, weights = np.atleast_2d(block.targets.T)[column], block.all_weights()
    if criterion == SQUARED_ERROR:
        deviations = targets - part.centre
        return ExactSums.of(weights, deviations * weights, deviations * weights * deviations)
    if criterion == POISSON:
        weighted = weights * targets
        return ExactSums.of(weighted, weighted * logarithms(np.where(weighted, targets, 1)))
    return part.weights_by_output(targets.astype(part.code_type), weights)[0]

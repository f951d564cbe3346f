"""An order for the levels of each category column, drawn once per tree from its bag.

With each level replaced by its rank, a category splits like a number.
"""

import math

import numpy as np

from dtrees.kernels import Array, at, generic, helper, int64, kernel, variant
from dtrees.kernels.vectors import VECTOR_BYTES
from dtrees.tree.layout import Layout
from dtrees.tree.multi_output import MultiOutput, term_of
from dtrees.tree.nodes import MISSING
from dtrees.tree.rules import FINE_STEPS, Rules, weighted_target
from dtrees.tree.split.criteria import by_class, count_weights
from dtrees.tree.split.rows import gather_rows, rows_in_table

# A level's mean is pulled to the bag's by this many rows, which keeps rare levels off the extremes.
_SMOOTHING_ROWS = 20
_POWER_ITERATIONS = 16


def level_sums(codes: Array, samples: Array, layout: Layout, rules: Rules) -> Array:
    """The sums of each level, as [level, sum]. Row 0 has those of the whole bag."""
    sums = np.zeros((layout.n_levels, rules.n_sums), np.int64)
    codes = codes if isinstance(codes, np.ndarray) else np.empty((0, 0), codes.dtype)  # no levels
    _add_level_sums(codes, samples, layout, rules, sums)
    return sums


def weights_in(sums: Array, rules: Rules) -> Array:
    return sums[..., : count_weights(rules.n_sums, rules)].sum(axis=-1)


@helper
def rank_of(code: int, column: int, ranks: Array, layout: Layout) -> int:
    """The rank of a category's level, or the code itself in any other column."""
    start = layout.level_starts[at(column)]
    is_category = start > 0
    return code * (not is_category) + ranks[at(start + code * is_category)]


def rank_levels(sums: Array, n_rows: int, layout: Layout, rules: Rules) -> Array:
    """Each level's rank in its column, from 1. One that the bag lacks ranks as missing."""
    ranks = np.zeros(layout.n_levels, np.uint16)
    if not len(layout.category_columns):
        return ranks
    weights = weights_in(sums, rules)
    outputs = sums if rules.n_sums > 2 else sums[:, -1:]
    prior_weight = _SMOOTHING_ROWS * weights[0] / n_rows
    deviations = outputs - weights[:, None] * (outputs[0] / weights[0])
    deviations /= (weights + prior_weight)[:, None]
    for column in layout.category_columns:
        start = layout.level_starts[column] + 1
        present = start + np.flatnonzero(weights[start : start + layout.n_codes[column] - 1])
        scores = _principal_scores(deviations[present], weights[present])
        ranks[present[np.argsort(scores, kind="stable")]] = np.arange(1, len(present) + 1)
    return ranks


def _principal_scores(deviations: Array, weights: Array) -> Array:
    """Each level's place on the first principal component of the levels' mean targets.

    That is the order of Coppersmith, Hong and Hosking (1999) for many classes.
    """
    if deviations.shape[1] == 1 or not len(deviations):
        return deviations[:, 0]
    scores, axis = np.empty(len(weights)), np.empty(deviations.shape[1])
    _fill_principal_scores(deviations, weights, axis, scores)
    return scores


def gather_ranked(codes: Array, samples: Array, layout: Layout, ranks: Array) -> Array:
    """The samples' rows side by side, with ranks for levels. The samples then point to these."""
    n_cells = len(samples) * codes.shape[1]
    gathered = np.empty(n_cells + VECTOR_BYTES, codes.dtype)
    _gather_ranked(codes.reshape(-1), samples, layout, ranks, gathered)
    return gathered[:n_cells].reshape(len(samples), codes.shape[1])


@kernel
def _gather_ranked(
    codes: Array, samples: Array, layout: Layout, ranks: Array, gathered: Array
) -> None:
    width = len(layout.n_codes)
    gather_rows(rows_in_table(samples, codes, width), gathered)
    for row in range(len(samples)):
        for column in layout.category_columns:
            cell = at(row * width + column)
            gathered[cell] = ranks[at(layout.level_starts[at(column)] + gathered[cell])]


@generic
def add_sample(sums: Array, level: int, target: float, weight: int, rules: Rules) -> None:
    if by_class(rules):
        sums[at(level), at(int(target))] += weight
    else:
        sums[at(level), 0] += weight
        sums[at(level), 1] += weighted_target(target, weight, rules)
        if rules.square_scale:
            deviation = (target - rules.centre) * rules.scale
            square = deviation * deviation * weight * rules.square_scale
            sums[at(level), 2] += int(square)
            sums[at(level), 3] += int((square - int(square)) * FINE_STEPS)


@variant(add_sample, MultiOutput)
def _add_outputs(sums: Array, level: int, row: float, weight: int, rules: Rules) -> None:
    sums[at(level), 0] += weight
    for target in range(len(rules.multi_output.first_sums)):
        slot, term = term_of(rules.multi_output, row, target, weight, rules.scale)
        sums[at(level), at(slot)] += term


@kernel
def _add_level_sums(
    codes: Array, samples: Array, layout: Layout, rules: Rules, sums: Array
) -> None:
    for sample in samples:
        add_sample(sums, int64(MISSING), sample.target, sample.weight, rules)
        for column in layout.category_columns:
            level = layout.level_starts[at(column)] + codes[sample.row, at(column)]
            add_sample(sums, level, sample.target, sample.weight, rules)


@kernel
def _fill_principal_scores(deviations: Array, weights: Array, axis: Array, scores: Array) -> None:
    score_by_principal_axis(deviations, weights, axis, scores)


@helper
def score_by_principal_axis(deviations: Array, weights: Array, axis: Array, scores: Array) -> None:
    """Power iteration, in plain loops because BLAS rounds differently on each processor."""
    n_levels, n_classes = deviations.shape
    for level in range(n_levels):
        scores[level] = math.sqrt(level + 2.0)  # a start that no symmetry of the levels cancels
    for _ in range(_POWER_ITERATIONS):
        longest = 1e-300
        for label in range(n_classes):
            total = 0.0
            for level in range(n_levels):
                total += weights[level] * scores[level] * deviations[level, label]
            axis[label] = total
            longest = max(longest, abs(total))
        for level in range(n_levels):
            total = 0.0
            for label in range(n_classes):
                total += deviations[level, label] * axis[label]
            scores[level] = total / longest

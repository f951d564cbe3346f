"""The losses of raw scores, and their first and second derivatives as integers."""

import math
from typing import NamedTuple

from dtrees.kernels import Array, at, helper, kernel
from dtrees.kernels.exact import add_coarsely
from dtrees.kernels.portable_math import LN_2, exp_of_lanes, log2
from dtrees.kernels.vectors import LANES, Vector, load, spread, store, where

SQUARED, PINBALL, POISSON, LOGISTIC, SOFTMAX = range(5)
# A row's role, which is also the sum that its loss goes to. EXTENT bounds Poisson's derivatives.
UNUSED, TRAINING, VALIDATION, EXTENT = range(4)
STRIP_ROWS = 512


class Objective(NamedTuple):
    loss: int
    quantile: float


class Scored(NamedTuple):
    """Some rows with their raw scores, which are padded to whole vectors."""

    targets: Array
    weights: Array  # empty when every row weighs one
    roles: Array
    raw: Array  # [output, row]
    normalisers: Array  # of a softmax, as they were when the round began


class Scales(NamedTuple):
    """What a residual and a hessian are multiplied by, to be summed as integers."""

    residual: float
    hessian: float


@kernel
def add_losses(objective: Objective, rows: Scored, strip: Array, sums: Array) -> None:
    """Also renews the normalisers."""
    for start in range(0, len(rows.targets), STRIP_ROWS):
        size = _take_targets(rows, start, strip)
        for offset in range(0, size, LANES):
            loss, extent = _loss(objective, rows, start + offset, load(strip[0], offset))
            store(strip[0], offset, loss)
            store(strip[1], offset, extent)
        for offset in range(size):
            weight, role = _weight_of(rows, start + offset), rows.roles[at(start + offset)]
            add_coarsely(sums, role, weight * strip[0, offset])
            if objective.loss == POISSON and role == TRAINING:
                add_coarsely(sums, EXTENT, weight * strip[1, offset])


@kernel
def fill_derivatives(
    objective: Objective, rows: Scored, output: int, scales: Scales, strip: Array, pairs: Array
) -> None:
    """Each row's residual, which is minus its gradient, and its hessian, rounded up."""
    for start in range(0, len(rows.targets), STRIP_ROWS):
        size = _take_targets(rows, start, strip)
        for offset in range(0, size, LANES):
            targets = load(strip[0], offset)
            residuals, hessians = _derivatives(objective, rows, output, start + offset, targets)
            store(strip[0], offset, residuals * scales.residual)
            store(strip[1], offset, hessians * scales.hessian)
        for offset in range(size):
            weight = _weight_of(rows, start + offset)
            pairs[at(start + offset), 0] = int(weight * strip[0, offset])
            pairs[at(start + offset), 1] = max(1, math.ceil(weight * strip[1, offset]))


@helper
def _weight_of(rows: Scored, row: int) -> float:
    return rows.weights[at(row)] if len(rows.weights) else 1.0


@helper
def _take_targets(rows: Scored, start: int, strip: Array) -> int:
    size = min(STRIP_ROWS, len(rows.targets) - start)
    for offset in range(size):
        strip[0, offset] = rows.targets[at(start + offset)]
    return size


@helper
def _positive_part(values: Vector) -> Vector:
    return where(values > 0.0, values, 0.0)


@helper
def _loss(objective: Objective, rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    raw = load(rows.raw, row)
    errors = targets - raw
    if objective.loss == SQUARED:
        return 0.5 * errors * errors, raw
    if objective.loss == PINBALL:
        return errors * where(errors > 0.0, spread(objective.quantile), objective.quantile - 1), raw
    if objective.loss == POISSON:
        means, logs = exp_of_lanes(raw), log2(where(targets > 0.0, targets, 1.0)) * LN_2
        return _positive_part(targets * (logs - raw) + (means - targets)), means + targets
    if objective.loss == LOGISTIC:
        against = where(targets > 0.0, 0.0 - raw, raw)
        softened = log2(1.0 + exp_of_lanes(against - 2.0 * _positive_part(against))) * LN_2
        return _positive_part(against) + softened, raw

    highest = of_truth = raw
    for output in range(1, len(rows.raw)):
        raw = load(rows.raw[output], row)
        highest = where(raw > highest, raw, highest)
        of_truth = where(targets == output, raw, of_truth)
    total = spread(0.0)
    for output in range(len(rows.raw)):
        total += exp_of_lanes(load(rows.raw[output], row) - highest)
    normalisers = highest + log2(total) * LN_2
    store(rows.normalisers, row, normalisers)
    return normalisers - of_truth, raw


@helper
def _derivatives(
    objective: Objective, rows: Scored, output: int, row: int, targets: Vector
) -> tuple[Vector, Vector]:
    raw = load(rows.raw[output], row)
    if objective.loss == SQUARED:
        return targets - raw, spread(1.0)
    if objective.loss == PINBALL:
        below = where(raw > targets, spread(objective.quantile - 1), 0.0)
        return where(targets > raw, objective.quantile, below), spread(1.0)
    if objective.loss == POISSON:
        means = exp_of_lanes(raw)
        return targets - means, means
    if objective.loss == LOGISTIC:
        chances = 1.0 / (1.0 + exp_of_lanes(0.0 - raw))
        return targets - chances, chances * (1.0 - chances)
    chances = exp_of_lanes(raw - load(rows.normalisers, row))
    # Twice the diagonal bounds the whole Hessian, as all classes step at once.
    return where(targets == output, spread(1.0), 0.0) - chances, 2.0 * chances * (1.0 - chances)

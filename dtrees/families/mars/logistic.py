"""A multinomial logistic model on given terms, by Newton's method. Each step is one pass.

The first class's raw score stays 0. A slight ridge keeps the optimum finite where the terms
separate the classes.
"""

from dataclasses import dataclass

import numpy as np

from dtrees.errors import InputError
from dtrees.families.mars.rows import tiles
from dtrees.families.mars.terms import Terms, add_combinations, fill_terms
from dtrees.kernels import Array, ExactSums, at, kernel, logarithms
from dtrees.kernels.fixed_point import UNIT, add_truncated
from dtrees.kernels.portable_math import exponentials
from dtrees.kernels.solving import dot, solve
from dtrees.kernels.vectors import LANES, lane_of, load, spread
from dtrees.runtime.adding import Additive
from dtrees.runtime.progress import Progress
from dtrees.targets.losses.softmax import log_shares
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block

_RIDGE, _LEAST_RIDGE = 1e-3, 1e-10  # on the summed loss, and on the mean loss
_MOST_PASSES = 100
_CONVERGED = 1e-10  # twice the fall in the mean loss that a step promises
_MOST_COEFFICIENTS = 4096


@dataclass(frozen=True)
class _Sums(Additive):
    loss: ExactSums
    gradient: Array  # [class, term, 1]
    hessian: Array  # [pair of classes, term, term], each pair with the later one first


def fit_logistic(
    table: EncodedTable, terms: Terms, scales: Array, weight: float, progress: Progress
) -> Array:
    """[class, term]: the coefficients of the scaled terms, for each class but the first."""
    logs = log_shares(table.totals.weights.floats(), weight)
    best = np.zeros((len(logs) - 1, len(scales)))
    best[:, 0] = logs[1:] - logs[0]
    if not best[:, 1:].size:
        return best
    if best.size > _MOST_COEFFICIENTS:
        raise InputError(
            f"{len(logs):,} classes and {len(scales)} terms need {best.size:,} coefficients, and "
            f"MARS fits at most {_MOST_COEFFICIENTS:,}. Lower max_terms, join the rare classes, "
            "or use a forest."
        )
    ridge, least, step = max(_RIDGE / weight, _LEAST_RIDGE), np.inf, np.zeros_like(best)
    with progress.stage("Fitting the odds", _MOST_PASSES) as advance:
        for _ in range(_MOST_PASSES):
            tried = best - step
            sums = table.total(_sum_derivatives, terms, scales, tried, weight)
            advance(1)
            loss = sums.loss.floats()[0] + ridge / 2 * dot(tried, tried)
            if not loss <= least:  # also if it is NaN
                step = step / 2
                continue
            best, least = tried, loss
            gradient = sums.gradient[..., 0] / UNIT + ridge * best
            hessian = _whole_hessian(sums.hessian, len(best)) + ridge * np.eye(best.size)
            step = solve(hessian, gradient.reshape(1, -1)).reshape(best.shape)
            if dot(step, gradient) < _CONVERGED:
                break
    return best


def _whole_hessian(sums: Array, n_classes: int) -> Array:
    """Assemble the Hessian from its blocks. Only the lower triangle is complete."""
    n_terms, (later, earlier) = sums.shape[1], np.tril_indices(n_classes)
    blocks = np.zeros((n_classes, n_classes, n_terms, n_terms))
    blocks[later, earlier] = (sums + np.tril(sums, -1).transpose(0, 2, 1)) / UNIT
    return blocks.transpose(0, 2, 1, 3).reshape(n_classes * n_terms, -1)


def _sum_derivatives(
    block: Block, terms: Terms, scales: Array, coefficients: Array, weight: float
) -> _Sums:
    (n_free, n_terms), loss = coefficients.shape, ExactSums.zeros(1)
    gradient = np.zeros((n_free, n_terms, 1), np.int64)
    hessian = np.zeros((n_free * (n_free + 1) // 2, n_terms, n_terms), np.int64)
    for tile in tiles(block, weight):
        padding = 0, -len(tile) % LANES  # with rows that weigh nothing
        weights, targets = np.pad(tile.weights, padding), np.pad(tile.targets, padding)
        basis, raw = np.zeros((n_terms, len(weights))), np.zeros((1 + n_free, len(weights)))
        fill_terms(terms, scales, tile.values, basis)
        add_combinations(coefficients, basis, raw[1:])
        raw -= raw.max(axis=0)
        odds = exponentials(raw)
        total = odds.cumsum(axis=0)[-1]  # a sum in a fixed order
        loss += ExactSums.of(weights * (logarithms(total) - raw[targets, np.arange(len(targets))]))

        probabilities, units = odds[1:] / total, weights * UNIT
        is_class = targets == np.arange(1, 1 + n_free)[:, None]
        _add_products((probabilities - is_class) * units, basis, gradient)
        for later in range(n_free):
            is_same, first = np.arange(later + 1)[:, None] == later, later * (later + 1) // 2
            curvatures = (is_same - probabilities[: later + 1]) * (probabilities[later] * units)
            _add_products(curvatures, basis, hessian[first : first + later + 1])
    return _Sums(loss, gradient, hessian)


@kernel
def _add_products(factors: Array, basis: Array, sums: Array) -> None:
    """Add to `sums[factor, later, earlier]` the row sums of a factor times two terms."""
    for index in range(len(factors)):
        for later in range(len(basis)):
            for earlier in range(min(later + 1, sums.shape[2])):
                own, left, right, total = factors[index], basis[later], basis[earlier], spread(0)
                for row in range(0, len(own), LANES):
                    products = load(own, row) * load(left, row) * load(right, row)
                    total = add_truncated(total, products)
                for lane in range(LANES):
                    sums[at(index), at(later), at(earlier)] += lane_of(total, lane)

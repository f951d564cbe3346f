"""Fit a `Calibration` to the weights of each class by bin of its probability.

Each curve is a logistic regression on a broken line. A penalty on its bends keeps it nearly
straight where events are few, as Platt's (1999) is, and lets it follow many.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, logarithms
from dtrees.kernels.solving import solve
from dtrees.metrics.ranks import Ranks
from dtrees.targets.calibration import Calibration, logistic, stretched

_MARGINS = 1e-6, 1e-3, 1e-2, 5e-2, 0.25
_KNOT_SHARES = np.arange(1, 8) / 8
_BINS_IN_ALL, _FEWEST_BINS = 2**11, 2**9
_USUAL_BEND = 0.25  # as a share of the straight line's slope
_PULL_TO_ONE = 0.25  # the precision of the prior that a slope is 1
_LEAST_SLOPE = 0.01  # so that calibration keeps the order of the rows
_MOST_STEPS, _SETTLED = 50, 1e-6


class _Bins(NamedTuple):
    probabilities: Array
    rows: Array  # weights, on the scale of a count
    events: Array


class _Curve(NamedTuple):
    loss: float
    margin: float
    intercept: float
    slope: float
    knots: Array
    bends: Array


def fit_calibration(by_class: Mapping[int, Ranks], n_rows: int) -> Calibration:
    most_bins, curves = max(_FEWEST_BINS, _BINS_IN_ALL // len(by_class)), []
    for ranks in by_class.values():
        bins = _bins_of(ranks.coarsened(most_bins), n_rows)
        curves.append(min((_curve(bins, one) for one in _MARGINS), key=lambda one: one.loss))
    return Calibration(np.array([*by_class]), *map(np.array, [*zip(*curves, strict=True)][1:]))


def _bins_of(ranks: Ranks, n_rows: int) -> _Bins:
    """As Platt does, it softens each label, so that separable rows give finite odds."""
    others, events = ranks.weights * (n_rows / int(ranks.weights.sum()))
    softened = events * (1 - 1 / (_sum(events) + 2)) + others / (_sum(others) + 2)
    return _Bins(ranks.middles(), others + events, softened)


def _curve(bins: _Bins, margin: float) -> _Curve:
    places, ones = stretched(bins.probabilities, margin), np.ones(len(bins.rows))
    line = _regress(bins, np.array([ones, places]), np.diag([1e-9, _PULL_TO_ONE]), np.arange(2.0))[
        0
    ]
    slope = max(line[1], _LEAST_SLOPE)

    # Half of the knots follow the events, which crowd at the top if they are rare.
    shares = (bins.rows / _sum(bins.rows) + bins.events / _sum(bins.events)).cumsum() / 2
    knots = places[shares.searchsorted(_KNOT_SHARES)]
    lows, highs = np.append(-np.inf, knots)[:, None], np.append(knots, np.inf)[:, None]
    basis = np.vstack([ones, places.clip(lows, highs) - np.append(0, knots)[:, None]])
    bending = np.diff(np.eye(len(basis)), axis=0)[1:]
    stiffness = 1 / np.square(_USUAL_BEND * max(slope, 0.2))
    penalty = (bending.T @ bending) * stiffness + 1e-3 * np.eye(len(basis))
    centre = np.append(line[0], np.full(len(basis) - 1, slope))
    weights, loss = _regress(bins, basis, penalty, centre)
    is_held = np.zeros(len(basis), bool)
    while (is_falling := np.append(False, weights[1:] < _LEAST_SLOPE) & ~is_held).any():
        is_held |= is_falling
        weights, loss = _regress(bins, basis, penalty, centre, is_held)
    return _Curve(loss, margin, weights[0], weights[1], knots, np.diff(weights[1:]))


def _regress(
    bins: _Bins, basis: Array, penalty: Array, centre: Array, is_held: Array | None = None
) -> tuple[Array, float]:
    """Newton's method from `centre`, to which the penalty pulls. Held slopes stay at the least."""

    def assess(weights: Array) -> tuple[Array, Array, float]:
        chances, pull = logistic(_sum(basis.T * weights)), _sum(penalty * (weights - centre))
        losses = bins.events * logarithms(chances)
        losses += (bins.rows - bins.events) * logarithms(1 - chances)
        return chances, pull, float(_sum(pull * (weights - centre)) / 2 - _sum(losses))

    is_free = np.ones(len(basis), bool) if is_held is None else ~is_held
    weights = np.where(is_free, centre, _LEAST_SLOPE)
    chances, pull, loss = assess(weights)
    for _ in range(_MOST_STEPS):
        gradient = _sum(basis * (bins.rows * chances - bins.events)) + pull
        hessian = _sum(basis[:, None] * (basis * (bins.rows * chances * (1 - chances)))) + penalty
        step = np.zeros(len(basis))
        step[is_free] = solve(hessian[is_free][:, is_free], gradient[None, is_free])[0]
        while (tried := assess(weights - step))[2] > loss and np.abs(step).max() > _SETTLED:
            step /= 2
        weights, fall, (chances, pull, loss) = weights - step, loss - tried[2], tried
        if fall < _SETTLED:
            break
    return weights, loss


def _sum(terms: Array) -> Array:
    """Along the last axis, in one order on every processor."""
    return terms.cumsum(axis=-1)[..., -1]

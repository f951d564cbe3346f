"""The log loss of three or more classes, with a raw score for each."""

import numpy as np

from dtrees.kernels import Array, plain_helper
from dtrees.kernels.portable_math import LN_2, exp_of_lanes, exponentials, log2, logarithms
from dtrees.kernels.vectors import Vector, load, spread, store, where
from dtrees.targets.losses.derivatives import Scored, compile_loss
from dtrees.targets.losses.loss import Loss, Quantiles, TargetSums

_RAREST_SHARE = 1e-15


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    """Also renews the normalisers."""
    highest = of_truth = load(rows.raw, row)
    for output in range(1, len(rows.raw)):
        raw = load(rows.raw[output], row)
        highest = where(raw > highest, raw, highest)
        of_truth = where(targets == output, raw, of_truth)
    total = spread(0.0)
    for output in range(len(rows.raw)):
        total += exp_of_lanes(load(rows.raw[output], row) - highest)
    normalisers = highest + log2(total) * LN_2
    store(rows.normalisers, row, normalisers)
    return normalisers - of_truth, total


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    chances = exp_of_lanes(load(rows.raw[output], row) - load(rows.normalisers, row))
    # Twice the diagonal bounds the whole Hessian, as all classes step at once.
    return where(targets == output, spread(1.0), 0.0) - chances, 2.0 * chances * (1.0 - chances)


class Softmax(Loss):
    name, kernels = "log_loss", compile_loss(_loss, _derivatives)
    task, link = "classification", "softmax"

    @property
    def n_scores(self) -> int:
        return self.target.n_outputs

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        return logarithms(np.maximum(sums.by_output.floats() / sums.weight, _RAREST_SHARE))

    def outputs(self, raw: Array) -> Array:
        odds = exponentials(raw - raw.max(axis=1, keepdims=True))
        return odds / odds.cumsum(axis=1)[:, -1:]  # a sum in a fixed order

    def choose(self, raw: Array) -> Array:
        return raw.argmax(axis=1)

"""The log loss of three or more classes, with a raw score for each."""

from typing import ClassVar, Self

import numpy as np

from dtrees.kernels import Array, plain_helper
from dtrees.kernels.portable_math import LN_2, exp_of_lanes, exponentials, log2, logarithms
from dtrees.kernels.vectors import Vector, load, spread, store, where
from dtrees.metrics.report import Metric
from dtrees.targets.losses.derivatives import Scored, compile_loss
from dtrees.targets.losses.loss import Loss, Quantiles, TargetSums
from dtrees.targets.target import Target

_RAREST_SHARE = 1e-15


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    """The rows' losses. Also stores their normalisers, for `_derivatives`."""
    highest = true_score = load(rows.raw, row)
    for output in range(1, len(rows.raw)):
        raw = load(rows.raw[output], row)
        highest = where(raw > highest, raw, highest)
        true_score = where(targets == output, raw, true_score)
    total = spread(0.0)
    for output in range(len(rows.raw)):
        total += exp_of_lanes(load(rows.raw[output], row) - highest)
    normalisers = highest + log2(total) * LN_2
    store(rows.normalisers, row, normalisers)
    return normalisers - true_score, total


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    chances = exp_of_lanes(load(rows.raw[output], row) - load(rows.normalisers, row))
    hessians = rows.parameter * chances * (1.0 - chances)
    return where(targets == output, spread(1.0), 0.0) - chances, hessians


def log_shares(weights: Array, whole: float) -> Array:
    return logarithms(np.maximum(weights / whole, _RAREST_SHARE))


class Softmax(Loss):
    name, kernels = "log_loss", compile_loss(_loss, _derivatives)
    metrics: ClassVar = {"loss": Metric("log loss", -1)}
    equal_metric = "log_loss"
    task, link = "classification", "softmax"

    @classmethod
    def of(cls, target: Target, parameter: float | None) -> Self:
        """With K > 2 classes, the hessian has Friedman's (2001) factor of K / (K - 1)."""
        n_classes = target.n_outputs
        return cls(target, n_classes / (n_classes - 1) if n_classes > 2 else None)

    @property
    def n_scores(self) -> int:
        return self.target.n_outputs

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        return log_shares(sums.by_output.floats(), sums.weight)

    def bounds(self, weight: float, losses: list[float]) -> tuple[float, float]:
        return weight, weight * max(1, (self.parameter or 1) / 4)

    def outputs(self, raw: Array) -> Array:
        odds = exponentials(raw - raw.max(axis=1, keepdims=True))
        return odds / odds.cumsum(axis=1)[:, -1:]  # a sum in a fixed order

    def choose(self, raw: Array) -> Array:
        return raw.argmax(axis=1)

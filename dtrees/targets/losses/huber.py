"""Huber's loss: half the squared error up to `delta`, and linear beyond it."""

import math
from typing import ClassVar, cast

import numpy as np

from dtrees.kernels import Array, plain_helper
from dtrees.kernels.vectors import Vector, load, spread, where
from dtrees.metrics.report import Metric
from dtrees.targets.losses.derivatives import TRAINING, Scored, compile_loss
from dtrees.targets.losses.loss import Loss, Quantiles, TargetSums


@plain_helper
def _clipped(errors: Vector, delta: float) -> Vector:
    return where(errors > delta, delta, where(errors > -delta, errors, -delta))


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    errors = targets - load(rows.raw, row)
    clipped = _clipped(errors, rows.parameter)
    return clipped * (errors - 0.5 * clipped), errors


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    return _clipped(targets - load(rows.raw, row), rows.parameter), spread(1.0)


class Huber(Loss):
    name, kernels, parameter_name = "huber", compile_loss(_loss, _derivatives), "delta"
    asks_for_quantiles = True
    metrics: ClassVar = {"loss": Metric("Huber loss", -1)}

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        return self.leaf_steps(np.array([sums.ratio]), quantiles)

    def bounds(self, weight: float, losses: list[float]) -> tuple[float, float]:
        return math.sqrt(2 * losses[TRAINING] + 1e-290) * math.sqrt(weight), weight

    def leaf_steps(self, newton: Array, quantiles: Quantiles) -> Array:
        """Newton's step, clipped to within `delta` of the median, where the best step lies.

        Newton's step alone is at most `delta`, so it would crawl on a target of larger scale.
        """
        medians, delta = quantiles(0.5), cast(float, self.parameter)
        return newton.clip(medians - delta, medians + delta)

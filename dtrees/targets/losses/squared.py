"""Half the squared error."""

import math
from typing import ClassVar

from dtrees.kernels import plain_helper
from dtrees.kernels.vectors import Vector, load, spread
from dtrees.metrics.report import Metric
from dtrees.targets.losses.derivatives import TRAINING, Scored, compile_loss
from dtrees.targets.losses.loss import Loss

_UNDERFLOW = 1e-300


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    errors = targets - load(rows.raw, row)
    return 0.5 * errors * errors, errors


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    return targets - load(rows.raw, row), spread(1.0)


class Squared(Loss):
    name, kernels, report_factor = "squared_error", compile_loss(_loss, _derivatives), 2
    metrics: ClassVar = {"loss": Metric("mean squared error", -1)}

    def bounds(self, weight: float, losses: list[float]) -> tuple[float, float]:
        squares = 2 * losses[TRAINING] + _UNDERFLOW * max(weight, 1e10)
        return math.sqrt(squares) * math.sqrt(weight), weight  # by Cauchy and Schwarz

"""The loss of a quantile. Trees split with unit hessians, and a leaf takes its exact quantile."""

from typing import ClassVar

from dtrees.kernels import Array, plain_helper
from dtrees.kernels.vectors import Vector, load, spread, where
from dtrees.metrics.error_sums import ErrorSums
from dtrees.metrics.report import Metric, Report
from dtrees.targets.losses.derivatives import Scored, compile_loss
from dtrees.targets.losses.loss import Loss, Quantiles, TargetSums

_MEDIAN = 0.5


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    errors, level = targets - load(rows.raw, row), rows.parameter or _MEDIAN
    return errors * where(errors > 0.0, spread(level), level - 1), errors


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    raw, level = load(rows.raw, row), rows.parameter or _MEDIAN
    below = where(raw > targets, spread(level - 1), 0.0)
    return where(targets > raw, level, below), spread(1.0)


class Absolute(Loss):
    """The absolute error, which is twice the pinball loss of the median."""

    name, kernels, factor = "absolute_error", compile_loss(_loss, _derivatives), 2
    asks_for_quantiles = True
    equal_metric = "mae"
    metrics: ClassVar = {"loss": Metric("mean absolute error", -1)}

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        return quantiles(self.parameter or _MEDIAN)

    def leaf_steps(self, newton: Array, quantiles: Quantiles) -> Array:
        return quantiles(self.parameter or _MEDIAN)


class Pinball(Absolute):
    name, parameter_name, factor = "quantile", "quantile", 1
    needs_parameter = True
    metrics: ClassVar = dict.fromkeys(["pinball_loss", "loss"], Metric("pinball loss", -1))

    def _report(self, sums: ErrorSums) -> Report:
        loss = sums.pinball_loss(self.parameter or _MEDIAN)
        return sums.metrics() | dict.fromkeys(self.metrics, loss)

"""The interface of a boosting loss. The defaults suit one raw score that is the prediction."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.kernels.exact import blank_coarse_sums, coarse_total
from dtrees.kernels.vectors import LANES
from dtrees.metrics.report import Metric, Report, Scores
from dtrees.runtime.adding import Additive, Each
from dtrees.targets.losses.derivatives import EXTENT, STRIP_ROWS, TRAINING, LossKernels, Scored
from dtrees.targets.target import Target

Quantiles = Callable[[float], Array]  # gives that quantile of the residuals in each leaf


@dataclass(frozen=True)
class TargetSums(Additive):
    by_output: ExactSums  # the weights of the training rows
    validation: ExactSums  # the weight of the validation rows
    terms: ExactSums  # of `Loss.terms`, weighted
    n_refused: int  # targets outside the loss's domain

    @property
    def weight(self) -> float:
        return math.fsum(self.by_output.floats())

    @property
    def ratio(self) -> float:
        """The ratio of the sums of `Loss.terms`. Without offsets, that is the mean target."""
        numerator, denominator = self.terms.floats().tolist()
        return numerator / denominator


@dataclass(frozen=True)
class Loss:
    target: Target
    parameter: float | None = None

    name: ClassVar[str]
    kernels: ClassVar[LossKernels]
    parameter_name: ClassVar[str] = ""  # among those of the estimator
    needs_parameter: ClassVar[bool] = False  # if the parameter has no default
    task: ClassVar[str] = "regression"
    link: ClassVar[str] = "identity"
    has_extent: ClassVar[bool] = False  # whether the kernel sums a bound on the derivatives
    has_value: ClassVar[bool] = True  # False if only its derivatives are known
    asks_for_quantiles: ClassVar[bool] = False  # in `leaf_steps`
    equal_metric: ClassVar[str] = ""  # that of the target which equals this loss, if any does
    factor: ClassVar[int] = 1  # from the kernel's loss to that of the curves
    report_factor: ClassVar[int] = 1  # and to that of a report
    metrics: ClassVar[dict[str, Metric]] = {"loss": Metric("loss", -1)}  # that it adds to a report

    @classmethod
    def of(cls, target: Target, parameter: float | None) -> Self:
        return cls(target, None if parameter is None else float(parameter))

    @classmethod
    def suits(cls, target: Target) -> bool:
        return target.task == cls.task

    @property
    def n_scores(self) -> int:
        """The number of raw scores for each row, and so of trees in each round."""
        return 1

    def count_refused(self, targets: Array) -> int:
        return 0

    def check(self, sums: TargetSums) -> None:
        """Raise if some targets are outside the loss's domain."""

    def terms(self, targets: Array, offsets: Array) -> tuple[Array, Array]:
        """Each row's numerator and denominator. The baseline follows from the ratio of their sums.

        A single offset stands for all rows.
        """
        return targets - offsets, np.ones(len(targets))

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        """The initial raw scores."""
        return np.array([sums.ratio])

    def bounds(self, weight: float, losses: list[float]) -> tuple[float, float]:
        """Upper bounds on the summed residuals and hessians, from the summed losses by role."""
        bound = losses[EXTENT] if self.has_extent else weight
        return bound, bound

    def leaf_steps(self, newton: Array, quantiles: Quantiles) -> Array:
        """Each leaf's value, given its Newton step."""
        return newton

    def outputs(self, raw: Array) -> Array:
        """The inverse link: predictions or probabilities from raw scores."""
        return raw.copy()

    def raw_scores(self, outputs: Array) -> Array:
        """The link: raw scores from outputs."""
        return outputs

    def choose(self, raw: Array) -> Array:
        """Each row's encoded prediction."""
        return self.outputs(raw)[:, 0]

    def rows(self, targets: Array, weights: Array, roles: Array) -> Scored:
        """These rows with raw scores of 0."""
        padded = len(targets) + -len(targets) % LANES
        raw, normalisers = np.zeros((self.n_scores, padded)), np.zeros(padded * (self.n_scores > 1))
        parameter = float(self.parameter or 0)
        return Scored(targets, weights, roles, raw, normalisers, parameter, self.has_extent)

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        """The sums behind the target's metrics and this loss's own."""
        if self.equal_metric:
            return WithMetrics(self.target.scores(outputs, targets, weights), self._report)
        weights = np.ones(len(targets)) if weights is None else weights
        rows = self.rows(targets, weights, np.full(len(targets), TRAINING, np.uint8))
        rows.raw[:, : len(targets)] = self.raw_scores(outputs).T
        losses = blank_coarse_sums(EXTENT + 1)
        self.kernels.add_losses(rows, np.zeros((2, STRIP_ROWS)), losses)
        counts = ExactSums.of(weights, np.array([self.count_refused(targets[weights > 0])]))
        plain = self.target.scores(outputs, targets, weights)
        return WithMetrics(Each([plain, losses[TRAINING], counts]), self._metrics)

    def _report(self, sums: Any) -> Report:
        report = sums.metrics()
        return report | {"loss": report[self.equal_metric]}

    def _metrics(self, sums: Each) -> Report:
        plain, losses, counts = sums.items
        weight, n_refused = counts.floats().tolist()
        loss = self.report_factor * coarse_total(losses) / weight if weight else math.nan
        is_defined = math.isfinite(loss) and not n_refused
        return plain.metrics() | {"loss": loss if is_defined else None}


@dataclass(frozen=True)
class WithMetrics:
    """Sums that can be added, with the function that turns them into metrics."""

    sums: Any
    report: Callable[[Any], Report]

    def __add__(self, other: "WithMetrics") -> "WithMetrics":
        return WithMetrics(self.sums + other.sums, self.report)

    def metrics(self) -> Report:
        return self.report(self.sums)

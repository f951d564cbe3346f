"""What boosting asks of a loss. The defaults suit one raw score, which is the prediction."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.runtime.adding import Additive
from dtrees.targets.losses.derivatives import LossKernels
from dtrees.targets.target import Figure, Report, Target

Quantiles = Callable[[float], Array]  # gives that quantile of the residuals in each leaf


@dataclass(frozen=True)
class TargetSums(Additive):
    by_output: ExactSums  # the weights of the training rows
    sums: ExactSums  # the weight of the validation rows, and the weighted training targets
    n_refused: int  # targets

    @property
    def weight(self) -> float:
        return math.fsum(self.by_output.floats())

    @property
    def mean(self) -> float:
        return self.sums.floats()[1] / self.weight


@dataclass(frozen=True)
class Loss:
    target: Target
    parameter: float | None = None

    name: ClassVar[str]
    kernels: ClassVar[LossKernels]
    parameter_name: ClassVar[str] = ""  # among those of the estimator
    task: ClassVar[str] = "regression"
    link: ClassVar[str] = "identity"
    has_extent: ClassVar[bool] = False
    factor: ClassVar[int] = 1  # from the kernel's loss to the one that users see
    figures: ClassVar[dict[str, Figure]] = {}  # that it adds to a report

    @classmethod
    def suits(cls, target: Target) -> bool:
        return target.task == cls.task

    @property
    def n_scores(self) -> int:
        """The raw scores of a row, and so the trees of a round."""
        return 1

    def count_refused(self, targets: Array) -> int:
        return 0

    def check(self, sums: TargetSums) -> None:
        """Refuse targets that it does not allow."""

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        return np.array([sums.mean])

    def bounds(self, weight: float, losses: list[float]) -> tuple[float, float]:
        """On the sums of the residuals and of the hessians, from those of the losses by role."""
        return weight, weight

    def leaf_steps(self, newton: Array, quantiles: Quantiles) -> Array:
        return newton

    def outputs(self, raw: Array) -> Array:
        return raw.copy()

    def choose(self, raw: Array) -> Array:
        """Each row's encoded prediction."""
        return self.outputs(raw)[:, 0]

    def report(self, scores: Any) -> Report:
        return {}

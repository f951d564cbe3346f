"""What the deviances with a log link share: those of Tweedie's family, from Poisson to gamma."""

from typing import ClassVar

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.kernels.portable_math import exponentials, logarithms
from dtrees.metrics.report import Metric
from dtrees.targets.losses.loss import Loss, Quantiles, TargetSums

_LEAST_SIDE = 1e-3


class LogLink(Loss):
    link, has_extent, report_factor = "log", True, 2
    allowed: ClassVar[str] = "targets of at least 0, and some above it"
    refused: ClassVar[str] = "negative"
    metrics: ClassVar = {"loss": Metric("mean deviance", -1)}

    @property
    def power(self) -> float:
        """The power of the mean with which the variance grows."""
        raise NotImplementedError

    def count_refused(self, targets: Array) -> int:
        return int(np.count_nonzero(targets < 0))

    def check(self, sums: TargetSums) -> None:
        if sums.n_refused or sums.ratio <= 0:
            found = f"{sums.n_refused:,} are {self.refused}" if sums.n_refused else "all are zero"
            raise InputError(
                f"loss={self.name!r} needs {self.allowed}, but {found}. "
                "Drop those rows, or choose another loss."
            )

    def terms(self, targets: Array, offsets: Array) -> tuple[Array, Array]:
        above, below = (exponentials((one - self.power) * offsets) for one in (1, 2))
        return targets * above, below

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        return logarithms(np.array([sums.ratio]))

    def leaf_steps(self, newton: Array, quantiles: Quantiles) -> Array:
        """The exact step where Newton's would overshoot it, and otherwise Newton's."""
        # Rounding dominates a side that nears 0, so the step is bounded there.
        sides = 1 + (2 - self.power) * newton, 1 - (self.power - 1) * newton
        exact = logarithms(np.maximum(sides[0], _LEAST_SIDE) / np.maximum(sides[1], _LEAST_SIDE))
        return np.where(np.abs(exact) < np.abs(newton), exact, newton)

    def outputs(self, raw: Array) -> Array:
        return exponentials(raw)

    def raw_scores(self, outputs: Array) -> Array:
        return logarithms(outputs[:, 0])[:, None]

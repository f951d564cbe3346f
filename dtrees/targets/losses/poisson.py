"""Half the Poisson deviance, for counts."""

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, plain_helper
from dtrees.kernels.portable_math import LN_2, exp_of_lanes, exponentials, log2, logarithms
from dtrees.kernels.vectors import Vector, load, where
from dtrees.targets.losses.derivatives import EXTENT, Scored, compile_loss, positive_part
from dtrees.targets.losses.loss import Loss, Quantiles, TargetSums


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    raw = load(rows.raw, row)
    means, logs = exp_of_lanes(raw), log2(where(targets > 0.0, targets, 1.0)) * LN_2
    return positive_part(targets * (logs - raw) + (means - targets)), means + targets


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    means = exp_of_lanes(load(rows.raw, row))
    return targets - means, means


class Poisson(Loss):
    name, kernels, link, has_extent = "poisson", compile_loss(_loss, _derivatives), "log", True

    def count_refused(self, targets: Array) -> int:
        return int(np.count_nonzero(targets < 0))

    def check(self, sums: TargetSums) -> None:
        if sums.n_refused or sums.mean <= 0:
            found = f"{sums.n_refused:,} are negative" if sums.n_refused else "all are zero"
            raise InputError(
                f"loss='poisson' needs targets of at least 0, and some above it, but {found}. "
                "Drop those rows, or choose another loss."
            )

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        return logarithms(np.array([sums.mean]))

    def bounds(self, weight: float, losses: list[float]) -> tuple[float, float]:
        return losses[EXTENT], losses[EXTENT]

    def leaf_steps(self, newton: Array, quantiles: Quantiles) -> Array:
        """The exact step, where Newton's overshoots."""
        return np.where(newton > 0, logarithms(1 + np.abs(newton)), newton)

    def outputs(self, raw: Array) -> Array:
        return exponentials(raw)

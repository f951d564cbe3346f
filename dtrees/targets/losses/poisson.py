"""Half the Poisson deviance, for counts."""

import numpy as np

from dtrees.kernels import Array, plain_helper
from dtrees.kernels.portable_math import LN_2, exp_of_lanes, log2, logarithms
from dtrees.kernels.vectors import Vector, load, where
from dtrees.targets.losses.derivatives import Scored, compile_loss, positive_part
from dtrees.targets.losses.log_link import LogLink
from dtrees.targets.losses.loss import Quantiles


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    raw = load(rows.raw, row)
    means, logs = exp_of_lanes(raw), log2(where(targets > 0.0, targets, 1.0)) * LN_2
    return positive_part(targets * (logs - raw) + (means - targets)), means + targets


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    means = exp_of_lanes(load(rows.raw, row))
    return targets - means, means


class Poisson(LogLink):
    name, kernels, power = "poisson", compile_loss(_loss, _derivatives), 1.0

    def leaf_steps(self, newton: Array, quantiles: Quantiles) -> Array:
        """The exact step upwards, where Newton's would overshoot, and Newton's downwards."""
        return np.where(newton > 0, logarithms(1 + np.abs(newton)), newton)

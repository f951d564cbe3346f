"""Half the gamma deviance, for positive amounts whose spread grows with their mean."""

import numpy as np

from dtrees.kernels import Array, plain_helper
from dtrees.kernels.portable_math import LN_2, exp_of_lanes, log2
from dtrees.kernels.vectors import Vector, load, where
from dtrees.targets.losses.derivatives import Scored, compile_loss, positive_part
from dtrees.targets.losses.log_link import LogLink


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    raw = load(rows.raw, row)
    ratios, logs = targets * exp_of_lanes(0.0 - raw), log2(where(targets > 0.0, targets, 1.0))
    return positive_part((raw - logs * LN_2) + (ratios - 1.0)), ratios + 1.0


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    ratios = targets * exp_of_lanes(0.0 - load(rows.raw, row))
    return ratios - 1.0, ratios


class Gamma(LogLink):
    name, kernels, power = "gamma", compile_loss(_loss, _derivatives), 2.0
    allowed, refused = "targets above 0", "0 or less"

    def count_refused(self, targets: Array) -> int:
        return int(np.count_nonzero(targets <= 0))

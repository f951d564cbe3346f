"""Half the Tweedie deviance, for amounts that are often exactly 0, such as a year's claims."""

from typing import cast

from dtrees.kernels import plain_helper
from dtrees.kernels.portable_math import LN_2, exp_of_lanes, log2
from dtrees.kernels.vectors import Vector, load, where
from dtrees.targets.losses.derivatives import Scored, compile_loss, positive_part
from dtrees.targets.losses.log_link import LogLink


@plain_helper
def _pulls(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    """The two terms of the residual, which pull the raw score up and down."""
    raw, power = load(rows.raw, row), rows.parameter
    return targets * exp_of_lanes((1 - power) * raw), exp_of_lanes((2 - power) * raw)


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    (up, down), power = _pulls(rows, row, targets), rows.parameter
    logs = log2(where(targets > 0.0, targets, 1.0)) * LN_2
    at_best = where(targets > 0.0, exp_of_lanes((2 - power) * logs), 0.0)
    return positive_part((up - at_best) / (power - 1) + (down - at_best) / (2 - power)), up + down


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    (up, down), power = _pulls(rows, row, targets), rows.parameter
    return up - down, (power - 1) * up + (2 - power) * down


class Tweedie(LogLink):
    name, kernels, parameter_name = "tweedie", compile_loss(_loss, _derivatives), "power"

    @property
    def power(self) -> float:
        return cast(float, self.parameter)

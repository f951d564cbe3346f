"""A regressor's metrics, from exact sums that are the same for any partitioning."""

import math
import sys
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums
from dtrees.metrics.report import Report
from dtrees.runtime.adding import Additive

_LEAST_TO_SQUARE = 1e-140
_TINY, _RAISE = 2.0**-400, 2**600
_ROUNDING = Fraction(1, 2**50)  # the share of a sum of squares that rounding may leave


@dataclass(frozen=True)
class ErrorSums:
    sums: ExactSums  # of the weights, absolute errors, targets and errors
    squares: ExactSums  # of the errors, and of the targets: each in the two parts of `_squares`
    training_mean: Fraction | None  # minus the centre, like the targets in these sums

    @staticmethod
    def of(
        outputs: Array, targets: Array, weights: Array, centre: float, constant: Array | None
    ) -> "ErrorSums":
        errors, deviations = outputs[:, 0] - targets, targets - centre
        terms = (weights * term for term in (np.abs(errors), deviations, errors))
        squares = *_squares(errors, weights), *_squares(deviations, weights)
        mean = None if constant is None else Fraction(constant[0]) - Fraction(centre)
        return ErrorSums(ExactSums.of(weights, *terms), ExactSums.of(*squares), mean)

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        return replace(self, sums=self.sums + other.sums, squares=self.squares + other.squares)

    def metrics(self) -> Report:
        """Targets that do not vary, such as a single one, define no R²."""
        weight, absolute, target_sum, _ = self.sums.fractions()
        parts = self.squares.fractions()
        squared, squares = (parts[at] + parts[at + 1] / _RAISE**2 for at in (0, 2))
        report = dict.fromkeys(("score", "baseline", "rmse", "mae"))
        if not weight:
            return report
        spread = squares - target_sum * target_sum / weight
        if spread > squares * _ROUNDING:
            report["score"] = _as_float(1 - squared / spread)
            if self.training_mean is not None:
                excess = weight * (target_sum / weight - self.training_mean) ** 2 / spread
                report["baseline"] = _as_float(-excess) if excess > _ROUNDING else 0.0
        return report | {"rmse": _root(squared / weight), "mae": float(absolute / weight)}

    def pinball_loss(self, quantile: float) -> float | None:
        weight, absolute, _, signed = self.sums.fractions()
        if not weight:
            return None
        return float((absolute / 2 - (Fraction(quantile) - Fraction(1, 2)) * signed) / weight)


@dataclass(frozen=True)
class RSquared(Additive):
    """As scikit-learn's `score`: NaN for one row, and 1 or 0 for targets that do not vary."""

    errors: ErrorSums
    n_rows: int

    def metrics(self) -> Report:
        report = self.errors.metrics()
        if report["score"] is None and report["rmse"] is not None:
            return {"score": float(not report["rmse"]) if self.n_rows > 1 else math.nan}
        return {"score": report["score"]}


def _as_float(r_squared: Fraction) -> float:
    return float(max(r_squared, Fraction(-sys.float_info.max)))


def _squares(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted squares of ordinary values, and of tiny ones, scaled up lest they vanish."""
    squares, is_tiny = weights * (values * values), np.abs(values) < _TINY
    squares[is_tiny] = 0
    return squares, weights[is_tiny] * np.square(values[is_tiny] * float(_RAISE))


def _root(square: Fraction) -> float:
    return math.sqrt(square * _RAISE**2) / _RAISE if square < _TINY**2 else math.sqrt(square)


def check_squares(spread: float, purpose: str) -> None:
    """Refuse targets that lie too close together for a result in their squared unit."""
    if 0 < spread < _LEAST_TO_SQUARE:
        raise InputError(
            f"The target varies by about {spread:.0e}, and {purpose} needs the square of that, "
            "which is too small for a float. Multiply it by a constant."
        )

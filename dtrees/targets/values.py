"""A number for a target. A leaf holds the mean."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums
from dtrees.messages import Wording, quantity
from dtrees.metrics.report import Metric, Report, Scores
from dtrees.runtime.adding import Additive
from dtrees.table.columns import Kind
from dtrees.table.parts import Part
from dtrees.table.roles import TARGET, finite_numbers
from dtrees.targets.target import Target
from dtrees.tree import Block
from dtrees.tree.split.criteria import SQUARED_ERROR

_LEAST_TO_SQUARE = 1e-140
_TINY, _RAISE = 2.0**-400, 2**600
_ROUNDING = Fraction(1, 2**50)  # the share of a sum of squares that rounding may leave
_FOR_CLASSES = " For classes, use " + Wording("a classifier.", "--task classification.")


@dataclass(frozen=True)
class ErrorSums:
    sums: ExactSums  # of the weights, absolute errors, targets and errors
    squares: ExactSums  # of the errors, and of the targets: each as the plain and the raised ones
    training_mean: Fraction | None  # like the targets here, it counts from their centre

    @staticmethod
    def of(target: Target, outputs: Array, targets: Array, weights: Array) -> "ErrorSums":
        errors, deviations = outputs[:, 0] - targets, targets - target.centre
        terms = (weights * term for term in (np.abs(errors), deviations, errors))
        squares = *_squares(errors, weights), *_squares(deviations, weights)
        constant, centre = target.constant, Fraction(target.centre)
        mean = None if constant is None else Fraction(constant[0]) - centre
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
class _RSquared(Additive):
    """As scikit-learn's `score`: NaN of one row, and 1 or 0 of targets that do not vary."""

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
    """Those of tiny values would vanish, so they are raised first, and summed apart."""
    squares, is_tiny = weights * (values * values), np.abs(values) < _TINY
    squares[is_tiny] = 0
    return squares, weights[is_tiny] * np.square(values[is_tiny] * float(_RAISE))


def _root(square: Fraction) -> float:
    return math.sqrt(square * _RAISE**2) / _RAISE if square < _TINY**2 else math.sqrt(square)


class Values(Target):
    name, task, output_name, chart = "values", "regression", "prediction", "residuals"
    code_type, error, column_kind = np.float64, SQUARED_ERROR, Kind.NUMBER
    criteria: ClassVar = {"squared_error": SQUARED_ERROR}
    metrics: ClassVar = {
        "score": Metric("R\N{SUPERSCRIPT TWO}", 1),
        "baseline": Metric("R\N{SUPERSCRIPT TWO} of the fit's mean"),
        "rmse": Metric("root mean squared error", -1),
        "mae": Metric("mean absolute error", -1),
    }
    n_outputs, n_sums, n_pure = 1, 2, 0

    def __init__(self, centre: float = 0.0) -> None:
        self.centre, self.labels, self.columns = centre, np.empty(0), ["prediction"]
        self.label_type = None

    @staticmethod
    def survey(chunk: Part, sampled: Array) -> list[Array]:
        return [read_numbers(chunk)[sampled]]

    @classmethod
    def of(cls, findings: list[Array]) -> Self:
        return cls(float(np.quantile(np.concatenate(findings), 0.5, method="lower")))

    def of_sample(self, targets: Array) -> Self:
        return self.of([targets])

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        return read_numbers(chunk), []

    def weights_by_output(self, targets: Array, weights: Array) -> tuple[ExactSums, Array]:
        return ExactSums.of(weights), weights.max(initial=0, keepdims=True)

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        signed = np.where(weights > 0, targets - self.zero, 0)
        return ExactSums.of(np.abs(signed), weights * np.abs(signed), weights * signed)

    def with_constant(
        self, weights: ExactSums, deviations: ExactSums, total: Callable[..., Any]
    ) -> Self:
        mean = Fraction(self.zero) + deviations.fractions()[2] / weights.fractions()[0]
        return self.replaced(constant=np.array([float(mean)]))

    def check_squares(self, reach: float, purpose: str) -> None:
        if 0 < reach < _LEAST_TO_SQUARE:
            raise InputError(
                f"The target varies by about {reach:.0e}, and {purpose} needs the square of that, "
                "which is too small for a float. Multiply it by a constant."
            )

    def impurity(self, criterion: int, weights: Array, total: Callable[..., Any]) -> float:
        weight, target_sum, squares = total(self._moments).fractions()
        return float(squares / weight - (target_sum / weight) ** 2)

    def _moments(self, block: Block) -> ExactSums:
        deviations, weights = block.targets - self.centre, block.all_weights()
        return ExactSums.of(weights, deviations * weights, deviations * weights * deviations)

    def choose(self, outputs: Array) -> Array:
        return outputs[:, 0]

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        return outputs[:, 0]

    def by_output(self, values: Array) -> Array:
        return values[..., 0]

    def for_each_output(self, names: list[str]) -> list[str]:
        return names

    def in_words(self, outputs: Array) -> tuple[str, str]:
        return quantity(outputs[0]), ""

    def impurities(
        self, criterion: str, outputs: Array, variances: Callable[[], Array]
    ) -> tuple[str, Array]:
        return "variance", variances()

    def errors(self, chosen: Array, targets: Array) -> Array:
        return np.square(chosen - targets)

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> ErrorSums:
        weights = np.ones(len(targets)) if weights is None else weights
        return ErrorSums.of(self, outputs, targets, weights)

    def weighted_score(self, outputs: Array, block: Block) -> Scores:
        errors = ErrorSums.of(self, outputs, block.targets, block.all_weights())
        return _RSquared(errors, len(block))


def read_numbers(chunk: Part) -> Array:
    return finite_numbers(chunk.target, chunk, TARGET, _FOR_CLASSES)

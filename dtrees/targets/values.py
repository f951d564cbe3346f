"""A number for a target. A leaf holds the mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np

from dtrees.errors import Wording, quantity
from dtrees.kernels import Array, ExactSums
from dtrees.runtime.adding import Additive
from dtrees.table.columns import Kind
from dtrees.table.parts import Part
from dtrees.table.roles import finite_numbers
from dtrees.targets.target import Figure, Report, Target
from dtrees.tree import Block
from dtrees.tree.split.criteria import SQUARED_ERROR

_FOR_CLASSES = " For classes, use " + Wording("a classifier.", "--task classification.")


@dataclass(frozen=True)
class ErrorSums(Additive):
    """A regression's sums: weights, squared and absolute errors, targets, squares, errors."""

    sums: ExactSums

    @staticmethod
    def of(outputs: Array, targets: Array, centre: float, weights: Array) -> "ErrorSums":
        errors, deviations = outputs[:, 0] - targets, targets - centre
        terms = (errors * errors, np.abs(errors), deviations, deviations * deviations, errors)
        return ErrorSums(ExactSums.of(weights, *(weights * term for term in terms)))

    def figures(self) -> Report:
        weight, squared, absolute, target_sum, squares, _ = self.sums.fractions()
        if not weight:
            return dict.fromkeys(("score", "baseline", "rmse", "mae"))
        spread = squares - target_sum * target_sum / weight
        is_constant = spread <= squares / 2**50  # what is left is the rounding of the squares
        return {
            "score": float(not squared) if is_constant else float(1 - squared / spread),
            "baseline": float(is_constant),
            "rmse": math.sqrt(squared / weight),
            "mae": float(absolute / weight),
        }

    def pinball_loss(self, quantile: float) -> float:
        weight, _, absolute, _, _, signed = self.sums.fractions()
        return float((absolute / 2 - (Fraction(quantile) - Fraction(1, 2)) * signed) / weight)


class Values(Target):
    name, task, output_name, chart = "values", "regression", "prediction", "residuals"
    code_type, error, column_kind = np.float64, SQUARED_ERROR, Kind.NUMBER
    criteria: ClassVar = {"squared_error": SQUARED_ERROR}
    figures: ClassVar = {
        "score": Figure("R\N{SUPERSCRIPT TWO}", 1),
        "baseline": Figure("R\N{SUPERSCRIPT TWO} of the mean"),
        "rmse": Figure("root mean squared error", -1),
        "mae": Figure("mean absolute error", -1),
    }
    n_outputs, n_sums, n_pure = 1, 2, 0

    def __init__(self, centre: float = 0.0) -> None:
        self.centre, self.labels, self.columns = centre, np.empty(0), ["prediction"]

    @staticmethod
    def survey(chunk: Part, sampled: Array) -> list[Array]:
        return [read_numbers(chunk)[sampled]]

    @classmethod
    def of(cls, findings: list[Array]) -> Self:
        return cls(float(np.quantile(np.concatenate(findings), 0.5, method="lower")))

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        return read_numbers(chunk), []

    def weights_by_output(self, targets: Array, weights: Array) -> tuple[ExactSums, Array]:
        return ExactSums.of(weights), weights.max(initial=0, keepdims=True)

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        signed = np.where(weights > 0, targets - self.zero, 0)
        return ExactSums.of(np.abs(signed), weights * np.abs(signed), weights * signed)

    def impurity(self, criterion: int, weights: Array, total: Callable[..., Any]) -> float:
        weight, target_sum, squares = total(self._moments).fractions()
        return float(squares / weight - (target_sum / weight) ** 2)

    def _moments(self, block: Block) -> ExactSums:
        deviations, weights = block.targets - self.centre, block.all_weights()
        return ExactSums.of(weights, deviations * weights, deviations * weights * deviations)

    def choose(self, outputs: Array) -> Array:
        return outputs[:, 0]

    def decide(self, outputs: Array, may_have_gaps: bool = False) -> Array:
        return outputs[:, 0]

    def by_output(self, values: Array) -> Array:
        return values[..., 0]

    def for_each_output(self, names: list[str]) -> list[str]:
        return names

    def in_words(self, outputs: Array) -> tuple[str, str]:
        return quantity(outputs[0]), ""

    def errors(self, chosen: Array, targets: Array) -> Array:
        return np.square(chosen - targets)

    def largest_error(self, targets: Array) -> float:
        reach = float(np.abs(targets - self.centre).max(initial=0))
        return max(4 * reach * reach, 1e-250)

    def scores(self, outputs: Array, targets: Array) -> ErrorSums:
        return ErrorSums.of(outputs, targets, self.centre, np.ones(len(targets)))

    def weighted_score(self, outputs: Array, block: Block) -> ErrorSums:
        return ErrorSums.of(outputs, block.targets, self.centre, block.all_weights())


def read_numbers(chunk: Part) -> Array:
    return finite_numbers(chunk.target, chunk.first_row, "The target", _FOR_CLASSES)

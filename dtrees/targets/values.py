"""A numeric target. A leaf holds the mean."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.messages import Wording
from dtrees.metrics.error_sums import ErrorSums
from dtrees.metrics.report import Metric
from dtrees.table.columns import Kind
from dtrees.table.parts import Part
from dtrees.table.roles import TARGET, finite_numbers
from dtrees.targets.target import Target, Total
from dtrees.tree.split.criteria import SQUARED_ERROR

_FOR_CLASSES = " For classes, use " + Wording("a classifier.", "--task classification.")


class Values(Target):
    name, task, output_name = "values", "regression", "prediction"
    code_type, error, n_outputs = np.float64, SQUARED_ERROR, 1
    criteria: ClassVar = {"squared_error": SQUARED_ERROR}
    metrics: ClassVar = {
        "score": Metric("R\N{SUPERSCRIPT TWO}", 1),
        "baseline": Metric("R\N{SUPERSCRIPT TWO} of the fit's mean"),
        "rmse": Metric("root mean squared error", -1),
        "mae": Metric("mean absolute error", -1),
    }
    column_kinds: Sequence[Kind | None] = (Kind.NUMBER,)

    def __init__(self, centre: float = 0.0) -> None:
        self.centre, self.columns = centre, ["prediction"]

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

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        signed = np.where(weights > 0, targets - self.zero, 0)
        return ExactSums.of(np.abs(signed), weights * np.abs(signed), weights * signed)

    def with_constant(self, weights: ExactSums, deviations: ExactSums, total: Total) -> Self:
        mean = Fraction(self.zero) + deviations.fractions()[2] / weights.fractions()[0]
        return self.replaced(constant=np.array([float(mean)]))

    def choose(self, outputs: Array) -> Array:
        return outputs[:, 0]

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        return outputs[:, 0]

    def by_output(self, values: Array) -> Array:
        return values[..., 0]

    def errors(self, chosen: Array, targets: Array) -> Array:
        return np.square(chosen - targets)

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> ErrorSums:
        weights = np.ones(len(targets)) if weights is None else weights
        return ErrorSums.of(outputs, targets, weights, self.centre, self.constant)


def read_numbers(chunk: Part) -> Array:
    return finite_numbers(chunk.target, chunk, TARGET, _FOR_CLASSES)

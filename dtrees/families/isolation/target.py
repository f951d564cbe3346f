"""No target: the one output is how anomalous a row is, from 0 to 1."""

from typing import Any, ClassVar, Self

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.table.parts import Part
from dtrees.targets.values import Values


class Anomalies(Values):
    """A row is an outlier if its score is above the `cutoff`."""

    name, task, output_name = "anomalies", "anomaly detection", "anomaly_score"
    code_type, error = np.uint16, None  # type: ignore[assignment]
    criteria: ClassVar = {"isolation": 0}
    metrics: ClassVar = {}
    is_supervised = False
    cutoff: float

    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__()
        self.cutoff, self.columns = threshold, [self.output_name]

    @staticmethod
    def survey(chunk: Part, sampled: Array) -> list[Array]:
        return []

    @classmethod
    def of(cls, findings: list[Array]) -> Self:
        return cls()

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        return np.zeros(len(chunk), self.code_type), []

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        return ExactSums.zeros(3)

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        return np.where(outputs[:, 0] > self.cutoff, -1, 1)

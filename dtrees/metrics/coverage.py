"""How often intervals hold their targets, and how wide they are."""

from dataclasses import dataclass

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.metrics.report import Metric, Report, Scores
from dtrees.runtime.adding import Additive

USUAL_COVERAGE = 0.9
METRICS = {
    "coverage": Metric("coverage of the 90% intervals"),
    "interval_width": Metric("mean width of those"),
}


@dataclass(frozen=True)
class WithCoverage(Additive):
    scores: Scores
    sums: ExactSums

    def metrics(self) -> Report:
        return self.scores.metrics() | coverage_of(self.sums)


def coverage_sums(bounds: Array, targets: Array, weights: Array | None) -> ExactSums:
    (low, high), weights = bounds.T, np.ones(len(targets)) if weights is None else weights
    is_held = (low <= targets) & (targets <= high)
    return ExactSums.of(weights, weights[is_held], weights * (high - low))


def coverage_of(sums: ExactSums) -> Report:
    weight, *parts = sums.fractions()
    return {
        name: float(x / weight) if weight else None for name, x in zip(METRICS, parts, strict=True)
    }

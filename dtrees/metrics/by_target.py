"""The metrics of a multi-output target."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dtrees.metrics.report import Report
from dtrees.runtime.adding import Each


@dataclass(frozen=True)
class ScoresByTarget:
    names: Sequence[str]
    averaged: Collection[str]  # the metrics that are single numbers
    each: Each  # every target's `Scores`, and then any that need all of a row's targets

    def __add__(self, other: "ScoresByTarget") -> "ScoresByTarget":
        return replace(self, each=self.each + other.each)

    def metrics(self) -> Report:
        """The means over the targets, and each target's own report in `by_target`."""
        reports = [scores.metrics() for scores in self.each.items]
        own, of_whole_rows = reports[: len(self.names)], reports[len(self.names) :]
        names = [name for name in reports[0] if name in self.averaged]
        means = {name: mean_metric(name, own) for name in names}
        for report in of_whole_rows:
            means |= {"baseline": None} | report
        return means | {"by_target": dict(zip(self.names, own, strict=True))}


def mean_metric(name: str, reports: Collection[Report]) -> float | None:
    """A metric's mean over the reports that define it."""
    known = [report[name] for report in reports if report[name] is not None]
    return math.fsum(known) / len(known) if known else None

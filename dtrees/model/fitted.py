"""The outcome of a fit: the model, and what an estimator keeps beside it."""

from dataclasses import dataclass, field
from typing import Any

from dtrees.kernels import Array
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.model.profile import Profile


@dataclass(frozen=True)
class Fit:
    model: Model
    strategy: str
    report: Report | None = None
    oob_outputs: Array | None = None  # for each row of a table in memory
    parameters: dict[str, Any] = field(default_factory=dict)  # at the time of the fit, as JSON
    attributes: dict[str, Any] = field(default_factory=dict)  # its family's results, as JSON
    warnings: list[str] = field(default_factory=list)
    read_options: dict[str, Any] = field(default_factory=dict)  # how the command read its files
    profile: Profile | None = None  # which models of earlier releases lack

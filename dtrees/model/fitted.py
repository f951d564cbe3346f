"""The outcome of a fit: the model, and what an estimator keeps beside it."""

from dataclasses import dataclass, field
from typing import Any

from dtrees.kernels import Array
from dtrees.metrics.report import Report
from dtrees.model.base import Model


@dataclass(frozen=True)
class Fit:
    model: Model
    strategy: str
    report: Report | None = None
    oob_outputs: Array | None = None  # for each row of a table in memory
    parameters: dict[str, Any] = field(default_factory=dict)  # as they were, in JSON's types
    attributes: dict[str, Any] = field(default_factory=dict)  # more fitted ones, likewise
    warnings: list[str] = field(default_factory=list)
    read_options: dict[str, Any] = field(default_factory=dict)  # how the command read its files

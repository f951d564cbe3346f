"""The outcome of a fit."""

from dataclasses import dataclass, field
from typing import Any

from dtrees.model.ensemble import Ensemble, Report
from dtrees.tree.compiled import Array


@dataclass(frozen=True)
class Fit:
    model: Ensemble
    strategy: str
    report: Report | None = None
    oob_outputs: Array | None = None  # for each row of a table in memory
    parameters: dict[str, Any] = field(default_factory=dict)  # as they were, in JSON's types
    attributes: dict[str, Any] = field(default_factory=dict)  # more fitted ones, likewise
    warnings: list[str] = field(default_factory=list)

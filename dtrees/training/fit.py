"""A fit of any family, and its outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dtrees.errors import noting_warnings
from dtrees.model.ensemble import Ensemble, Report
from dtrees.training.compiling import announcing_compilation
from dtrees.training.encoded import EncodedTable
from dtrees.training.reading import Request, read_table
from dtrees.training.runner import Runner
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


Trainer = Callable[[EncodedTable, Runner], Fit]


def run_fit(request: Request, train: Trainer, runner: Runner) -> Fit:
    """Survey and encode the table, and then grow, gather and score as `train` does."""
    with noting_warnings() as warnings, announcing_compilation(runner):
        table = read_table(request, runner.beside(request.source))
        return replace(train(table, runner), warnings=warnings)

"""A fit of any family, and its outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dtrees.errors import noting_warnings
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.runtime.runner import Runner
from dtrees.targets.scores import Report
from dtrees.training.announcing import announcing_compilation
from dtrees.training.checkpoint import prepare_folder
from dtrees.training.dates import warn_of_dates
from dtrees.training.encoded import EncodedTable
from dtrees.training.reading import Request, read_table


@dataclass(frozen=True)
class Fit:
    model: Ensemble
    strategy: str
    report: Report | None = None
    oob_outputs: Array | None = None  # for each row of a table in memory
    parameters: dict[str, Any] = field(default_factory=dict)  # as they were, in JSON's types
    attributes: dict[str, Any] = field(default_factory=dict)  # more fitted ones, likewise
    warnings: list[str] = field(default_factory=list)
    gap_marks: list[str] | None = None  # in its text files, if the user named them


Trainer = Callable[[EncodedTable, Runner], Fit]


def run_fit(request: Request, train: Trainer, runner: Runner) -> Fit:
    """Survey and encode the table. Then `train` grows, gathers and scores.

    That is `fit_forest` in forest.py, `fit_tree` in single_tree.py or `fit_booster` in boosting/.
    """
    if request.checkpoint is not None:
        prepare_folder(request.checkpoint)
    with noting_warnings() as warnings, announcing_compilation(runner):
        table = read_table(request, runner.beside(request.source))
        fit = train(table, runner)
        warn_of_dates(fit.model)
    return replace(fit, warnings=warnings)

"""A fit of any family, and its outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dtrees.errors import listing, noting_warnings, warn
from dtrees.model.ensemble import Ensemble, Report
from dtrees.table.columns import Kind
from dtrees.training.checkpoint import prepare_folder
from dtrees.training.compiling import announcing_compilation
from dtrees.training.encoded import EncodedTable
from dtrees.training.reading import Request, read_table
from dtrees.training.runner import Runner
from dtrees.tree.compiled import Array

_TOP_IMPORTANCES = 3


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
    """Survey and encode the table, and then grow, gather and score as `train` does."""
    if request.checkpoint is not None:
        prepare_folder(request.checkpoint)
    with noting_warnings() as warnings, announcing_compilation(runner):
        table = read_table(request, runner.beside(request.source))
        fit = train(table, runner)
        warn_of_dates(fit.model)
    return replace(fit, warnings=warnings)


def warn_of_dates(model: Ensemble) -> None:
    schema, importances = model.schema, model.importances()
    top = np.argsort(-importances, kind="stable")[:_TOP_IMPORTANCES]
    top = top[importances[top] >= importances.mean() / 2]
    is_date = np.isin(schema.kinds[top], (Kind.DATE, Kind.ZONED_DATE)) & (importances[top] > 0)
    if is_date.any():
        warn(
            f"The date in {listing(schema.names[column] for column in top[is_date])} is among the "
            "most important columns. Trees cannot extrapolate, and an out-of-bag score does not "
            "measure forecasting. To forecast, use parts such as the hour and the weekday in its "
            "place, and test on a later period."
        )

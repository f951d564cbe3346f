"""A fit of any family."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dtrees.errors import noting_warnings, warn
from dtrees.messages import listing
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.model.shaping import with_missing
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind
from dtrees.table.partitions import has_value
from dtrees.targets.fill_values import refuse_fill_values
from dtrees.training.announcing import announcing_compilation
from dtrees.training.checkpoint import prepare_folder
from dtrees.training.encoded import EncodedTable
from dtrees.training.profiling import profile_of
from dtrees.training.reading import read_table
from dtrees.training.request import Request

Trainer = Callable[[EncodedTable, Runner], Fit]
_TOP_IMPORTANCES = 3


def run_fit(
    request: Request, train: Trainer, runner: Runner, table: EncodedTable | None = None
) -> Fit:
    """Survey and encode the table, unless it is given. Then a family's `train` does the rest."""
    if request.checkpoint is not None:
        prepare_folder(request.checkpoint)
    if request.store is not None:
        prepare_folder(request.store, "store", "trees")
    with noting_warnings() as warnings, announcing_compilation(runner):
        table = table or read_table(request, runner)
        refuse_fill_values(table.totals.extremes, table.target)
        totals = table.totals  # from which the baseline of every report is learnt
        learnt = table.target.with_constant(totals.weights, totals.deviations, table.total)
        profile = profile_of(table)
        fit = train(replace(table, target=learnt), runner)
        if "order" not in request.source.columns:  # folds by time already test on later rows
            _warn_of_dates(fit.model)
    if request.source.undropped and fit.oob_outputs is not None:
        target = request.source.undropped.whole().target
        fit = replace(fit, oob_outputs=with_missing(fit.oob_outputs, has_value(target, None)))
    if "groups" in request.source.columns and not table.target.has_classes:
        fit = replace(fit, attributes=fit.attributes | {"had_groups": True})
    if request.other_names:
        fit = replace(fit, attributes=fit.attributes | {"columns": dict(request.other_names)})
    fit = replace(fit, warnings=warnings, profile=profile)
    if request.on_fit is not None:  # here, since a job's client may never come back
        request.on_fit(fit)
    return fit


def _warn_of_dates(model: Model) -> None:
    schema, importances = model.schema, model.importances()
    top = np.argsort(-importances, kind="stable")[:_TOP_IMPORTANCES]
    top = top[importances[top] >= importances.mean() / 2]
    is_date = np.isin(schema.kinds[top], (Kind.DATE, Kind.ZONED_DATE)) & (importances[top] > 0)
    if is_date.any() and model.target.is_supervised and not model.extrapolates:
        warn(
            f"The date in {listing(schema.names[column] for column in top[is_date])} is among the "
            "most important columns. Trees cannot extrapolate, and an out-of-bag score does not "
            "measure forecasting. To forecast, name it in date_parts and in ignore, so that "
            "its hour and weekday take its place, and test on a later period."
        )

"""A fitted model's report, score and curves on any rows."""

import functools
from typing import cast

import numpy as np

from dtrees.errors import warn
from dtrees.metrics.by_target import mean_metric
from dtrees.metrics.class_scores import Accuracy, curves_in
from dtrees.metrics.curves import Curve
from dtrees.metrics.error_sums import ErrorSums, RSquared
from dtrees.metrics.report import UNSETTLED, Report, Scores
from dtrees.model.base import Model
from dtrees.runtime.adding import Each
from dtrees.runtime.runner import Runner
from dtrees.table.roles import no_weight
from dtrees.table.source import Source
from dtrees.targets.target import Target
from dtrees.training.scoring.passes import Passes, Scorable
from dtrees.tree import Block


def evaluate(model: Model, rows: Scorable, runner: Runner) -> Report:
    """The report. With weights it has no `error_by_trees`, and counts by class are weighted."""
    passes, target = Passes(model, rows, runner), model.target
    unit, n_weighted = passes.weigh()
    if n_weighted is None:
        tally = passes.tally(type(model).score)
        report = tally.checked(target).metrics() | {"rows_scored": tally.n_rows, "rows_unscored": 0}
    else:
        tally = passes.tally(functools.partial(_weighted_scores, unit, None))
        report = {"rows_scored": n_weighted, "rows_unscored": tally.n_rows - n_weighted}
        report |= tally.checked(target).metrics()
    while finer := target.for_another_pass(report):
        target = finer
        report.pop(UNSETTLED, None)
        report |= passes.tally(functools.partial(_weighted_scores, unit, target)).result.metrics()
    return report if n_weighted is None else _in_users_weights(report, unit)


def class_curves(model: Model, rows: Scorable, runner: Runner) -> list[tuple[int, Curve]]:
    passes = Passes(model, rows, runner)
    unit, _ = passes.weigh()
    return curves_in(passes.total(functools.partial(_weighted_scores, unit, model.target)))


def score(model: Model, source: Source, runner: Runner) -> float:
    """The weighted accuracy or R², as scikit-learn's `score` gives it."""
    tally = Passes(model, source, runner).tally(_accuracy if model.target.has_classes else _r2)
    if not tally.has_known_labels:
        warn(tally.unknown_labels(model.target))
    if (mean := mean_metric("score", [sums.metrics() for sums in tally.result.items])) is None:
        raise no_weight()
    return mean


def _accuracy(model: Model, block: Block) -> Each:
    is_right = model.target.choose(model.outputs(block.codes)) == block.targets
    return Each([Accuracy.of(np.column_stack([is_right]), block.all_weights())])


def _r2(model: Model, block: Block) -> Each:
    outputs, targets, each = model.outputs(block.codes), np.column_stack([block.targets]), []
    for column, part in enumerate(model.target.parts):
        errors = part.scores(outputs[:, column, None], targets[:, column], block.all_weights())
        each.append(RSquared(cast(ErrorSums, errors), len(block)))
    return Each(each)


def _weighted_scores(unit: float, target: Target | None, model: Model, block: Block) -> Scores:
    """The sums for this target's metrics, or with None for all of the model's."""
    whole = np.ceil(block.all_weights() * unit)
    scores = (target or model).scores(outputs := model.outputs(block.codes), block.targets, whole)
    return model.with_coverage(scores, outputs, block, whole)


def _in_users_weights(report: Report, unit: float) -> Report:
    """Scale back the counts by class, in which a weight of one counted as `unit`."""
    if "by_target" in report:
        each = {name: _in_users_weights(own, unit) for name, own in report["by_target"].items()}
        return report | {"by_target": each}
    counts = report.keys() & {"rows_by_class", "confusion_matrix"}
    return report | {name: (np.array(report[name]) / unit).tolist() for name in counts}

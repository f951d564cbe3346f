"""The steps from a fit to a decision. Each gives a new `Fit`, with the same trees."""

from dataclasses import replace
from typing import cast

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.messages import Wording
from dtrees.metrics import coverage
from dtrees.metrics.class_scores import ClassSums, stored_curves
from dtrees.metrics.report import Report
from dtrees.model.fitted import Fit
from dtrees.targets.classes import Classes
from dtrees.training.deciding.calibrating import fit_calibration
from dtrees.training.deciding.conformal import learn_intervals
from dtrees.training.deciding.thresholds import Merit, best_threshold
from dtrees.training.deciding.unseen import Unseen

# Among a fit's attributes: the chosen threshold on the probabilities before any calibration.
_CHOSEN = "chosen_threshold"
# A forest's errors on rows that it has learnt are about 0.37 times those out of bag.
_SUSPECT_ERROR, _SUSPECT_DISORDER, _FEWEST_TO_SUSPECT = 0.6, 0.35, 100


def calibrated(fit: Fit, unseen: Unseen) -> Fit:
    model = fit.model.as_fitted()
    if not model.target.has_classes:
        return _with_intervals(replace(fit, model=model), unseen)
    sums, n_rows = _sums_of_classes(fit, unseen)
    target = cast(Classes, model.target.replaced(calibration=fit_calibration(sums.ranks, n_rows)))
    fit = replace(fit, model=model.with_target(target))
    if _CHOSEN in fit.attributes:  # so that it goes on flagging the same rows
        fit = _with_chosen(fit, fit.attributes[_CHOSEN])
    return _rescored(fit, unseen, "calibration")


def with_best_threshold(fit: Fit, unseen: Unseen, merit: Merit) -> Fit:
    [ranks] = _sums_of_classes(fit, unseen)[0].ranks.values()
    return _rescored(_with_chosen(fit, best_threshold(ranks, merit)), unseen, "threshold")


def with_threshold(fit: Fit, threshold: float | None) -> Fit:
    """With the user's own threshold, or none, in place of any that was chosen."""
    model = fit.model.with_target(cast(Classes, fit.model.target).with_threshold(threshold))
    attributes = {name: one for name, one in fit.attributes.items() if name != _CHOSEN}
    return _rescored(replace(fit, model=model, attributes=attributes), None, "threshold")


def as_fitted(fit: Fit) -> Fit:
    """Without all that was learnt of its outputs, for a model whose outputs are about to change."""
    fit = replace(fit, model=fit.model.as_fitted())
    return (
        with_threshold(fit, fit.parameters.get("threshold")) if _CHOSEN in fit.attributes else fit
    )


def _with_chosen(fit: Fit, chosen: float) -> Fit:
    target = cast(Classes, fit.model.target)
    curves = target.calibration
    threshold = curves.chances(np.array([[chosen]]))[0, 0] if curves else chosen
    model = fit.model.with_target(target.with_threshold(threshold))
    return replace(fit, model=model, attributes=fit.attributes | {_CHOSEN: chosen})


def _sums_of_classes(fit: Fit, unseen: Unseen) -> tuple[ClassSums, int]:
    sums, n_rows = unseen.class_sums(fit.model.as_fitted())
    if not any(ranks.is_defined for ranks in sums.ranks.values()):
        raise InputError("These rows have only one class. Pass rows that have the others too.")
    if fit.report and not unseen.is_out_of_bag and fit.report["roc_auc"] is not None:
        disorder, usual = 1 - sums.metrics()["roc_auc"], 1 - fit.report["roc_auc"]
        counts = sums.confusion.sum(axis=1)
        n_rare = n_rows * (1 - counts.max() / counts.sum())
        if disorder < _SUSPECT_DISORDER * usual and 10 * usual * n_rare >= _FEWEST_TO_SUSPECT:
            _warn_of_learnt_rows()
    return sums, n_rows


def _with_intervals(fit: Fit, unseen: Unseen) -> Fit:
    if fit.attributes.get("had_groups") and "groups" not in unseen.rows.columns:
        raise InputError(
            "The fit had groups, and without them its intervals would be too narrow. Give these "
            "rows' " + Wording("groups", "--groups") + " too."
        )
    model = fit.model.replaced(schema=unseen.schema)  # by which its training rows were recognised
    learnt = learn_intervals(model, unseen.rows, unseen.is_out_of_bag, unseen.runner)
    if learnt.recalls and not unseen.is_out_of_bag:
        warn(
            "The model predicts many of these rows exactly. If it has learnt them, its intervals "
            "are far too narrow: calibrate only on rows that the fit did not have."
        )
    fit = replace(fit, model=fit.model.replaced(intervals=learnt.intervals))
    if not fit.report:
        return fit
    if unseen.is_out_of_bag:
        return replace(fit, report=fit.report | learnt.report)
    is_suspect = learnt.mean_error < _SUSPECT_ERROR * (fit.report["mae"] or 0)
    if is_suspect and not learnt.recalls and unseen.rows.n_rows >= _FEWEST_TO_SUSPECT:
        _warn_of_learnt_rows()
    return replace(fit, report=_without(fit.report, *coverage.METRICS))


def _rescored(fit: Fit, unseen: Unseen | None, step: str) -> Fit:
    """A forest's report follows the step if its rows are at hand, and else says so."""
    if not fit.report:
        return fit
    if unseen is None or not unseen.is_out_of_bag:
        return replace(fit, report={"precedes": step} | fit.report)
    sums = unseen.sums_for_report(fit.model)
    report = _without(fit.report, "precedes", "threshold") | sums.metrics()
    return replace(fit, report=report, attributes=fit.attributes | stored_curves(sums))


def _without(report: Report, *names: str) -> Report:
    return {name: value for name, value in report.items() if name not in names}


def _warn_of_learnt_rows() -> None:
    warn(
        "The forest scores far better on these rows than out of bag. If it has learnt some of "
        "them, the result is overconfident: pass exactly its training rows, or only others."
    )

"""Plots of how well predictions rank the rows, and of whether they are right on average.

With two classes they show the positive one. With more they show the eight most common, each
against the rest.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.wrappers import estimator_in, is_calibrated, to_score
from dtrees.explain.drawing import GREY, Axes, axes, documented_plot, name_lines
from dtrees.kernels import Array
from dtrees.metrics.curves import Curve
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.table.container_types import UserData
from dtrees.training.scoring.evaluation import class_curves
from dtrees.training.scoring.passes import Scorable
from dtrees.training.scoring.sampling import sample_predictions

Curves = dict[str | None, Curve]  # by class, or under None for a regression
Points = Callable[[Array, Array, Array], tuple[Array, Array]]  # x and y, from a curve's sums
_SAMPLED_ROWS, _GROUPS = 100_000, 10
_CHANCE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}


class Scores(NamedTuple):
    report: Report
    curves: Curves


@documented_plot
def roc(
    model: Any,
    X: UserData = None,
    y: UserData = None,
    ax: Axes | None = None,
    *,
    sample_weight: UserData = None,
    offset: UserData = None,
) -> Axes:
    """Draw the ROC curve: on X and y, or out of bag for a forest.

    $parameters

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.roc(model).get_ylabel()
    'true positive rate'
    """

    def points(weight: Array, actual: Array, _: Array) -> tuple[Array, Array]:
        return _shares(weight - actual), _shares(actual)

    curves = _curves(model, X, y, sample_weight, offset, needs_classes=True)
    ax = _draw(curves, points, ax, "false positive rate", "true positive rate")
    ax.plot([0, 1], [0, 1], **_CHANCE)
    return ax


@documented_plot
def precision_recall(
    model: Any,
    X: UserData = None,
    y: UserData = None,
    ax: Axes | None = None,
    *,
    sample_weight: UserData = None,
    offset: UserData = None,
) -> Axes:
    """Draw precision against recall: on X and y, or out of bag for a forest.

    $parameters

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.precision_recall(model).get_ylabel()
    'precision'
    """

    def points(weight: Array, actual: Array, _: Array) -> tuple[Array, Array]:
        return _shares(actual), np.append(actual[0] / weight[0], actual / weight)

    curves = _curves(model, X, y, sample_weight, offset, needs_classes=True)
    ax = _draw(curves, points, ax, "recall", "precision", drawstyle="steps-pre")
    ax.set_ylim(0, 1.02)
    return ax


@documented_plot
def calibration(
    model: Any,
    X: UserData = None,
    y: UserData = None,
    ax: Axes | None = None,
    *,
    sample_weight: UserData = None,
    offset: UserData = None,
) -> Axes:
    """Draw the actual against the predicted mean, in tenths of the rows by their prediction.

    It scores X and y, or without them a forest classifier's out-of-bag predictions.

    $parameters

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.calibration(model).get_ylabel()
    'actual share'
    """

    def points(*sums: Array) -> tuple[Array, Array]:
        ends = sums[0].searchsorted(np.linspace(0, sums[0][-1], _GROUPS + 1)[1:])
        weight, actual, predicted = np.diff(np.array(sums)[:, np.unique(ends)], prepend=0)
        return predicted / weight, actual / weight

    curves = _curves(model, X, y, sample_weight, offset)
    measure = "mean" if None in curves else "share"
    ax = _draw(curves, points, ax, f"predicted {measure}", f"actual {measure}", marker="o")
    ax.plot(ax.dataLim.intervalx, ax.dataLim.intervalx, **_CHANCE)
    return ax


@documented_plot
def lift(
    model: Any,
    X: UserData = None,
    y: UserData = None,
    ax: Axes | None = None,
    *,
    sample_weight: UserData = None,
    offset: UserData = None,
) -> Axes:
    """Draw the mean target among the highest predictions, divided by that of all rows.

    It scores X and y, or without them a forest classifier's out-of-bag predictions.

    $parameters

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.lift(model).get_ylabel()
    'lift'
    """

    def points(weight: Array, actual: Array, _: Array) -> tuple[Array, Array]:
        shares = np.linspace(0.01, 1, 100)  # within a tie, the targets are spread evenly
        return shares, np.interp(shares, _shares(weight), _shares(actual)) / shares

    if not _has_lift(curves := _curves(model, X, y, sample_weight, offset)):
        raise InputError("Lift needs targets with a mean above 0. Use plot.calibration.")
    ax = _draw(curves, points, ax, "share of the rows, highest predictions first", "lift")
    ax.axhline(1, **_CHANCE)
    return ax


def _curves(
    model: Any,
    X: UserData,
    y: UserData,
    weights: UserData,
    offset: UserData,
    needs_classes: bool = False,
) -> Curves:
    if isinstance(model, Scores):  # the report has computed them already
        return model.curves
    fitted = Fitted(estimator_in(model))
    if not fitted.model.predicts_one_column:
        raise InputError("This curve needs one target, of classes or numbers. Fit a model of that.")
    if needs_classes and not fitted.model.gives_probabilities:
        raise InputError("A regressor has no such curve. Use plot.calibration or plot.lift.")
    if X is None and y is None:
        if is_calibrated(model) or not (curves := oob_curves(fitted.fit)):
            raise InputError("This model has no out-of-bag curves. Pass held-out X and y.")
        return curves
    if X is None:
        raise InputError("y needs its rows. Pass X too, or leave y out.")
    with fitted.runner() as runner:
        if curves := curves_on(*to_score(model, X, y, weights, None, offset), runner):
            return curves
    raise InputError("These rows define no curve, as they hold one class. Pass others.")


def oob_curves(fit: Fit) -> Curves:
    labels, stored = fit.model.target.labels, fit.attributes.get("curves", [])
    return {str(labels[output]): Curve(*sums) for output, *sums in stored}


def curves_on(model: Model, rows: Scorable, runner: Runner) -> Curves:
    """The curves of each class on all these rows, or that of a regression on a sample."""
    if not model.predicts_one_column:
        return {}
    if model.gives_probabilities:
        labels = model.target.labels
        return {str(labels[output]): curve for output, curve in class_curves(model, rows, runner)}
    return {None: Curve.of_rows(*sample_predictions(model, rows, _SAMPLED_ROWS, False, runner).T)}


def plots_for(curves: Curves) -> dict[str, Callable[..., Axes]]:
    """The functions that can draw these curves, by title."""
    if not curves:
        return {}
    plots = {"Calibration": calibration}
    if None not in curves:
        plots = {"ROC": roc, "Precision and recall": precision_recall} | plots
    return plots | {"Lift": lift} if _has_lift(curves) else plots


def _has_lift(curves: Curves) -> bool:
    return all(curve.actual[-1] > 0 for curve in curves.values())


def _shares(running_sums: Array) -> Array:
    """Running sums as shares of their total, after a leading zero."""
    return np.append(0, running_sums / running_sums[-1])


def _draw(curves: Curves, points: Points, ax: Axes | None, x: str, y: str, **style: Any) -> Axes:
    ax = axes(ax)
    lines = [ax.plot(*points(*np.array(curve)), **style)[0] for curve in curves.values()]
    ax.set(xlabel=x, ylabel=y)
    if None not in curves:
        name_lines(ax, lines, curves, title="class")
    return ax

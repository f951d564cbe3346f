"""How well predictions rank the rows, and whether they are true on average.

Of two classes they show the positive one, and of more the eight commonest, each against the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.glossary import documented
from dtrees.estimators.wrappers import estimator_in, is_calibrated, to_score
from dtrees.explain.drawing import GREY, PLAIN, axes
from dtrees.explain.wording import one_line
from dtrees.kernels import Array
from dtrees.metrics.curves import Curve
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.training.scoring.evaluation import Scorable, class_curves
from dtrees.training.scoring.sampling import sample_predictions

Curves = dict[str | None, Curve]  # by class, or under None for values
_SAMPLED_ROWS, _GROUPS = 100_000, 10
_CHANCE = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}


@documented
def roc(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
) -> Any:
    """Draw the ROC curve: on X and y, or a forest's out of bag.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.roc(model).get_ylabel()
    'true positive rate'
    """
    return draw_roc(_curves(model, X, y, sample_weight, offset, False), ax)


@documented
def precision_recall(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
) -> Any:
    """Draw precision against recall: on X and y, or a forest's out of bag.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.precision_recall(model).get_ylabel()
    'precision'
    """
    return draw_precision_recall(_curves(model, X, y, sample_weight, offset, False), ax)


@documented
def calibration(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
) -> Any:
    """Draw the actual against the predicted mean, in tenths of the rows by their prediction.

    It is on X and y, or for a forest of classes out of bag.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.calibration(model).get_ylabel()
    'actual share'
    """
    return draw_calibration(_curves(model, X, y, sample_weight, offset, True), ax)


@documented
def lift(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
) -> Any:
    """Draw the mean target among the highest predictions, over that of all rows.

    It is on X and y, or for a forest of classes out of bag.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.lift(model).get_ylabel()
    'lift'
    """
    return draw_lift(_curves(model, X, y, sample_weight, offset, True), ax)


def _curves(model: Any, X: Any, y: Any, weights: Any, offset: Any, takes_values: bool) -> Curves:
    estimator = estimator_in(model)
    if not has_curves(Fitted(estimator).model):
        raise InputError("This curve needs one target, of classes or numbers. Fit a model of that.")
    if not (takes_values or len(Fitted(estimator).model.target.labels)):
        raise InputError("A regressor has no such curve. Use plot.calibration or plot.lift.")
    if X is None and y is None:
        if is_calibrated(model) or not (curves := stored_curves(Fitted(estimator).fit)):
            raise InputError("This model keeps no curves from out of bag. Pass held-out X and y.")
        return curves
    if X is None:
        raise InputError("y needs its rows. Pass X too, or leave y out.")
    with Fitted(estimator).runner() as runner:
        if curves := curves_on(*to_score(model, X, y, weights, None, offset), runner):
            return curves
    raise InputError("These rows define no curve, as they hold one class. Pass others.")


def stored_curves(fit: Fit) -> Curves:
    labels, stored = fit.model.target.labels, fit.attributes.get("curves", [])
    return {str(labels[output]): Curve(*sums) for output, *sums in stored}


def has_curves(model: Model) -> bool:
    return model.target.chart in ("confusion", "residuals")


def curves_on(model: Model, rows: Scorable, runner: Runner) -> Curves:
    """Those of values come from a sample."""
    if not has_curves(model):
        return {}
    if len(labels := model.target.labels):
        return {str(labels[output]): curve for output, curve in class_curves(model, rows, runner)}
    return {None: Curve.of_rows(*sample_predictions(model, rows, _SAMPLED_ROWS, False, runner).T)}


def draw_roc(curves: Curves, ax: Any) -> Any:
    def points(weight: Array, actual: Array, _: Array) -> tuple[Array, Array]:
        others = weight - actual
        return np.append(0, others / others[-1]), np.append(0, actual / actual[-1])

    ax = _draw(curves, points, ax, "false positive rate", "true positive rate")
    ax.plot([0, 1], [0, 1], **_CHANCE)
    return ax


def draw_precision_recall(curves: Curves, ax: Any) -> Any:
    def points(weight: Array, actual: Array, _: Array) -> tuple[Array, Array]:
        return np.append(0, actual / actual[-1]), np.append(actual[0] / weight[0], actual / weight)

    ax = _draw(curves, points, ax, "recall", "precision", drawstyle="steps-pre")
    ax.set_ylim(0, 1.02)
    return ax


def draw_calibration(curves: Curves, ax: Any) -> Any:
    def points(*sums: Array) -> tuple[Array, Array]:
        ends = sums[0].searchsorted(np.linspace(0, sums[0][-1], _GROUPS + 1)[1:])
        weight, actual, predicted = np.diff(np.array(sums)[:, np.unique(ends)], prepend=0)
        return predicted / weight, actual / weight

    kind = "mean" if None in curves else "share"
    ax = _draw(curves, points, ax, f"predicted {kind}", f"actual {kind}", marker="o")
    ax.plot(*[ax.dataLim.intervalx] * 2, **_CHANCE)
    return ax


def draw_lift(curves: Curves, ax: Any) -> Any:
    if not has_lift(curves):
        raise InputError("Lift needs targets with a mean above 0. Use plot.calibration.")

    def points(weight: Array, actual: Array, _: Array) -> tuple[Array, Array]:
        shares = np.linspace(0.01, 1, 100)  # within a tie, the targets are spread evenly
        found = np.interp(
            shares, np.append(0, weight / weight[-1]), np.append(0, actual / actual[-1])
        )
        return shares, found / shares

    ax = _draw(curves, points, ax, "share of the rows, highest predictions first", "lift")
    ax.axhline(1, **_CHANCE)
    return ax


def has_lift(curves: Curves) -> bool:
    return all(curve.actual[-1] > 0 for curve in curves.values())


def _draw(curves: Curves, points: Callable[..., Any], ax: Any, *titles: str, **style: Any) -> Any:
    ax = axes(ax)
    lines = [ax.plot(*points(*map(np.array, curve)), **style)[0] for curve in curves.values()]
    ax.set(xlabel=titles[0], ylabel=titles[1])
    if None not in curves:
        names = [f" {one_line(name, 30)}" for name in curves]
        for text in ax.legend(lines, names, frameon=False, title="class").get_texts():
            text.set(**PLAIN)
    return ax

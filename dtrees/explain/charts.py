"""Plots of a fit's importances, errors and losses."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.functions import evaluate
from dtrees.explain.drawing import BLUE, GREY, ORANGE, Axes, axes, documented_plot, name_ticks
from dtrees.kernels import Array
from dtrees.messages import quantity
from dtrees.metrics.report import Report
from dtrees.table.container_types import UserData
from dtrees.targets.naming import labelled

_MOST_CLASSES, _MOST_CLASSES_WITH_COUNTS = 40, 12


@runtime_checkable
class Prunable(Protocol):
    def cost_complexity_pruning_path(self, X: UserData, y: UserData) -> Mapping[str, Array]: ...


@documented_plot
def importances(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the most important features as bars.

    $parameters

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.importances(model).get_xlabel()
    'share of the gain'
    """
    if isinstance(model, pd.DataFrame):
        table, measure = model, model.attrs.get("measure", "permutation importance")
    else:
        fitted = Fitted(model).model
        table = pd.DataFrame({"mean": fitted.importances()}, fitted.schema.names)
        measure = "share of the gain"
    shown = table.sort_values("mean", ascending=False, kind="stable")[: max(top, 1)]
    ax = axes(ax, 7.5, 1.0 + 0.26 * len(shown))
    ax.barh(range(len(shown)), shown["mean"], xerr=shown.get("std"), color=BLUE, ecolor=GREY)
    name_ticks(ax.yaxis, shown.index)
    ax.set(xlabel=measure, ylim=(len(shown) - 0.4, -0.6))
    if len(shown) < len(table):
        ax.set_title(f"{len(shown)} of {len(table):,} features", loc="left", fontsize="medium")
    return ax


@documented_plot
def confusion(
    model: Any, X: UserData = None, y: UserData = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the confusion matrix: out of bag, on X and y, or from a report.

    It shows the 40 commonest classes. The shade is the share of the true class.

    $parameters

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.confusion(model).get_xlabel()
    'predicted'
    """
    if isinstance(model, Mapping):
        report = dict(model)
    elif X is None:
        report = _oob_report(Fitted(model), " Or pass X and y.")
    else:
        report = evaluate(model, X, y)
    if "by_target" in report:
        raise InputError("The report is multi-output. Pass one classification in its `by_target`.")
    if "confusion_matrix" not in report:
        raise InputError("Only a classifier has a confusion matrix. Pass one, or its report.")
    counts, labels = np.array(report["confusion_matrix"]), list(report["rows_by_class"])
    totals = counts.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    counts = counts[np.ix_(shown, shown)]
    shares = counts / np.where(totals[shown], totals[shown], 1)[:, None]
    names = [str(labels[index]) for index in shown]
    longest = min(max(map(len, names)), 30)
    side = min(2.6 + 0.45 * len(shown), 9.0) + 0.07 * longest
    ax = axes(ax, side + 1, side)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="share of the true class")
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    name_ticks(ax.xaxis, names, **(slant if longest * len(shown) > 24 + len(shown) else {}))
    name_ticks(ax.yaxis, names)
    ax.set(xlabel="predicted", ylabel="true")
    if len(shown) < len(labels):
        ax.set_title(f"The {len(shown)} commonest of {len(labels):,} classes", fontsize="medium")
    if len(shown) <= _MOST_CLASSES_WITH_COUNTS:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            text = f"{count:,}" if counts.dtype.kind == "i" else quantity(count)
            ax.text(column, row, text, ha="center", va="center", color=colour, size=8)
    return ax


@documented_plot
def oob_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a forest's out-of-bag error as trees are added. Once it is flat, more do not help.

    $parameters

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.plot.oob_curve(model).get_ylabel()
    'out-of-bag error rate'
    """
    fitted = Fitted(model)
    report = _oob_report(fitted)
    if report.get("error_by_trees") is None:
        raise InputError(
            "This model records no error as trees are added. Compare fits of other n_estimators."
        )
    errors, ax = np.array(report["error_by_trees"], float), axes(ax)
    ax.plot(np.arange(1, len(errors) + 1), errors, marker="o" if len(errors) < 10 else None)
    measure = "error rate" if fitted.model.gives_probabilities else "mean squared error"
    ax.set(xlabel="trees", ylabel=f"out-of-bag {measure}")
    ax.locator_params("x", integer=True)
    return ax


@documented_plot
def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a booster's loss after each round, on its training and validation rows.

    $parameters

    $example_with_numbers
    >>> model = dtrees.GradientBoostingRegressor(n_estimators=3).fit(X, y)
    >>> dtrees.plot.loss_curve(model).get_ylabel()
    'loss (squared_error)'
    """
    fitted = Fitted(model)
    name, curves = fitted.learning_curves
    if name is None:
        raise InputError("Only a booster has a loss curve. For a forest, use plot.oob_curve.")
    if not curves:
        raise InputError("A function as loss gives no values to draw. Fit with a scoring.")
    ax = axes(ax)
    for rows, curve in curves.items():
        ax.plot(curve, label={"train": "training"}.get(rows, rows))
    ax.legend(frameon=False)
    ax.set(xlabel="rounds", ylabel=f"loss ({name})" if name == fitted.details.get("loss") else name)
    ax.locator_params("x", integer=True)
    return ax


@documented_plot
def pruning_path(
    path: Any, X: UserData = None, y: UserData = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the total impurity of a single tree's leaves against `ccp_alpha`.

    $parameters

    $example_with_numbers
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.plot.pruning_path(model, X, y).get_xlabel()
    'ccp_alpha'
    """
    chosen = 0.0
    if isinstance(path, Prunable) and X is not None:
        chosen = getattr(path, "ccp_alpha_", 0.0)  # the tree need not be fitted
        path = path.cost_complexity_pruning_path(X, y)
    if not isinstance(path, Mapping):
        raise InputError(
            "A pruning path needs a DecisionTreeClassifier or DecisionTreeRegressor. Pass one with "
            "X and y, or the result of its cost_complexity_pruning_path."
        )
    alphas, ax = path["ccp_alphas"], axes(ax)
    ax.step(alphas, path["impurities"], where="post", marker="o" if len(alphas) < 30 else None)
    if len(positive := alphas[alphas > 0]) > 1:
        ax.set_xscale("log")
        ax.set_xlim(max(positive[0], positive[-1] / 1e7) / 2, positive[-1] * 2)
    if chosen:
        ax.axvline(chosen, color=ORANGE, linestyle="--", label=f"ccp_alpha = {chosen:.3g}")
        ax.legend(frameon=False)
    ax.set(xlabel="ccp_alpha", ylabel="total impurity of the leaves")
    return ax


def residuals(targets: Array, predictions: Array, ax: Axes | None) -> Axes:
    ax = axes(ax)
    ax.plot(predictions, targets - predictions, ".", markersize=3, alpha=0.4)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="prediction", ylabel="target less prediction")
    return ax


def _oob_report(fitted: Fitted, advice: str = "") -> Report:
    if fitted.fit.report is None:
        raise InputError(
            "This model has no out-of-bag metrics. Fit a forest with bootstrap=True and "
            f"oob_score=True.{advice}"
        )
    return labelled(fitted.fit.report, fitted.model.target)

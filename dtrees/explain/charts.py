"""Charts of a fit's figures."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.functions import evaluate
from dtrees.estimators.glossary import documented
from dtrees.explain import effects
from dtrees.explain.drawing import BLUE, GREY, ORANGE, PLAIN, axes, name_ticks, whole_ticks
from dtrees.explain.wording import one_line
from dtrees.extras import import_extra
from dtrees.kernels import Array
from dtrees.messages import quantity

_MOST_CLASSES, _MOST_CLASSES_WITH_COUNTS = 40, 12
_MOST_LINES = 8


@documented
def importances(model: Any, *, top: int = 20, ax: Any = None) -> Any:
    """Draw the most important features as bars.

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


@documented
def confusion(model: Any, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw the confusion matrix: out of bag, on X and y, or from a report.

    It shows the 40 commonest classes. The shade is the share of the true class.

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
    >>> dtrees.plot.confusion(model).get_xlabel()
    'predicted'
    """
    if isinstance(model, Mapping):
        report = model
    else:
        report = _oob_report(model, " Or pass X and y.") if X is None else evaluate(model, X, y)
    if "by_target" in report:
        raise InputError("The report has several targets. Pass one of its `by_target`, of classes.")
    if "confusion_matrix" not in report:
        raise InputError("A regressor has no confusion matrix. Pass a classifier.")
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
    for cell in np.ndindex(counts.shape) if len(shown) <= _MOST_CLASSES_WITH_COUNTS else []:
        colour = "white" if shares[cell] > 0.55 else "black"
        count = f"{counts[cell]:,}" if counts.dtype.kind == "i" else quantity(counts.item(cell))
        ax.text(*cell[::-1], count, ha="center", va="center", color=colour, size=8)
    return ax


@documented
def oob_curve(model: Any, *, ax: Any = None) -> Any:
    """Draw a forest's out-of-bag error as trees are added. Once it is flat, more gain nothing.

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
    >>> dtrees.plot.oob_curve(model).get_ylabel()
    'out-of-bag error rate'
    """
    report = _oob_report(model)
    if report["error_by_trees"] is None:
        raise InputError("Concordance is not kept by trees. Use dtrees.tune on n_estimators.")
    errors, ax = np.array(report["error_by_trees"], float), axes(ax)
    ax.plot(np.arange(1, len(errors) + 1), errors, marker="o" if len(errors) < 10 else None)
    measure = "error rate" if hasattr(model, "classes_") else "mean squared error"
    ax.set(xlabel="trees", ylabel=f"out-of-bag {measure}")
    whole_ticks(ax.xaxis)
    return ax


@documented
def loss_curve(model: Any, *, ax: Any = None) -> Any:
    """Draw a booster's loss after each round, on its training and validation rows.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.GradientBoostingRegressor(n_estimators=3).fit(X, y)
    >>> dtrees.plot.loss_curve(model).get_ylabel()
    'loss (squared_error)'
    """
    if "train_score_" not in Fitted(model).fit.attributes:
        raise InputError("Only a booster has a loss curve. For a forest, use plot.oob_curve.")
    name, curves = Fitted(model).learning_curves
    if not curves:
        raise InputError("A function as loss gives no values to draw. Fit with a scoring.")
    ax = axes(ax)
    for rows, curve in curves.items():
        ax.plot(curve, label={"train": "training"}.get(rows, rows))
    ax.legend(frameon=False)
    ax.set(
        xlabel="rounds", ylabel=f"loss ({name})" if name == Fitted(model).details["loss"] else name
    )
    whole_ticks(ax.xaxis)
    return ax


@documented
def pruning_path(path: Any, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw the total impurity of a single tree's leaves against `ccp_alpha`.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.plot.pruning_path(model, X, y).get_xlabel()
    'ccp_alpha'
    """
    chosen = getattr(path, "ccp_alpha_", 0.0)
    if hasattr(path, "cost_complexity_pruning_path") and X is not None:
        path = path.cost_complexity_pruning_path(X, y)
    if not isinstance(path, Mapping):
        raise InputError(
            "Pass the result of a single tree's cost_complexity_pruning_path, or the tree, X and y."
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


@documented
def partial_dependence(model: Any, X: Any = None, feature: Any = None, *, ax: Any = None) -> Any:
    """Draw the mean prediction against the values of a feature.

    Of two classes it shows `positive_`, and of many the eight that move most. A pair of features
    gives a heat map, of one class.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.plot.partial_dependence(model, X, 0).get_ylabel()
    'mean prediction'
    """
    if not isinstance(model, pd.DataFrame) and (X is None or feature is None):
        raise InputError("Pass a model with X and a feature, or a result of partial_dependence.")
    means = model if X is None else effects.partial_dependence(model, X, feature)
    if means.index.nlevels > 1:
        return _draw_pair(means, ax)
    n_classes, name = means.shape[1], one_line(means.index.name, 50)
    if n_classes == 2 and means.columns[0].startswith("proba_"):
        means = means[[_positive_column(means)]]
    elif n_classes > _MOST_LINES:
        means = means[(means.max() - means.min()).nlargest(_MOST_LINES).index]
    labels = [one_line(re.sub("^(proba|prediction)_", "", column), 30) for column in means.columns]
    measure = "mean probability" + (f" of {labels[0]}" if len(labels) == 1 else "")
    measure = measure if means.columns[0].startswith("proba_") else _mean_of(means)
    width = 6.4 + 0.085 * max(map(len, labels)) * (len(labels) > 1)  # with the legend
    if means.index.dtype.kind in "fiuM":
        ax = axes(ax, width)
        lines = ax.plot(means.index, means.to_numpy(), marker=".")
        if means.index.dtype.kind == "M":
            dates = import_extra("matplotlib.dates", "plot")
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        titles = name, measure
    else:
        ax = axes(ax, width + 1, max(2.0, 1.0 + 0.22 * max(len(means), len(labels))))
        lines = ax.plot(means.to_numpy(), range(len(means)), "o")
        name_ticks(ax.yaxis, means.index)
        ax.set_ylim(len(means) - 0.5, -0.5)
        ax.grid(axis="y", alpha=0.3)
        titles = measure, name
    ax.set_xlabel(titles[0], **PLAIN)
    ax.set_ylabel(titles[1], **PLAIN)
    if len(labels) > 1:
        title = (
            f"{len(labels)} of {n_classes} {'classes' if 'probability' in measure else 'targets'}"
            if len(labels) < n_classes
            else None
        )
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        legend = ax.legend(lines, [f" {label}" for label in labels], title=title, **place)
        for text in legend.get_texts():
            text.set(**PLAIN)
    return ax


def _positive_column(means: pd.DataFrame) -> str:
    """Of two. A frame that was read from a file no longer names it."""
    positive = means.attrs.get("positive")
    return positive if positive in means.columns else means.columns[1]


def _mean_of(means: pd.DataFrame) -> str:
    name = means.columns[0] if means.shape[1] == 1 else "prediction"
    return "mean " + one_line(name, 40).replace("_", " ", 1)


def _draw_pair(means: pd.DataFrame, ax: Any) -> Any:
    column = (
        _positive_column(means) if means.shape[1] == 2 else (means.max() - means.min()).idxmax()
    )
    across, down = (means.index.unique(level) for level in (0, 1))
    ax = axes(ax, 7.5, 5.5)
    image = ax.imshow(
        means[column].to_numpy().reshape(len(across), -1).T, origin="lower", aspect="auto"
    )
    of_class = f"mean probability of {one_line(column.removeprefix('proba_'), 30)}"
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_label(of_class if column.startswith("proba_") else _mean_of(means[[column]]), **PLAIN)
    for axis, values, angle in ((ax.xaxis, across, 90), (ax.yaxis, down, 0)):
        texts = [quantity(value) if isinstance(value, float) else value for value in values]
        name_ticks(axis, texts, rotation=angle, size=8)
        axis.set_label_text(one_line(values.name, 50), **PLAIN)
    return ax


def residuals(targets: Array, predictions: Array, ax: Any) -> Any:
    ax = axes(ax)
    ax.plot(predictions, targets - predictions, ".", markersize=3, alpha=0.4)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="prediction", ylabel="target less prediction")
    return ax


def _oob_report(model: Any, advice: str = "") -> Mapping[str, Any]:
    if Fitted(model).fit.report is None:
        raise InputError(
            "This model has no out-of-bag figures. Fit a forest with bootstrap=True and "
            f"oob_score=True.{advice}"
        )
    return model.oob_report_

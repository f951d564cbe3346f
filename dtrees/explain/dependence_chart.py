"""The plot of partial dependence.

model : estimator or DataFrame
    A fitted estimator, or the result of `dtrees.partial_dependence`.
X : DataFrame, array or sparse matrix
    The rows to compute from, when the first argument is an estimator.
"""

import re
from typing import Any

import pandas as pd

from dtrees.errors import InputError
from dtrees.explain import effects
from dtrees.explain.drawing import (
    BESIDE,
    PLAIN,
    Axes,
    axes,
    documented_plot,
    name_lines,
    name_ticks,
)
from dtrees.explain.wording import one_line
from dtrees.extras import import_extra
from dtrees.messages import quantity
from dtrees.table.container_types import UserData

_MOST_LINES = 8


@documented_plot
def partial_dependence(
    model: Any, X: UserData = None, feature: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the mean prediction against the values of a feature.

    With two classes it shows `positive_`, and with many the eight that vary most. A pair of
    features gives a heat map of one class.

    $parameters

    $example_with_numbers
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.plot.partial_dependence(model, X, 0).get_ylabel()
    'mean prediction'
    """
    if not isinstance(model, pd.DataFrame) and (X is None or feature is None):
        raise InputError("Pass a model with X and a feature, or a result of partial_dependence.")
    means = model if X is None else effects.partial_dependence(model, X, feature)
    return _draw_pair(means, ax) if means.index.nlevels > 1 else _draw_one(means, ax)


def _draw_one(means: pd.DataFrame, ax: Axes | None) -> Axes:
    n_outputs, are_classes = means.shape[1], means.columns[0].startswith("proba_")
    if n_outputs == 2 and are_classes:
        means = means[[_positive_column(means)]]
    elif n_outputs > _MOST_LINES:
        means = means[(means.max() - means.min()).nlargest(_MOST_LINES).index]
    labels = [one_line(re.sub("^(proba|prediction)_", "", column), 30) for column in means.columns]
    feature, measure = one_line(means.index.name, 50), _title_of(list(means.columns))
    width = 6.4 + (0.085 * max(map(len, labels)) if len(labels) > 1 else 0)  # with the legend
    if means.index.dtype.kind in "fiuM":
        ax = axes(ax, width)
        lines = ax.plot(means.index, means.to_numpy(), marker=".")
        across, down = feature, measure
        if means.index.dtype.kind == "M":
            dates = import_extra("matplotlib.dates", "plot")
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax = axes(ax, width + 1, max(2.0, 1.0 + 0.22 * max(means.shape)))
        lines = ax.plot(means.to_numpy(), range(len(means)), "o")
        across, down = measure, feature
        name_ticks(ax.yaxis, means.index)
        ax.set_ylim(len(means) - 0.5, -0.5)
        ax.grid(axis="y", alpha=0.3)
    ax.set_xlabel(across, **PLAIN)
    ax.set_ylabel(down, **PLAIN)
    if len(labels) > 1:
        title = f"{len(labels)} of {n_outputs} {'classes' if are_classes else 'targets'}"
        name_lines(ax, lines, labels, title=title if len(labels) < n_outputs else None, **BESIDE)
    return ax


def _draw_pair(means: pd.DataFrame, ax: Axes | None) -> Axes:
    ranges = means.max() - means.min()
    column = _positive_column(means) if means.shape[1] == 2 else ranges.idxmax()
    across, down = means.index.unique(0), means.index.unique(1)
    ax = axes(ax, 7.5, 5.5)
    cells = means[column].to_numpy().reshape(len(across), -1).T
    image = ax.imshow(cells, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax).set_label(_title_of([column]), **PLAIN)
    for axis, values, angle in ((ax.xaxis, across, 90), (ax.yaxis, down, 0)):
        texts = [quantity(value) if isinstance(value, float) else value for value in values]
        name_ticks(axis, texts, rotation=angle, size=8)
        axis.set_label_text(one_line(values.name, 50), **PLAIN)
    return ax


def _positive_column(means: pd.DataFrame) -> str:
    """The column of the positive class, or the second if a trip through a file has lost that."""
    positive = means.attrs.get("positive")
    return positive if positive in means.columns else means.columns[1]


def _title_of(columns: list[str]) -> str:
    first, are_classes = columns[0], columns[0].startswith("proba_")
    if len(columns) > 1:
        return "mean probability" if are_classes else "mean prediction"
    if are_classes:
        return f"mean probability of {one_line(first.removeprefix('proba_'), 30)}"
    return "mean " + one_line(first, 40).replace("_", " ", 1)

"""SHAP values: what each feature adds to each row's prediction."""

from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.glossary import documented
from dtrees.explain.drawing import (
    GREY,
    PLAIN,
    Axes,
    axes,
    documented_plot,
    name_ticks,
)
from dtrees.explain.wording import one_line
from dtrees.extras import import_extra
from dtrees.kernels import Array
from dtrees.model.attribution import attributions, shap_output
from dtrees.model.shaping import by_column
from dtrees.table.columns import Kind, as_numbers
from dtrees.table.container_types import UserData, has_labels, is_lazy
from dtrees.table.containers import as_table
from dtrees.table.rasters import is_raster
from dtrees.table.schema import Schema
from dtrees.targets.target import Target
from dtrees.training.scoring.sampling import Sample, sample_rows
from dtrees.tree.nodes import MISSING

_DRAWN_ROWS, _FEWEST_DRAWN_ROWS, _DRAWN_CELLS = 1000, 100, 2**25


@documented
def shap_values(model: Any, X: UserData, *, as_frame: bool = False, offset: UserData = None) -> Any:
    """What each feature adds to each row's prediction, by exact path-dependent TreeSHAP.

    $parameters

    Returns
    -------
    ndarray, DataFrame or Dask collection
        Rows by features, and by classes for a classifier. One more feature at the end is the
        base value, with any offset. They sum to the prediction or probability, or to a booster's
        raw score, or to the logarithm of an anomaly score. Lazy for Dask input.

    $example_with_numbers
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.shap_values(model, [[0], [3]]).round(3).tolist()
    [[-2.0, 3.0], [2.0, 3.0]]
    """
    fitted = Fitted(model)
    output = shap_output(fitted.with_trees("shap_values"))
    if not as_frame or is_raster(X):
        return fitted.predict(X, output, offset=offset)
    if has_labels(table := as_table(X)):
        return fitted.predict(table, output, [], offset)
    values: Any = by_column(fitted.predict(table, output, offset=offset))
    if is_lazy(table):
        return values.to_dask_dataframe(output.columns)
    return pd.DataFrame(values, columns=output.columns)


@documented
def explanation(model: Any, X: UserData, *, offset: UserData = None) -> Any:
    """SHAP values for the plots of the package `shap`, which the extra `shap` installs.

    $parameters

    Returns
    -------
    shap.Explanation
        With the rows' values, in memory. With two classes it explains `positive_`, and with more
        it has a last axis for them.

    $example_with_numbers
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.explanation(model, [[0], [3]]).values.round(3).tolist()
    [[-2.0], [2.0]]
    """
    fitted = Fitted(model)
    trees, shap = fitted.with_trees("explanation"), import_extra("shap", "shap")
    if is_lazy(table := as_table(X)):
        raise InputError("An Explanation is held in memory. Compute some rows, or use shap_values.")
    values = shap_values(model, table, offset=offset)
    if trees.target.positive is not None:
        values = values[..., trees.target.positive]
    rows = fitted.rows(table).whole()
    return shap.Explanation(
        values[:, :-1],
        base_values=values[:, -1],
        data=trees.schema.values_of_new_rows(rows),  # numbers, by which its plots colour
        display_data=np.asarray(rows.cells(), object),
        feature_names=list(trees.schema.names),
        output_names=_output_names(trees.target) if values.ndim > 2 else None,
    )


@documented_plot
def shap(
    model: Any, X: UserData = None, y: UserData = None, ax: Axes | None = None, *, top: int = 15
) -> Axes:
    """Draw the SHAP values of about 1,000 rows, coloured by the rank of the feature's value.

    With two classes it shows `positive_`, and with more the one whose values are largest.

    $parameters

    $example_with_numbers
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.plot.shap(model, X).get_xlabel()
    'SHAP value'
    """
    fitted = Fitted(model)
    trees = fitted.with_trees("plot.shap")
    if X is None:
        raise InputError("SHAP values explain rows. Pass X.")
    names = trees.schema.names
    n_rows = min(_DRAWN_ROWS, max(_FEWEST_DRAWN_ROWS, _DRAWN_CELLS // len(names)))
    with fitted.runner() as runner:
        sample = sample_rows(trees, fitted.rows(X), list(range(len(names))), n_rows, runner)
    values, title = attributions(trees, sample.inputs)[:, :-1], "SHAP value"
    if values.ndim > 2:
        if (output := trees.target.positive) is None:
            output = np.abs(values).sum(axis=(0, 1)).argmax()
        values = values[..., output]
        title += f" for {one_line(_output_names(trees.target)[output], 30)}"
    shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[: max(top, 1)]
    ranks = _ranks(trees.schema, sample, shown)
    heights = np.arange(len(shown)) + np.random.default_rng(0).uniform(-0.3, 0.3, ranks.shape)
    colours = import_extra("matplotlib", "plot").colormaps["coolwarm"].with_extremes(bad=GREY)
    style = {"cmap": colours, "vmin": 0, "vmax": 1, "linewidths": 0, "plotnonfinite": True}
    ax = axes(ax, 7.5, 1.6 + 0.33 * len(shown))
    dots = ax.scatter(values[:, shown], heights, 7, ranks.ravel(), **style)
    bar = ax.figure.colorbar(dots, ax=ax, shrink=0.7, label="value (grey: a category, or missing)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_ticks(ax.yaxis, [names[column] for column in shown])
    ax.set_xlabel(title, **PLAIN)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    return ax


def _output_names(target: Target) -> list[str]:
    return list(map(str, target.labels.tolist() or target.columns))


def _ranks(schema: Schema, sample: Sample, columns: Array) -> Array:
    """Each value's rank in its column, from 0 to 1. NaN for categories and missing values."""
    codes = np.asarray(sample.codes)
    has_order = (codes != MISSING) & (schema.layout.level_starts == 0)
    order = np.where(has_order, codes, np.nan)[:, columns]
    for place, column in enumerate(columns):
        if schema.kinds[column] == Kind.NUMBER and column not in schema.levels:
            order[:, place] = as_numbers(sample.values[column], Kind.NUMBER)  # codes may be thinned
    return pd.DataFrame(order).rank(pct=True).to_numpy()

"""What each feature adds to each row's prediction."""

from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.glossary import documented
from dtrees.explain.drawing import GREY, PLAIN, axes, name_ticks
from dtrees.explain.wording import one_line
from dtrees.extras import import_extra
from dtrees.model.attribution import attributions, shap_output
from dtrees.model.shaping import by_column
from dtrees.table.columns import Kind, as_numbers
from dtrees.table.container_types import has_labels, is_lazy
from dtrees.table.containers import as_table
from dtrees.table.rasters import is_raster
from dtrees.training.scoring.sampling import sample_rows
from dtrees.tree.nodes import MISSING

_DRAWN_ROWS, _FEWEST_DRAWN_ROWS, _DRAWN_CELLS = 1000, 100, 2**25


@documented
def shap_values(model: Any, X: Any, *, as_frame: bool = False, offset: Any = None) -> Any:
    """What each feature adds to each row's prediction, by exact path-dependent TreeSHAP.

    $parameters

    Returns
    -------
    ndarray, DataFrame or Dask collection
        Rows by features, and by classes for a classifier. One more feature at the end is the
        base value, with any offset. They sum to the prediction or probability, or to a booster's
        raw score, or to the logarithm of an anomaly score. Lazy for Dask input.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.shap_values(model, [[0], [3]]).round(3).tolist()
    [[-2.0, 3.0], [2.0, 3.0]]
    """
    output = shap_output(Fitted(model).with_trees("shap_values"))
    if not as_frame or is_raster(X):
        return Fitted(model).predict(X, output, offset=offset)
    if has_labels(table := as_table(X)):
        return Fitted(model).predict(table, output, [], offset)
    values: Any = by_column(Fitted(model).predict(table, output, offset=offset))
    if is_lazy(table):
        return values.to_dask_dataframe(output.columns)
    return pd.DataFrame(values, columns=output.columns)


@documented
def explanation(model: Any, X: Any, *, offset: Any = None) -> Any:
    """SHAP values for the plots of the package `shap`, which the extra `shap` installs.

    $parameters

    Returns
    -------
    shap.Explanation
        With the rows' values, in memory. Of two classes it explains `positive_`, and of more it
        has a last axis for them.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.explanation(model, [[0], [3]]).values.round(3).tolist()
    [[-2.0], [2.0]]
    """
    fitted, shap = Fitted(model).with_trees("explanation"), import_extra("shap", "shap")
    if is_lazy(table := as_table(X)):
        raise InputError("An Explanation is held in memory. Compute some rows, or use shap_values.")
    values, labels = shap_values(model, table, offset=offset), fitted.target.labels.tolist()
    values = values if fitted.target.positive is None else values[..., fitted.target.positive]
    rows = Fitted(model).rows(table).whole()
    # Its plots colour by numbers, and show the user's own values.
    numbers = fitted.schema.values_of_new_rows(rows)
    return shap.Explanation(
        values[:, :-1],
        base_values=values[:, -1],
        data=numbers,
        display_data=np.asarray(rows.cells(), object),
        feature_names=list(fitted.schema.names),
        output_names=list(map(str, labels or fitted.target.columns)) if values.ndim > 2 else None,
    )


@documented
def shap(model: Any, X: Any = None, y: Any = None, ax: Any = None, *, top: int = 15) -> Any:
    """Draw the SHAP values of about 1,000 rows, coloured by the rank of the feature's value.

    Of two classes it shows `positive_`, and of more the one whose values are largest.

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
    >>> dtrees.plot.shap(model, X).get_xlabel()
    'SHAP value'
    """
    fitted = Fitted(model).with_trees("plot.shap")
    if X is None:
        raise InputError("SHAP values explain rows. Pass X.")
    columns = list(range(len(fitted.schema.names)))
    n_rows = min(_DRAWN_ROWS, max(_FEWEST_DRAWN_ROWS, _DRAWN_CELLS // len(columns)))
    with Fitted(model).runner() as runner:
        sample = sample_rows(fitted, Fitted(model).rows(X), columns, n_rows, runner)
    codes = np.asarray(sample.codes)
    values, title = attributions(fitted, codes)[:, :-1], "SHAP value"
    if values.ndim > 2:
        names = fitted.target.labels.tolist() or fitted.target.columns
        if (output := fitted.target.positive) is None:
            output = np.abs(values).sum(axis=(0, 1)).argmax()
        values, title = (
            values[..., output],
            f"{title} for {one_line(names[output], 30)}",
        )
    shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[: max(top, 1)]
    has_order = (codes != MISSING) & (fitted.schema.layout.level_starts == 0)
    order = np.where(has_order, codes, np.nan)[:, shown]
    for place, column in enumerate(shown):
        if fitted.schema.kinds[column] == Kind.NUMBER and column not in fitted.schema.levels:
            order[:, place] = as_numbers(sample.values[column], Kind.NUMBER)  # codes may be thinned
    ranks = pd.DataFrame(order).rank(pct=True).to_numpy()
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, ranks.shape)
    colours = import_extra("matplotlib", "plot").colormaps["coolwarm"].with_extremes(bad=GREY)
    ax, style = axes(ax, 7.5, 1.6 + 0.33 * len(shown)), {"cmap": colours, "vmin": 0, "vmax": 1}
    heights = np.arange(len(shown)) + jitter
    dots = ax.scatter(
        values[:, shown], heights, 7, ranks.ravel(), linewidths=0, plotnonfinite=True, **style
    )
    bar = ax.figure.colorbar(dots, ax=ax, shrink=0.7, label="value (grey: a level or a gap)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_ticks(ax.yaxis, [fitted.schema.names[column] for column in shown])
    ax.set_xlabel(title, **PLAIN)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    return ax

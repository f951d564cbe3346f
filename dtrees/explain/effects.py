"""What each feature does to the predictions: for each row, and on average."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError, suggestion
from dtrees.estimators.functions import checked, with_trees
from dtrees.estimators.glossary import documented
from dtrees.explain import wording
from dtrees.kernels import Array
from dtrees.model.attribution import attributions
from dtrees.model.base import Model
from dtrees.model.prediction import Output
from dtrees.table.columns import Kind, as_numbers, kind_of, read_iso_dates
from dtrees.training.scoring.sampling import Sample, sample_rows
from dtrees.tree.nodes import MISSING


@documented
def shap_values(model: Any, X: Any) -> Any:
    """What each feature adds to each row's prediction, by exact path-dependent TreeSHAP.

    $parameters

    Returns
    -------
    ndarray or Dask collection
        Rows by features, and by classes for a classifier. One more feature at the end is the
        base value. They sum to the prediction or probability, or to a booster's raw score. Lazy
        for Dask input.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.shap_values(model, [[0], [3]]).round(3).tolist()
    [[-2.0, 3.0], [2.0, 3.0]]
    """
    fitted = with_trees(model, "shap_values")
    names = fitted.schema.names
    columns = fitted.target.for_each_output([*names, "base_" if "base" in names else "base"])
    return model._predict(X, Output.of_codes(attributions, columns))


@documented
def partial_dependence(
    model: Any, X: Any, feature: Any, *, n_points: int = 30, max_rows: int = 10_000
) -> pd.DataFrame:
    """The mean prediction if all rows had each of some values of a feature (Friedman, 2001).

    $parameters

    Returns
    -------
    DataFrame
        The mean prediction or probabilities, indexed by the feature's values. If it has over
        `n_points`, they are its quantiles from 1% to 99%, or its commonest levels.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.partial_dependence(model, X, 0).iloc[:, 0].tolist()
    [1.0, 1.0, 5.0, 5.0]
    """
    return dependences(model, X, [feature], n_points, max_rows)[0]


def dependences(
    model: Any, X: Any, features: list[Any], n_points: int, max_rows: int, weights: Any = None
) -> list[pd.DataFrame]:
    fitted = checked(model)._model
    if not all(isinstance(count, Integral) and count > 1 for count in (n_points, max_rows)):
        raise InputError("n_points and max_rows should be whole numbers of at least 2.")
    columns = [_column_of(feature, fitted.schema.names) for feature in features]
    with model._runner() as runner:
        sample = sample_rows(fitted, model._rows(X, weights=weights), columns, max_rows, runner)
        frames = []
        for column in columns:
            values, inputs = _grid(fitted, sample, column, n_points)
            calls = [(_mean_output, fitted, sample, column, one) for one in inputs]
            index = pd.Index(values, name=fitted.schema.names[column])
            frames.append(pd.DataFrame(runner.local.gather(calls), index, fitted.target.columns))
    return frames


def _column_of(feature: Any, names: list[str]) -> int:
    if str(feature) in names:
        return names.index(str(feature))
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    raise InputError(f"The model has no feature {feature!r}. {suggestion(feature, names)}")


def _grid(model: Model, sample: Sample, column: int, n_points: int) -> tuple[Any, Array]:
    """Values of a column, and the model's inputs for them."""
    is_present = sample.codes[:, column] != MISSING
    codes, kind = sample.codes[is_present, column], Kind(model.schema.kinds[column])
    if not len(codes):
        raise InputError(f"Column {model.schema.names[column]!r} has only gaps. Pass other rows.")
    if column in model.schema.levels:
        distinct, counts = np.unique(codes, return_counts=True)
        codes = np.sort(distinct[np.argsort(-counts, kind="stable")[:n_points]])
        by_code = wording.levels_by_code(model.schema, column)
        return [by_code[code][0] + " and others" * bool(by_code[code][1:]) for code in codes], codes
    values = sample.values[column][is_present]
    if kind in (Kind.DATE, Kind.ZONED_DATE) and kind_of(values, "") == Kind.TEXT:
        values = read_iso_dates(values, kind == Kind.ZONED_DATE)
    numbers = as_numbers(values, kind)
    distinct, rows = np.unique(numbers, return_index=True)
    if len(distinct) > n_points:
        quantiles = np.quantile(numbers, np.linspace(0.01, 0.99, n_points), method="lower")
        rows = rows[np.isin(distinct, quantiles)]
    inputs = sample.inputs[is_present, column]
    return [wording.as_typed(number, kind) for number in numbers[rows]], inputs[rows]


def _mean_output(model: Model, sample: Sample, column: int, value: float) -> Array:
    inputs = sample.inputs.copy()
    inputs[:, column] = value
    return np.average(model.outputs(inputs), axis=0, weights=sample.weights)

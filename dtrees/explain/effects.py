"""Partial dependence: what a feature does to the predictions on average."""

import itertools
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.glossary import documented
from dtrees.estimators.wrappers import Wrapper, estimator_in
from dtrees.explain import wording
from dtrees.kernels import Array
from dtrees.messages import suggestion
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind, as_levels, as_numbers, kind_of
from dtrees.table.container_types import UserData, has_labels
from dtrees.table.containers import as_table
from dtrees.table.date_parts import part_names
from dtrees.table.from_text import in_kind_of_fit
from dtrees.table.levels import Levels
from dtrees.table.schema import Schema
from dtrees.table.selection import labels_of
from dtrees.table.source import Source
from dtrees.training.scoring.sampling import Sample, dense_pieces, sample_rows, sample_table
from dtrees.tree.nodes import MISSING


@documented
def partial_dependence(
    model: Any,
    X: UserData,
    feature: Any,
    *,
    n_points: int = 30,
    max_rows: int = 10_000,
    offset: UserData = None,
) -> pd.DataFrame:
    """The mean prediction if all rows had each of some values of a feature (Friedman, 2001).

    $parameters

    Returns
    -------
    DataFrame
        The mean prediction or probabilities, indexed by the feature's values, or by a pair's
        combinations. If it has more than `n_points` values, these are its quantiles from 1% to
        99%, or its most common levels.

    $example_with_numbers
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.partial_dependence(model, X, 0).iloc[:, 0].tolist()
    [1.0, 1.0, 5.0, 5.0]
    """
    return dependences(model, X, [feature], n_points, max_rows, offset=offset)[0]


def dependences(
    model: Any,
    X: UserData,
    features: list[Any],
    n_points: int,
    max_rows: int,
    weights: UserData = None,
    offset: UserData = None,
) -> list[pd.DataFrame]:
    """The partial dependence on each of these features or pairs, all from one sample."""
    if not all(isinstance(count, Integral) and count > 1 for count in (n_points, max_rows)):
        raise InputError("n_points and max_rows should be whole numbers of at least 2.")
    fitted, frames = Fitted(estimator_in(model)), []
    probe = (_Probe if model is fitted.estimator else _WrapperProbe)(model, X, weights, offset)
    target = fitted.model.target
    positive = None if target.positive is None else target.columns[target.positive]
    groups = [_columns_of(feature, probe.names) for feature in features]
    with fitted.runner() as runner:
        probe.sample(sorted({column for group in groups for column in group}), max_rows, runner)
        for group in groups:
            labels, points = zip(*(probe.grid(column, n_points) for column in group), strict=True)
            calls = [(probe.mean, group, values) for values in itertools.product(*points)]
            index = pd.MultiIndex.from_product(labels, names=[probe.names[at] for at in group])
            if len(group) == 1:
                index = pd.Index(labels[0], name=index.names[0])
            frames.append(pd.DataFrame(runner.local.gather(calls), index, probe.columns))
            frames[-1].attrs["positive"] = positive
    return frames


class _Probe:
    """Predicts a sample of the rows, with some of the model's inputs set to other values."""

    def __init__(self, estimator: Any, X: UserData, weights: UserData, offset: UserData) -> None:
        fitted = Fitted(estimator)
        self._model, offset = fitted.with_offset(offset)
        self._source = fitted.rows(X, weights=weights, offset=offset)
        self.names, self.columns = self._model.schema.names, self._model.target.columns

    def sample(self, columns: list[int], n_rows: int, runner: Runner) -> None:
        self._sample = sample_rows(self._model, self._source, columns, n_rows, runner)

    def grid(self, column: int, n_points: int) -> tuple[list[object], Array]:
        """The values to try, as users know them and as the points that `mean` takes."""
        labels, rows = _grid(self._model.schema, self._sample, column, n_points)
        return labels, np.asarray(self._sample.inputs[rows])[:, self._with_parts(column)]

    def _with_parts(self, column: int) -> list[int]:
        """A column and, if it is a date, its parts such as the weekday, which change with it."""
        parts = part_names({self.names[column]} & self._model.schema.selection.dates.keys())
        return [column, *(self.names.index(name) for name in parts if name in self.names)]

    def mean(self, columns: list[int], points: tuple[Array, ...]) -> Array:
        offsets, outputs = self._sample.offsets, []
        by_column = dict(zip(columns, points, strict=True))
        for place, inputs in dense_pieces(self._sample.inputs):
            for column in sorted(by_column):  # a date first, so that a part of it can override it
                inputs[:, self._with_parts(column)] = by_column[column]
            outputs.append(self._model.with_offsets(offsets[place]).outputs(inputs))
        return np.average(np.vstack(outputs), axis=0, weights=self._sample.weights)


class _WrapperProbe:
    """A `_Probe` of a pipeline's own columns. A point is the number of a row with that value."""

    def __init__(self, model: Any, X: UserData, weights: UserData, offset: UserData) -> None:
        self._wrapper = Wrapper.of(model, offset)
        X, weights = self._wrapper.split(X, weights)
        table = as_table(X)
        self._source = Source.of(table, list(range(table.shape[1])), weights=weights)
        self.names, self.columns = labels_of(table), self._wrapper.target.columns

    def sample(self, columns: list[int], n_rows: int, runner: Runner) -> None:
        self._rows, self._weights = sample_table(self._source, n_rows, runner)

    def grid(self, column: int, n_points: int) -> tuple[list[object], Array]:
        values = self._rows.iloc[:, column].dropna()
        if (kind := kind_of(values, f"Column {self.names[column]!r}")) == Kind.EMPTY:
            raise _only_missing(self.names[column])
        if kind == Kind.TEXT:
            chosen = values.drop_duplicates()
            chosen = chosen[chosen.isin(values.value_counts().index[:n_points])].sort_values()
        else:
            chosen = values.iloc[_spread(as_numbers(values, kind), n_points)]
        return chosen.tolist(), chosen.index.to_numpy()

    def mean(self, columns: list[int], points: tuple[Array, ...]) -> Array:
        rows = self._rows.copy()
        for column, row in zip(columns, points, strict=True):
            rows.isetitem(column, rows.iloc[:, column].array.take(np.full(len(rows), row)))
        given = rows if has_labels(self._source.table) else rows.to_numpy()
        return np.average(self._wrapper.outputs(given), axis=0, weights=self._weights)


def _columns_of(feature: Any, names: list[str]) -> list[int]:
    if not isinstance(feature, tuple | list) or str(feature) in names:
        return [_column_of(feature, names)]
    columns = [_column_of(one, names) for one in feature]
    if not 1 <= len(columns) == len(set(columns)) <= 2:
        raise InputError(f"feature={feature!r} is not valid. Give one, or a pair of two.")
    return columns


def _column_of(feature: Any, names: list[str]) -> int:
    if str(feature) in names:
        return names.index(str(feature))
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    raise InputError(f"The model has no feature {feature!r}. {suggestion(feature, names)}")


def _grid(schema: Schema, sample: Sample, column: int, n_points: int) -> tuple[list[object], Array]:
    """Values of a column, and for each a row of the sample that has it."""
    codes = np.concatenate([own[:, [column]] for _, own in dense_pieces(sample.codes)])[:, 0]
    kind, levels = Kind(schema.kinds[column]), schema.levels.get(column)
    values = in_kind_of_fit(sample.values[column], schema.names[column], kind, levels)
    if levels is not None and levels.n_unnamed and (levels.is_forgotten or not levels.rare_code):
        # The model was stored without the names of some levels, so the rows must give them.
        indices, names = as_levels(values, kind)
        levels = Levels({name: code for code, name in enumerate(sorted(names), 1)}, False)
        codes = np.array([*map(levels.codes.get, names), MISSING])[indices]
    present = np.flatnonzero(codes != MISSING)
    if not len(present):
        raise _only_missing(schema.names[column])
    if levels is None:
        numbers = as_numbers(values.iloc[present], kind)
        rows = _spread(numbers, n_points)
        return [wording.as_typed(number, kind) for number in numbers[rows]], present[rows]
    _, firsts, counts = np.unique(codes[present], return_index=True, return_counts=True)
    rows = present[firsts[np.sort(np.argsort(-counts, kind="stable")[:n_points])]]
    by_code = wording.names_by_code(levels, kind)
    shown = [by_code[code] for code in codes[rows]]
    return [f"{names[0]} and others" if len(names) > 1 else names[0] for names in shown], rows


def _spread(numbers: Array, n_points: int) -> Array:
    """The positions of at most `n_points` distinct numbers, at even quantiles, in rising order."""
    distinct, rows = np.unique(numbers, return_index=True)
    if len(distinct) <= n_points:
        return rows
    quantiles = np.quantile(numbers, np.linspace(0.01, 0.99, n_points), method="lower")
    return rows[np.isin(distinct, quantiles)]


def _only_missing(name: str) -> InputError:
    return InputError(f"Column {name!r} has only missing values. Pass other rows.")

"""What each feature does to the predictions on average."""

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
from dtrees.model.base import Model
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind, as_levels, as_numbers, kind_of
from dtrees.table.container_types import has_labels
from dtrees.table.containers import as_table
from dtrees.table.date_parts import part_names
from dtrees.table.from_text import in_kind_of_fit
from dtrees.table.levels import Levels
from dtrees.table.selection import labels_of
from dtrees.table.source import Source
from dtrees.training.scoring.sampling import Sample, dense_pieces, sample_rows, sample_table
from dtrees.tree.nodes import MISSING


@documented
def partial_dependence(
    model: Any,
    X: Any,
    feature: Any,
    *,
    n_points: int = 30,
    max_rows: int = 10_000,
    offset: Any = None,
) -> pd.DataFrame:
    """The mean prediction if all rows had each of some values of a feature (Friedman, 2001).

    $parameters

    Returns
    -------
    DataFrame
        The mean prediction or probabilities, indexed by the feature's values, or by a pair's
        combinations. Past `n_points`, they are its quantiles from 1% to 99%, or its commonest
        levels.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.DecisionTreeRegressor().fit(X, y)
    >>> dtrees.partial_dependence(model, X, 0).iloc[:, 0].tolist()
    [1.0, 1.0, 5.0, 5.0]
    """
    return dependences(model, X, [feature], n_points, max_rows, offset=offset)[0]


def dependences(
    model: Any,
    X: Any,
    features: list[Any],
    n_points: int,
    max_rows: int,
    weights: Any = None,
    offset: Any = None,
) -> list[pd.DataFrame]:
    if not all(isinstance(count, Integral) and count > 1 for count in (n_points, max_rows)):
        raise InputError("n_points and max_rows should be whole numbers of at least 2.")
    estimator, frames = estimator_in(model), []
    probe = (_Probe if model is estimator else _WrapperProbe)(model, X, weights, offset)
    target = Fitted(estimator).model.target
    positive = None if target.positive is None else target.columns[target.positive]
    groups = [_columns_of(feature, probe.names) for feature in features]
    with Fitted(estimator).runner() as runner:
        probe.draw(sorted({column for group in groups for column in group}), max_rows, runner)
        for group in groups:
            labels, points = zip(*(probe.grid(column, n_points) for column in group), strict=True)
            calls = [(probe.mean, group, values) for values in itertools.product(*points)]
            index = pd.MultiIndex.from_product(labels, names=[probe.names[at] for at in group])
            index = index if group[1:] else pd.Index(labels[0], name=index.names[0])
            frames.append(pd.DataFrame(runner.local.gather(calls), index, probe.columns))
            frames[-1].attrs["positive"] = positive
    return frames


class _Probe:
    """Some rows, in which columns are set to other values."""

    def __init__(self, estimator: Any, X: Any, weights: Any, offset: Any) -> None:
        self._model, offset = Fitted(estimator).with_offset(offset)
        self._source = Fitted(estimator).rows(X, weights=weights, offset=offset)
        self.names, self.columns = self._model.schema.names, self._model.target.columns

    def draw(self, columns: list[int], n_rows: int, runner: Runner) -> None:
        self._sample = sample_rows(self._model, self._source, columns, n_rows, runner)

    def grid(self, column: int, n_points: int) -> tuple[Any, Array]:
        labels, rows = _grid(self._model, self._sample, column, n_points)
        return labels, np.asarray(self._sample.inputs[rows])[:, self._with_parts(column)]

    def _with_parts(self, column: int) -> list[int]:
        """Those of a date move with it."""
        parts = part_names({self.names[column]} & self._model.schema.selection.dates.keys())
        return [column, *(self.names.index(name) for name in parts if name in self.names)]

    def mean(self, columns: list[int], values: Any) -> Array:
        offsets, outputs = self._sample.offsets, []
        for place, inputs in dense_pieces(self._sample.inputs):
            for column, own in sorted(zip(columns, values, strict=True), key=lambda pair: pair[0]):
                inputs[:, self._with_parts(column)] = own
            outputs.append(self._model.with_offsets(offsets[place]).outputs(inputs))
        return np.average(np.vstack(outputs), axis=0, weights=self._sample.weights)


class _WrapperProbe:
    """The same for the columns that a pipeline takes. A point is the row that has the value."""

    def __init__(self, model: Any, X: Any, weights: Any, offset: Any) -> None:
        self._wrapper = Wrapper.of(model, offset)
        X, weights = self._wrapper.split(X, weights)
        table = as_table(X)
        self._source = Source.of(table, list(range(table.shape[1])), weights=weights)
        self.names, self.columns = labels_of(table), self._wrapper.target.columns

    def draw(self, columns: list[int], n_rows: int, runner: Runner) -> None:
        self._rows, self._weights = sample_table(self._source, n_rows, runner)

    def grid(self, column: int, n_points: int) -> tuple[Any, Array]:
        values = self._rows.iloc[:, column].dropna()
        if (kind := kind_of(values, f"Column {self.names[column]!r}")) == Kind.EMPTY:
            raise _only_missing(self.names[column])
        if kind == Kind.TEXT:
            chosen = values.drop_duplicates()
            chosen = chosen[chosen.isin(values.value_counts().index[:n_points])].sort_values()
        else:
            chosen = values.iloc[_spread(as_numbers(values, kind), n_points)]
        return chosen.tolist(), chosen.index.to_numpy()

    def mean(self, columns: list[int], donors: Any) -> Array:
        rows = self._rows.copy()
        for column, donor in zip(columns, donors, strict=True):
            rows.isetitem(column, rows.iloc[:, column].array.take(np.full(len(rows), donor)))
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


def _grid(model: Model, sample: Sample, column: int, n_points: int) -> tuple[Any, Array]:
    """Values of a column, and for each a row of the sample that has it."""
    codes = np.concatenate([own[:, [column]] for _, own in dense_pieces(sample.codes)])[:, 0]
    present, kind = np.flatnonzero(codes != MISSING), Kind(model.schema.kinds[column])
    levels = model.schema.levels.get(column)
    values = in_kind_of_fit(sample.values[column], model.schema.names[column], kind, levels)
    if levels is not None and levels.n_unnamed and (levels.is_forgotten or not levels.rare_code):
        # It was stored without some names, so the rows must give them.
        indices, names = as_levels(values, kind)
        levels = Levels({name: code for code, name in enumerate(sorted(names), 1)}, False)
        codes = np.array([*map(levels.codes.get, names), MISSING])[indices]
        present = np.flatnonzero(codes != MISSING)
    codes = codes[present]
    if not len(codes):
        raise _only_missing(model.schema.names[column])
    if levels is not None:
        _, rows, counts = np.unique(codes, return_index=True, return_counts=True)
        rows = rows[np.sort(np.argsort(-counts, kind="stable")[:n_points])]
        by_code = wording.names_by_code(levels, kind)
        shown = [by_code[code] for code in codes[rows]]
        return [names[0] + " and others" * bool(names[1:]) for names in shown], present[rows]
    numbers = as_numbers(values.iloc[present], kind)
    rows = _spread(numbers, n_points)
    return [wording.as_typed(number, kind) for number in numbers[rows]], present[rows]


def _spread(numbers: Array, n_points: int) -> Array:
    """The places of some distinct ones, in their order."""
    distinct, rows = np.unique(numbers, return_index=True)
    if len(distinct) <= n_points:
        return rows
    quantiles = np.quantile(numbers, np.linspace(0.01, 0.99, n_points), method="lower")
    return rows[np.isin(distinct, quantiles)]


def _only_missing(name: str) -> InputError:
    return InputError(f"Column {name!r} has only gaps. Pass other rows.")

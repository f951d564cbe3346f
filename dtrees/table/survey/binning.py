"""Builds the schema from a survey: bin edges for numbers, and codes for levels."""

from collections.abc import Callable, Iterable
from operator import countOf
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.table.columns import Kind
from dtrees.table.levels import Levels
from dtrees.table.schema import Schema
from dtrees.table.selection import Selection
from dtrees.table.survey.advice import FEWEST_ROWS_TO_JUDGE, advise
from dtrees.table.survey.edges import find_edges
from dtrees.table.survey.findings import LevelCounts, Survey, SurveyPlan

_GROUP_CELLS = 2**19


def column_groups(n_columns: int, n_rows: int) -> list[slice]:
    """Runs of columns that are small enough to copy and sort at once. There is at least one."""
    step = max(1, _GROUP_CELLS // max(n_rows, 1))
    return [slice(start, start + step) for start in range(0, max(n_columns, 1), step)]


def make_schema(
    survey: Survey,
    plan: SurveyPlan,
    selection: Selection,
    n_rows: int,
    map_: Callable[..., Iterable[Any]] = map,
) -> tuple[Schema, list[str]]:
    """The schema, and warnings for the user. `map_` may work on several threads."""
    numeric = plan.numeric_columns
    n_sampled = sum(sample.shape[1] for sample in survey.samples)
    groups = column_groups(len(numeric), n_sampled)
    binned = map_(lambda group: _bin_columns(survey, group, plan.max_bins, n_rows), groups)
    edges, counts, is_row_number = map(np.concatenate, zip(*binned, strict=True))
    edge_counts = np.zeros(len(plan.kinds) + 1, np.int64)
    edge_counts[numeric + 1] = counts

    counted = dict(zip(plan.category_columns, survey.levels, strict=True))
    levels = {column: _by_frequency(counts) for column, counts in counted.items()}
    for column, order in plan.orders.items():
        n_bins = min(len(order), plan.max_levels)
        codes = {name: 1 + place * n_bins // len(order) for place, name in enumerate(order)}
        levels[column] = Levels(codes, is_ordered=True)
    levels = dict(sorted(levels.items()))
    starts, had_no_missing = np.cumsum(edge_counts), ~survey.has_missing
    schema = Schema(selection, plan.kinds, edges, starts, levels, had_no_missing=had_no_missing)
    row_numbers = numeric[is_row_number & (plan.kinds[numeric] == Kind.NUMBER)]
    return schema, advise(schema, row_numbers.tolist(), counted, plan.is_lazy)


def _bin_columns(survey: Survey, group: slice, max_bins: int, n_rows: int) -> tuple[Array, ...]:
    """The edges of these columns end to end, how many each has, and which are row numbers."""
    ordered = _sorted(np.hstack([sample[group] for sample in survey.samples]))
    is_row_number = _looks_like_row_number(ordered, n_rows)
    if survey.distinct is not None:  # the sample may lack a column's rare values
        values, is_known = survey.distinct.values[group], ~survey.distinct.has_more[group]
        if (lacking := values.shape[1] - ordered.shape[1]) > 0:
            ordered = np.pad(ordered, [(0, 0), (0, lacking)], constant_values=np.nan)
        ordered[is_known] = np.nan
        ordered[is_known, : values.shape[1]] = np.sort(values[is_known], axis=1)
    return *find_edges(ordered, max_bins), is_row_number


def _sorted(values: Array) -> Array:
    """Each row in order. Values that are all float32 sort twice as fast as such."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, order="C")
    ordered = (
        narrow if ((narrow == values) | np.isnan(narrow)).all() else np.ascontiguousarray(values)
    )
    ordered.sort(axis=1)
    return ordered.astype(values.dtype, copy=False)


def _looks_like_row_number(ordered: Array, n_rows: int) -> Array:
    """Whether each column has unique whole numbers whose range is about the number of rows."""
    result = np.zeros(len(ordered), bool)
    if ordered.shape[1] >= FEWEST_ROWS_TO_JUDGE:
        with np.errstate(invalid="ignore", over="ignore"):
            span = ordered[:, -1] - ordered[:, 0]
        for column in np.flatnonzero((span >= n_rows / 2) & (span < 2 * n_rows)):
            values = ordered[column]
            result[column] = (values == np.floor(values)).all() and np.diff(values).all()
    return result


def _by_frequency(counts: LevelCounts) -> Levels:
    """A code for each level. If there are too many, the rarest share the last."""
    if counts.distinct is not None:
        own, shared = sorted(counts.distinct), []
    else:
        ranked = sorted(counts.sampled, key=lambda name: (-counts.sampled[name], name))
        own, shared = sorted(ranked[: counts.limit - 1]), sorted(ranked[counts.limit - 1 :])
    codes = {name: code for code, name in enumerate(own, start=1)}
    # Good and Turing's estimate: new levels are as common as those that were seen once.
    unseen = countOf(counts.sampled.values(), 1) / (counts.sampled.total() or 1)
    return Levels(codes | dict.fromkeys(shared, len(own) + 1), False, unseen_share=unseen)

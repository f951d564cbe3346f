"""The survey of a sparse table. It reads only stored values, and finds the dense table's schema."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.table.parts import Part
from dtrees.table.roles import read_weights
from dtrees.table.schema import Schema
from dtrees.table.selection import Selection
from dtrees.table.survey.binning import column_groups, make_schema
from dtrees.table.survey.edges import Distinct, find_edges
from dtrees.table.survey.findings import Survey, SurveyPlan, sampled_among
from dtrees.table.survey.lowest import Lowest
from dtrees.table.survey.missed import completed

_PASSES = 8  # the sample is copied an eighth of its columns at a time, to save memory


@dataclass(frozen=True)
class SparseSurvey:
    samples: list[Any]  # CSR arrays
    lowest: Lowest  # up to max_bins + 1 values, which shows whether a column exceeds max_bins
    extremes: Array
    target: Any

    def __add__(self, other: "SparseSurvey") -> "SparseSurvey":
        return SparseSurvey(
            self.samples + other.samples,
            self.lowest + other.lowest,
            np.maximum(self.extremes, other.extremes),
            self.target + other.target,
        )

    def without_values(self) -> "SparseSurvey":
        """The survey without its samples, which can be as large as the table."""
        return replace(self, samples=[], lowest=Lowest.of(np.empty(0), np.empty(0), 0, 0))


def survey_stored(chunk: Part, plan: SurveyPlan) -> SparseSurvey:
    stored, weights, n_columns = chunk.stored(), read_weights(chunk), len(plan.kinds)
    rows = np.arange(len(chunk))
    if not weights.all():
        rows = np.flatnonzero(weights)
        stored = stored[rows]
    sampled = sampled_among(rows, chunk, plan)
    with_zero = np.flatnonzero(np.bincount(stored.indices, minlength=n_columns) < len(rows))
    columns = np.append(stored.indices, with_zero)
    values = np.append(stored.data, np.zeros(len(with_zero))).astype(np.float64, copy=False)
    extremes, is_value = np.full((2, n_columns), -np.inf), ~np.isnan(values)
    for side, sign in zip(extremes, (-1, 1), strict=True):
        np.maximum.at(side, columns[is_value], sign * values[is_value])
    lowest = Lowest.of(columns, values, n_columns, plan.max_bins + 1)
    target = plan.survey_target(chunk, rows[sampled])
    return SparseSurvey([stored[sampled]], lowest, extremes.T, target)


class _Edges(NamedTuple):
    """The edges of some columns end to end, and how many each has."""

    columns: Array
    edges: Array
    counts: Array


def sparse_schema(
    survey: SparseSurvey, plan: SurveyPlan, selection: Selection, n_rows: int
) -> tuple[Schema, list[str]]:
    """The schema, and warnings for the user."""
    groups = list(_between_values(survey.lowest, plan.max_bins))
    advice = []
    for columns, dense in _crowded(survey, plan):
        asked = replace(plan, kinds=plan.kinds[columns], numeric_columns=np.arange(len(columns)))
        named = replace(selection, names=[selection.names[column] for column in columns])
        schema, more = make_schema(dense, asked, named, n_rows)
        lowest = [survey.lowest.of_column(column)[:-1] for column in columns]
        whole = completed(schema, dense, asked, lambda some, own=lowest: [own[at] for at in some])  # type: ignore[misc]
        groups.append(_Edges(columns, whole.edges, np.diff(whole.edge_starts)))
        advice += more
    edges, starts = _end_to_end(groups, len(plan.kinds))
    return Schema(selection, plan.kinds, edges, starts, {}, is_sparse=True), advice


def _between_values(lowest: Lowest, max_bins: int) -> Iterator[_Edges]:
    """The edges of columns with at most `max_bins` values, grouped by count to pad little."""
    sizes = np.where(lowest.counts <= max_bins, np.frexp(lowest.counts)[1], 0)
    for size in np.unique(sizes[sizes > 1]).tolist():
        alike = np.flatnonzero(sizes == size)
        for columns in (alike[group] for group in column_groups(len(alike), 2**size)):
            yield _Edges(columns, *find_edges(np.sort(lowest.padded(columns)), max_bins))


def _crowded(survey: SparseSurvey, plan: SurveyPlan) -> Iterator[tuple[Array, Survey]]:
    """The columns with over `max_bins` values, a few at a time, each with its dense survey."""
    from scipy.sparse import vstack  # imported late: dense tables do not need SciPy

    crowded = np.flatnonzero(survey.lowest.counts > plan.max_bins)
    for some in (crowded[first::_PASSES] for first in range(min(_PASSES, len(crowded)))):
        sample = vstack([rows[:, some] for rows in survey.samples], "csc")
        for places in column_groups(len(some), sample.shape[0]):
            columns, distinct = some[places], None
            if plan.sampled_share < 1:
                has_more = np.ones(len(columns), bool)
                distinct = Distinct(np.empty((len(columns), 0)), has_more, plan.max_bins)
            values = sample[:, places].toarray().T.astype(np.float64)
            has_missing = np.isnan(values).any(axis=1)
            dense = Survey([values], distinct, survey.extremes[columns], [], None, has_missing)
            yield columns, dense


def _end_to_end(groups: list[_Edges], n_columns: int) -> tuple[Array, Array]:
    """All groups' edges in the order of their columns, and where each column's edges start."""
    starts = np.zeros(n_columns + 1, np.int64)
    for columns, _, counts in groups:
        starts[columns + 1] = counts
    edges = np.empty(starts.cumsum(out=starts)[-1])
    for columns, own, counts in groups:
        edges[(starts[columns + 1] - counts.cumsum()).repeat(counts) + np.arange(len(own))] = own
    return edges, starts

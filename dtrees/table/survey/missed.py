"""Make room in a schema for what the survey's sample missed: rare levels, values, extremes."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from dtrees.kernels import Array
from dtrees.runtime.adding import total
from dtrees.table.numbers import grids_of
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.table.survey.edges import find_edges
from dtrees.table.survey.findings import Survey, SurveyPlan, cells_with_weight
from dtrees.table.survey.lowest import Lowest

_FEWEST_EDGES_TO_SPARE_ONE = 16


def completed(
    schema: Schema,
    survey: Survey,
    plan: SurveyPlan,
    values_of: Callable[[Array], Iterable[Array]],
) -> Schema:
    """The schema with codes for rare levels, and edges for rare and outlying values.

    `values_of` gives the first `max_bins` values of some columns, as `Lowest` orders them.
    """
    levels = dict(schema.levels)
    for column, counts in zip(plan.category_columns, survey.levels, strict=True):
        if counts.distinct is None:
            rare_code = min(len(levels[column].codes) + 1, counts.limit)
            levels[column] = replace(levels[column], rare_code=rare_code)
    if survey.distinct is None:
        return replace(schema, levels=levels)

    edges, numeric = np.split(schema.edges, schema.edge_starts[1:-1]), plan.numeric_columns
    places = np.flatnonzero(survey.distinct.has_more).tolist()
    has_room = (place for place in places if len(edges[numeric[place]]) < plan.max_bins - 1)
    sampled = {place: np.unique(_sampled(survey, place)) for place in has_room}
    if undersampled := [place for place, values in sampled.items() if len(values) < plan.max_bins]:
        for place, values in zip(undersampled, values_of(numeric[undersampled]), strict=True):
            new = values[~np.isin(values, sampled[place])]
            sampled[place] = np.sort(np.append(sampled[place], new)[: plan.max_bins])
            edges[numeric[place]] = find_edges(sampled[place][None], plan.max_bins)[0]
    for place in places:
        values = sampled[place] if place in undersampled else _sampled(survey, place)
        column, extremes = numeric[place], survey.extremes[place]
        edges[column] = _with_outlier_bins(edges[column], values, extremes, plan.max_bins)
    starts = np.cumsum([0, *map(len, edges)])
    return replace(schema, edges=np.concatenate(edges), edge_starts=starts, levels=levels)


def _sampled(survey: Survey, place: int) -> Array:
    values = np.concatenate([sample[place] for sample in survey.samples])
    return values[~np.isnan(values)] + 0.0


def read_values(
    over_parts: Callable[..., Lowest], plan: SurveyPlan, columns: Array
) -> Iterable[Array]:
    """The `Lowest` values of each column. `over_parts` sums a function over the table's parts."""
    lowest = over_parts(_find_values, columns, plan)
    return map(lowest.of_column, range(len(columns)))


def _find_values(part: Part, columns: Array, plan: SurveyPlan) -> Lowest:
    return total(_values_of_chunk(chunk, columns, plan) for chunk in part.chunks())


def _values_of_chunk(chunk: Part, columns: Array, plan: SurveyPlan) -> Lowest:
    cells, rows = cells_with_weight(chunk)
    values = np.empty((len(columns), len(rows)))
    for places, grid in grids_of(cells, columns, plan.kinds):
        values[places] = grid.take(np.arange(len(rows)))
    places = np.arange(len(columns)).repeat(len(rows))
    return Lowest.of(places, values.ravel(), len(columns), plan.max_bins)


def _with_outlier_bins(edges: Array, sampled: Array, extremes: Array, max_bins: int) -> Array:
    """The edges with a bin for values far outside the sample, replacing an end bin if full."""
    sampled = sampled[np.isfinite(sampled)]
    if not len(sampled):
        return edges
    lowest, highest = float(sampled.min()), float(sampled.max())
    margin = highest / 2 - lowest / 2
    is_full = len(edges) + 2 > max_bins - 1
    if is_full and len(edges) < _FEWEST_EDGES_TO_SPARE_ONE:
        return edges
    if -extremes[0] < lowest - margin:
        edges = np.union1d([lowest - margin], edges[int(is_full) :])
    if extremes[1] > highest + margin:
        edges = np.union1d(edges[: len(edges) - is_full], [highest + margin])
    return edges

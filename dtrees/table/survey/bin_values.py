"""A value for each code, for learners that need more of a number than its order."""

import numpy as np

from dtrees.kernels import Array
from dtrees.table.schema import Schema
from dtrees.table.survey.findings import Survey, SurveyPlan


def bin_values(schema: Schema, survey: Survey, plan: SurveyPlan) -> Array:
    """For all columns end to end, each scaled by a power of two to lie within ±1.

    It is the median of the bin's sampled values, and so exact where the bin holds only one. An
    ordered level counts as its code, and an infinity as the nearest finite value.
    """
    by_column = [np.arange(float(n_codes)) for n_codes in schema.layout.n_codes]
    for place, column in enumerate(plan.numeric_columns):
        values = np.concatenate([sample[place] for sample in survey.samples])
        if survey.distinct is not None and not survey.distinct.has_more[place]:
            values = survey.distinct.values[place]
        by_column[column][1:] = _medians(
            np.sort(values[np.isfinite(values)]), schema.edges_of(column)
        )
    return np.concatenate([np.ldexp(one, -np.frexp(np.abs(one).max())[1]) for one in by_column])


def _medians(ordered: Array, edges: Array) -> Array:
    """A bin that the sample missed gets its edge towards the middle."""
    if not len(ordered):
        return np.zeros(len(edges) + 1)
    bounds = np.concatenate([[0], np.searchsorted(ordered, edges, "right"), [len(ordered)]])
    medians = ordered[np.clip((bounds[:-1] + bounds[1:] - 1) // 2, 0, len(ordered) - 1)]
    within = np.clip(medians, np.append(-np.inf, edges), np.append(edges, np.inf))
    return np.where(np.isfinite(within), within, medians) + 0.0

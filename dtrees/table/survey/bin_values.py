"""A typical value for each bin, for learners that use a feature's size and not only its order."""

import numpy as np

from dtrees.kernels import Array
from dtrees.table.schema import Schema
from dtrees.table.survey.findings import Survey, SurveyPlan


def bin_values(schema: Schema, survey: Survey, plan: SurveyPlan) -> Array:
    """The value of every code, for all columns end to end.

    It is the median of the bin's sampled values, and so exact where the bin holds only one. An
    ordered level counts as its code, and an infinity as the nearest finite value. Each column is
    scaled by a power of two to lie within ±1.
    """
    by_column = [np.arange(float(n_codes)) for n_codes in schema.layout.n_codes]
    for place, column in enumerate(plan.numeric_columns):
        values = np.concatenate([sample[place] for sample in survey.samples])
        if survey.distinct is not None and not survey.distinct.has_more[place]:
            values = survey.distinct.values[place]
        ordered = np.sort(values[np.isfinite(values)])
        by_column[column][1:] = _medians(ordered, schema.edges_of(column))
    return np.concatenate([np.ldexp(one, -np.frexp(np.abs(one).max())[1]) for one in by_column])


def _medians(ordered: Array, edges: Array) -> Array:
    """The median of each bin. A bin with no sampled value gets its edge nearer the sample."""
    if not len(ordered):
        return np.zeros(len(edges) + 1)
    bounds = np.concatenate([[0], np.searchsorted(ordered, edges, "right"), [len(ordered)]])
    medians = ordered[np.clip((bounds[:-1] + bounds[1:] - 1) // 2, 0, len(ordered) - 1)]
    within = np.clip(medians, np.append(-np.inf, edges), np.append(edges, np.inf))
    return np.where(np.isfinite(within), within, medians) + 0.0

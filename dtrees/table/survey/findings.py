"""The second reading of a table: which values its columns take.

Nothing here depends on how the rows are partitioned. Distinct values come from all rows, until a
column has more than `max_bins`. The rest comes from a sample chosen by a hash of row positions.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.kernels import Array, named_key, row_uniforms
from dtrees.table.columns import Chunk, Kind, as_levels, column_at
from dtrees.table.numbers import grids_of
from dtrees.table.parts import Part
from dtrees.table.roles import read_weights
from dtrees.table.survey.edges import Distinct
from dtrees.table.survey.outline import Outline

_SAMPLE_KEY = named_key("survey")
# Surveys the target, given a chunk and its sampled rows. The results of chunks add up with `+`.
SurveyTarget = Callable[[Part, Array], Any]


@dataclass(frozen=True)
class SurveyPlan:
    """What to find out about each part."""

    kinds: Array
    numeric_columns: Array
    category_columns: list[int]
    orders: dict[int, list[str]]
    survey_target: SurveyTarget
    max_bins: int
    max_levels: int
    sampled_share: float
    is_lazy: bool = False

    @staticmethod
    def of(
        outline: Outline, n_rows: int, declared: Array, survey_target: SurveyTarget, max_bins: int
    ) -> "SurveyPlan":
        """The plan for a table of `n_rows` rows of positive weight.

        `declared` marks the columns that the user named as categorical.
        """
        has_values = outline.kinds != Kind.EMPTY
        has_levels = has_values & (declared | outline.is_categorical | (outline.kinds == Kind.TEXT))
        orders = {column: order for column, order in outline.orders.items() if not declared[column]}
        return SurveyPlan(
            outline.kinds,
            np.flatnonzero(has_values & ~has_levels),
            [column for column in np.flatnonzero(has_levels).tolist() if column not in orders],
            orders,
            survey_target,
            max_bins,
            max_bins,
            min(1.0, sample_size(len(has_values), max_bins) / n_rows),
        )


def sample_size(n_columns: int, max_bins: int) -> int:
    """The rows to sample: about 32 MiB, but enough for quantiles, and fewer in a wide table."""
    fewest = max(min(2**15, 2**24 // n_columns), 4 * max_bins)
    return max(fewest, min(2**17, 2**22 // n_columns))


@dataclass
class LevelCounts:
    distinct: set[str] | None  # None once there are more than `limit`
    sampled: Counter[str]
    limit: int

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        distinct = None
        if self.distinct is not None and other.distinct is not None:
            distinct = self.distinct | other.distinct
        sampled = self.sampled.copy()
        sampled.update(other.sampled)
        return LevelCounts(_within(distinct, self.limit), sampled, self.limit)


def _within(levels: set[str] | None, limit: int) -> set[str] | None:
    return levels if levels is not None and len(levels) <= limit else None


@dataclass
class Survey:
    samples: list[Array]  # each [numeric column, row]
    distinct: Distinct | None  # None if the sample is the whole table
    extremes: Array  # [numeric column]: minus the lowest of all values, and the highest
    levels: list[LevelCounts]
    target: Any
    has_missing: Array  # for each column, in the sample

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.samples + other.samples,
            self.distinct and other.distinct and self.distinct + other.distinct,
            np.maximum(self.extremes, other.extremes),
            [mine + theirs for mine, theirs in zip(self.levels, other.levels, strict=True)],
            self.target + other.target,
            self.has_missing | other.has_missing,
        )


def cells_with_weight(chunk: Part) -> tuple[Chunk, Array]:
    """The features of the rows whose weight is not zero, and the positions of those rows."""
    weights, cells = read_weights(chunk), chunk.cells()
    if weights.all():
        return cells, np.arange(len(chunk))
    rows = np.flatnonzero(weights)
    return cells.take(rows, axis=0), rows


def sampled_among(rows: Array, chunk: Part, plan: SurveyPlan) -> Array:
    """The positions in `rows` of those that belong to the survey's sample."""
    uniforms = row_uniforms(_SAMPLE_KEY, chunk.first_row, len(chunk))[rows]
    return np.flatnonzero(uniforms < plan.sampled_share)


def survey_chunk(chunk: Part, plan: SurveyPlan) -> Survey:
    cells, rows = cells_with_weight(chunk)
    numeric = plan.numeric_columns
    sampled = sampled_among(rows, chunk, plan)
    grids = list(grids_of(cells, numeric, plan.kinds))
    sample = np.empty((len(numeric), len(sampled)))
    extremes = np.full((len(numeric), 2), -np.inf)
    for places, grid in grids:
        sample[places] = grid.take(sampled)
        extremes[places] = grid.extremes()
    distinct = None
    if plan.sampled_share < 1:
        distinct = Distinct.of(grids, np.zeros(len(numeric), bool), plan.max_bins)
    has_missing, levels = np.ones(len(plan.kinds), bool), []
    has_missing[numeric] = np.isnan(sample).any(axis=1)
    for column in plan.orders:
        has_missing[column] = column_at(cells, column).isna().to_numpy()[sampled].any()
    for column in plan.category_columns:
        indices, names = as_levels(column_at(cells, column), Kind(plan.kinds[column]))
        present = set(_count(indices, names))
        in_sample = _count(indices[sampled], names)
        has_missing[column] = in_sample.total() < len(sampled)
        levels.append(LevelCounts(_within(present, plan.max_levels), in_sample, plan.max_levels))

    target = plan.survey_target(chunk, rows[sampled])
    return Survey([sample], distinct, extremes, levels, target, has_missing)


def _count(indices: Array, names: list[str]) -> Counter[str]:
    counts = np.bincount(indices + 1, minlength=len(names) + 1)[1:]
    result: Counter[str] = Counter()
    for index in np.flatnonzero(counts).tolist():
        result[names[index]] += int(counts[index])
    return result

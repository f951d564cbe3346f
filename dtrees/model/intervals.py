"""Conformal intervals around a regressor's predictions (Lei and others, 2018).

A small forest predicts the size of a row's error, its *spread*. An interval reaches as many spreads
to either side as held the wanted share of the rows that calibrated it.
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.kernels.portable_math import exponentials
from dtrees.messages import Wording
from dtrees.model.ensemble import Ensemble
from dtrees.model.origin import Origin
from dtrees.table.columns import Kind
from dtrees.table.numbers import Grid
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.table.search import encode_numbers
from dtrees.targets.values import Values
from dtrees.tree import Trees

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Spread(Ensemble):
    """Its columns are some of a model's features, and last its prediction. Leaves hold logs."""

    kind, link, leaf_target, weights_are_rows = "spread", "log", Values(), True

    @classmethod
    def of(cls, schema: Schema, trees: Trees, origin: Origin) -> "Spread":
        return cls(schema, Values(), trees, origin, np.zeros(1))

    @property
    def divisor(self) -> int:
        return self.trees.n_trees

    def through_link(self, raw: Array) -> Array:
        return exponentials(raw)


class Common(NamedTuple):
    """A value that many targets have, as 0 among claims, and the predictions for which most do."""

    value: float
    lowest: float
    highest: float


@dataclass(frozen=True, eq=False)
class ConformalIntervals:
    columns: Array  # the features that the spread follows
    features: Schema  # of those
    spread: Spread
    coverages: Array  # rising
    reaches: Array  # for each coverage, in spreads
    stops_at_zero: bool  # as no target was negative
    common: Common | None  # which the intervals of those predictions hold

    def values(self, part: Part) -> Array:
        return values_of(self.features, self.columns, part)

    def reach(self, coverage: float) -> float:
        place = self.coverages.searchsorted(check_coverage(coverage) - _ROUNDING)
        if place == len(self.coverages):
            raise too_few_rows(coverage, self.coverages[-1])
        return float(self.reaches[place])

    def bounds(self, values: Array, predictions: Array, coverage: float) -> Array:
        """[row, 2], from the rows' `values` and the model's predictions."""
        codes = codes_of(self.spread.schema, np.column_stack([values, predictions]))
        return self.around(predictions, self.spread.outputs(codes)[:, 0] * self.reach(coverage))

    def around(self, predictions: Array, half_widths: Array) -> Array:
        low, high = predictions - half_widths, predictions + half_widths
        if self.stops_at_zero:
            low = np.where(predictions >= 0, np.maximum(low, 0), low)
        if common := self.common:
            is_near = (predictions >= common.lowest) & (predictions <= common.highest)
            held = np.where(is_near, common.value, predictions)
            low, high = np.minimum(low, held), np.maximum(high, held)
        return np.column_stack([low, high])


def check_coverage(coverage: Any) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise InputError(
            Wording(f"coverage={coverage!r}", f"--interval {coverage}")
            + " is not valid. Give a share between 0 and 1, as in 0.9."
        )
    return float(coverage)


def too_few_rows(coverage: float, most: float) -> InputError:
    needed, found = np.ceil(coverage / (1 - coverage) - 1e-6), most / (1 - most)
    return InputError(
        f"A coverage of {coverage:g} needs at least {needed:,.0f} rows to calibrate on, or as many "
        f"groups, and these count as {found:,.0f}. Calibrate on more, or ask for less."
    )


def values_of(features: Schema, columns: Array, part: Part) -> Array:
    """These columns of a part, with levels as their codes."""
    if part.stays_sparse:
        part = Part(0, part.stored()[:, columns], list(range(len(columns))))
    elif len(columns) < len(part.features):
        part = replace(part, features=[part.features[column] for column in columns])
    return features.values_of_new_rows(part)


def with_prediction(features: Schema, edges: Array, edge_starts: Array) -> Schema:
    """The schema of a `Spread`."""
    selection = replace(features.selection, names=[*features.names, "prediction"])
    kinds = np.append(features.kinds, Kind.NUMBER).astype(np.int8)
    return Schema(selection, kinds, edges, edge_starts, features.levels)


def codes_of(schema: Schema, values: Array) -> Array:
    codes, levels = np.zeros(values.shape, schema.code_type), list(schema.levels)
    numeric = np.setdiff1d(np.arange(values.shape[1]), levels)
    encode_numbers(Grid.of(values, numeric), numeric, schema.edges, schema.edge_starts, codes)
    codes[:, levels] = np.nan_to_num(values[:, levels])
    return codes

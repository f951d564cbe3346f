"""What MARS fits: a sum of terms, each with a coefficient for each raw score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dtrees.families.mars.exporting import exported_term
from dtrees.families.mars.terms import (
    IS_MISSING,
    KINDS,
    LARGEST,
    LEVEL,
    Terms,
    add_combinations,
    fill_terms,
)
from dtrees.io.targets import pack_target, unpack_target
from dtrees.kernels import Array
from dtrees.model import thinning
from dtrees.model.base import Model
from dtrees.model.contents import ArrayKeys, Contents, require
from dtrees.model.formulas import Features, Value, Writer
from dtrees.model.intervals import ConformalIntervals
from dtrees.model.origin import Origin
from dtrees.table.few_records import RecordReader
from dtrees.table.parts import Part
from dtrees.table.rounding import digits_within
from dtrees.table.schema import Schema
from dtrees.targets.losses.catalogue import loss_for
from dtrees.targets.losses.loss import Loss
from dtrees.targets.target import Target
from dtrees.tree import Block
from dtrees.tree.nodes import MISSING

_TILE_ROWS = 2048
_KNOT_PRECISION = 1e-3  # of the distance to the nearest other edge
_TERMS = ArrayKeys(
    starts=("term_starts", np.int64, 1),
    columns=("factor_columns", np.int64, 1),
    kinds=("factor_kinds", np.int64, 1),
    knots=("knots", np.float64, 1),
)
_SPLINE = ArrayKeys(
    coefficients=("coefficients", np.float64, 2), shares=("importances", np.float64, 1)
)


def loss_of(target: Target) -> Loss:
    """The loss that a spline lowers. It gives the link, and the number of raw scores."""
    return loss_for("log_loss" if len(target.labels) else "squared_error", target)(target)


@dataclass(frozen=True, eq=False)
class Spline(Model):
    schema: Schema
    target: Target
    origin: Origin
    terms: Terms
    coefficients: Array  # [raw score, term]
    shares: Array  # of each feature in the fall of the squared error
    kept_digits: Array | None = None  # those of the knots, once the edges are gone
    intervals: ConformalIntervals | None = None

    kind, extrapolates = "mars", True

    def knot_digits(self) -> Array:
        """For each factor, the number of digits that tell its knot from the other edges."""
        if self.kept_digits is not None:
            return self.kept_digits
        knots, nearest = self.terms.knots, []
        for column, knot in zip(self.terms.columns, knots, strict=True):
            distances = np.abs(self.schema.edges_of(column).clip(-LARGEST, LARGEST) - knot)
            nearest.append(distances[distances > 0].min(initial=abs(knot)))
        return digits_within(knots, _KNOT_PRECISION * np.array(nearest))

    def inputs(self, part: Part) -> Array:
        return self.schema.values_of_new_rows(part)

    @cached_property
    def _record_reader(self) -> RecordReader:
        return RecordReader(self.schema)

    def inputs_of_records(self, records: list[dict[Any, Any]]) -> Array | None:
        return self._record_reader.values(records)

    def inputs_in(self, block: Block) -> Array:
        return block.values

    def raw_scores(self, values: Array) -> Array:
        raw, ones = np.empty((len(values), len(self.coefficients))), np.ones(self.terms.n_terms)
        for start in range(0, len(values), _TILE_ROWS):
            tile = values[start : start + _TILE_ROWS]
            terms, sums = np.empty((len(ones), len(tile))), np.zeros((raw.shape[1], len(tile)))
            fill_terms(self.terms, ones, tile, terms)
            add_combinations(self.coefficients, terms, sums)
            raw[start : start + _TILE_ROWS] = sums.T
        return raw

    @property
    def link(self) -> str:
        return loss_of(self.target).link

    def through_link(self, raw: Array) -> Array:
        return loss_of(self.target).outputs(raw)

    def importances(self) -> Array:
        return self.shares.copy()

    @property
    def steps_per_row(self) -> int:
        return self.terms.n_terms

    def thinned_schema(self) -> Schema:
        """A spline's knots are its own, so it needs no edge."""
        terms, used = self.terms, {}
        for column, levels in self.schema.levels.items():
            kinds, knots = (one[terms.columns == column] for one in (terms.kinds, terms.knots))
            used[column] = np.where(kinds == LEVEL, knots, MISSING).astype(np.int64)
            # If a term marks new levels, it depends on every name that is not new.
            if levels.rare_code in used[column] or not np.isin(kinds, (LEVEL, IS_MISSING)).all():
                used[column] = np.arange(levels.n_codes)
        return thinning.thinned(self.schema, np.empty(0, np.int64), used, terms.columns)

    def exported_scores(self, writer: Writer, features: Features) -> list[Value]:
        terms = [exported_term(term, features, self.schema) for term in self.terms.each()]
        products = (
            [term * x for term, x in zip(terms, own, strict=True)] for own in self.coefficients
        )
        return [writer.apply("sum", *own).shared() for own in products]

    def pack(self) -> Contents:
        arrays = _TERMS.pack(self.terms) | _SPLINE.pack(self) | {"knot_digits": self.knot_digits()}
        return Contents(pack_target(self.target), arrays)

    @classmethod
    def unpack(cls, stored: Contents, schema: Schema, origin: Origin) -> Self:
        target, terms = unpack_target(stored.metadata), Terms(**_TERMS.unpack(stored))
        digits = stored.optional_array("knot_digits", np.uint8)
        model = cls(schema, target, origin, terms, kept_digits=digits, **_SPLINE.unpack(stored))
        starts, columns, kinds, knots = terms
        require(starts[0] == starts[1] == 0 and (np.diff(starts) >= 0).all())
        require(starts[-1] == len(columns) == len(kinds) == len(knots))
        require(np.isin(columns, range(len(schema.names))).all() and np.isin(kinds, KINDS).all())
        require(np.isin(columns[kinds == LEVEL], list(schema.levels)).all())
        require((np.abs(knots) <= LARGEST).all() and np.isfinite(model.coefficients).all())
        require(model.coefficients.shape == (loss_of(target).n_scores, terms.n_terms))
        require(digits is None or len(digits) == len(knots))
        require(len(model.shares) == len(schema.names))
        return model

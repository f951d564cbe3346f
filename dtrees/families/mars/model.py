"""What MARS fits: a sum of terms, each with a coefficient for each raw score."""

from dataclasses import dataclass

import numpy as np

from dtrees.families.mars.terms import LARGEST, Terms, add_combinations, fill_terms
from dtrees.kernels import Array
from dtrees.model import thinning
from dtrees.model.base import Model
from dtrees.model.origin import Origin
from dtrees.table.parts import Part
from dtrees.table.rounding import digits_within
from dtrees.table.schema import Schema
from dtrees.targets.losses.catalogue import loss_for
from dtrees.targets.losses.loss import Loss
from dtrees.targets.target import Target
from dtrees.tree import Block

_TILE_ROWS = 2048
_KNOT_PRECISION = 1e-3  # of the distance to the nearest other edge


def loss_of(target: Target) -> Loss:
    """That which a spline lowers. It gives the link, and the number of raw scores."""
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

    extrapolates = True

    def thinned_schema(self) -> Schema:
        return thinning.for_terms(self.schema, self.terms)

    def knot_digits(self) -> Array:
        """For each factor, as many as show its knot."""
        if self.kept_digits is not None:
            return self.kept_digits
        knots, nearest = self.terms.knots, []
        for column, knot in zip(self.terms.columns, knots, strict=True):
            distances = np.abs(self.schema.edges_of(column).clip(-LARGEST, LARGEST) - knot)
            nearest.append(distances[distances > 0].min(initial=abs(knot)))
        return digits_within(knots, _KNOT_PRECISION * np.array(nearest))

    def inputs(self, part: Part) -> Array:
        return self.schema.values_of_new_rows(part)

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

    @property
    def sizes(self) -> dict[str, int]:
        return {"trees": 0, "leaves": 0, "rounds": 0}

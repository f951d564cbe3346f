"""A spline for ONNX, in plain arithmetic. Each step handles one factor of every term."""

import functools
import itertools

import numpy as np

from dtrees.families.mars.terms import (
    FALLING,
    IS_MISSING,
    LARGEST,
    LEVEL,
    LINEAR,
    RISING,
    Factor,
    Terms,
)
from dtrees.model.onnx_graph import Graph
from dtrees.table.schema import Schema

_ONE = Factor(0, -1, 0.0)  # pads the terms of fewer factors


def add_terms(graph: Graph, terms: Terms, schema: Schema) -> str:
    """Add the nodes that give the value of each term, as [row, term]."""
    padded = [term or (_ONE,) for term in terms.each()]
    by_place = itertools.zip_longest(*padded, fillvalue=_ONE)
    factors = [_factors(graph, schema, factors) for factors in by_place]
    return functools.reduce(functools.partial(graph.add, "Mul"), factors)


def _factors(graph: Graph, schema: Schema, factors: tuple[Factor, ...]) -> str:
    """Add the nodes that give one factor of each term."""
    step = graph.add
    columns, kinds, knots = map(np.array, zip(*factors, strict=True))
    values = step("Gather", "X", columns.astype(np.int64), axis=1)

    slopes = 1.0 * np.isin(kinds, (LINEAR, RISING)) - (kinds == FALLING)
    floors = np.where(kinds == LINEAR, -np.inf, 1.0 * (kinds == _ONE.kind))
    hinges = step("Max", step("Mul", step("Sub", values, knots), slopes), floors)
    is_level = step("And", step("Equal", values, knots), kinds == LEVEL)

    # As in the export of trees, a number outside those of the levels is missing.
    has_levels = np.isin(columns, list(schema.levels))
    lowest = np.where(has_levels, 1.0, -LARGEST)
    highest = np.where(has_levels, schema.layout.n_codes[columns] - 1.0, LARGEST)
    is_known = step(
        "And", step("GreaterOrEqual", values, lowest), step("LessOrEqual", values, highest)
    )
    on_missing = 1.0 * np.isin(kinds, (IS_MISSING, _ONE.kind))
    return step("Where", is_known, step("Where", is_level, 1.0, hinges), on_missing)

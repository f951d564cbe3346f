"""Whether kernels can safely use what a file holds. A failed check raises ValueError."""

import re

import numpy as np

from dtrees.families.forest.quantiles import LeafTargets
from dtrees.families.mars.model import Spline, loss_of
from dtrees.families.mars.terms import KINDS, LARGEST, LEVEL
from dtrees.io.keys import require
from dtrees.io.stored_trees import Piece
from dtrees.kernels import Array
from dtrees.table.date_parts import part_names
from dtrees.table.schema import Schema
from dtrees.tree import Trees


def check_leaf_targets(targets: LeafTargets, trees: Trees) -> None:
    starts = targets.first_entries
    require(len(starts) == len(trees.nodes) + 1 and (np.diff(starts, prepend=0) >= 0).all())
    require(starts[-1] == len(targets.places) == len(targets.shares))
    require(targets.places.max() < len(targets.points))


def check_spline(model: Spline) -> None:
    (starts, columns, kinds, knots), schema = model.terms, model.schema
    require(starts[0] == starts[1] == 0 and (np.diff(starts) >= 0).all())
    require(starts[-1] == len(columns) == len(kinds) == len(knots))
    require(np.isin(columns, range(len(schema.names))).all() and np.isin(kinds, KINDS).all())
    require(np.isin(columns[kinds == LEVEL], list(schema.levels)).all())
    require((np.abs(knots) <= LARGEST).all() and np.isfinite(model.coefficients).all())
    require(model.coefficients.shape == (loss_of(model.target).n_scores, model.terms.n_terms))
    require(model.kept_digits is None or len(model.kept_digits) == len(knots))
    require(len(model.shares) == len(schema.names))


def check_schema(schema: Schema) -> None:
    n_columns, starts, selection = len(schema.kinds), schema.edge_starts, schema.selection
    require(0 < n_columns == len(schema.names) == len(starts) - 1)
    require(set(schema.names[len(selection.positions) :]) <= part_names(selection.dates).keys())
    require(len(selection.positions) <= n_columns)
    require(all(0 <= position < selection.n_columns for position in selection.positions))
    require(starts[0] == 0 and starts[-1] == len(schema.edges) and (np.diff(starts) >= 0).all())
    for column, levels in schema.levels.items():
        require(0 <= column < n_columns and all(code > 0 for code in levels.codes.values()))
        require(levels.n_unnamed >= 0 and re.fullmatch("(?:[0-9a-f]{2})*", levels.sketch))
        require(isinstance(levels.kept_spelt, list | None))
    require(schema.layout.n_codes.max() <= 2**16)


def check_pieces(prefix: str | None, pieces: list[Piece], shares: Array, n_columns: int) -> None:
    require(bool(re.fullmatch(r"[0-9a-f]{20}-\d+", str(prefix))) and len(shares) == n_columns)
    firsts = np.cumsum([0, *(piece.n_trees for piece in pieces)])
    require(firsts[-1] > 0 and [piece.first for piece in pieces] == firsts[:-1].tolist())

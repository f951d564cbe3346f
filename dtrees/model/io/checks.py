"""Whether kernels can safely use what a file holds. A failed check raises ValueError."""

import re
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.model.quantiles import LeafTargets
from dtrees.model.spline import Spline, loss_of
from dtrees.model.stored_trees import Piece
from dtrees.model.terms import KINDS, LARGEST, LEVEL
from dtrees.table.date_parts import part_names
from dtrees.table.schema import Schema
from dtrees.targets.target import Target
from dtrees.tree import Layout, Trees
from dtrees.tree.draft import IS_LINK, N_NOTES
from dtrees.tree.nodes import column_of, has_set, left_child


def check_trees(trees: Trees, layout: Layout, leaves: Target) -> None:
    n_columns = len(layout.n_codes)
    require(
        trees.n_trees > 0 and not trees.starts[0].any() and (np.diff(trees.starts.T) >= 0).all()
    )
    require(list(map(len, trees[1:])) == trees.lengths)
    require(trees.ranks.shape[1] == layout.n_levels and trees.bags.shape[1] == 3)
    require(trees.values.shape[1] == leaves.n_outputs and (trees.split_columns < n_columns).all())
    for index in range(trees.n_trees):
        _check_tree(trees.one(index), n_columns, leaves.n_pure)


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


def _check_tree(tree: Trees, n_columns: int, n_pure: int) -> None:
    children = left_child(tree.nodes)
    splits = np.flatnonzero(children)
    require(len(tree.nodes) == 2 * len(splits) + 1 == 2 * len(tree.leaf_weights) - 1)
    # Every node but the root has one parent, which comes before it.
    require(np.array_equal(np.sort(children[splits]), np.arange(1, len(children), 2)))
    require((children[splits] > splits).all())
    require((column_of(tree.nodes[splits]) < n_columns).all())
    require((tree.nodes[children == 0] < n_pure + len(tree.values)).all())
    require(tree.sets.shape[1] or not has_set(tree.nodes).any())
    if tree.notes.shape[1]:  # a link is a split, and not the root
        require(tree.notes.shape[1] == N_NOTES and not tree.notes[0, IS_LINK])
        require(not tree.notes[children == 0, IS_LINK].any())


def require(condition: Any) -> None:
    if not condition:
        raise ValueError("an index or a size is out of range")


def check_pieces(prefix: str | None, pieces: list[Piece], shares: Array, n_columns: int) -> None:
    require(bool(re.fullmatch(r"[0-9a-f]{20}-\d+", str(prefix))) and len(shares) == n_columns)
    firsts = np.cumsum([0, *(piece.n_trees for piece in pieces)])
    require(firsts[-1] > 0 and [piece.first for piece in pieces] == firsts[:-1].tolist())

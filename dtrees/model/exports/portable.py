"""Splits on the numbers that a server can compute, in place of our codes."""

import json
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.model.statistics import numbers_in
from dtrees.model.tree_view import TreeView
from dtrees.table.columns import Kind
from dtrees.table.date_parts import part_names
from dtrees.table.schema import Schema
from dtrees.tree.nodes import MISSING, column_of, cut_of, missing_goes_right

METADATA_KEY = "dtrees"


class Tests(NamedTuple):
    """A test for each split of a tree. A missing value passes only if `passes_missing`."""

    nodes: Array
    columns: Array
    thresholds: Array  # passed by a number that is at most this
    members: dict[int, list[int]]  # or else, by the place of the split, by one of these
    passes_missing: Array
    if_passed: Array  # the next node
    if_failed: Array


def tests_of(view: TreeView, model: Ensemble) -> Tests:
    """Levels and statistics are tested by their codes."""
    schema = model.tree_schema
    nodes, layout = np.flatnonzero(view.children), schema.layout
    splits, lefts = view.tree.nodes[nodes], view.children[nodes]
    columns, cuts = column_of(splits), cut_of(splits)
    missing_on_right = missing_goes_right(splits) > 0

    has_edge = (cuts > 0) & (cuts <= np.diff(schema.edge_starts)[columns])
    thresholds = np.full(len(nodes), np.inf)
    thresholds[has_edge] = schema.edges[(schema.edge_starts[columns] + cuts - 1)[has_edge]]
    has_levels = np.isin(columns, list(schema.levels)) | (columns >= len(model.schema.names))
    thresholds[has_levels] = cuts[has_levels] + 0.5
    # Only missing values go left of cut 0. So every number passes that test, and goes right.
    passing_goes_right = (cuts == 0) & ~has_levels

    members = {}
    for place in np.flatnonzero(layout.level_starts[columns]).tolist():
        sides = view.sides(nodes[place])
        # A missing value fails, and so does a number that is no level.
        members[place] = np.flatnonzero(sides != sides[MISSING]).tolist()
        passing_goes_right[place] = not sides[MISSING]
    passes_missing = missing_on_right == passing_goes_right
    following = lefts + passing_goes_right, lefts + ~passing_goes_right
    return Tests(nodes, columns, thresholds, members, passes_missing, *following)


def _levels_of(schema: Schema, column: int, is_numbered: bool) -> dict[str, Any]:
    if (levels := schema.levels.get(column)) is None:
        return {}
    codes = levels.numbered.codes if is_numbered else levels.codes
    return {"levels": codes} | ({"other": levels.rare_code} if levels.rare_code else {})


def statistics_of(model: Ensemble) -> list[dict[str, Any]]:
    """Further features, for a runtime that leaves it to its server to look statistics up."""
    titles = iter(model.column_names(model.schema.names)[len(model.schema.names) :])
    features = []
    for lookup in model.statistics.lookups:
        columns, keys, _ = lookup.places
        levels = np.column_stack(numbers_in(keys))[:, : len(columns)].tolist()
        shared = {"kind": "statistic", "columns": list(columns), "keys": levels}
        for *values, other, _ in lookup.codes.T.tolist():
            features.append({"name": next(titles), **shared, "values": values, "other": other})
    return features


def offset_column(model: Model) -> str | None:
    """The column from which an export reads the offset, if the fit had one."""
    name = "offset" if model.offset_name == "" else model.offset_name
    while name in model.schema.selection.inputs and not model.offset_name:
        name = f"{name}_"
    return name


def refuse_offsets(model: Model) -> None:
    if model.offset_name is not None:
        raise InputError(
            "This booster was fitted with an offset, for which a matrix of features has no place. "
            + Wording("Use to_onnx with raw=True, or to_sql.", "Use --to onnx --raw, or --to sql.")
        )


def description(model: Model) -> str:
    """What a server needs to make the matrix and to read the result, as JSON."""
    schema = model.thinned_schema()
    parts = {
        name: {"part": part, "of": column, "zone": schema.selection.dates[column]}
        for name, (column, part) in part_names(schema.selection.dates).items()
    }
    features = [
        {"name": name, "kind": Kind(schema.kinds[column]).name.lower()}
        | _levels_of(schema, column, column in model.held_features)
        | parts.get(name, {})
        for column, name in enumerate(schema.names)
    ]
    target = model.target
    described = {"features": features, "classes": target.labels.tolist() or None}
    if target.threshold is not None and target.positive is not None:
        described |= {
            "positive": target.labels.tolist()[target.positive],
            "threshold": target.threshold,
        }
    if target.multi_output is not None:
        pairs = zip(target.names, target.parts, strict=True)
        described["targets"] = [
            {"name": name, "classes": one.labels.tolist() or None} for name, one in pairs
        ]
    return json.dumps(described)

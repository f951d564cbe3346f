"""The stored keys of a schema. Of its bin edges, only those at splits are stored."""

import re
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.model.contents import Contents, Keys, require
from dtrees.table.date_parts import part_names
from dtrees.table.levels import Levels
from dtrees.table.schema import Schema, with_edges_between
from dtrees.table.selection import Selection
from dtrees.table.sizes import Sizes

_MOST_EDGES = 2**31
_KINDS = ("empty", "number", "boolean", "text", "date", "zoned_date", "duration", "time_of_day")
_SELECTION = Keys(
    names="names", positions="positions", n_columns="n_columns", by_name="by_name", dates="dates"
)
_LEVELS = Keys(
    codes="codes",
    is_ordered="is_ordered",
    rare_code="rare_code",
    n_unnamed="n_unnamed",
    last_code="last_code",
    sketch="sketch",
    kept_spelt="spelt",
)


def pack_schema(schema: Schema) -> Contents:
    no_missing = schema.had_no_missing
    metadata = {
        "selection": _SELECTION.pack(schema.selection),
        "kinds": [_KINDS[kind] for kind in schema.kinds],
        "levels": {str(column): _LEVELS.pack(one) for column, one in schema.levels.items()},
        "is_sparse": schema.is_sparse,
        "with_gaps": None if no_missing is None else np.flatnonzero(~no_missing).tolist(),
    }
    return Contents({"schema": metadata}, _pack_edges(schema))


def unpack_schema(stored: Contents) -> Schema:
    metadata, units = stored.metadata["schema"], stored.metadata["read_options"].get("units", {})
    selection = Selection(**_SELECTION.unpack(metadata["selection"]))
    kinds = np.array([_KINDS.index(kind) for kind in metadata["kinds"]], np.int8)
    levels = {int(at): Levels(**_LEVELS.unpack(one)) for at, one in metadata["levels"].items()}
    with_gaps = metadata["with_gaps"]
    schema = Schema(
        selection,
        kinds,
        levels=levels,
        is_sparse=bool(metadata["is_sparse"]),
        had_no_missing=None if with_gaps is None else ~np.isin(np.arange(len(kinds)), with_gaps),
        percentages=tuple(at for at, name in enumerate(selection.names) if units.get(name) == "%"),
        **_unpack_edges(stored),
    )
    _check(schema)
    return schema


def _check(schema: Schema) -> None:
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


def _pack_edges(schema: Schema) -> dict[str, Array]:
    arrays = {"edges": schema.edges, "edge_starts": schema.edge_starts}
    if (kept := schema.kept_edges) is not None:
        arrays |= {"edges": schema.edges[kept], "kept_edges": kept.astype(np.uint32)}
    if (sizes := schema.kept_sizes) is not None:
        arrays |= {"used_numbers": sizes.columns.astype(np.uint32), "exponents": sizes.exponents}
    return arrays if schema.edge_digits is None else arrays | {"edge_digits": schema.edge_digits}


def _unpack_edges(stored: Contents) -> dict[str, Any]:
    """The fields of a schema that describe its edges."""
    edges, starts = stored.array("edges", np.float64), stored.array("edge_starts", np.int64)
    kept = stored.optional_array("kept_edges", np.uint32)
    fields: dict[str, Any] = {"edges": edges, "edge_starts": starts}
    if kept is not None or "exponents" in stored.arrays:
        columns = stored.array("used_numbers", np.uint32).astype(np.int64)
        sizes = Sizes(columns, stored.array("exponents", np.float32))
        require(len(sizes.columns) == len(sizes.exponents))
        fields["kept_sizes"] = sizes
    if kept is None:
        return fields
    counts, kept = np.diff(starts), kept.astype(np.int64)
    digits = stored.optional_array("edge_digits", np.uint8)
    require(
        starts[0] == 0 and starts[-1] <= _MOST_EDGES and 0 <= counts.min() <= counts.max() < 2**16
    )
    require(len(kept) == len(edges) and (kept < starts[-1]).all() and (kept[1:] > kept[:-1]).all())
    require(digits is None or len(digits) == len(kept))
    edges = with_edges_between(edges, kept, starts)
    return fields | {"edges": edges, "kept_edges": kept, "edge_digits": digits}

"""A model's bin edges, of which only those at its splits are stored."""

from typing import Any

import numpy as np

from dtrees.io.keys import require
from dtrees.kernels import Array
from dtrees.table.schema import Schema, with_edges_between
from dtrees.table.sizes import Sizes

_MOST_EDGES = 2**31


def pack_edges(schema: Schema) -> dict[str, Array]:
    arrays = {"edges": schema.edges, "edge_starts": schema.edge_starts}
    if (kept := schema.kept_edges) is not None:
        arrays |= {"edges": schema.edges[kept], "kept_edges": kept.astype(np.uint32)}
    if (sizes := schema.kept_sizes) is not None:
        arrays |= {"used_numbers": sizes.columns.astype(np.uint32), "exponents": sizes.exponents}
    return arrays if schema.edge_digits is None else arrays | {"edge_digits": schema.edge_digits}


def unpack_edges(arrays: dict[str, Array]) -> dict[str, Any]:
    """The fields of a schema that describe its edges."""
    edges, starts, kept = arrays["edges"], arrays["edge_starts"], arrays.get("kept_edges")
    fields: dict[str, Any] = {"edges": edges, "edge_starts": starts}
    if kept is not None or "exponents" in arrays:
        sizes = Sizes(arrays["used_numbers"].astype(np.int64), arrays["exponents"])
        require(len(sizes.columns) == len(sizes.exponents))
        fields["kept_sizes"] = sizes
    if kept is None:
        return fields
    counts, digits, kept = np.diff(starts), arrays.get("edge_digits"), kept.astype(np.int64)
    require(
        starts[0] == 0 and starts[-1] <= _MOST_EDGES and 0 <= counts.min() <= counts.max() < 2**16
    )
    require(len(kept) == len(edges) and (kept < starts[-1]).all() and (kept[1:] > kept[:-1]).all())
    require(digits is None or len(digits) == len(kept))
    edges = with_edges_between(edges, kept, starts)
    return fields | {"edges": edges, "kept_edges": kept, "edge_digits": digits}

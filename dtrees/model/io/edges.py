"""A wide model's bin edges, of which only those around its splits are stored.

Each of the others comes back as the next one that was kept. So every number still falls on its side
of each split, though it may get another code than in the fit.
"""

import numpy as np

from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.model.io.checks import require
from dtrees.tree.nodes import column_of, cut_of, left_child

_MOST_EDGES_TO_KEEP = 2**17
_MOST_EDGES = 2**31


def pack_edges(model: Model) -> dict[str, Array]:
    edges, starts, kept = model.schema.edges, model.schema.edge_starts, model.schema.kept_edges
    if kept is None and isinstance(model, Ensemble) and _may_thin(model):
        splits = model.trees.nodes[left_child(model.trees.nodes) > 0]
        is_kept, places = np.zeros(len(edges) + 3, bool), starts[column_of(splits)] + cut_of(splits)
        for step in range(3):  # a rule's text is rounded by the edge's neighbours
            is_kept[(places + step).clip(max=len(edges) + 2)] = True
        kept = np.flatnonzero(is_kept[2:-1])
    if kept is None or 2 * len(kept) > len(edges):
        return {"edges": edges, "edge_starts": starts}
    return {"edges": edges[kept], "edge_starts": starts, "kept_edges": kept.astype(np.uint32)}


def _may_thin(model: Ensemble) -> bool:
    return _MOST_EDGES_TO_KEEP < len(model.schema.edges) <= _MOST_EDGES and not model.is_stored


def unpack_edges(arrays: dict[str, Array]) -> tuple[Array, Array, Array | None]:
    """The edges, each column's start among them, and the places of those that were kept."""
    edges, starts, kept = arrays["edges"], arrays["edge_starts"], arrays.get("kept_edges")
    if kept is None:
        return edges, starts, None
    counts = np.diff(starts)
    require(
        starts[0] == 0 and starts[-1] <= _MOST_EDGES and 0 <= counts.min() <= counts.max() < 2**16
    )
    require(len(kept) == len(edges) and (kept < starts[-1]).all() and (kept[1:] > kept[:-1]).all())
    ends = np.union1d(kept, starts[1:][counts > 0] - 1)
    values = np.full(len(ends), np.inf)
    values[ends.searchsorted(kept)] = edges
    return values.repeat(np.diff(ends, prepend=-1)), starts, kept

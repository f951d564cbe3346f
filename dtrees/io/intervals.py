"""The stored keys of a regressor's intervals. Their levels are those of the model's own schema."""

import numpy as np

from dtrees.io.tree_arrays import pack_trees, unpack_trees
from dtrees.model.contents import ArrayKeys, Contents, require
from dtrees.model.intervals import Common, ConformalIntervals, Spread, with_prediction
from dtrees.model.origin import Origin
from dtrees.table.schema import Schema

_PREFIX, _STOPS, _COMMON = "interval_", "intervals_stop_at_zero", "intervals_common"
_OWN = ArrayKeys(
    columns=("columns", np.int64, 1),
    coverages=("coverages", np.float64, 1),
    reaches=("reaches", np.float64, 1),
)
_EDGES = ArrayKeys(edges=("edges", np.float64, 1), edge_starts=("edge_starts", np.int64, 1))


def pack_intervals(intervals: ConformalIntervals) -> Contents:
    spread = intervals.spread
    arrays = _OWN.pack(intervals) | _EDGES.pack(spread.schema) | pack_trees(spread.trees).arrays
    metadata = {_STOPS: intervals.stops_at_zero, _COMMON: intervals.common}
    return Contents(metadata, {_PREFIX + name: array for name, array in arrays.items()})


def unpack_intervals(stored: Contents, schema: Schema, origin: Origin) -> ConformalIntervals | None:
    if (stops_at_zero := stored.metadata.get(_STOPS)) is None:
        return None
    common = Common(*map(float, given)) if (given := stored.metadata.get(_COMMON)) else None
    names = [name for name in stored.arrays if name.startswith(_PREFIX)]
    stored = Contents({}, {name.removeprefix(_PREFIX): stored.arrays[name] for name in names})
    own, edges = _OWN.unpack(stored), _EDGES.unpack(stored)
    require(np.isin(own["columns"], range(len(schema.names))).all())
    require(len(own["coverages"]) == len(own["reaches"]) > 0)
    features, starts = schema.of_columns(own["columns"]), edges["edge_starts"]
    require(len(starts) == len(features.names) + 2 and (np.diff(starts, prepend=0) >= 0).all())
    require(starts[-1] == len(edges["edges"]) and np.diff(starts).max() < 255)
    widened = with_prediction(features, **edges)
    spread = Spread.of(widened, unpack_trees(stored, widened.layout, Spread.leaf_target), origin)
    return ConformalIntervals(
        **own, features=features, spread=spread, stops_at_zero=stops_at_zero, common=common
    )

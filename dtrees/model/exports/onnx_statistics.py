"""The nodes that look up a booster's target statistics, from the numbers of the levels."""

import numpy as np

from dtrees.model.ensemble import Ensemble
from dtrees.model.onnx_graph import Graph
from dtrees.model.statistics import NUMBER_BITS, Lookup
from dtrees.tree.nodes import MISSING


def add_statistics(graph: Graph, model: Ensemble) -> str:
    """The name of the matrix that the trees take: `X`, and then any statistics."""
    if not model.statistics:
        return "X"
    shared = np.full(len(model.schema.names), np.inf)  # the code of a column's rare levels
    for column in model.schema.crowded_columns:
        shared[column] = model.schema.levels[column].rare_code
    codes = graph.add("Where", graph.add("Greater", "X", shared), shared, "X")
    found = [_add_lookup(graph, lookup) for lookup in model.statistics.lookups]
    return graph.add("Concat", codes, *found, axis=1)


def _add_lookup(graph: Graph, lookup: Lookup) -> str:
    columns, keys, _ = lookup.places
    first, last = (graph.add("Gather", "X", np.array(columns[at]), axis=1) for at in (0, -1))
    key = graph.add("Add", graph.add("Mul", first, 2.0**NUMBER_BITS), last)
    key = graph.add("Where", graph.add("IsNaN", key), -1.0, key)
    places = graph.add(
        "LabelEncoder",
        graph.add("Cast", key, to=graph.onnx.TensorProto.INT64),
        domain="ai.onnx.ml",
        keys_int64s=[*keys.tolist(), -1],
        values_int64s=[*range(len(keys)), len(keys) + 1],
        default_int64=len(keys),
    )
    return graph.add("Gather", np.where(lookup.codes == MISSING, np.nan, lookup.codes), places)

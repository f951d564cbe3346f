"""More edges, evenly spaced in value, for a learner that cuts in value and not in rank."""

from dataclasses import replace

import numpy as np

from dtrees.kernels import Array
from dtrees.table.schema import Schema

_MOST_EDGES, _FEWEST_STEPS = 2**21, 4  # of all columns, and of each


def with_even_edges(schema: Schema, columns: Array, extremes: Array, n_steps: int) -> Schema:
    """From the lowest to the highest value of each of these columns."""
    n_steps = min(n_steps, max(_MOST_EDGES // len(schema.names), _FEWEST_STEPS))
    shares, edges = (
        np.arange(n_steps + 1) / n_steps,
        np.split(schema.edges, schema.edge_starts[1:-1]),
    )
    for column, (below, highest) in zip(columns.tolist(), extremes.tolist(), strict=True):
        ends = np.append(edges[column], [-below, highest])
        if len(edges[column]) and len(ends := ends[np.isfinite(ends)]):
            edges[column] = np.union1d(
                edges[column], (1 - shares) * ends.min() + shares * ends.max()
            )
    starts = np.cumsum([0, *map(len, edges)])
    sizes = schema.sizes(np.arange(len(schema.names)))  # which only edges at quantiles tell
    return replace(schema, edges=np.concatenate(edges) + 0.0, edge_starts=starts, kept_sizes=sizes)

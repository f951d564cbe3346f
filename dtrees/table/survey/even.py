"""Extra bin edges of equal width, for a learner that draws its cuts by value and not by rank."""

from dataclasses import replace

import numpy as np

from dtrees.kernels import Array
from dtrees.table.schema import Schema

_MOST_EDGES = 2**21  # over all columns
_FEWEST_STEPS = 4  # in each column


def with_even_edges(schema: Schema, columns: Array, extremes: Array, n_steps: int) -> Schema:
    """The schema with evenly spaced edges added between the extremes of each of these columns."""
    n_steps = min(n_steps, max(_MOST_EDGES // len(schema.names), _FEWEST_STEPS))
    shares = np.arange(n_steps + 1) / n_steps
    edges = np.split(schema.edges, schema.edge_starts[1:-1])
    for column, (minus_lowest, highest) in zip(columns.tolist(), extremes.tolist(), strict=True):
        ends = np.append(edges[column], [-minus_lowest, highest])
        ends = ends[np.isfinite(ends)]
        if len(edges[column]) and len(ends):
            even = (1 - shares) * ends.min() + shares * ends.max()
            edges[column] = np.union1d(edges[column], even)
    starts = np.cumsum([0, *map(len, edges)])
    sizes = schema.sizes(np.arange(len(schema.names)))  # these need the quantile edges alone
    return replace(schema, edges=np.concatenate(edges) + 0.0, edge_starts=starts, kept_sizes=sizes)

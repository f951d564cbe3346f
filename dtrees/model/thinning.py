"""A model's schema without the level names and edges that none of its predictions depends on.

They are values of the training rows, so neither a stored model nor an export may reveal them.
"""

from dataclasses import replace

import numpy as np

from dtrees.kernels import Array
from dtrees.model.statistics import Statistics
from dtrees.model.usage import used_cells
from dtrees.table.columns import Kind
from dtrees.table.levels import Levels
from dtrees.table.schema import Schema, with_edges_between
from dtrees.tree import Trees

_MOST_LEVELS_TO_LIST = 50


def for_trees(schema: Schema, trees: Trees, statistics: Statistics) -> Schema:
    """A feature that has statistics keeps all its names, since each has its own."""
    held = {column: schema.levels[column] for column in statistics.features}
    examined = [
        at for at, levels in schema.levels.items() if not (_is_listed(levels) or at in held)
    ]
    layout = statistics.widened(schema).layout
    cells = used_cells(trees, layout, np.array(examined, np.int64))
    second, cells = np.divmod(cells, int(layout.n_codes.sum()))
    n_cells = int(schema.layout.n_codes.sum())
    kept = for_cells(schema, (second * n_cells + cells)[cells < n_cells])
    return replace(kept, levels=kept.levels | held)


def for_cells(schema: Schema, cells: Array) -> Schema:
    """Keep what these cuts and levels need. `usage.py` says how they are numbered."""
    firsts = schema.layout.first_cells().astype(np.int64)
    cuts = cells[cells < firsts[-1]]
    columns = firsts.searchsorted(cuts, "right") - 1
    places = schema.edge_starts[columns] + cuts - firsts[columns] - 1
    has_edge = (schema.edge_starts[columns] <= places) & (places < schema.edge_starts[columns + 1])

    def codes_between(start: int, stop: int) -> Array:
        return cells[cells.searchsorted(start) : cells.searchsorted(stop)] - start

    used = {
        column: codes_between(*firsts[column : column + 2] + firsts[-1] * bool(levels.rare_code))
        for column, levels in schema.levels.items()
    }
    return thinned(schema, places[has_edge], used, columns)


def thinned(schema: Schema, places: Array, used: dict[int, Array], columns: Array) -> Schema:
    """Keep the edges at these places, the names that used codes need, and these columns' sizes."""
    if schema.edge_digits is not None:  # it was loaded, and has nothing more to lose
        return schema
    levels = {
        column: _needed(one, used[column], Kind(schema.kinds[column]))
        for column, one in schema.levels.items()
    }
    edges = with_edges_between(schema.edges[places], places, schema.edge_starts)
    kept = replace(schema, edges=edges, levels=levels, kept_sizes=schema.sizes(columns))
    return replace(kept, kept_edges=places, edge_digits=schema.digits_at(places))


def _is_listed(levels: Levels) -> bool:
    """Whether all its level names are stored, because rules list them."""
    return levels.is_ordered or (not levels.rare_code and levels.n_levels <= _MOST_LEVELS_TO_LIST)


def _needed(levels: Levels, codes: Array, kind: Kind) -> Levels:
    if not len(codes):
        return levels.without_names()
    if _is_listed(levels):
        return levels
    return levels.only(set(codes.tolist()) - {levels.rare_code}, kind)

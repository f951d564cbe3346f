"""Cut a table and its other columns into partitions, and recut a column to match the table."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from dtrees.errors import InputError
from dtrees.runtime.blame import delayed_step
from dtrees.runtime.runner import Call
from dtrees.table.columns import as_series, column_at, missing_in
from dtrees.table.container_types import Partition, Table, Values, is_dask_frame, is_lazy
from dtrees.table.containers import conformed
from dtrees.table.parts import rows_of

Position = int | list[int] | None  # of a column in X's partitions, or None if it has its own


class Column(NamedTuple):
    """A column such as y or the weights. It has its own partitions, or a position in X's."""

    partitions: list[Partition]
    position: Position = None
    stated_lengths: list[int] | None = None  # of the partitions, if known without reading them

    def calls(self, function: Callable[..., Any]) -> list[Call]:
        return [(_on_column, function, part, self.position) for part in self.partitions]

    def aligned(self, role: str, lengths: Sequence[int], wanted: Sequence[int]) -> "Column":
        """Recut the column from partitions of these `lengths` to the `wanted` lengths."""
        if sum(lengths) != sum(wanted):
            raise InputError(
                f"Found inconsistent numbers of samples: X has {sum(wanted):,} rows, but "
                f"{role} has {sum(lengths):,}. Give it one value for each row of X."
            )
        if list(lengths) == list(wanted):
            return self
        partitions = []
        for pieces in _recut(lengths, wanted):
            sources = [self.partitions[index] for index, _ in pieces]
            join = delayed_step(_join_pieces) if is_lazy(sources[0]) else _join_pieces
            partitions.append(join([rows for _, rows in pieces], *sources))
        return self._replace(partitions=partitions)


def _recut(lengths: Sequence[int], wanted: Sequence[int]) -> list[list[tuple[int, range]]]:
    """For each wanted length, the old partitions and the rows of them that make it up."""
    result, index, used = [], 0, 0
    for needed in wanted:
        pieces = []
        while needed:
            if taken := min(needed, lengths[index] - used):
                pieces.append((index, range(used, used + taken)))
                needed, used = needed - taken, used + taken
            else:
                index, used = index + 1, 0
        result.append(pieces or [(index, range(0))])
    return result


def _join_pieces(ranges: list[range], *partitions: Partition) -> Partition:
    pieces = [
        rows_of(partition, rows.start, rows.stop)
        for partition, rows in zip(partitions, ranges, strict=True)
    ]
    if len(pieces) == 1:
        return pieces[0]
    return pd.concat(pieces) if hasattr(pieces[0], "iloc") else np.concatenate(pieces)


def take(partition: Partition, position: Position) -> Values:
    return partition if position is None else partition.iloc[:, position]


def has_value(partition: Partition, position: Position) -> np.ndarray:
    """For each row, whether none of its values in this column is missing."""
    if (values := take(partition, position)).ndim == 1:
        return ~missing_in(as_series(values))
    return ~np.any([missing_in(column_at(values, at)) for at in range(values.shape[1])], axis=0)


def _on_column(function: Callable[..., Any], partition: Partition, position: Position) -> Any:
    return function(take(partition, position))


def partitioned(
    table: Table, apart: dict[str, Values], keep_partitions: bool
) -> tuple[list[Partition], dict[str, Column]]:
    """The partitions of the table, and those of each column that was passed apart from it."""
    derived = {name: one for name, one in apart.items() if _is_derived_from(one, table)}
    partitions, *of_derived = _partitions([table, *derived.values()], keep_partitions)
    by_name = dict(zip(derived, of_derived, strict=True))
    columns = {}
    for name, values in apart.items():
        if is_lazy(values) and not is_lazy(table):
            values = conformed(values).compute()
        own = by_name.get(name) or _partitions([values], keep_partitions)[0]
        columns[name] = Column(own, None, stated_lengths(values))
    return partitions, columns


def _is_derived_from(column: Values, table: Table) -> bool:
    """Whether both are Dask arrays, and computing the column computes the table too."""
    are_arrays = all(is_lazy(one) and hasattr(one, "chunks") for one in (column, table))
    return are_arrays and table.name in getattr(column.dask, "layers", ())


def _partitions(collections: list[Table], keep_partitions: bool) -> list[list[Partition]]:
    """The partitions of each collection. Several are optimised together, to share their tasks."""
    if not is_lazy(collections[0]):
        return [collections]
    lazy = [conformed(one) for one in collections]
    if len(lazy) > 1 and not keep_partitions:
        keys = [list(flatten(one.__dask_keys__())) for one in lazy]
        tasks = lazy[0].__dask_optimize__(HighLevelGraph.merge(*(one.dask for one in lazy)), keys)
        graph = HighLevelGraph.from_collections(layer := f"together-{lazy[-1].name}", tasks)
        return [[Delayed(key, graph, layer=layer) for key in own] for own in keys]
    pieces = (one.to_delayed(optimize_graph=not keep_partitions) for one in lazy)
    return [delayed if isinstance(delayed, list) else list(delayed.flat) for delayed in pieces]


def stated_lengths(values: Table | Values) -> list[int] | None:
    """The lengths of the partitions, if they are known without computing anything."""
    if not is_lazy(values):
        return [values.shape[0]]
    return None if is_dask_frame(values) or np.isnan(values.shape[0]) else list(values.chunks[0])

"""The user's X, y and weights, in memory or on Dask, as parts that line up by position."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from dtrees.errors import InputError
from dtrees.runtime.blame import delayed_step
from dtrees.runtime.runner import Call, Runner
from dtrees.table.columns import as_series, column_at, missing_in
from dtrees.table.containers import as_column, conformed, is_lazy
from dtrees.table.pairing import ROLES, has_index, paired
from dtrees.table.parts import Part, rows_of
from dtrees.table.selection import has_labels, positions_of
from dtrees.table.target_columns import names_among, names_of_targets

Position = int | list[int] | None


class Column(NamedTuple):
    """A target or weights: partitions of its own, or a column in those of X."""

    role: str
    partitions: list[Any]
    position: Position = None
    stated_lengths: list[int] | None = None

    def calls(self, function: Callable[..., Any]) -> list[Call]:
        return [(_on_column, function, part, self.position) for part in self.partitions]

    def aligned(self, lengths: Sequence[int], wanted: Sequence[int]) -> "Column":
        """Cut again, from partitions of these lengths into those of the wanted lengths."""
        if sum(lengths) != sum(wanted):
            raise InputError(
                f"Found inconsistent numbers of samples: X has {sum(wanted):,} rows, but "
                f"{self.role} has {sum(lengths):,}. Give it one value for each row of X."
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


@dataclass(frozen=True)
class Source:
    table: Any  # X
    features: list[int]
    partitions: list[Any]  # of X: delayed objects, or the whole of it in memory
    columns: dict[str, Column]  # by the name of the field of `Part`
    lengths: list[int] = field(default_factory=list)  # known once measured
    has_rows_to_drop: bool = False  # those with a gap in the target, once the columns are aligned
    undropped: "Source | None" = None  # with those rows
    call_rows: int | None = None  # of a source in memory, if not as many as fit in cache
    reads_once: bool = False  # as after a shuffle, which is costly and may not repeat its order
    # The columns whose index is still to compare with X's, and whether it must be the same.
    index_checks: dict[str, bool] = field(default_factory=dict)

    @staticmethod
    def of(
        table: Any,
        features: list[int],
        keep_partitions: bool = False,
        drops_missing_targets: bool = False,
        **columns: Any,
    ) -> "Source":
        """`keep_partitions` is for lazy results, which must be cut like X and outlive a runner."""
        given = {name: values for name, values in columns.items() if values is not None}
        named = {name: values for name, values in given.items() if names_among([values])}
        apart = {name: _as_values(name, one) for name, one in given.items() if name not in named}
        table, apart, needs_same_index, is_shuffled = paired(table, apart)
        positions = {name: _position_in(table, one, ROLES[name]) for name, one in named.items()}
        if is_lazy(table) and has_labels(table) and not keep_partitions:
            needed = sorted({*features, *flatten(list(positions.values()))})
            if len(needed) < table.shape[1]:  # so that the others are not even read
                table, places = table.iloc[:, needed], {old: new for new, old in enumerate(needed)}
                features = [places[position] for position in features]
                positions = {
                    name: _position_in(table, one, ROLES[name]) for name, one in named.items()
                }
        derived = {name: one for name, one in apart.items() if _is_made_of(one, table)}
        partitions, *of_derived = _partitions([table, *derived.values()], keep_partitions)
        by_column = dict(zip(derived, of_derived, strict=True))
        found = {name: Column(ROLES[name], partitions, at) for name, at in positions.items()}
        index_checks = {
            name: name in needs_same_index
            for name, values in apart.items()
            if has_index(table) and has_index(given[name]) and (is_lazy(table) or is_lazy(values))
        }
        for name, values in apart.items():
            if is_lazy(values) and not is_lazy(table):
                values = conformed(values).compute()
            pieces = by_column.get(name) or _partitions([values], keep_partitions)[0]
            found[name] = Column(ROLES[name], pieces, None, _stated_lengths(values))
        source = Source(table, features, partitions, {name: found[name] for name in given})
        reads_once = is_shuffled and not keep_partitions
        source = replace(source, reads_once=reads_once, index_checks=index_checks)
        if not drops_missing_targets:
            return source
        aligned = source if source.is_aligned else source.as_stated()
        return (
            aligned.without_missing_targets() if aligned else replace(source, has_rows_to_drop=True)
        )

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.table)

    @property
    def is_aligned(self) -> bool:
        """Whether the columns are known to be cut like X."""
        return bool(self.lengths) or all(c.position is not None for c in self.columns.values())

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    def measured(self, lengths: list[int], column_lengths: dict[str, Any]) -> "Source":
        columns = {
            name: column.aligned(column_lengths[name], lengths)
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns, lengths=lengths, index_checks={})

    def kept(self, runner: Runner) -> "Source":
        """If it `reads_once`, with its partitions computed together and held by the runner."""
        if not self.reads_once:
            return self
        everything = [self.partitions, *(column.partitions for column in self.columns.values())]
        by_key = {one.key: one for partitions in everything for one in partitions}
        handles = runner.keep([(_held, one) for one in by_key.values()])
        held = dict(zip(by_key, map(delayed_step(_held), handles), strict=True))
        partitions, *by_column = ([held[one.key] for one in some] for some in everything)
        columns = {
            name: column._replace(partitions=own)
            for (name, column), own in zip(self.columns.items(), by_column, strict=True)
        }
        return replace(self, partitions=partitions, columns=columns, reads_once=False)

    def without_missing_targets(self) -> "Source":
        """Only the rows that have a target. The source must be aligned."""
        step: Any = delayed_step if self.is_lazy else lambda function: function
        target = self.columns["target"]
        masks = [step(has_value)(partition, target.position) for partition in target.partitions]

        def kept(partitions: list[Any]) -> list[Any]:
            return list(map(step(_rows_where), partitions, masks))

        partitions, columns = kept(self.partitions), {}
        for name, (role, pieces, position, _) in self.columns.items():
            columns[name] = Column(role, kept(pieces) if position is None else partitions, position)
        table = self.table if self.is_lazy else partitions[0]
        carried: Any = {"call_rows": self.call_rows, "reads_once": self.reads_once}
        return Source(table, self.features, partitions, columns, undropped=self, **carried)

    def as_stated(self) -> "Source | None":
        """Measured without a reading, if X and its columns know their partitions' lengths."""
        lengths = _stated_lengths(self.table)
        by_column = {name: column.stated_lengths for name, column in self.columns.items()}
        return self.measured(lengths, by_column) if lengths and all(by_column.values()) else None

    def calls(self, function: Callable[..., Any], *arguments: Any) -> list[Call]:
        """`function(part, *arguments)` for each part, in order.

        A source that is not measured must be `is_aligned`, and its parts all start at row 0.
        """
        if not self.is_lazy:
            chunks = (whole := self.whole()).chunks(self.call_rows or whole.sparse_rows)
            return [(function, chunk, *arguments) for chunk in chunks]
        positions = {name: column.position for name, column in self.columns.items()}
        first_rows = list(itertools.accumulate(self.lengths, initial=0))
        calls = []
        for index, partition in enumerate(self.partitions):
            rows = range(first_rows[index], first_rows[index + 1]) if self.lengths else None
            columns = [column.partitions[index] for column in self.columns.values()]
            reading = _Reading(function, rows, self.features, positions)
            calls.append((reading, partition, *columns, *arguments))
        return calls

    def whole(self) -> Part:
        """All rows of a source in memory."""
        columns = {
            name: _take(column.partitions[0], column.position)
            for name, column in self.columns.items()
        }
        return Part(0, self.table, self.features, **columns)


@dataclass(frozen=True)
class _Reading:
    """Calls a function on a part that it makes of a partition of X and those of the columns."""

    function: Callable[..., Any]
    rows: range | None
    features: list[int]
    positions: dict[str, Position]

    @property
    def __name__(self) -> str:
        return self.function.__name__

    def __call__(self, table: Any, *rest: Any) -> Any:
        columns = {
            name: _take(partition, position)
            for (name, position), partition in zip(self.positions.items(), rest, strict=False)
        }
        first_row = 0 if self.rows is None else self.rows.start
        lengths = {values.shape[0] for values in (table, *columns.values())}
        if self.rows is not None and lengths != {len(self.rows)}:
            raise source_changed(first_row)
        part = Part(first_row, table, self.features, **columns)
        return self.function(part, *rest[len(columns) :])


def source_changed(first_row: int) -> InputError:
    return InputError(
        f"The partition that starts at row {first_row:,} gave other rows when it was read again, "
        "as after a random step or a change to the files. "
        "Persist the data, or write it to Parquet and read that."
    )


def _as_values(name: str, values: Any) -> Any:
    is_several = name == "target" and names_of_targets(values)
    return values if is_several else as_column(values, ROLES[name])


def _held(partition: Any) -> Any:
    return partition


def _position_in(table: Any, label: Any, role: str) -> Any:
    if not has_labels(table):
        raise InputError(
            f"{role} is {label!r}, as if it named a column, but X has no column names. "
            f"Pass a DataFrame for X, or one value for each row as {role}."
        )
    positions = positions_of(names_among([label]), table, f"{role} names")
    return positions if positions[1:] else positions[0]


def _is_made_of(column: Any, table: Any) -> bool:
    """Whether both are Dask arrays, and computing the column computes the table too."""
    are_arrays = all(is_lazy(one) and hasattr(one, "chunks") for one in (column, table))
    return are_arrays and table.name in getattr(column.dask, "layers", ())


def _partitions(collections: list[Any], keep_partitions: bool) -> list[list[Any]]:
    """Several are optimised together, so that they share their tasks."""
    if not is_lazy(collections[0]):
        return [collections]
    lazy = [conformed(one) for one in collections]
    if lazy[1:] and not keep_partitions:
        keys = [list(flatten(one.__dask_keys__())) for one in lazy]
        tasks = lazy[0].__dask_optimize__(HighLevelGraph.merge(*(one.dask for one in lazy)), keys)
        graph = HighLevelGraph.from_collections(layer := f"together-{lazy[-1].name}", tasks)
        return [[Delayed(key, graph, layer=layer) for key in own] for own in keys]
    pieces = (one.to_delayed(optimize_graph=not keep_partitions) for one in lazy)
    return [delayed if isinstance(delayed, list) else list(delayed.flat) for delayed in pieces]


def _stated_lengths(values: Any) -> list[int] | None:
    if not is_lazy(values):
        return [values.shape[0]]
    is_array = not hasattr(values, "map_partitions")
    return list(values.chunks[0]) if is_array and not np.isnan(values.shape[0]) else None


def _take(partition: Any, position: Position) -> Any:
    return partition if position is None else partition.iloc[:, position]


def has_value(partition: Any, position: Position) -> np.ndarray:
    if (values := _take(partition, position)).ndim == 1:
        return ~missing_in(as_series(values))
    return ~np.any([missing_in(column_at(values, at)) for at in range(values.shape[1])], axis=0)


def _rows_where(values: Any, mask: np.ndarray) -> Any:
    if values.shape[0] != len(mask):
        raise source_changed(0)
    return values if mask.all() else values[mask]


def _on_column(function: Callable[..., Any], partition: Any, position: Position) -> Any:
    return function(_take(partition, position))


def _join_pieces(ranges: list[range], *partitions: Any) -> Any:
    pieces = [
        rows_of(partition, rows.start, rows.stop)
        for partition, rows in zip(partitions, ranges, strict=True)
    ]
    if len(pieces) == 1:
        return pieces[0]
    return pd.concat(pieces) if hasattr(pieces[0], "iloc") else np.concatenate(pieces)

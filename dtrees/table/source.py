"""Pair X with y and the other columns, in memory or on Dask, as parts that line up by position."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from dask.core import flatten

from dtrees.errors import InputError
from dtrees.runtime.blame import delayed_step
from dtrees.runtime.dask_lineage import unchanged
from dtrees.runtime.runner import Call, Runner
from dtrees.table.container_types import (
    Partition,
    Table,
    UserData,
    Values,
    has_index,
    has_labels,
    is_lazy,
    is_named_sparse,
)
from dtrees.table.containers import as_column
from dtrees.table.pairing import ROLES, paired
from dtrees.table.partitions import Column, Position, has_value, partitioned, stated_lengths, take
from dtrees.table.parts import Part
from dtrees.table.selection import positions_of
from dtrees.table.target_columns import names_among, names_of_targets


@dataclass(frozen=True)
class Source:
    """A table with its other columns, which a stage reads through `calls`.

    It is *aligned* once every column is known to be partitioned like X.
    """

    table: Table  # X
    features: list[int]  # their positions in it
    partitions: list[Partition]  # X's delayed partitions, or all of it if it is in memory
    columns: dict[str, Column]  # by the name of the field of `Part`
    lengths: list[int] = field(default_factory=list)  # of the partitions, once `measured`
    has_rows_to_drop: bool = False  # whether rows without a target must go once it is aligned
    undropped: "Source | None" = None  # the source from before those rows were dropped
    call_rows: int | None = None  # rows per call for data in memory; by default, a chunk
    reads_once: bool = False  # true after a shuffle, which is costly and may not repeat its order
    # The columns whose index has yet to be compared with X's, and whether it must be equal.
    index_checks: dict[str, bool] = field(default_factory=dict)

    @staticmethod
    def of(
        table: Table,
        features: list[int],
        keep_partitions: bool = False,
        drops_missing_targets: bool = False,
        **columns: UserData,
    ) -> "Source":
        """Pair a table with `columns`, each of which is given as values or by name.

        Lazy results need `keep_partitions`, as they are partitioned like X and outlive the runner.
        """
        given = {name: values for name, values in columns.items() if values is not None}
        named = {name: label for name, label in given.items() if names_among([label])}
        if is_named_sparse(table):
            given |= {name: table.dense(label) for name, label in named.items()}
            named = {}
        apart = {name: _as_values(name, one) for name, one in given.items() if name not in named}
        table, apart, needs_same_index, is_shuffled = paired(table, apart)
        if is_lazy(table) and has_labels(table) and not keep_partitions:
            # So that Dask reads no other columns.
            others = list(flatten(list(_positions_in(table, named).values())))
            table, features, _ = narrowed(table, features, others)
        positions = _positions_in(table, named)
        partitions, found = partitioned(table, apart, keep_partitions)
        found |= {name: Column(partitions, at) for name, at in positions.items()}
        index_checks = {
            name: name in needs_same_index
            for name, values in apart.items()
            if has_index(table) and has_index(given[name]) and (is_lazy(table) or is_lazy(values))
        }
        source = Source(
            table,
            features,
            partitions,
            {name: found[name] for name in given},
            reads_once=is_shuffled and not keep_partitions,
            index_checks=index_checks,
        )
        if not drops_missing_targets:
            return source
        aligned = source if source.is_aligned else source.as_stated()
        if aligned is None:
            return replace(source, has_rows_to_drop=True)
        return aligned.without_missing_targets()

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.table)

    @property
    def is_aligned(self) -> bool:
        return bool(self.lengths) or all(c.position is not None for c in self.columns.values())

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    def measured(self, lengths: list[int], column_lengths: dict[str, Any]) -> "Source":
        """The aligned source, given the lengths of the partitions of X and of each column."""
        columns = {
            name: column.aligned(ROLES[name], column_lengths[name], lengths)
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns, lengths=lengths, index_checks={})

    def kept(self, runner: Runner) -> "Source":
        """If it `reads_once`, compute all its partitions together and keep them on the runner."""
        if not self.reads_once:
            return self
        everything = [self.partitions, *(column.partitions for column in self.columns.values())]
        by_key = {one.key: one for partitions in everything for one in partitions}
        handles = runner.keep([(unchanged, one) for one in by_key.values()])
        held = dict(zip(by_key, map(delayed_step(unchanged), handles), strict=True))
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
        return replace(self.where(masks), undropped=self)

    def where(self, masks: list[Any]) -> "Source":
        """The rows that a mask for each partition marks. The source must be aligned."""
        step: Any = delayed_step if self.is_lazy else lambda function: function

        def filtered(partitions: list[Partition]) -> list[Partition]:
            return list(map(step(_rows_where), partitions, masks))

        partitions = filtered(self.partitions)
        columns = {}
        for name, (own, position, _) in self.columns.items():
            columns[name] = Column(filtered(own) if position is None else partitions, position)
        table = self.table if self.is_lazy else partitions[0]
        source = Source(table, self.features, partitions, columns)
        return replace(source, call_rows=self.call_rows, reads_once=self.reads_once)

    def as_stated(self) -> "Source | None":
        """The source measured without reading it, or None unless all lengths are known already."""
        lengths = stated_lengths(self.table)
        by_column = {name: column.stated_lengths for name, column in self.columns.items()}
        return self.measured(lengths, by_column) if lengths and all(by_column.values()) else None

    def calls(self, function: Callable[..., Any], *arguments: Any) -> list[Call]:
        """A call of `function(part, *arguments)` for each part, in order.

        The source must be aligned. If it is not measured, every part has `first_row` 0.
        """
        if not self.is_lazy:
            whole = self.whole()
            chunks = whole.chunks(self.call_rows or whole.sparse_rows)
            return [(function, chunk, *arguments) for chunk in chunks]
        positions = {name: column.position for name, column in self.columns.items()}
        first_rows = list(itertools.accumulate(self.lengths, initial=0))
        calls = []
        for index, partition in enumerate(self.partitions):
            rows = range(first_rows[index], first_rows[index + 1]) if self.lengths else None
            columns = [column.partitions[index] for column in self.columns.values()]
            on_part = _OnPart(function, rows, self.features, positions)
            calls.append((on_part, partition, *columns, *arguments))
        return calls

    def whole(self) -> Part:
        """All rows of a source in memory."""
        columns = {
            name: take(column.partitions[0], column.position)
            for name, column in self.columns.items()
        }
        return Part(0, self.table, self.features, **columns)


@dataclass(frozen=True)
class _OnPart:
    """Calls a function on the `Part` made from a partition of X and those of the columns."""

    function: Callable[..., Any]
    rows: range | None  # if the source is measured
    features: list[int]
    positions: dict[str, Position]

    @property
    def __name__(self) -> str:  # which names the task
        return getattr(self.function, "func", self.function).__name__

    def __call__(self, table: Table, *rest: Any) -> Any:
        columns = {
            name: take(partition, position)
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


def _as_values(name: str, values: UserData) -> Values:
    is_several = name == "target" and names_of_targets(values)
    return values if is_several else as_column(values, ROLES[name])


def _positions_in(table: Table, named: dict[str, UserData]) -> dict[str, Position]:
    """Where the columns that were given by name are in the table."""
    positions: dict[str, Position] = {}
    for name, label in named.items():
        role = ROLES[name]
        if not has_labels(table):
            raise InputError(
                f"{role} is {label!r}, as if it named a column, but X has no column names. "
                f"Pass a DataFrame for X, or one value for each row as {role}."
            )
        found = positions_of(names_among([label]), table, f"{role} names")
        positions[name] = found if len(found) > 1 else found[0]
    return positions


def narrowed(table: Table, *used: Sequence[int]) -> tuple[Any, ...]:
    """A Dask frame with only the used columns, and then each list of positions as it is there."""
    needed = sorted(set(itertools.chain(*used)))
    if len(needed) < table.shape[1]:
        table = table[list(table.columns[needed])]
    return table, *(np.searchsorted(needed, positions).tolist() for positions in used)


def _rows_where(values: Partition, mask: np.ndarray) -> Partition:
    if values.shape[0] != len(mask):
        raise source_changed(0)
    return values if mask.all() else values[mask]

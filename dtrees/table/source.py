"""The user's X, y and weights, in memory or on Dask, as parts that line up by position."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.runtime.runner import Call
from dtrees.table.parts import Part, is_sparse, rows_of
from dtrees.table.selection import has_labels, positions_of


def is_lazy(values: Any) -> bool:
    return dask.is_dask_collection(values)


def as_table(X: Any) -> Any:
    """X as a DataFrame, an array or a CSR matrix, with two dimensions and whole rows in a chunk."""
    if is_sparse(X):
        X = X.tocsr()
    elif is_lazy(X) and not hasattr(X, "ndim"):
        raise InputError(f"X is a Dask {type(X).__name__}. Pass a Dask DataFrame or array.")
    elif not is_lazy(X) and not isinstance(X, pd.DataFrame):
        X = _in_memory(X)
    if X.ndim != 2:
        raise InputError(
            f"Expected a 2D table for X, got {X.ndim} dimension(s). Reshape your data: use "
            "X.reshape(-1, 1) or to_frame() for one feature, or X.reshape(1, -1) for one row."
        )
    if is_lazy(X) and not has_labels(X):
        if np.isnan(X.shape[1]):
            X = X.copy().compute_chunk_sizes()
        if X.numblocks[1] > 1:
            X = X.rechunk({1: -1})
    return X


def _in_memory(X: Any) -> Any:
    if isinstance(X, str):
        raise InputError(f"X is the text {X!r}. Read the file first, with pandas or Dask.")
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    if isinstance(X, dict):
        return pd.DataFrame(X)
    if isinstance(X, np.ma.MaskedArray):
        return pd.DataFrame(X).to_numpy()
    array = np.asarray(X)
    # NumPy would turn the numbers of a list that also holds text into text.
    is_mixed = array.dtype.kind == "U" and not isinstance(X, np.ndarray)
    return np.array(X, object) if is_mixed else array


def is_column_name(values: Any) -> bool:
    return isinstance(values, str | int | np.integer)


def _as_column(values: Any, role: str) -> Any:
    """A Series or an array of one dimension, in memory or on Dask."""
    if is_sparse(values):
        raise InputError(f"{role} is a sparse matrix. Pass a dense array of one dimension.")
    if not is_lazy(values) and not isinstance(values, pd.Series | pd.DataFrame):
        is_pandas = isinstance(values, pd.Index | pd.api.extensions.ExtensionArray)
        values = pd.Series(values) if is_pandas else _in_memory(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[values.columns[0]] if has_labels(values) else values[:, 0]
    if values.ndim != 1:
        raise InputError(
            f"{role} should be a 1d array, with one value for each row of X, or a column's name. "
            f"It has {values.ndim} dimensions."
        )
    return values


@dataclass(frozen=True)
class Column:
    """A target or weights: partitions of its own, or a column in those of X."""

    role: str
    partitions: list[Any]
    position: int | None = None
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
            join = dask.delayed(_join_pieces) if is_lazy(sources[0]) else _join_pieces
            partitions.append(join([rows for _, rows in pieces], *sources))
        return replace(self, partitions=partitions)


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

    @staticmethod
    def of(
        table: Any, features: list[int], keep_partitions: bool = False, **columns: Any
    ) -> "Source":
        """With `keep_partitions`, Dask may not join small partitions as it optimises."""
        given = {name: values for name, values in columns.items() if values is not None}
        named = {name: values for name, values in given.items() if is_column_name(values)}
        positions = {
            name: _position_in(table, label, _ROLES[name]) for name, label in named.items()
        }
        if is_lazy(table) and has_labels(table) and not keep_partitions:
            needed = sorted({*features, *positions.values()})
            if len(needed) < table.shape[1]:  # so that the others are not even read
                table, places = table.iloc[:, needed], {old: new for new, old in enumerate(needed)}
                features = [places[position] for position in features]
                positions = {name: places[position] for name, position in positions.items()}
        partitions = _partitions(table, keep_partitions)
        found = {name: Column(_ROLES[name], partitions, at) for name, at in positions.items()}
        for name in given.keys() - named.keys():
            values = _as_column(given[name], _ROLES[name])
            if is_lazy(values) and not is_lazy(table):
                values = values.compute()
            pieces = _partitions(values, keep_partitions)
            found[name] = Column(_ROLES[name], pieces, None, _stated_lengths(values))
        return Source(table, features, partitions, {name: found[name] for name in given})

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
        return replace(self, columns=columns, lengths=lengths)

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
            return [(function, chunk, *arguments) for chunk in self.whole().chunks()]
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


_ROLES = {"target": "y", "weights": "sample_weight", "groups": "groups"}


@dataclass(frozen=True)
class _Reading:
    """Calls a function on a part that it makes of a partition of X and those of the columns."""

    function: Callable[..., Any]
    rows: range | None
    features: list[int]
    positions: dict[str, int | None]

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
        "as after an unseeded sample, a shuffle or a change to the files. "
        "Persist the data, or write it to Parquet and read that."
    )


def _position_in(table: Any, label: Any, role: str) -> int:
    if not has_labels(table):
        raise InputError(
            f"{role} is {label!r}, as if it named a column, but X has no column names. "
            f"Pass a DataFrame for X, or one value for each row as {role}."
        )
    return positions_of([label], table, f"{role} names")[0]


def _partitions(values: Any, keep_partitions: bool) -> list[Any]:
    if not is_lazy(values):
        return [values]
    delayed = values.to_delayed(optimize_graph=not keep_partitions)
    return delayed if isinstance(delayed, list) else list(delayed.flat)


def _stated_lengths(values: Any) -> list[int] | None:
    if not is_lazy(values):
        return [values.shape[0]]
    is_array = not hasattr(values, "divisions")
    return list(values.chunks[0]) if is_array and not np.isnan(values.shape[0]) else None


def _take(partition: Any, position: int | None) -> Any:
    return partition if position is None else partition.iloc[:, position]


def _on_column(function: Callable[..., Any], partition: Any, position: int | None) -> Any:
    return function(_take(partition, position))


def _join_pieces(ranges: list[range], *partitions: Any) -> Any:
    pieces = [
        rows_of(partition, rows.start, rows.stop)
        for partition, rows in zip(partitions, ranges, strict=True)
    ]
    if len(pieces) == 1:
        return pieces[0]
    return pd.concat(pieces) if isinstance(pieces[0], pd.Series) else np.concatenate(pieces)

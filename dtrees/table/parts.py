"""A part: consecutive rows of the user's table, in memory, with their targets and weights."""

import functools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from dtrees.table.columns import Chunk, is_plain
from dtrees.table.container_types import Partition, Table, Values, is_sparse

# Rows are processed in chunks of about this many cells, which bounds the size of float64 copies.
_CHUNK_CELLS = 2**19
_FEWEST_CHUNK_ROWS = 32
MOST_DENSE_COLUMNS = 256  # up to this width, a byte per cell costs no more than a sparse table
SPARSE_FLOATS = pd.SparseDtype(float, 0.0)


def chunk_rows(n_columns: int) -> int:
    return max(_FEWEST_CHUNK_ROWS, _CHUNK_CELLS // max(n_columns, 4))


def rows_of(values: Partition, start: int, stop: int) -> Partition:
    """A slice of a table or a column by position."""
    if values is None or (start == 0 and stop >= values.shape[0]):
        return values
    if is_sparse(values) and values.format == "csr":
        return _view_of_rows(values, start, stop)
    return values.iloc[start:stop] if hasattr(values, "iloc") else values[start:stop]


def _view_of_rows(table: Table, start: int, stop: int) -> Table:
    """Rows of a CSR matrix, without the copy that SciPy's slices and constructors make."""
    starts = table.indptr[start : stop + 1]
    rows, own = type(table)((len(starts) - 1, table.shape[1])), slice(starts[0], starts[-1])
    rows.data, rows.indices, rows.indptr = table.data[own], table.indices[own], starts - starts[0]
    return rows


@dataclass(frozen=True)
class Part:
    first_row: int
    table: Any  # a `Table` with all of the user's columns
    features: list[int]  # their positions in it
    target: Values = None
    weights: Values = None
    groups: Values = None
    offset: Values = None
    order: Values = None
    treatment: Values = None
    propensity: Values = None
    by: Values = None  # the values that are scored apart
    folds: Values = None

    def __len__(self) -> int:
        return self.table.shape[0]

    @property
    def columns(self) -> tuple[Values, ...]:
        """The columns other than the features, in the order of the fields."""
        return tuple(getattr(self, one.name) for one in fields(self)[3:])

    @property
    def is_read_in_place(self) -> bool:
        """Whether kernels can read the features without a copy, so that no chunks are needed."""
        is_array = isinstance(self.table, np.ndarray)
        return is_array and self.table.dtype.char in "fd" and self._has_features_only

    @property
    def stays_sparse(self) -> bool:
        is_wide, table = len(self.features) > MOST_DENSE_COLUMNS, self._compact().table
        return is_wide and is_sparse(table) and is_plain(table.dtype)

    @property
    def stored_per_row(self) -> int:
        return 1 + self._compact().table.nnz // max(len(self), 1)

    @property
    def sparse_rows(self) -> int | None:
        """The number of rows per chunk if the table stays sparse, and otherwise None."""
        return chunk_rows(self.stored_per_row) if self.stays_sparse else None

    @functools.cached_property
    def _has_features_only(self) -> bool:
        return self.features == _all_positions(self.table.shape[1])

    @functools.cached_property
    def _matrix(self) -> Table | None:
        """The features in CSR form, if they are many sparse columns of pandas, which cut slowly."""
        if len(self.features) <= MOST_DENSE_COLUMNS or not isinstance(self.table, pd.DataFrame):
            return None
        if any(dtype != SPARSE_FLOATS for dtype in self.table.dtypes.iloc[self.features]):
            return None
        return self.table.iloc[:, self.features].sparse.to_coo().tocsr()

    def _compact(self) -> "Part":
        if self._matrix is None:
            return self
        return replace(self, table=self._matrix, features=_all_positions(len(self.features)))

    def cut(self, start: int, stop: int) -> "Part":
        if start == 0 and stop >= len(self):
            return self
        table, *columns = (rows_of(values, start, stop) for values in (self.table, *self.columns))
        return Part(self.first_row + start, table, self.features, *columns)

    def take(self, rows: np.ndarray) -> "Part":
        """A copy of the rows at these positions."""
        table, *columns = (
            None if values is None else getattr(values, "iloc", values)[rows]
            for values in (self.table, *self.columns)
        )
        return Part(0, table, self.features, *columns)

    def chunks(self, n_rows: int | None = None) -> "Iterator[Part]":
        """Cut it into chunks. An empty part gives one, so that its results have the right type."""
        step, whole = n_rows or chunk_rows(len(self.features)), self._compact()
        return (whole.cut(start, start + step) for start in range(0, max(len(self), 1), step))

    def cells(self) -> Chunk:
        """The features as a dense table."""
        table = self.table.toarray() if is_sparse(self.table) else self.table
        return table if self._has_features_only else table.take(self.features, axis=1)

    def stored(self) -> Table:
        """A copy of the features as a CSR array, with sorted indices and no duplicates or zeros."""
        from scipy.sparse import csr_array  # which workers need not load for dense tables

        part = self._compact()
        rows = csr_array(part.table, copy=True)
        rows = rows if part._has_features_only else rows[:, part.features]
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return rows

    def fingerprint(self) -> int:
        """A checksum of the rows and their order. It also depends on how the table was cut."""
        result = 0
        for chunk in self.chunks(self.sparse_rows):
            rows = chunk.stored() if self.stays_sparse else None
            features = [chunk.cells()] if rows is None else [rows.indptr, rows.indices, rows.data]
            for values in (*features, *chunk.columns):
                for array in [] if values is None else _as_plain_arrays(values):
                    result = zlib.crc32(np.ascontiguousarray(array).data, result)
        return result


@functools.lru_cache(1)
def _all_positions(n_columns: int) -> list[int]:
    return list(range(n_columns))


def _as_plain_arrays(values: Partition) -> Iterator[np.ndarray]:
    if isinstance(values, np.ndarray) and is_plain(values.dtype):
        yield values
        return
    frame = pd.DataFrame(values, copy=False)
    places, dtypes = pd.factorize(frame.dtypes)
    for place, dtype in enumerate(dtypes):
        columns = frame.take(np.flatnonzero(places == place), axis=1)
        if is_plain(dtype):
            yield columns.to_numpy().T
        else:
            yield pd.util.hash_pandas_object(columns, index=False).to_numpy()

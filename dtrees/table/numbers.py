"""A chunk's numeric columns in the form that kernels take. Floats are read without a copy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import as_strided

from dtrees.kernels import Array, at, helper, kernel
from dtrees.table.columns import Chunk, Kind, as_numbers, column_at, is_plain

# Kernels finish all columns of this many rows before they go on, so that the rows stay in cache.
TILE_ROWS = 256


class Grid(NamedTuple):
    """A strided view of a table of floats, so that one compiled kernel serves every layout."""

    cells: Array
    starts: Array  # each column's offset in `cells`
    step: int  # from one row to the next
    n_rows: int

    @staticmethod
    def of(table: Array, columns: Array | None = None) -> "Grid":
        if table.dtype not in (np.float32, np.float64):
            table = table.astype(np.float64)
        if min(table.strides) < 0 or not table.flags.aligned:
            table = table.copy()
        steps = [stride // table.itemsize for stride in table.strides]
        span = 1 + int(np.dot(steps, np.subtract(table.shape, 1))) if table.size else 0
        cells = as_strided(table, (span,), (table.itemsize,), writeable=False)
        columns = np.arange(table.shape[1]) if columns is None else columns
        return Grid(cells, columns * steps[1], steps[0], len(table))

    def take(self, rows: Array) -> Array:
        """The given rows as float64, in an array of shape (columns, rows)."""
        taken = np.empty((len(self.starts), len(rows)))
        _take(self, rows, taken)
        return taken

    def extremes(self) -> Array:
        """Each column's negated minimum and its maximum, so that `np.maximum` merges both."""
        extremes = np.full((len(self.starts), 2), -np.inf)
        _widen(self, extremes)
        return extremes


@helper
def number_at(grid: Grid, column_start: int, row: int) -> float:
    return np.float64(grid.cells[at(column_start + row * grid.step)])


@kernel
def _take(grid: Grid, rows: Array, taken: Array) -> None:
    for first in range(0, len(rows), TILE_ROWS):
        for column, start in enumerate(grid.starts):
            for place in range(first, min(first + TILE_ROWS, len(rows))):
                taken[at(column), at(place)] = number_at(grid, start, rows[at(place)])


@kernel
def _widen(grid: Grid, extremes: Array) -> None:
    for first in range(0, grid.n_rows, TILE_ROWS):
        for column, start in enumerate(grid.starts):
            lowest, highest = -extremes[column, 0], extremes[column, 1]
            for row in range(first, min(first + TILE_ROWS, grid.n_rows)):
                value = number_at(grid, start, row)
                if (value < lowest) | (value > highest):  # rare, and never true for NaN
                    lowest, highest = min(lowest, value), max(highest, value)
            extremes[column, 0], extremes[column, 1] = -lowest, highest


def grids_of(chunk: Chunk, positions: Array, kinds: Array) -> Iterator[tuple[Array, Grid]]:
    """The columns at `positions` as one grid per dtype, each with its indices into `positions`."""
    if not isinstance(chunk, pd.DataFrame) and is_plain(chunk.dtype):
        yield np.arange(len(positions)), Grid.of(chunk, positions)
        return
    is_left = np.ones(len(positions), bool)
    if isinstance(chunk, pd.DataFrame):
        groups, dtypes = pd.factorize(chunk.dtypes.to_numpy()[positions])
        for group, dtype in enumerate(dtypes):
            if is_plain(dtype):
                places = np.flatnonzero(groups == group)
                is_left[places] = False
                yield places, Grid.of(chunk.take(positions[places], axis=1).to_numpy())
    if len(places := np.flatnonzero(is_left)):
        columns = [as_numbers(column_at(chunk, one), Kind(kinds[one])) for one in positions[places]]
        yield places, Grid.of(np.stack(columns).T)

"""The schema: what each feature is, and which code each of its values gets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputTypeError
from dtrees.kernels import Array
from dtrees.table.columns import Chunk, Kind, as_levels, column_at, kinds_of
from dtrees.table.from_text import in_kind_of_fit, with_mixtures_as_text
from dtrees.table.levels import Levels
from dtrees.table.numbers import Grid, grids_of
from dtrees.table.parts import Part
from dtrees.table.rounding import digits_within, rounded
from dtrees.table.search import Cuts, encode_by_cuts, encode_numbers, encode_stored
from dtrees.table.selection import Selection
from dtrees.table.sizes import Sizes
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import MISSING
from dtrees.tree.sparse import SparseCodes, joined


@dataclass(frozen=True)
class Schema:
    selection: Selection
    kinds: Array
    edges: Array  # the bin edges of all numeric columns, end to end
    edge_starts: Array  # where each column's edges start, and then where the last ends
    levels: dict[int, Levels]  # by column
    is_sparse: bool = False  # whether the fit used sparse blocks
    kept_edges: Array | None = None  # the indices of the stored edges: see model/thinning.py
    edge_digits: Array | None = None  # the significant digits with which to show each of those
    kept_sizes: Sizes | None = None  # set when they can no longer be estimated from the edges
    had_no_missing: Array | None = None  # for each column, in the survey's sample
    percentages: tuple[int, ...] = ()  # in a loaded model, columns that the CLI read from "8.9%"
    respells: bool = False  # whether "YES" matches the level "yes", as it does in new rows

    @property
    def names(self) -> list[str]:
        return self.selection.names

    @property
    def input_kinds(self) -> dict[str, Kind | None]:
        """The kind of each column that a new table must have."""
        dates = self.selection.dates
        kinds = {name: Kind.ZONED_DATE if zone else Kind.DATE for name, zone in dates.items()}
        kinds |= dict(zip(self.names, map(Kind, self.kinds), strict=True))
        return {name: kinds[name] for name in self.selection.inputs}

    @cached_property
    def layout(self) -> Layout:
        n_codes, is_category = np.diff(self.edge_starts) + 2, np.zeros(len(self.kinds), bool)
        for column, levels in self.levels.items():
            n_codes[column] = levels.n_codes
            is_category[column] = not levels.is_ordered
        return Layout.of(n_codes, is_category)

    @cached_property
    def code_type(self) -> np.dtype:
        return np.dtype(np.uint8 if self.layout.n_codes.max() <= 256 else np.uint16)

    @cached_property
    def crowded_columns(self) -> list[int]:
        """The categories whose rarest levels share a code."""
        return [column for column, levels in self.levels.items() if levels.rare_code]

    def with_level_numbers(
        self, codes: Array, numbers: Array, columns: list[int] | None = None
    ) -> Array:
        """The codes of these columns or of all, with the levels' numbers in the crowded ones."""
        inputs = (codes if columns is None else codes[:, columns]).astype(np.uint32, order="C")
        for place, column in enumerate(self.crowded_columns if len(codes) else ()):
            if columns is None or column in columns:
                inputs[:, column if columns is None else columns.index(column)] = numbers[:, place]
        return inputs

    @cached_property
    def _numeric_columns(self) -> Array:
        is_numeric = self.kinds != Kind.EMPTY
        is_numeric[list(self.levels)] = False
        return np.flatnonzero(is_numeric)

    @cached_property
    def zeros(self) -> Array:
        """The code of 0.0 in each column. All columns must be numeric."""
        row = np.zeros((1, len(self.kinds)))
        codes = np.zeros(row.shape, self.code_type)
        encode_numbers(Grid.of(row), np.arange(row.size), self.edges, self.edge_starts, codes)
        return codes[0]

    @cached_property
    def _has_only_numbers(self) -> bool:
        return not self.levels and bool(np.isin(self.kinds, (Kind.NUMBER, Kind.BOOLEAN)).all())

    def reads_sparsely(self, part: Part) -> bool:
        return part.stays_sparse and self._has_only_numbers

    def of_columns(self, columns: Array) -> "Schema":
        """That of some features, without their edges: it reads values, and not codes."""
        places = columns.tolist()
        selection = replace(self.selection, names=[self.names[column] for column in places])
        levels = {at: self.levels[one] for at, one in enumerate(places) if one in self.levels}
        starts = np.zeros(len(places) + 1, np.int64)
        return Schema(selection, self.kinds[columns], np.empty(0), starts, levels)

    def edges_of(self, column: int) -> Array:
        return self.edges[self.edge_starts[column] : self.edge_starts[column + 1]]

    def sizes(self, columns: Array) -> Sizes:
        """The magnitudes of these columns, except text and columns that a stored model dropped."""
        if self.kept_sizes is not None:
            return self.kept_sizes.only(columns)
        columns = np.intersect1d(columns, np.flatnonzero(self.kinds != Kind.TEXT))
        return Sizes.of(columns, self.edges, self.edge_starts)

    def digits_at(self, places: Array) -> Array:
        """The fewest digits that keep each of these edges well apart from its neighbours."""
        if self.kept_edges is not None and self.edge_digits is not None:
            return self.edge_digits[self.kept_edges.searchsorted(places)]
        edges = self.edges[places]
        return digits_within(edges, np.fmin(np.abs(edges) * 1e-4, self.room_at(places) / 1000))

    def room_at(self, places: Array) -> Array:
        """The distance from each of these edges to the nearest other one of its column."""
        room, starts = np.full(len(places), np.inf), self.edge_starts
        columns = starts.searchsorted(places, "right") - 1
        for beside in (places - 1, places + 1):
            is_own = (starts[columns] <= beside) & (beside < starts[columns + 1])
            with np.errstate(invalid="ignore", over="ignore"):
                distances = np.abs(self.edges[beside[is_own]] - self.edges[places[is_own]])
            room[is_own] = np.fmin(room[is_own], distances)
        return room

    def rounded_edge(self, column: int, place: int) -> float:
        """An edge that a split uses, rounded for display."""
        place += int(self.edge_starts[column])
        return rounded(self.edges[place], self.digits_at(np.array([place]))[0])

    def cuts_at(self, columns: Array, cuts: Array) -> Cuts:
        """The distinct cuts of those of these splits that are on numeric columns."""
        is_numeric = np.isin(columns, self._numeric_columns)
        columns, cuts = np.unique([columns[is_numeric], cuts[is_numeric]], axis=1)
        places = self.edge_starts[columns] + cuts - 1
        has_edge = (cuts > 0) & (places < self.edge_starts[columns + 1])
        edges = np.full(len(cuts), np.inf)
        edges[has_edge] = self.edges[places[has_edge]]
        columns, starts = np.unique(columns, return_index=True)
        return Cuts(columns, np.append(starts, len(cuts)), cuts.copy(), edges)

    @cached_property
    def for_new_rows(self) -> "Schema":
        return replace(self, respells=True)

    def encode(
        self, chunk: Chunk, codes: Array, cuts: Cuts | None = None, numbers: Array | None = None
    ) -> None:
        """Write the codes of some rows into `codes`, which must start as zeros.

        `numbers[row, crowded column]` gets the numbers of those columns' levels.
        """
        chunk = self._in_kinds_of_fit(chunk)
        numeric = self._numeric_columns if cuts is None else cuts.columns
        for places, grid in grids_of(chunk, numeric, self.kinds):
            if cuts is None:
                encode_numbers(grid, numeric[places], self.edges, self.edge_starts, codes)
            else:
                encode_by_cuts(grid, places, cuts, codes)
        for column, levels in self.levels.items():
            kind = Kind(self.kinds[column])
            indices, names = as_levels(column_at(chunk, column), kind)
            known = levels if numbers is None else levels.numbered
            by_index = np.array(
                [*(known.code_of(one, kind, self.respells) for one in names), MISSING]
            )
            if numbers is not None and levels.rare_code:
                numbers[:, self.crowded_columns.index(column)] = by_index[indices]
                by_index = np.minimum(by_index, levels.rare_code)
            codes[:, column] = by_index.astype(codes.dtype)[indices]

    def encode_new_rows(self, part: Part, cuts: Cuts | None = None) -> Any:
        """The codes of rows to predict, as an array or as `SparseCodes`.

        With `cuts`, a number's code is only as exact as those cuts need.
        """
        if self.reads_sparsely(part):
            return self.encode_sparsely(part)
        codes = np.zeros((len(part), len(self.names)), self.code_type)
        for chunk in [part] if part.is_read_in_place else part.chunks():
            start = chunk.first_row - part.first_row
            self.for_new_rows.encode(chunk.cells(), codes[start : start + len(chunk)], cuts)
        return codes

    def number_new_rows(self, part: Part) -> Array:
        """As `encode_new_rows`, with the numbers of levels in place of codes that they share."""
        codes = np.zeros((len(part), len(self.names)), self.code_type)
        numbers = np.empty((len(part), len(self.crowded_columns)), np.uint32)
        for chunk in part.chunks():
            rows = slice(start := chunk.first_row - part.first_row, start + len(chunk))
            self.for_new_rows.encode(chunk.cells(), codes[rows], numbers=numbers[rows])
        return self.with_level_numbers(codes, numbers)

    def encode_sparsely(self, part: Part) -> SparseCodes:
        if not self.reads_sparsely(part):
            dense = map(self.encode_new_rows, part.chunks())
            return joined([SparseCodes.of(codes, self.zeros) for codes in dense])
        coding = self.edges, self.edge_starts, self.zeros
        chunks = part.chunks(part.sparse_rows)
        return joined([encode_stored(chunk.stored(), *coding) for chunk in chunks])

    def write_values(self, chunk: Chunk, codes: Array, values: Array) -> None:
        """Write each number as it is, each level as its code, and NaN for a missing value."""
        numeric, rows = self._numeric_columns, np.arange(len(values))
        for places, grid in grids_of(self._in_kinds_of_fit(chunk), numeric, self.kinds):
            values[:, numeric[places]] = grid.take(rows).T
        values[:, self.kinds == Kind.EMPTY] = np.nan
        for column in self.levels:
            values[:, column] = np.where(codes[:, column] == MISSING, np.nan, codes[:, column])

    def values_of_new_rows(self, part: Part) -> Array:
        values = np.empty((len(part), len(self.names)))
        for chunk in part.chunks():
            start = chunk.first_row - part.first_row
            codes = self.encode_new_rows(chunk) if self.levels else np.empty(0)
            self.write_values(chunk.cells(), codes, values[start : start + len(chunk)])
        return values

    def equals(self, other: "Schema") -> bool:
        """Whether the two agree, apart from edges and names that this one has dropped."""
        kept = slice(None) if self.kept_edges is None else self.kept_edges
        return (
            np.array_equal(self.edge_starts, other.edge_starts)
            and self.is_sparse == other.is_sparse
            and np.array_equal(self.edges[kept], other.edges[kept])
            and self.levels.keys() == other.levels.keys()
            and all(one.equals(other.levels[column]) for column, one in self.levels.items())
        )

    def restored_from(self, surveyed: "Schema") -> "Schema":
        """Restore the edges and names that were not stored, from a new survey of the same rows."""
        levels = {
            column: surveyed.levels.get(column, one) if one.n_unnamed else one
            for column, one in self.levels.items()
        }
        whole = replace(self, edges=surveyed.edges, levels=levels, kept_sizes=surveyed.kept_sizes)
        return replace(whole, kept_edges=None, edge_digits=None)

    def _in_kinds_of_fit(self, chunk: Chunk) -> Chunk:
        try:
            kinds = kinds_of(chunk, self.names)
        except InputTypeError:
            chunk = with_mixtures_as_text(chunk)
            kinds = kinds_of(chunk, self.names)
        for column in np.flatnonzero(kinds != self.kinds).tolist():
            if not (fitted := Kind(self.kinds[column])).fits(Kind(kinds[column])):
                values, levels = column_at(chunk, column), self.levels.get(column)
                values = in_kind_of_fit(values, self.names[column], fitted, levels)
                chunk = pd.DataFrame(chunk).copy(deep=False)
                chunk.isetitem(column, values)
        return chunk

    def describe(self, column: int) -> str:
        """What a column was taken to be, in a few words."""
        if levels := self.levels.get(column):
            role = "ordered category" if levels.is_ordered else "category"
            return f"{role} of {levels.n_levels:,} levels"
        return Kind(self.kinds[column]).name.lower().replace("_", " ")


def with_edges_between(kept: Array, places: Array, starts: Array) -> Array:
    """Rebuild all edges from those kept at `places`. A dropped edge repeats the next kept one.

    Every number then still falls on the same side of each split, though its code may differ.
    """
    ends = np.union1d(places, starts[1:][np.diff(starts) > 0] - 1)
    values = np.full(len(ends), np.inf)
    values[ends.searchsorted(places)] = kept
    return values.repeat(np.diff(ends, prepend=-1))

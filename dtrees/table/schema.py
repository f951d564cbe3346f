"""The schema: what each feature is, and which code each of its values gets."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError, warn
from dtrees.kernels import Array
from dtrees.table.columns import (
    Chunk,
    Kind,
    as_levels,
    column_at,
    kind_of,
    kinds_of,
    other_names,
    read_iso_dates,
)
from dtrees.table.numbers import Grid, grids_of
from dtrees.table.parts import Part
from dtrees.table.search import Cuts, encode_by_cuts, encode_numbers, encode_stored
from dtrees.table.selection import Selection
from dtrees.tree.nodes import MISSING
from dtrees.tree.rules import Layout
from dtrees.tree.sparse import SparseCodes, joined


@dataclass(frozen=True)
class Levels:
    """The codes of a column whose values are looked up."""

    codes: dict[str, int]
    is_ordered: bool
    rare_code: int = MISSING  # that of any other value

    def code_of(self, name: str, kind: Kind) -> int:
        if (code := self.codes.get(name)) is not None:
            return code
        others = (self.codes[one] for one in other_names(name, kind) if one in self.codes)
        return next(others, self.rare_code)

    @cached_property
    def by_plain_spelling(self) -> dict[str, str]:
        return {plain_spelling(name): name for name in self.codes}


def plain_spelling(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().removesuffix(".").casefold()


@dataclass(frozen=True)
class Schema:
    selection: Selection
    kinds: Array
    edges: Array  # of all numeric columns, end to end
    edge_starts: Array  # for each column, and one more
    levels: dict[int, Levels]  # by column
    is_sparse: bool = False  # whether the blocks of its fit were
    kept_edges: Array | None = None  # if it was stored without the rest: see model/io/edges.py

    @property
    def names(self) -> list[str]:
        return self.selection.names

    @property
    def input_kinds(self) -> dict[str, Kind | None]:
        """Of the columns that a table must bring."""
        dates = self.selection.dates
        kinds = {name: Kind.ZONED_DATE if zone else Kind.DATE for name, zone in dates.items()}
        kinds |= dict(zip(self.names, map(Kind, self.kinds), strict=True))
        return {name: kinds[name] for name in self.selection.inputs}

    @cached_property
    def layout(self) -> Layout:
        n_codes, is_category = np.diff(self.edge_starts) + 2, np.zeros(len(self.kinds), bool)
        for column, levels in self.levels.items():
            n_codes[column] = max(*levels.codes.values(), levels.rare_code, 1) + 1
            is_category[column] = not levels.is_ordered
        return Layout.of(n_codes, is_category)

    @cached_property
    def code_type(self) -> np.dtype:
        return np.dtype(np.uint8 if self.layout.n_codes.max() <= 256 else np.uint16)

    @cached_property
    def _numeric_columns(self) -> Array:
        is_numeric = self.kinds != Kind.EMPTY
        is_numeric[list(self.levels)] = False
        return np.flatnonzero(is_numeric)

    @cached_property
    def zeros(self) -> Array:
        """Each column's code of zero, if all hold numbers."""
        codes, grid = (
            np.zeros((1, len(self.kinds)), self.code_type),
            Grid.of(np.zeros((1, len(self.kinds)))),
        )
        encode_numbers(grid, np.arange(len(self.kinds)), self.edges, self.edge_starts, codes)
        return codes[0]

    @cached_property
    def _has_only_numbers(self) -> bool:
        return not self.levels and bool(np.isin(self.kinds, (Kind.NUMBER, Kind.BOOLEAN)).all())

    def reads_sparsely(self, part: Part) -> bool:
        return part.stays_sparse and self._has_only_numbers

    def edges_of(self, column: int) -> Array:
        return self.edges[self.edge_starts[column] : self.edge_starts[column + 1]]

    def cuts_at(self, columns: Array, cuts: Array) -> Cuts:
        """Of some splits, those that are on numbers."""
        is_numeric = np.isin(columns, self._numeric_columns)
        columns, cuts = np.unique([columns[is_numeric], cuts[is_numeric]], axis=1)
        places = self.edge_starts[columns] + cuts - 1
        has_edge = (cuts > 0) & (places < self.edge_starts[columns + 1])
        edges = np.full(len(cuts), np.inf)
        edges[has_edge] = self.edges[places[has_edge]]
        columns, starts = np.unique(columns, return_index=True)
        return Cuts(columns, np.append(starts, len(cuts)), cuts.copy(), edges)

    def encode(
        self, chunk: Chunk, codes: Array, are_new: bool = False, cuts: Cuts | None = None
    ) -> None:
        """Write the codes of some rows over zeros. The levels of new rows may be misspelt."""
        chunk = self._in_kinds_of_fit(chunk)
        numeric = self._numeric_columns if cuts is None else cuts.columns
        for places, grid in grids_of(chunk, numeric, self.kinds):
            if cuts is None:
                encode_numbers(grid, numeric[places], self.edges, self.edge_starts, codes)
            else:
                encode_by_cuts(grid, places, cuts, codes)
        for column, levels in self.levels.items():
            indices, names = as_levels(column_at(chunk, column), Kind(self.kinds[column]))
            by_index = [levels.code_of(name, Kind(self.kinds[column])) for name in names]
            codes[:, column] = np.array([*by_index, MISSING], codes.dtype)[indices]
            if are_new and levels.rare_code in by_index:
                self._warn_of_misspelling(column, names)

    def _warn_of_misspelling(self, column: int, names: list[str]) -> None:
        levels = self.levels[column]
        for name in sorted(set(names) - levels.codes.keys()):
            if known := levels.by_plain_spelling.get(plain_spelling(name)):
                role = "a rare level" if levels.rare_code else "a gap"
                warn(
                    f"Column {self.names[column]!r} has {name!r}, which counts as {role}, as the "
                    f"fit had only {known!r}. If they mean the same, spell them alike."
                )
                return

    def encode_new_rows(self, part: Part, cuts: Cuts | None = None) -> Any:
        """With `cuts`, a number's code is only as exact as they need it. They may be sparse."""
        if self.reads_sparsely(part):
            return self.encode_sparsely(part)
        codes = np.zeros((len(part), len(self.names)), self.code_type)
        for chunk in [part] if part.is_read_in_place else part.chunks():
            start = chunk.first_row - part.first_row
            self.encode(chunk.cells(), codes[start : start + len(chunk)], True, cuts)
        return codes

    def encode_sparsely(self, part: Part) -> SparseCodes:
        if not self.reads_sparsely(part):
            dense = map(self.encode_new_rows, part.chunks())
            return joined([SparseCodes.of(codes, self.zeros) for codes in dense])
        coding, chunks = (self.edges, self.edge_starts, self.zeros), part.chunks(part.sparse_rows)
        return joined([encode_stored(chunk.stored(), *coding) for chunk in chunks])

    def write_values(self, chunk: Chunk, codes: Array, values: Array) -> None:
        """Write each number as it is, each level as its code, and NaN for a gap."""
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
        """As far as this one has kept its edges."""
        kept = slice(None) if self.kept_edges is None else self.kept_edges
        if len(self.edges) != len(other.edges) or self.is_sparse != other.is_sparse:
            return False
        return np.array_equal(self.edges[kept], other.edges[kept]) and self.levels == other.levels

    def _in_kinds_of_fit(self, chunk: Chunk) -> Chunk:
        """Dates may come as text, in their one unmistakable spelling."""
        kinds = kinds_of(chunk, self.names)
        for column in np.flatnonzero(kinds != self.kinds).tolist():
            fitted, given = Kind(self.kinds[column]), Kind(kinds[column])
            if given == Kind.TEXT and fitted in (Kind.DATE, Kind.ZONED_DATE):
                dates = read_iso_dates(column_at(chunk, column), fitted == Kind.ZONED_DATE)
                chunk, given = pd.DataFrame(chunk).copy(deep=False), kind_of(dates, "")
                chunk.isetitem(column, dates.array)
            if not fitted.fits(given):
                raise InputError(
                    f"Column {self.names[column]!r} holds {given.plural}, but it held "
                    f"{fitted.plural} in the fit. Convert it, for example with {REMEDY[fitted]}."
                )
        return chunk

    def describe(self, column: int) -> str:
        """What a column was taken to be, in a few words."""
        if levels := self.levels.get(column):
            role = "ordered category" if levels.is_ordered else "category"
            return f"{role} of {len(levels.codes):,} levels"
        return Kind(self.kinds[column]).name.lower().replace("_", " ")


REMEDY = {
    Kind.NUMBER: "pandas.to_numeric",
    Kind.BOOLEAN: "astype('boolean')",
    Kind.TEXT: "astype('string')",
    Kind.DATE: "pandas.to_datetime or dt.tz_localize(None)",
    Kind.ZONED_DATE: "pandas.to_datetime and dt.tz_localize",
    Kind.DURATION: "pandas.to_timedelta",
    Kind.TIME_OF_DAY: "dt.time",
}

"""Consecutive rows of a file as Arrow columns of text, and the pieces that one task reads."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtrees.io.files.finding import File
from dtrees.io.files.header import Header
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.reader import in_groups
from dtrees.io.files.readings import Texts
from dtrees.kernels import Array

PIECE_BYTES = 2**25
MissingMarks = Mapping[str, Sequence[str]]  # the columns to read, and what is missing in each


@dataclass(frozen=True)
class Piece(ABC):
    file: File
    header: Header
    layout: str  # the separator of delimited text, or else the format's name
    size: int  # in bytes

    @abstractmethod
    def table(self) -> pa.Table:
        """A column of `large_string` for each name of the header."""

    @abstractmethod
    def find(self, value: str) -> str | None:
        """Where a cell first has this value, as in "line 3 of 'a.csv'"."""


class Cells(NamedTuple):
    columns: dict[str, Texts]  # without the spaces around values
    ends: Array  # of each piece's rows
    n_blank: int  # rows, which were skipped


@dataclass(frozen=True)
class Bundle:
    """The work of one task: a large piece, or some small files with the same columns."""

    pieces: tuple[Piece, ...]
    options: ReadOptions

    @property
    def layout(self) -> str:
        return self.pieces[0].layout

    def cells(self, marks: MissingMarks) -> Cells:
        names = self.pieces[0].header.names
        tables = [piece.table().select(names) for piece in self.pieces]
        table = pa.concat_tables(tables)
        columns = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
        is_kept = self._rows_to_keep(columns)
        by_name, cells = dict(zip(names, columns, strict=True)), {}
        for name, missing in marks.items():
            texts = by_name[name].filter(is_kept)
            cells[name] = pc.if_else(pc.is_in(texts, pa.array(["", *missing])), None, texts)
        blanks = np.flatnonzero(~is_kept.to_numpy(zero_copy_only=False))
        ends = np.cumsum([len(one) for one in tables])
        return Cells(cells, ends - np.searchsorted(blanks, ends), len(blanks))

    def _rows_to_keep(self, columns: list[Texts]) -> pa.BooleanArray:
        """A blank row is skipped, unless it is a record or the one cell of a single column."""
        skips = self.layout not in ("json", "arff") and len(columns) > 1
        is_kept = pa.repeat(not skips, len(columns[0]))
        for column in columns:
            if not is_kept.false_count:
                break
            is_kept = pc.or_(is_kept, pc.not_equal(column, ""))
        return is_kept

    def place_of(self, value: str) -> str:
        """Where a cell first has this value, for a message."""
        places = (piece.find(value) for piece in self.pieces)
        others = " or a file after it" * (len(self.pieces) > 1)
        return next(filter(None, places), f"{self.pieces[0].file}{others}")


def bundled(pieces: Iterable[Piece], options: ReadOptions) -> list[Bundle]:
    """Group consecutive pieces, since converting a column costs as much for few rows as many."""
    bundles: list[Bundle] = []
    for _, run in itertools.groupby(pieces, lambda piece: (piece.layout, set(piece.header.names))):
        alike = list(run)
        groups = in_groups(alike, [piece.size for piece in alike], PIECE_BYTES)
        bundles += (Bundle(tuple(group), options) for group in groups)
    return bundles

"""Delimited text as a table: one pass finds each column's type, and later ones convert it."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from dtrees.errors import InputError
from dtrees.io.files.evidence import Evidence, Marks
from dtrees.io.files.finding import File, check_same_columns
from dtrees.io.files.footers import column_sums, refuse_footers
from dtrees.io.files.header import read_header, respelled, row_with, unnamed
from dtrees.io.files.pieces import Bundle, Gaps, Piece, bundled
from dtrees.io.files.readings import TEXT, Reading
from dtrees.io.files.spelling import Needs, Spelling
from dtrees.runtime.adding import Each
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind

_MOST_BYTES_TO_HOLD = 2**27  # a smaller table is parsed once, not for each pass of a fit
_NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.large_string(): pd.StringDtype("pyarrow"),
}


class TextFiles:
    def __init__(self, files: Sequence[File], spelling: Spelling) -> None:
        self._files, self._spelling = files, spelling
        self._headers = {file: read_header(file, spelling) for file in files}
        self.respell(self._headers[files[0]].names)
        self.separator = self._headers[files[0]].separator
        self.units: dict[str, str] = {}  # of the columns of numbers that were read, such as "%"

    def respell(self, wanted: Sequence[str]) -> None:
        """Give these names to the columns that have them in another letter case."""
        for file, header in self._headers.items():
            self._headers[file] = header._replace(names=respelled(header.names, wanted))
        self.names = self.features = self._headers[self._files[0]].names

    def row_with(self, names: Sequence[str]) -> int | None:
        """The row near the top of the first file that has all these names, if any."""
        return row_with(self._files[0], self._spelling, names)

    def read(self, needs: Needs, runner: Runner) -> Any:
        names = {file: header.names for file, header in self._headers.items()}
        check_same_columns(names, needs.shared)
        spelling = self._spelling
        for file, header in self._headers.items():
            if header.doubt:
                raise InputError(header.doubt)
            if header.titles:
                runner.progress.say(f"skipped the title of {file}: {header.titles[0][:60]!r}")
        splits = [(Piece.split, Piece(file, self._headers[file], spelling)) for file in self._files]
        pieces = [piece for pieces in runner.gather(splits) for piece in pieces]
        bundles = bundled(pieces)

        kinds = {**dict.fromkeys(needs.kept), **needs.kinds}
        kinds |= {name: Kind.TEXT for name in spelling.text if name in kinds}
        asked = {name: kind for name, kind in kinds.items() if kind not in (Kind.TEXT, Kind.EMPTY)}
        gaps = {name: spelling.missing if name in needs.kinds else () for name in kinds}
        calls = [(_examine, bundle, asked, gaps) for bundle in bundles]
        n_blank, sums, marks, *findings = runner.total(calls, "Reading").items
        evidence = dict(zip(asked, findings, strict=True))
        if n_blank:
            runner.progress.say(f"skipped {n_blank:,} row(s) in which every cell is empty")

        padding = {unnamed(position) for position in range(len(self.names))}
        readings = {}
        for name in filter(kinds.__contains__, self.names):
            if name not in asked:
                readings[name] = TEXT
            elif name not in needs.kinds:
                readings[name] = evidence[name].exact_reading()
            elif evidence[name].n_values or name not in padding or asked[name]:
                readings[name] = evidence[name].best_reading(name, asked[name])
                if readings[name].kind == Kind.NUMBER and evidence[name].n_values:
                    self.units[name] = next(iter(evidence[name].amounts.by_unit), "")
        marks.check(spelling)
        refuse_footers(sums, list(asked))
        convert = functools.partial(_convert, readings, gaps)
        meta = convert(Bundle((replace(pieces[0], size=0),)))
        table = dd.from_map(convert, bundles, meta=meta, enforce_metadata=False, label="read-text")
        is_small = sum(piece.size for piece in pieces) <= _MOST_BYTES_TO_HOLD
        return table.persist() if is_small else table


def _examine(bundle: Bundle, kinds: dict[str, Kind | None], gaps: Gaps) -> Each:
    """The count of blank rows, the sums that betray a footer, the marks, each column's evidence."""
    cells = bundle.cells({name: gaps[name] for name in kinds})
    evidence = (Evidence.of(cells.columns[name], bundle, kind) for name, kind in kinds.items())
    numbers = [cells.columns[name] for name, kind in kinds.items() if kind == Kind.NUMBER]
    return Each([cells.n_blank, column_sums(bundle, cells), Marks.of(numbers, bundle), *evidence])


def _convert(readings: dict[str, Reading], gaps: Gaps, bundle: Bundle) -> pd.DataFrame:
    cells = bundle.cells(gaps).columns
    columns = {name: one.read(cells[name], bundle.spelling) for name, one in readings.items()}
    return pa.table(columns).to_pandas(types_mapper=_NULLABLE.get)

"""Delimited text as a table: one pass finds each column's type, and later ones convert it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dtrees.cli.files.evidence import Evidence, Reading
from dtrees.cli.files.finding import File, check_same_columns
from dtrees.cli.files.footers import Footers
from dtrees.cli.files.header import read_header, respelled, unnamed
from dtrees.cli.files.pieces import Piece, split
from dtrees.cli.files.spelling import MISSING_MARKS, Needs, Spelling
from dtrees.cli.files.values import Texts, read_integers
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
        check_same_columns({file: header.names for file, header in self._headers.items()})

    def respell(self, wanted: Sequence[str]) -> None:
        """Give these names to the columns that have them in another letter case."""
        for file, header in self._headers.items():
            self._headers[file] = header._replace(names=respelled(header.names, wanted))
        self.names = self.features = self._headers[self._files[0]].names

    def read(self, needs: Needs, runner: Runner) -> Any:
        spelling = self._spelling
        if needs.gap_marks is not None and spelling.missing == MISSING_MARKS:
            spelling = replace(spelling, missing=needs.gap_marks)
        for file, header in self._headers.items():
            if header.titles:
                runner.progress.say(f"skipped the title of {file}: {header.titles[0][:60]!r}")
        splits = [(split, file, self._headers[file], spelling.encoding) for file in self._files]
        pieces = [piece for pieces in runner.gather(splits) for piece in pieces]

        kinds = {**dict.fromkeys(needs.kept), **needs.kinds}
        kinds |= {name: Kind.TEXT for name in spelling.text if name in kinds}
        asked = {name: kind for name, kind in kinds.items() if kind not in (Kind.TEXT, Kind.EMPTY)}
        only_kept = frozenset(needs.kept) - needs.kinds.keys()
        calls = [(_examine, piece, spelling, asked, only_kept) for piece in pieces]
        n_blank, footers, *findings = runner.total(calls, "Reading").items
        evidence = dict(zip(asked, findings, strict=True))
        if n_blank:
            runner.progress.say(f"skipped {n_blank:,} row(s) in which every cell is empty")

        padding = {unnamed(position) for position in range(len(self.names))}
        readings: dict[str, Reading | None] = {}
        for name in filter(kinds.__contains__, self.names):
            if name not in asked:
                readings[name] = None
            elif name not in needs.kinds:
                is_whole = evidence[name].are_plain_integers
                readings[name] = Reading(Kind.NUMBER, read_integers) if is_whole else None
            elif evidence[name].n_values or name not in padding or asked[name]:
                readings[name] = evidence[name].best_reading(name, asked[name])
        footers.refuse_any(list(asked))
        convert = _Converter(spelling, readings, only_kept)
        meta = convert.frame(dict.fromkeys(readings, pa.array([], pa.large_string())))
        table = dd.from_map(convert, pieces, meta=meta, enforce_metadata=False, label="read-text")
        is_small = sum(file.size for file in self._files) <= _MOST_BYTES_TO_HOLD
        return table.persist() if is_small else table


def _examine(
    piece: Piece, spelling: Spelling, kinds: dict[str, Kind | None], only_kept: frozenset[str]
) -> Each:
    """The number of blank rows, any footer, and then the evidence on each column."""
    cells, n_blank = piece.cells(list(kinds))
    texts = {
        name: _with_gaps(cells[name], () if name in only_kept else spelling.missing)
        for name in kinds
    }
    footers = Footers.of(piece.file, list(texts.values()), spelling)
    evidence = (Evidence.of(texts[name], piece, spelling, kind) for name, kind in kinds.items())
    return Each([n_blank, footers, *evidence])


@dataclass(frozen=True)
class _Converter:
    spelling: Spelling
    readings: dict[str, Reading | None]
    only_kept: frozenset[str]

    def __call__(self, piece: Piece) -> pd.DataFrame:
        return self.frame(piece.cells(list(self.readings))[0])

    def frame(self, cells: dict[str, Texts]) -> pd.DataFrame:
        columns = {}
        for name, reading in self.readings.items():
            texts = _with_gaps(cells[name], () if name in self.only_kept else self.spelling.missing)
            columns[name] = texts if reading is None else reading.read(texts, self.spelling)
        return pa.table(columns).to_pandas(types_mapper=_NULLABLE.get)


def _with_gaps(texts: Texts, marks: Sequence[str]) -> Texts:
    return pc.if_else(pc.is_in(texts, pa.array(["", *marks], texts.type)), None, texts)

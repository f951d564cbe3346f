"""A text file as pieces of whole rows, and a piece as columns of text. PyArrow does the parsing."""

import io
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dtrees.cli.files.finding import File
from dtrees.cli.files.header import MAX_LINE_BYTES, Header, explaining_bytes, line_too_long, rows_of
from dtrees.cli.files.readings import Texts
from dtrees.cli.files.spelling import Spelling
from dtrees.errors import InputError

PIECE_BYTES = 2**25
Gaps = Mapping[str, Sequence[str]]  # the columns to read, and the marks of a gap in each


@dataclass(frozen=True)
class Piece:
    file: File
    header: Header
    spelling: Spelling
    start: int = 0
    size: int = -1  # to the end
    first_line: int = 1

    def split(self) -> list["Piece"]:
        """A file that cannot be entered in the middle, such as a compressed one, stays whole."""
        if self.file.is_compressed or not "a\n".encode(self.spelling.encoding).endswith(b"a\n"):
            return [self]
        pieces, rest = [], self
        while rest.start + PIECE_BYTES < self.file.size:
            text = replace(rest, size=PIECE_BYTES)._bytes().removesuffix(b"\r")
            if not (size := _start_of_last_row(text, self.header.separator)):
                raise line_too_long(self.file)
            pieces.append(replace(rest, size=size))
            rest = replace(rest, start=rest.start + size, first_line=rest._line_after(text[:size]))
        return [*pieces, rest]

    def cells(self, gaps: Gaps) -> tuple[dict[str, Texts], int]:
        """These columns without the spaces around values, and how many blank rows were skipped."""
        table = self._parse()
        columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
        is_filled = pc.not_equal(columns[0], "")
        for column in columns[1:]:
            if pc.all(is_filled).as_py() is not False:
                break
            is_filled = pc.or_(is_filled, pc.not_equal(column, ""))
        by_name, cells = dict(zip(self.header.names, columns, strict=True)), {}
        for name, marks in gaps.items():
            texts = by_name[name].filter(is_filled).combine_chunks()
            cells[name] = pc.if_else(pc.is_in(texts, pa.array(["", *marks])), None, texts)
        return cells, len(table) - (pc.sum(is_filled).as_py() or 0)

    def place_of(self, value: str) -> str:
        """Where a cell first has this value, for a message."""
        edge, cell = re.escape(self.header.separator) + r'\r\n"', value.replace('"', '""')
        return self._place(self._text(), rf"(?<![^{edge}]) *{re.escape(cell)} *(?![^{edge}])")

    def _place(self, text: bytes, pattern: str) -> str:
        """PyArrow counts rows and not lines, so a message searches the text."""
        if found := re.search(pattern.encode(), text):
            return f"line {self._line_after(text[: found.start()]):,} of {self.file}"
        return str(self.file)

    def _line_after(self, text: bytes) -> int:
        return self.first_line + max(text.count(b"\n"), text.count(b"\r"))

    def _bytes(self) -> bytes:
        with self.file.open() as file:
            file.seek(self.start)
            return file.read(self.size)

    def _text(self) -> bytes:
        """In UTF-8. Empty lines, which PyArrow skips, take the place of any title and header."""
        with explaining_bytes(self.file, self.spelling.encoding):
            text = self._bytes().decode(self.spelling.encoding).removeprefix("\ufeff").encode()
        if self.header.n_lines and not self.start:
            text = re.sub(rb"[^\r\n]*(\r\n?|\n|\Z)", rb"\1", text, count=self.header.n_lines)
        return text + b"\n"

    def _parse(self) -> Any:
        text, separator, names = self._text(), self.header.separator, self.header.names
        if b' "' in text:  # PyArrow takes a quote after a space for a part of the value
            quoted = rb'(?<![^%s\r\n]) *("(?:[^"]++|"")*+"?)' % re.escape(separator).encode()
            text = re.sub(quoted, rb"\1", text)
        # PyArrow lets an open quote swallow the last rows, so a row is added to see if it arrives.
        last_row, ragged = separator * (len(names) - 1) + "x", []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f"{separator} \t"):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text + last_row.encode()),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=2 * MAX_LINE_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid as error:
            self._refuse_open_quote(text)
            if not ragged:
                raise InputError(f"Cannot read {self.file} as delimited text: {error}") from error
            place = self._place(text, rf"(?<![^\r\n]){re.escape(ragged[0].text)}(?![^\r\n])")
            raise InputError(
                f"The row at {place} has {ragged[0].actual_columns} cells where {len(names)} are "
                f"expected: {ragged[0].text[:60]!r}. Mend or remove that row, or if {separator!r} "
                "does not separate the columns, set --separator."
            ) from error
        if table[-1][-1].as_py() != "x":
            self._refuse_open_quote(text)
        return table[:-1]

    def _refuse_open_quote(self, text: bytes) -> None:
        if (start := _start_of_last_row(text + b"x", self.header.separator)) < len(text):
            raise InputError(
                f"A quote in the row at line {self._line_after(text[:start]):,} of {self.file} is "
                "never closed. Close it, or write it as two quotes inside a quoted cell."
            )


def _start_of_last_row(text: bytes, separator: str) -> int:
    """A line break between quotes starts no row, and PyArrow does not tell where one starts."""
    if b'"' not in text:
        return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    lines = io.TextIOWrapper(io.BytesIO(text), "latin-1", newline="")  # a character for each byte
    rows, n_before, n_read = rows_of(lines, separator), 0, 0
    for _ in rows:
        n_before, n_read = n_read, rows.line_num
    lines.seek(0)
    return sum(map(len, itertools.islice(lines, n_before)))

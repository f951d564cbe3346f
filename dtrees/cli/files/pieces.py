"""A text file as pieces of whole rows, and a piece as columns of text. PyArrow does the parsing."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dtrees.cli.files.finding import File
from dtrees.cli.files.header import MAX_LINE_BYTES, Header, explaining_bytes, line_too_long
from dtrees.errors import InputError

PIECE_BYTES = 2**25
_QUOTED = rb'"(?:[^"]++|"")*+"'
_LINE_END = rb"(?:\r\n|\r|\n)"


@dataclass(frozen=True)
class Piece:
    file: File
    header: Header
    encoding: str
    start: int = 0
    size: int = -1  # to the end
    first_line: int = 1

    def cells(self, names: list[str]) -> tuple[dict[str, Any], int]:
        """These columns without the spaces around values, and how many blank rows were skipped."""
        text, first_line = self._text()
        table = self._parse(text, first_line)
        columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
        is_filled = pc.not_equal(columns[0], "")
        for column in columns[1:]:
            if pc.all(is_filled).as_py() is not False:
                break
            is_filled = pc.or_(is_filled, pc.not_equal(column, ""))
        by_name = dict(zip(self.header.names, columns, strict=True))
        cells = {name: by_name[name].filter(is_filled).combine_chunks() for name in names}
        return cells, len(table) - (pc.sum(is_filled).as_py() or 0)

    def place_of(self, value: str) -> str:
        """Where a cell first has this value, for a message."""
        text, first_line = self._text()
        edge = re.escape(self.header.separator).encode() + rb'\r\n"'
        cell = re.escape(value.replace('"', '""').encode())
        found = re.search(rb"(?<![^%s]) *%s *(?![^%s])" % (edge, cell, edge), text)
        return self._place(first_line, text, found.start()) if found else str(self.file)

    def _place(self, first_line: int, text: bytes, offset: int) -> str:
        return f"line {first_line + _count_lines(text[:offset]):,} of {self.file}"

    def _text(self) -> tuple[bytes, int]:
        """The rows in UTF-8, and the number of their first line."""
        with explaining_bytes(self.file, self.encoding), self.file.open() as file:
            file.seek(self.start)
            text = file.read(self.size).decode(self.encoding).removeprefix("\ufeff").encode()
        n_skipped = 0 if self.start else self.header.n_lines
        text = re.split(_LINE_END, text + b"\n", maxsplit=n_skipped)[-1] if n_skipped else text
        return text, self.first_line + n_skipped

    def _parse(self, text: bytes, first_line: int) -> Any:
        separator, names = self.header.separator, self.header.names
        if b'"' in text:
            text = self._with_plain_quotes(text, first_line)
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f"{separator} \t"):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(text + b"\n"),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=2 * MAX_LINE_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid as error:
            if not ragged:
                raise InputError(f"Cannot read {self.file} as delimited text: {error}") from error
            row = re.escape(ragged[0].text.encode())
            found = re.search(rb"(?<![^\r\n])%s(?![^\r\n])" % row, text)
            raise InputError(
                f"The row at {self._place(first_line, text, found.start() if found else 0)} has "
                f"{ragged[0].actual_columns} cells where {len(names)} are expected: "
                f"{ragged[0].text[:60]!r}. Mend or remove that row, or if {separator!r} does not "
                "separate the columns, set --separator."
            ) from error

    def _with_plain_quotes(self, text: bytes, first_line: int) -> bytes:
        """PyArrow knows no space before a quote, and lets an open quote swallow the last rows."""
        separator = self.header.separator
        if (end := _end_of_rows(text + b"\n", separator)) < len(text):
            raise InputError(
                f"A quote in the row at {self._place(first_line, text, end)} is never closed. "
                "Close it, or write it as two quotes inside a quoted cell."
            )
        if b' "' not in text:
            return text
        quoted_cell = rb"(?<![^%s\r\n]) *(%s)" % (re.escape(separator).encode(), _QUOTED)
        return re.sub(quoted_cell, rb"\1", text)


def split(file: File, header: Header, encoding: str) -> list[Piece]:
    """A file that cannot be entered in the middle, such as a compressed one, stays whole."""
    if (
        file.size <= PIECE_BYTES
        or file.is_compressed
        or not "a\n".encode(encoding).endswith(b"a\n")
    ):
        return [Piece(file, header, encoding)]
    pieces, start, line = [], 0, 1
    with file.open() as opened:
        while start + PIECE_BYTES < file.size:
            opened.seek(start)
            text = opened.read(PIECE_BYTES).removesuffix(b"\r")
            if not (size := _end_of_rows(text, header.separator)):
                raise line_too_long(file)
            pieces.append(Piece(file, header, encoding, start, size, line))
            start, line = start + size, line + _count_lines(text[:size])
    return [*pieces, Piece(file, header, encoding, start, -1, line)]


def _end_of_rows(text: bytes, separator: str) -> int:
    """Where the last whole row ends. A line break between quotes ends none."""
    if b'"' not in text:
        return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    return _whole_rows(separator).match(text).end()


@functools.cache
def _whole_rows(separator: str) -> Any:
    mark = re.escape(separator).encode()
    cell = rb'(?: *+%s|(?! *"))[^%s\r\n]*+' % (_QUOTED, mark)
    return re.compile(rb'(?:(?:[^"\r\n]*+|%s(?:%s%s)*+)%s)*+' % (cell, mark, cell, _LINE_END))


def _count_lines(text: bytes) -> int:
    return max(text.count(b"\n"), text.count(b"\r"))

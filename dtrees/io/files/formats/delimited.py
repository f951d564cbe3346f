"""Delimited text, in pieces of whole rows. PyArrow does the parsing."""

import contextlib
import functools
import io
import itertools
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dtrees.errors import InputError
from dtrees.io.files import pieces
from dtrees.io.files.cells import CellReader
from dtrees.io.files.finding import File
from dtrees.io.files.formats.dialect import (
    MAX_LINE_BYTES,
    explaining_bytes,
    line_too_long,
    rows_of,
    single_spaced,
    sniff,
)
from dtrees.io.files.formats.spool import open_as_utf8, read_spooled
from dtrees.io.files.header import find_header, row_with
from dtrees.io.files.options import ReadOptions
from dtrees.runtime.runner import Runner


class DelimitedReader(CellReader):
    def __init__(self, files: Sequence[File], options: ReadOptions, runner: Runner) -> None:
        self._dialects, headers = {}, {}
        for file in files:
            self._dialects[file], rows = sniff(file, options)
            headers[file] = find_header(file, rows, options)
        self.layout = self._dialects[files[0]].separator
        super().__init__(headers, options)

    def row_with(self, names: Sequence[str]) -> int | None:
        try:
            _, rows = sniff(self._first_file, replace(self._options, header_row=None))
        except InputError:  # the top may have no clear separator
            return None
        return row_with(rows, names)

    def _pieces(self, runner: Runner) -> list["TextPiece"]:
        encoding = self._options.encoding
        wholes = (
            TextPiece(file, self._headers[file], separator, file.size, is_aligned, encoding)
            for file, (separator, is_aligned) in self._dialects.items()
        )
        splits = runner.gather([(TextPiece.split, whole) for whole in wholes])
        return list(itertools.chain(*splits))


@dataclass(frozen=True)
class TextPiece(pieces.Piece):
    is_aligned: bool
    encoding: str
    start: int = 0  # as `size`, in bytes of UTF-8 if the file is streamed, and else of its own
    first_line: int = 1
    token: str = ""  # of one reading of the file
    is_last: bool = True

    @property
    def separator(self) -> str:
        return self.layout

    @property
    def is_streamed(self) -> bool:
        """Whether the file can be read only from its start."""
        return self.file.is_compressed or not "a\n".encode(self.encoding).endswith(b"a\n")

    def _open(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return open_as_utf8(self.file, self.encoding) if self.is_streamed else self.file.open()

    def split(self) -> list["TextPiece"]:
        """The pieces of the whole file."""
        limit = pieces.PIECE_BYTES
        if not self.is_streamed and self.file.size <= limit:
            return [self]
        found, rest, text = [], replace(self, token=uuid.uuid4().hex), b""
        with explaining_bytes(self.file, self.encoding), self._open() as stream:
            while len(text := text + stream.read(limit + 1 - len(text))) > limit:
                size = _start_of_last_row(text[:limit].removesuffix(b"\r"), self.separator)
                if not size:
                    raise line_too_long(self.file)
                found.append(replace(rest, size=size, is_last=False))
                first_line = rest._line_after(text[:size])
                rest = replace(rest, start=rest.start + size, first_line=first_line)
                text = text[size:]
        return [*found, replace(rest, size=len(text))]

    def table(self) -> pa.Table:
        text = self._text()
        if len(self.header.names) == 1:
            return self._single_column(text)
        if self.separator != " ":
            return self._parse(_without_spaces_before_quotes(text, self.separator))
        if self.is_aligned:
            return self._parse(single_spaced(text))
        # Two spaces are an empty cell, unless that leaves a row with too many cells.
        try:
            return self._parse(text)
        except InputError:
            with contextlib.suppress(InputError):
                return self._parse(single_spaced(text))
            raise

    def _single_column(self, text: bytes) -> pa.Table:
        """An empty line is then a missing value, unless no row follows it."""
        text = text.removesuffix(b"\n")
        if self.is_last:
            text = (text.rstrip() + b"\n") * bool(text.strip())
        text = _without_spaces_before_quotes(text, self.separator)
        table = self._parse(text.replace(b"\r\r\n", b"\r\n"))
        return table if self.start else table[self.header.n_lines :]

    def find(self, value: str) -> str | None:
        edge, cell = re.escape(self.separator) + r'\r\n"', value.replace('"', '""')
        edge += r"\t" * (self.separator == " ")
        return self._place(self._text(), rf"(?<![^{edge}]) *{re.escape(cell)} *(?![^{edge}])")

    def _place(self, text: bytes, pattern: str) -> str | None:
        """PyArrow counts rows and not lines, so a message searches the text."""
        if found := re.search(pattern.encode(), text):
            return f"line {self._line_after(text[: found.start()]):,} of {self.file}"
        return None

    def _line_after(self, text: bytes) -> int:
        return self.first_line + max(text.count(b"\n"), text.count(b"\r"))

    def _utf8(self) -> bytes:
        with explaining_bytes(self.file, self.encoding):
            if self.is_streamed and self.start:  # so that a file of one piece needs no spool
                text = read_spooled(self.file, self.encoding, self.token, self.start, self.size)
            else:
                with self._open() as stream:
                    if self.start:
                        stream.seek(self.start)
                    text = stream.read(self.size)
            return text.decode("utf-8" if self.is_streamed else self.encoding).encode()

    def _text(self) -> bytes:
        """The piece in UTF-8. Any title and header become empty lines, which PyArrow skips."""
        text = self._utf8().removeprefix("\ufeff".encode())
        if self.header.n_lines and not self.start:
            text = re.sub(rb"[^\r\n]*(\r\n?|\n|\Z)", rb"\1", text, count=self.header.n_lines)
        return text + b"\n"

    def _parse(self, text: bytes) -> pa.Table:
        separator, names = self.separator, self.header.names
        # PyArrow lets an open quote swallow the last rows, so a row is added to see if it arrives.
        last_row, ragged = separator * (len(names) - 1) + "x", []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f"{separator} \t"):
                return "skip"
            ragged.append(row)
            return "error"

        block = text + last_row.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(block) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=len(names) > 1,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid as error:
            self._refuse_open_quote(text)
            if not ragged:
                raise InputError(f"Cannot read {self.file} as delimited text: {error}") from error
            if len(ragged[0].text) > MAX_LINE_BYTES:
                raise line_too_long(self.file) from error
            # A pattern as long as the longest row would take minutes to compile.
            row = re.escape(ragged[0].text[:1000]) + r"(?![^\r\n])" * (len(ragged[0].text) <= 1000)
            place = self._place(text, rf"(?<![^\r\n]){row}") or self.file
            raise InputError(
                f"The row at {place} has {ragged[0].actual_columns} cells where {len(names)} are "
                f"expected: {ragged[0].text[:60]!r}. Mend or remove that row, or if {separator!r} "
                "does not separate the columns, set --separator."
            ) from error
        if table[-1][-1].as_py() != "x":
            self._refuse_open_quote(text)
        if len(text) > MAX_LINE_BYTES and _longest_row(table) > MAX_LINE_BYTES:
            raise line_too_long(self.file)
        return table[:-1]

    def _refuse_open_quote(self, text: bytes) -> None:
        if (start := _start_of_last_row(text + b"x", self.separator)) < len(text):
            raise InputError(
                f"A quote in the row at line {self._line_after(text[:start]):,} of {self.file} is "
                "never closed. Close it, or write it as two quotes inside a quoted cell."
            )


def _without_spaces_before_quotes(text: bytes, separator: str) -> bytes:
    """PyArrow takes a quote after a space for a part of the value."""
    if b' "' not in text:
        return text
    quoted = rb'(?<![^%s\r\n]) *("(?:[^"]++|"")*+"?)' % re.escape(separator).encode()
    return re.sub(quoted, rb"\1", text)


def _longest_row(table: pa.Table) -> int:
    """The length of the longest row in bytes, with its separators."""
    lengths = functools.reduce(pc.add, map(pc.binary_length, table.columns))
    return pc.max(lengths).as_py() + table.num_columns - 1


def _start_of_last_row(text: bytes, separator: str) -> int:
    """A line break between quotes starts no row, and PyArrow does not tell where one starts."""
    if b'"' not in text:
        return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    if separator == " ":
        text = text.replace(b"\t", b" ")  # a quote may follow either
    lines = io.TextIOWrapper(io.BytesIO(text), "latin-1", newline="")  # a character for each byte
    rows, n_before, n_read = rows_of(lines, separator), 0, 0
    for _ in rows:
        n_before, n_read = n_read, rows.line_num
    lines.seek(0)
    return sum(map(len, itertools.islice(lines, n_before)))

"""A text file as pieces of whole rows, and a piece as columns of text. PyArrow does the parsing."""

import contextlib
import functools
import io
import itertools
import re
import uuid
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dtrees.errors import InputError
from dtrees.io.files.finding import File, in_groups
from dtrees.io.files.header import (
    MAX_LINE_BYTES,
    Header,
    explaining_bytes,
    line_too_long,
    rows_of,
    single_spaced,
)
from dtrees.io.files.readings import Texts
from dtrees.io.files.spelling import Spelling
from dtrees.io.files.spool import read_stretch, utf8_blocks
from dtrees.kernels import Array

PIECE_BYTES = 2**25
Gaps = Mapping[str, Sequence[str]]  # the columns to read, and the marks of a gap in each


@dataclass(frozen=True)
class Piece:
    file: File
    header: Header
    spelling: Spelling
    start: int = 0
    size: int = 0  # both count bytes of UTF-8 if the file is streamed, and else its own
    first_line: int = 1
    token: str = ""  # of one reading of the file
    is_last: bool = True

    @property
    def is_streamed(self) -> bool:
        """Whether the file cannot be entered in the middle."""
        return self.file.is_compressed or not "a\n".encode(self.spelling.encoding).endswith(b"a\n")

    def split(self) -> list["Piece"]:
        """The whole file."""
        if not self.is_streamed and self.file.size <= PIECE_BYTES:
            return [replace(self, size=self.file.size)]
        pieces, rest, pending = [], replace(self, token=uuid.uuid4().hex), bytearray()
        with contextlib.closing(self._blocks()) as blocks:
            for block in blocks:
                pending += block
                while len(pending) > PIECE_BYTES:
                    text = bytes(pending[:PIECE_BYTES]).removesuffix(b"\r")
                    if not (size := _start_of_last_row(text, self.header.separator)):
                        raise line_too_long(self.file)
                    pieces.append(replace(rest, size=size, is_last=False))
                    first_line = rest._line_after(text[:size])
                    rest = replace(rest, start=rest.start + size, first_line=first_line)
                    del pending[:size]
        return [*pieces, replace(rest, size=len(pending))]

    def table(self) -> Any:
        text = self._text()
        if len(self.header.names) == 1:
            return self._single_column(text)
        if self.header.separator != " ":
            return self._parse(_without_spaces_before_quotes(text, self.header.separator))
        if not self.header.is_aligned:
            # Two spaces are then a gap, unless that leaves a row with too many cells.
            try:
                return self._parse(text)
            except InputError:
                with contextlib.suppress(InputError):
                    return self._parse(single_spaced(text))
                raise
        return self._parse(single_spaced(text))

    def _single_column(self, text: bytes) -> Any:
        """An empty line is then a missing value, unless no row follows it."""
        text = text.removesuffix(b"\n")
        if self.is_last:
            text = (text.rstrip() + b"\n") * bool(text.strip())
        text = _without_spaces_before_quotes(text, self.header.separator)
        table = self._parse(text.replace(b"\r\r\n", b"\r\n"))
        return table if self.start else table[self.header.n_lines :]

    def find(self, value: str) -> str | None:
        """Where a cell first has this value."""
        edge, cell = re.escape(self.header.separator) + r'\r\n"', value.replace('"', '""')
        edge += r"\t" * (self.header.separator == " ")
        return self._place(self._text(), rf"(?<![^{edge}]) *{re.escape(cell)} *(?![^{edge}])")

    def _place(self, text: bytes, pattern: str) -> str | None:
        """PyArrow counts rows and not lines, so a message searches the text."""
        if found := re.search(pattern.encode(), text):
            return f"line {self._line_after(text[: found.start()]):,} of {self.file}"
        return None

    def _line_after(self, text: bytes) -> int:
        return self.first_line + max(text.count(b"\n"), text.count(b"\r"))

    def _blocks(self) -> Generator[bytes, None, None]:
        if self.is_streamed:
            yield from utf8_blocks(self.file, self.spelling.encoding)
            return
        with explaining_bytes(self.file, self.spelling.encoding), self.file.open() as file:
            yield from iter(functools.partial(file.read, PIECE_BYTES), b"")

    def _utf8(self) -> bytes:
        encoding = self.spelling.encoding
        if not self.is_streamed:
            with explaining_bytes(self.file, encoding), self.file.open() as file:
                file.seek(self.start)
                return file.read(self.size).decode(encoding).encode()
        if self.start:
            return read_stretch(self.file, encoding, self.token, self.start, self.size)
        text = bytearray()  # so a file of one piece needs no spool
        with contextlib.closing(self._blocks()) as blocks:
            while len(text) < self.size and (block := next(blocks, b"")):
                text += block
        return bytes(text[: self.size])

    def _text(self) -> bytes:
        """In UTF-8. Empty lines, which PyArrow skips, take the place of any title and header."""
        text = self._utf8().removeprefix("\ufeff".encode())
        if self.header.n_lines and not self.start:
            text = re.sub(rb"[^\r\n]*(\r\n?|\n|\Z)", rb"\1", text, count=self.header.n_lines)
        return text + b"\n"

    def _parse(self, text: bytes) -> Any:
        separator, names = self.header.separator, self.header.names
        # PyArrow lets an open quote swallow the last rows, so a row is added to see if it arrives.
        last_row, ragged = separator * (len(names) - 1) + "x", []

        def on_ragged(row: Any) -> str:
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
        if (start := _start_of_last_row(text + b"x", self.header.separator)) < len(text):
            raise InputError(
                f"A quote in the row at line {self._line_after(text[:start]):,} of {self.file} is "
                "never closed. Close it, or write it as two quotes inside a quoted cell."
            )


class Cells(NamedTuple):
    columns: dict[str, Texts]  # without the spaces around values
    ends: Array  # of each piece's rows
    n_blank: int  # rows, which were skipped


@dataclass(frozen=True)
class Bundle:
    """The work of one task: a large piece, or some small files with the same columns."""

    pieces: tuple[Piece, ...]

    @property
    def header(self) -> Header:
        return self.pieces[0].header

    @property
    def spelling(self) -> Spelling:
        return self.pieces[0].spelling

    def cells(self, gaps: Gaps) -> Cells:
        tables = [piece.table().select(self.header.names) for piece in self.pieces]
        table = pa.concat_tables(tables)
        columns = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
        is_filled = pc.not_equal(columns[0], "") if columns[1:] else columns[0].is_valid()
        for column in columns[1:]:
            if pc.all(is_filled).as_py() is not False:
                break
            is_filled = pc.or_(is_filled, pc.not_equal(column, ""))
        by_name, cells = dict(zip(self.header.names, columns, strict=True)), {}
        for name, marks in gaps.items():
            texts = by_name[name].filter(is_filled)
            cells[name] = pc.if_else(pc.is_in(texts, pa.array(["", *marks])), None, texts)
        blanks = np.flatnonzero(~is_filled.to_numpy(zero_copy_only=False))
        ends = np.cumsum([len(one) for one in tables])
        return Cells(cells, ends - np.searchsorted(blanks, ends), len(blanks))

    def place_of(self, value: str) -> str:
        """Where a cell first has this value, for a message."""
        places = (piece.find(value) for piece in self.pieces)
        others = " or a file after it" * (len(self.pieces) > 1)
        return next(filter(None, places), f"{self.pieces[0].file}{others}")


def bundled(pieces: Iterable[Piece]) -> list[Bundle]:
    """In order. Judging and converting a column costs much the same for few rows as for many."""
    bundles: list[Bundle] = []
    for _, run in itertools.groupby(
        pieces, lambda piece: (piece.header.separator, set(piece.header.names))
    ):
        alike = list(run)
        groups = in_groups(alike, [piece.size for piece in alike], PIECE_BYTES)
        bundles += (Bundle(tuple(group)) for group in groups)
    return bundles


def _without_spaces_before_quotes(text: bytes, separator: str) -> bytes:
    """PyArrow takes a quote after a space for a part of the value."""
    if b' "' not in text:
        return text
    quoted = rb'(?<![^%s\r\n]) *("(?:[^"]++|"")*+"?)' % re.escape(separator).encode()
    return re.sub(quoted, rb"\1", text)


def _longest_row(table: Any) -> int:
    """In bytes, of its cells and the separators between them."""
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

"""How a text file separates its columns, judged by its first lines.

`csv.Sniffer` and its kin pick a winner. Here a tie is an error, and a title does no harm.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.io.files.header import SAMPLE_ROWS, Row, is_title, usual_width
from dtrees.io.files.options import ReadOptions

if TYPE_CHECKING:
    import _csv

MAX_LINE_BYTES = 2**24
_SEPARATORS = ",;\t|"
_QUOTED = re.compile(rb'("(?<![^ \t\r\n]")(?:[^"]++|"")*+"?)')
_NUMBERS = re.compile(r"[-+\d.,eE?NA\s]+")
_SAMPLE_CHARACTERS = 2**22


class Dialect(NamedTuple):
    separator: str
    is_aligned: bool = False  # any run of spaces and tabs separates, so no cell is empty


def sniff(file: File, options: ReadOptions) -> tuple[Dialect, list[Row]]:
    """The dialect, and the first rows that are not blank, from any `header_row` on."""
    start = options.header_row or 1
    lines = _first_lines(file, options.encoding, start - 1 + SAMPLE_ROWS)
    text = "".join(lines)
    if options.separator == " ":
        single, aligned = _parse(lines, " ", start), _parse_aligned(text, start)
        (n_single, width), (n_aligned, aligned_width) = usual_width(single), usual_width(aligned)
        is_aligned = n_aligned > n_single or (n_aligned == n_single and aligned_width != width)
        return Dialect(" ", is_aligned), aligned if is_aligned else single
    marks = options.separator or "," + "".join(mark for mark in _SEPARATORS[1:] if mark in text)
    by_separator = {mark: _parse(lines, mark, start) for mark in marks}
    separator = _choose_separator(file, by_separator)
    rows = by_separator[separator]
    if not options.separator and "  " in text and _has_runs_of_spaces(rows):
        aligned = _parse_aligned(text, start)
        if _is_lined_up(aligned, rows, separator, options.names):
            return Dialect(" ", True), aligned
    return Dialect(separator), rows


def _has_runs_of_spaces(rows: list[Row]) -> bool:
    """Whether most rows have two spaces in a row inside a cell."""
    return 2 * sum(any("  " in cell for cell in row.cells) for row in rows) > len(rows)


def _is_lined_up(
    aligned: list[Row], rows: list[Row], separator: str, names: Sequence[str] | None
) -> bool:
    """Whether spaces make a table of the lines, and a likelier one than this separator does."""
    (n_aligned, width), (n_rival, rival_width) = usual_width(aligned), usual_width(rows)
    table = list(itertools.dropwhile(lambda row: is_title(row.cells, width), aligned))
    if width < 2 or len(table) < 2 or len(table[0].cells) != width or n_aligned < 0.9 * len(table):
        return False
    if names is not None and len(names) in (width, rival_width):
        return len(names) != rival_width
    if rival_width == 1 or n_aligned > n_rival:
        return True
    if separator != "\t" or width <= rival_width:
        return False
    # Between tabs, two spaces may be a part of a value, as in "Jan  5".
    spaced = [cell for row in rows for cell in row.cells if "  " in cell]
    return _has_runs_of_spaces(rows[:1]) or all(map(_NUMBERS.fullmatch, spaced))


def _parse_aligned(text: str, start: int) -> list[Row]:
    return _parse(list(io.StringIO(single_spaced(text.encode()).decode())), " ", start)


def _parse(lines: list[str], separator: str, start: int) -> list[Row]:
    reader = rows_of(lines, separator)
    rows = [
        Row(list(map(str.strip, cells)), reader.line_num, number)
        for number, cells in enumerate(reader, 1)
    ]
    return [row for row in rows[start - 1 :] if any(row.cells)]


def _choose_separator(file: File, by_separator: dict[str, list[Row]]) -> str:
    """The one that gives most rows the same number of cells."""
    usual = {mark: usual_width(rows) for mark, rows in by_separator.items()}
    splitting = sorted((usual[mark], mark) for mark in usual if usual[mark][1] > 1)
    if len(splitting) > 1 and splitting[-1][0] == splitting[-2][0]:
        raise InputError(
            f"Both {splitting[-1][1]!r} and {splitting[-2][1]!r} could separate the columns of "
            f"{file}. Name the right one with --separator."
        )
    return splitting[-1][1] if splitting else next(iter(by_separator))


def rows_of(lines: Iterable[str], separator: str) -> "_csv.Reader":
    """Slower than PyArrow, but it counts lines, and takes rows of any width."""
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def single_spaced(text: bytes) -> bytes:
    """UTF-8 whose columns are lined up with spaces and tabs, with one space between cells."""
    parts = _QUOTED.split(text)
    bare = b"\xff".join(parts[::2]).replace(b"\t", b" ")  # no UTF-8 has that byte
    while b"  " in bare:
        bare = bare.replace(b"  ", b" ")
    for end in (b"\r", b"\n"):
        bare = bare.replace(b" " + end, end).replace(end + b" ", end)
    parts[::2] = bare.strip(b" ").split(b"\xff")
    return b"".join(parts)


@contextmanager
def explaining_bytes(file: File, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{file} is neither Parquet nor {encoding} text ({error}). If it is text, name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16. Save a spreadsheet as CSV."
        ) from error
    except (EOFError, OSError) as error:
        raise InputError(f"Cannot read {file}: {error}. Copy the file again.") from error


def line_too_long(file: File) -> InputError:
    return InputError(
        f"A row of {file} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
        "Check that it is delimited text, and that every quote is closed."
    )


def _first_lines(file: File, encoding: str, n_lines: int) -> list[str]:
    lines: list[str] = []
    n_characters = 0  # past a title and a header, which may be long
    with explaining_bytes(file, encoding), file.open() as opened:
        text = io.TextIOWrapper(opened, encoding)
        while len(lines) < n_lines and n_characters < _SAMPLE_CHARACTERS:
            if not (line := text.readline(MAX_LINE_BYTES)):
                break
            if len(line) == MAX_LINE_BYTES:
                raise line_too_long(file)
            if "\0" in line:
                raise UnicodeError("it has zero bytes")
            n_characters += len(line) * (len(lines) >= 2)
            lines.append(line if lines else line.removeprefix("\ufeff"))
    return lines

"""The top of a text file: its separator, its columns' names, and the line where its rows start."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.io.files.second_header import is_second_header
from dtrees.io.files.spelling import Spelling
from dtrees.messages import listing
from dtrees.tree.nodes import MAX_COLUMNS

MAX_LINE_BYTES = 2**24
_SEPARATORS = ",;\t|"
_QUOTED = re.compile(rb'("(?<![^ \t\r\n]")(?:[^"]++|"")*+"?)')
_NUMBERS = re.compile(r"[-+\d.,eE?NA\s]+")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2**22
_NO_HEADER = (
    "If another row has the names, give it with --header-row. If the file has no header, name its "
    "columns with --names."
)


class Header(NamedTuple):
    separator: str
    names: list[str]
    n_lines: int  # before the first row
    titles: list[str]  # the text among those, besides the names
    is_aligned: bool = False  # any run of spaces and tabs separates, so no cell is empty
    doubt: str | None = None  # why the rows should not be read from there


class _Row(NamedTuple):
    cells: list[str]
    last_line: int
    number: int  # from 1, as a spreadsheet shows it


def read_header(file: File, spelling: Spelling) -> Header:
    separator, rows, is_aligned = _split_rows(file, spelling)
    if spelling.header_row and (not rows or rows[0].number != spelling.header_row):
        raise InputError(
            f"Row {spelling.header_row:,} of {file} is empty or past its end. Give --header-row "
            "the row that has the names, counted from 1."
        )
    if not rows:
        raise InputError(f"{file} is empty. Save it again, or leave it out.")
    width = _usual_width(rows)[1]
    if width > MAX_COLUMNS:
        raise InputError(f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if spelling.header_row:
        names = _checked(rows[0].cells, f"Row {spelling.header_row:,} of {file}")
        return Header(separator, names, rows[0].last_line, [], is_aligned)
    titles = list(itertools.takewhile(lambda row: _is_title(row.cells, width), rows[:-1]))
    first, title_texts = rows[len(titles)], [" ".join(row.cells).strip() for row in titles]
    if spelling.names is None or respelled(first.cells, spelling.names) == list(spelling.names):
        below = rows[len(titles) + 1 :]
        doubt = _doubt_about(file, first, below, spelling)
        names = _checked(first.cells, str(file), doubt or _NO_HEADER)
        return Header(separator, names, first.last_line, title_texts, is_aligned, doubt)
    if len(spelling.names) != width:
        raise InputError(
            f"--names has {len(spelling.names)} names, but {file} has {width} columns. "
            "Give one name for each column, with commas between them, or set --separator."
        )
    # Without a header, a full row with one value may be data.
    titles = list(itertools.takewhile(lambda row: len(row.cells) != width, titles))
    n_lines = titles[-1].last_line if titles else 0
    names = _checked(list(spelling.names), "--names")
    return Header(separator, names, n_lines, title_texts[: len(titles)], is_aligned)


def _doubt_about(file: File, header: _Row, below: list[_Row], spelling: Spelling) -> str | None:
    if not is_second_header([row.cells for row in below], spelling.missing):
        return None
    second = below[0]
    cells = listing([cell[:40] for cell in second.cells if cell], 3)
    return (
        f"At line {header.last_line + second.number - header.number:,} of {file}, row "
        f"{second.number:,} seems to be a second row of names, and not data: {cells}. Remove it, "
        f"or take the names from it with --header-row {second.number}. If it is data, pass "
        f"--header-row {header.number}."
    )


def row_with(file: File, spelling: Spelling, names: Sequence[str]) -> int | None:
    """The one row near the top that has all these names. Were there several, they would be data."""
    wanted = {name.casefold() for name in names}
    try:
        rows = _split_rows(file, replace(spelling, header_row=None))[1]
    except InputError:  # the top may have no clear separator
        return None
    found = [row.number for row in rows if wanted <= {cell.casefold() for cell in row.cells}]
    return found[0] if len(found) == 1 else None


def rows_of(lines: Iterable[str], separator: str) -> Any:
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


def unnamed(position: int) -> str:
    return f"Unnamed: {position}"


def respelled(names: list[str], wanted: Sequence[str]) -> list[str]:
    """Only where the letter case is all that differs, and one column is meant."""
    counts = Counter(name.casefold() for name in names)
    by_folded = {name.casefold(): name for name in wanted if counts[name.casefold()] == 1}
    exact = set(wanted)
    return [name if name in exact else by_folded.get(name.casefold(), name) for name in names]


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


def _split_rows(file: File, spelling: Spelling) -> tuple[str, list[_Row], bool]:
    """The separator, the first rows from any `header_row`, and whether columns are lined up."""
    start = spelling.header_row or 1
    lines = _first_lines(file, spelling.encoding, start - 1 + _SAMPLE_LINES)
    text = "".join(lines)
    if spelling.separator == " ":
        single, aligned = _parse(lines, " ", start), _parse_aligned(text, start)
        (n_single, width), (n_aligned, aligned_width) = _usual_width(single), _usual_width(aligned)
        is_aligned = n_aligned > n_single or (n_aligned == n_single and aligned_width != width)
        return " ", aligned if is_aligned else single, is_aligned
    marks = spelling.separator or "," + "".join(mark for mark in _SEPARATORS[1:] if mark in text)
    by_separator = {mark: _parse(lines, mark, start) for mark in marks}
    separator = _choose_separator(file, by_separator)
    rows = by_separator[separator]
    if not spelling.separator and "  " in text and _has_runs_of_spaces(rows):
        aligned = _parse_aligned(text, start)
        if _is_lined_up(aligned, rows, separator, spelling.names):
            return " ", aligned, True
    return separator, rows, False


def _has_runs_of_spaces(rows: list[_Row]) -> bool:
    """Inside a cell, in most rows."""
    return 2 * sum(any("  " in cell for cell in row.cells) for row in rows) > len(rows)


def _is_lined_up(
    aligned: list[_Row], rows: list[_Row], separator: str, names: Sequence[str] | None
) -> bool:
    """Whether spaces make a table of the lines, and a likelier one than this separator does."""
    (n_aligned, width), (n_rival, rival_width) = _usual_width(aligned), _usual_width(rows)
    table = list(itertools.dropwhile(lambda row: _is_title(row.cells, width), aligned))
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


def _parse_aligned(text: str, start: int) -> list[_Row]:
    return _parse(list(io.StringIO(single_spaced(text.encode()).decode())), " ", start)


def _parse(lines: list[str], separator: str, start: int) -> list[_Row]:
    reader = rows_of(lines, separator)
    rows = [
        _Row(list(map(str.strip, cells)), reader.line_num, number)
        for number, cells in enumerate(reader, 1)
    ]
    return [row for row in rows[start - 1 :] if any(row.cells)]


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """How many rows have the commonest number of cells, and that number."""
    counts = Counter(len(row.cells) for row in rows)
    return max(((count, width) for width, count in counts.items()), default=(0, 0))


def _choose_separator(file: File, by_separator: dict[str, list[_Row]]) -> str:
    """The one that gives most rows the same number of cells."""
    usual = {mark: _usual_width(rows) for mark, rows in by_separator.items()}
    splitting = sorted((usual[mark], mark) for mark in usual if usual[mark][1] > 1)
    if len(splitting) > 1 and splitting[-1][0] == splitting[-2][0]:
        raise InputError(
            f"Both {splitting[-1][1]!r} and {splitting[-2][1]!r} could separate the columns of "
            f"{file}. Name the right one with --separator."
        )
    return splitting[-1][1] if splitting else next(iter(by_separator))


def _is_title(cells: list[str], width: int) -> bool:
    # A spreadsheet pads a title with separators, to the width of the table.
    n_filled = sum(map(bool, cells))
    if len(cells) == width:
        return width > 1 and bool(cells[0]) and n_filled <= min(2, max(1, width // 3))
    return len(cells) < width and n_filled <= max(1, width // 2)


def _checked(cells: list[str], subject: str, advice: str = "") -> list[str]:
    names = [cell or unnamed(position) for position, cell in enumerate(cells)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{subject} has {count} columns named {name!r}. Rename them. {advice}".rstrip()
        )
    return names

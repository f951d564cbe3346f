"""The top of a text file: its separator, its columns' names, and the line where its rows start."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from dtrees.cli.files.finding import File
from dtrees.cli.files.spelling import Spelling
from dtrees.errors import InputError
from dtrees.tree.nodes import MAX_COLUMNS

MAX_LINE_BYTES = 2**24
_SEPARATORS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2**22


class Header(NamedTuple):
    separator: str
    names: list[str]
    n_lines: int  # before the first row
    titles: list[str]  # the text among those, besides the names


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


def read_header(file: File, spelling: Spelling) -> Header:
    lines = _first_lines(file, spelling.encoding)
    by_separator = {mark: _parse(lines, mark) for mark in spelling.separator or _SEPARATORS}
    separator = _choose_separator(file, by_separator)
    rows = by_separator[separator]
    if not rows:
        raise InputError(f"{file} is empty. Save it again, or leave it out.")
    width = _usual_width(rows)[1]
    if width > MAX_COLUMNS:
        raise InputError(f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    titles = list(itertools.takewhile(lambda row: _is_title(row.cells, width), rows[:-1]))
    first, title_texts = rows[len(titles)], [" ".join(row.cells).strip() for row in titles]
    if spelling.names is None or respelled(first.cells, spelling.names) == list(spelling.names):
        return Header(separator, _checked(first.cells, str(file)), first.last_line, title_texts)
    if len(spelling.names) != width:
        raise InputError(
            f"--names has {len(spelling.names)} names, but {file} has {width} columns. "
            "Give one name for each column, with commas between them."
        )
    # Without a header, a full row with one value may be data.
    titles = list(itertools.takewhile(lambda row: len(row.cells) != width, titles))
    n_lines = titles[-1].last_line if titles else 0
    names = _checked(list(spelling.names), "--names")
    return Header(separator, names, n_lines, title_texts[: len(titles)])


def rows_of(lines: Iterable[str], separator: str) -> Any:
    """Slower than PyArrow, but it counts lines, and takes rows of any width."""
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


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


def _first_lines(file: File, encoding: str) -> list[str]:
    lines: list[str] = []
    with explaining_bytes(file, encoding), file.open() as opened:
        text = io.TextIOWrapper(opened, encoding)
        while len(lines) < _SAMPLE_LINES and sum(map(len, lines[2:])) < _SAMPLE_CHARACTERS:
            if not (line := text.readline(MAX_LINE_BYTES)):
                break
            if len(line) == MAX_LINE_BYTES:
                raise line_too_long(file)
            if "\0" in line:
                raise UnicodeError("it has zero bytes")
            lines.append(line if lines else line.removeprefix("\ufeff"))
    return lines


def _parse(lines: list[str], separator: str) -> list[_Row]:
    reader = rows_of(lines, separator)
    rows = [_Row([cell.strip() for cell in cells], reader.line_num) for cells in reader]
    return [row for row in rows if any(row.cells)]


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


def _checked(cells: list[str], subject: str) -> list[str]:
    names = [cell or unnamed(position) for position, cell in enumerate(cells)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{subject} has {count} columns named {name!r}. Rename them, or if the file has no "
            "header, name its columns with --names."
        )
    return names

"""Which of the first rows of a text file or a sheet has the columns' names."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.io.files.options import ReadOptions
from dtrees.messages import listing
from dtrees.tree.nodes import MAX_COLUMNS

SAMPLE_ROWS = 200
_NO_HEADER = (
    "If another row has the names, give it with --header-row. If the file has no header, name its "
    "columns with --names."
)
_FEWEST_ROWS = 5
_LIKE_A_NUMBER = re.compile(r"[^A-Za-z]*\d[^A-Za-z]*([eET][^A-Za-z]+Z?)?")  # or a date
_WEAK, _STRONG, _ENOUGH = 1, 2, 3


class Header(NamedTuple):
    names: list[str]
    n_lines: int = 0  # before the first row
    titles: Sequence[str] = ()  # the text among those, besides the names
    doubt: str | None = None  # why the rows should not be read from there


class Row(NamedTuple):
    cells: list[str]
    last_line: int
    number: int  # from 1, as a spreadsheet shows it


def find_header(file: File, rows: list[Row], options: ReadOptions) -> Header:
    """`rows` are the first that are not blank, from any `header_row` on."""
    if options.header_row and (not rows or rows[0].number != options.header_row):
        raise InputError(
            f"Row {options.header_row:,} of {file} is empty or past its end. Give --header-row "
            "the row that has the names, counted from 1."
        )
    if not rows:
        raise InputError(f"{file} is empty. Save it again, or leave it out.")
    width = usual_width(rows)[1]
    if width > MAX_COLUMNS:
        raise InputError(f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if options.header_row:
        names = checked_names(rows[0].cells, f"Row {options.header_row:,} of {file}")
        return Header(names, rows[0].last_line)
    titles = list(itertools.takewhile(lambda row: is_title(row.cells, width), rows[:-1]))
    first, title_texts = rows[len(titles)], [" ".join(row.cells).strip() for row in titles]
    if options.names is None or in_case_of(first.cells, options.names) == list(options.names):
        below = rows[len(titles) + 1 :]
        doubt = _doubt_about(file, first, below, options)
        names = checked_names(first.cells, str(file), doubt or _NO_HEADER)
        return Header(names, first.last_line, title_texts, doubt)
    if len(options.names) != width:
        raise InputError(
            f"--names has {len(options.names)} names, but {file} has {width} columns. "
            "Give one name for each column, with commas between them, or set --separator."
        )
    # Without a header, a full row with one value may be data.
    titles = list(itertools.takewhile(lambda row: len(row.cells) != width, titles))
    n_lines = titles[-1].last_line if titles else 0
    names = checked_names(list(options.names), "--names")
    return Header(names, n_lines, title_texts[: len(titles)])


def _doubt_about(file: File, header: Row, below: list[Row], options: ReadOptions) -> str | None:
    if not is_second_header([row.cells for row in below], options.missing):
        return None
    second = below[0]
    cells = listing([cell[:40] for cell in second.cells if cell], 3)
    return (
        f"At line {header.last_line + second.number - header.number:,} of {file}, row "
        f"{second.number:,} seems to be a second row of names, and not data: {cells}. Remove it, "
        f"or take the names from it with --header-row {second.number}. If it is data, pass "
        f"--header-row {header.number}."
    )


def row_with(rows: list[Row], names: Sequence[str]) -> int | None:
    """The one row that has all these names. Were there several, they would be data."""
    wanted = {name.casefold() for name in names}
    found = [row.number for row in rows if wanted <= {cell.casefold() for cell in row.cells}]
    return found[0] if len(found) == 1 else None


def unnamed(position: int) -> str:
    return f"Unnamed: {position}"


def in_case_of(names: list[str], wanted: Sequence[str]) -> list[str]:
    """The names, each in the letter case of a wanted one, unless two columns could be meant."""
    counts = Counter(name.casefold() for name in names)
    by_folded = {name.casefold(): name for name in wanted if counts[name.casefold()] == 1}
    exact = set(wanted)
    return [name if name in exact else by_folded.get(name.casefold(), name) for name in names]


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the commonest number of cells, and that number."""
    counts = Counter(len(row.cells) for row in rows)
    return max(((count, width) for width, count in counts.items()), default=(0, 0))


def is_title(cells: list[str], width: int) -> bool:
    # A spreadsheet pads a title with separators, to the width of the table.
    n_filled = sum(map(bool, cells))
    if len(cells) == width:
        return width > 1 and bool(cells[0]) and n_filled <= min(2, max(1, width // 3))
    return len(cells) < width and n_filled <= max(1, width // 2)


def checked_names(cells: list[str], subject: str, advice: str = "") -> list[str]:
    names = [cell or unnamed(position) for position, cell in enumerate(cells)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{subject} has {count} columns named {name!r}. Rename them. {advice}".rstrip()
        )
    return names


def is_second_header(rows: Sequence[Sequence[str]], marks: Collection[str]) -> bool:
    """Whether the first of these rows has no cell like those below it, and several like names.

    `marks` stand for missing values.
    """
    rows = [row for row in rows if len(row) == len(rows[0])]
    if len(rows) <= _FEWEST_ROWS:
        return False
    evidence = 0
    for cell, *below in zip(*rows, strict=True):
        if not cell or cell in marks:
            continue
        if _LIKE_A_NUMBER.fullmatch(cell) or cell.casefold() in map(str.casefold, below):
            return False
        # The next row is passed over, as some exports have a third row of names.
        evidence += _likeness_to_a_name(cell, [x for x in below[1:] if x and x not in marks])
    return evidence >= _ENOUGH


def _likeness_to_a_name(cell: str, values: list[str]) -> int:
    if not values:
        return 0
    if all(map(_LIKE_A_NUMBER.fullmatch, values)):
        return _STRONG
    if cell.endswith("?") and not any(value.endswith("?") for value in values):
        return _STRONG
    if 2 * len(set(values)) > len(values):  # free text or ids, of which any may be unique
        return 0
    return _STRONG if len(cell) > 1.5 * max(map(len, values)) else _WEAK

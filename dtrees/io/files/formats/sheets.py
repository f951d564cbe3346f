"""A sheet of an Excel workbook, as the CSV file that it would be saved as. openpyxl reads it."""

import contextlib
import datetime
import functools
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.io.files.finding import MAX_WHOLE_BYTES, File, too_large
from dtrees.io.files.formats.transcripts import as_csv, number_text
from dtrees.io.files.spelling import Spelling
from dtrees.messages import listing, suggestion
from dtrees.runtime.progress import Progress

MAX_CELLS = 2**24  # of the rectangle that a sheet's cells span
_AS_CSV = "Save the sheet as CSV, which is read in pieces."


@dataclass(frozen=True)
class Sheet(File):
    """Read once, as that is slow. A row is a line, unless a cell holds a line break."""

    title: str = ""
    content: bytes = field(default=b"", repr=False)
    percentages: tuple[int, ...] = ()  # the columns whose numbers are formatted so

    def __str__(self) -> str:
        return self.title

    @property
    def is_compressed(self) -> bool:
        return False

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        yield io.BytesIO(self.content)


def read_sheet(
    file: File, name: str | None, usual: str | None, spelling: Spelling, progress: Progress
) -> Sheet:
    """The sheet of this name; else the usual one, if there is such; else the first in sight."""
    stored = file.read_whole(MAX_WHOLE_BYTES, _AS_CSV)
    with _workbook(file, stored, data_only=True) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if name is None:
            visible = [one for one in sheets if sheets[one].sheet_state == "visible"] or [*sheets]
            name = usual if usual in sheets else visible[0]
            if others := [one for one in visible if one != name]:
                progress.say(f"reading sheet {name!r} of {file}; --sheet picks {listing(others)}")
        elif name not in sheets:
            raise InputError(f"{file} has no sheet {name!r}. {suggestion(name, sheets)}")
        title = f"sheet {name!r} of {file}"
        rows, blanks, percentages = _texts(file, sheets[name], spelling)
    if blanks:
        with _workbook(file, stored, data_only=False) as book:
            _refuse_bare_formulas(title, book[name], blanks)
    width = max(map(len, rows), default=0)
    starts = (next(place for place, text in enumerate(row) if text) for row in rows if row)
    margin = min(starts, default=0)
    content = as_csv(row and (row + [""] * (width - len(row)))[margin:] for row in rows)
    places = tuple(place - margin for place in percentages)
    return Sheet(file.url, len(content), title=title, content=content, percentages=places)


@contextlib.contextmanager
def _workbook(file: File, stored: bytes, data_only: bool) -> Iterator[Any]:
    openpyxl = import_extra("openpyxl", "excel")
    try:
        with zipfile.ZipFile(io.BytesIO(stored)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_WHOLE_BYTES:
                raise too_large(file, MAX_WHOLE_BYTES, f"That is its size unpacked. {_AS_CSV}")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles and the like
            yield openpyxl.load_workbook(
                io.BytesIO(stored), read_only=True, data_only=data_only, keep_links=False
            )
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the library lets through whatever its parsers raise
        raise InputError(
            f"Cannot read {file} as an Excel workbook: it is damaged or cut short "
            f"({str(error)[:200]}). Copy it again, or save it again as .xlsx."
        ) from error


def _rows_of(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs state too few rows
    return sheet.iter_rows()


def _texts(
    file: File, sheet: Any, spelling: Spelling
) -> tuple[list[list[str]], dict[int, list[int]], list[int]]:
    """Each row up to its last value; by row, the cells with no value; the percentage columns."""
    surplus: Counter[int] = Counter()  # of percentages over other numbers, by column
    rows: list[list[str]] = []
    blanks, width, size = {}, 1, 0
    for cells in _rows_of(sheet):
        row = [_text(cell.value, spelling) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if found := [place for place, cell in enumerate(cells) if _is_stored_blank(cell)]:
            blanks[len(rows)] = found
        for place, cell in enumerate(cells):
            if type(cell.value) in (int, float):
                surplus[place] += 1 if _shows_percent(cell.number_format) else -1
        rows.append(row)
        width, size = max(width, len(row)), size + len(cells) + sum(map(len, row))
        if size > MAX_WHOLE_BYTES:  # many cells may share one long text
            raise too_large(file, MAX_WHOLE_BYTES, _AS_CSV)
        if len(rows) * (width if row else 1) > MAX_CELLS:
            raise InputError(
                f"Sheet {sheet.title!r} of {file} spans more than the limit of {MAX_CELLS:,} "
                f"cells. Delete any stray cell far from the table. {_AS_CSV}"
            )
    return rows, blanks, list(+surplus)


@functools.cache
def _shows_percent(number_format: str) -> bool:
    """A quoted or escaped sign is mere text, and does not scale the number."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _is_stored_blank(cell: Any) -> bool:
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "row")


def _text(value: Any, spelling: Spelling) -> str:
    if isinstance(value, float):
        return number_text(value, spelling)
    if isinstance(value, datetime.timedelta):
        return str(pd.Timedelta(value))
    return "" if value is None else str(value)


def _refuse_bare_formulas(title: str, sheet: Any, blanks: dict[int, list[int]]) -> None:
    """A program that writes a formula may store no result, which would pass for a gap."""
    for number, cells in zip(range(max(blanks) + 1), _rows_of(sheet), strict=False):
        for cell in (cells[place] for place in blanks.get(number, ())):
            if cell.data_type == "f":
                raise InputError(
                    f"Cell {cell.coordinate} of {title} has a formula that was never calculated. "
                    "Open the workbook in a spreadsheet program, and save it."
                )

"""A sheet of an Excel workbook. openpyxl reads it, since pandas drops formats and formulas."""

import contextlib
import functools
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.io.files.cells import CellReader
from dtrees.io.files.finding import MAX_WHOLE_BYTES, File, too_large
from dtrees.io.files.formats.records import MOST_CELLS, Records, as_text
from dtrees.io.files.header import SAMPLE_ROWS, Row, find_header, row_with
from dtrees.io.files.options import ReadOptions
from dtrees.messages import listing, suggestion
from dtrees.runtime.progress import Progress
from dtrees.runtime.runner import Runner

MAX_CELLS = 2**24  # of the rectangle that a sheet's cells span
_AS_CSV = "Save the sheet as CSV, which is read in pieces."


@dataclass(frozen=True)
class Sheet(File):
    """A sheet, which is read once and in this process, because parsing it is slow."""

    title: str = ""
    rows: Sequence[list[str]] = field(default=(), compare=False, repr=False)  # of one length
    percentages: tuple[int, ...] = ()  # the columns whose numbers are formatted so

    def __str__(self) -> str:
        return self.title

    def first_rows(self, start: int) -> list[Row]:
        """The rows that are not blank, from this row on."""
        numbered = enumerate(self.rows[start - 1 :][:SAMPLE_ROWS], start)
        rows = (Row(cells, number, number) for number, cells in numbered)
        return [row for row in rows if any(row.cells)]


class SheetReader(CellReader):
    layout = "excel"

    def __init__(self, sheets: Sequence[Sheet], options: ReadOptions, runner: Runner) -> None:
        self._sheets, start = sheets, options.header_row or 1
        super().__init__(
            {one: find_header(one, one.first_rows(start), options) for one in sheets}, options
        )

    def row_with(self, names: Sequence[str]) -> int | None:
        return row_with(self._sheets[0].first_rows(1), names)

    def units(self, names: Iterable[str]) -> dict[str, str]:
        """A number that is formatted as a percentage counts as one."""
        formatted = {self.names[place] for place in self._sheets[0].percentages}
        return {name: unit or "%" * (name in formatted) for name, unit in self._units.items()}

    def _pieces(self, runner: Runner) -> Iterator[Records]:
        for sheet in self._sheets:
            header, file = self._headers[sheet], replace(sheet, rows=())
            step = 1 + MOST_CELLS // len(header.names)
            for start in range(header.n_lines, len(sheet.rows) + 1, step):
                some = sheet.rows[start : start + step]
                size = sum(len(",".join(row)) for row in some)
                rows = functools.partial(enumerate, some, start + 1)
                yield Records(file, header, self.layout, size, rows)


def read_sheet(file: File, usual: str | None, options: ReadOptions, progress: Progress) -> Sheet:
    """The sheet that the options name; else the usual one, if it is there; else the first shown."""
    name = options.sheet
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
        rows, blanks, percentages = _texts(file, sheets[name], options)
    if blanks:
        with _workbook(file, stored, data_only=False) as book:
            _refuse_bare_formulas(title, book[name], blanks)
    width = max(map(len, rows), default=0)
    starts = (next(place for place, text in enumerate(row) if text) for row in rows if row)
    margin = min(starts, default=0)
    while rows and not any(map(str.strip, rows[-1])):
        rows.pop()
    rows = [[*map(str.strip, row), *[""] * (width - len(row))][margin:] for row in rows]
    places = tuple(place - margin for place in percentages if margin <= place < width)
    return Sheet(file.url, file.size, title=title, rows=rows, percentages=places)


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
    file: File, sheet: Any, options: ReadOptions
) -> tuple[list[list[str]], dict[int, list[int]], list[int]]:
    """The rows, the places of cells that are stored without a value, and the percent columns."""
    surplus: Counter[int] = Counter()  # of percentages over other numbers, by column
    rows: list[list[str]] = []
    blanks, width, size = {}, 1, 0
    for cells in _rows_of(sheet):
        row = [as_text(cell.value, options) for cell in cells]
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


def _refuse_bare_formulas(title: str, sheet: Any, blanks: dict[int, list[int]]) -> None:
    """A program that writes a formula may store no result, which would pass for a missing value."""
    for number, cells in zip(range(max(blanks) + 1), _rows_of(sheet), strict=False):
        for cell in (cells[place] for place in blanks.get(number, ())):
            if cell.data_type == "f":
                raise InputError(
                    f"Cell {cell.coordinate} of {title} has a formula that was never calculated. "
                    "Open the workbook in a spreadsheet program, and save it."
                )

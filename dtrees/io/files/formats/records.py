"""Rows that a library gives as Python values, as Arrow columns of text.

A cell stays text until its whole column has been seen, so that "NA" beside numbers, a date in a
string or a code with leading zeros means in every format what it means in CSV.
"""

import datetime
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from dtrees.io.files.options import ReadOptions
from dtrees.io.files.pieces import Piece
from dtrees.io.files.readings import Texts

MOST_CELLS = 2**22  # of a piece, since in a sparse file a few bytes stand for many cells
NumberedRows = Iterable[tuple[int, Sequence[object]]]


@dataclass(frozen=True)
class Records(Piece):
    rows: Callable[[], NumberedRows]
    counted: str = "line"  # what the rows' numbers count

    def table(self) -> pa.Table:
        rows, names = [cells for _, cells in self.rows()], self.header.names
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        return pa.table(list(map(_text_column, columns)), names)

    def find(self, value: str) -> str | None:
        for number, cells in self.rows():
            if any(str(cell).strip() == value for cell in cells):
                return f"{self.counted} {number:,} of {self.file}"
        return None


def _text_column(cells: Sequence[object]) -> Texts:
    try:
        return pa.array(cells, pa.large_string())
    except (pa.ArrowTypeError, UnicodeError):  # JSON may hold booleans, or half a character
        texts = [
            None if cell is None else str(cell).encode(errors="backslashreplace") for cell in cells
        ]
        return pa.array(texts, pa.large_string())


def as_text(value: object, options: ReadOptions) -> str:
    """Write a value with the file's decimal mark, so that it parses like the text cells."""
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", options.decimal or ".")
    return str(pd.Timedelta(value) if isinstance(value, datetime.timedelta) else value)

"""Weka's ARFF files, dense or sparse. liac-arff does the parsing."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from types import ModuleType
from typing import NamedTuple

import dask.dataframe as dd

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.io.files.cells import CellReader
from dtrees.io.files.finding import File
from dtrees.io.files.formats.lines import Lines, split_all
from dtrees.io.files.formats.records import MOST_CELLS, NumberedRows, Records, as_text
from dtrees.io.files.header import Header
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.reader import Needs
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind

_MAX_HEADER_BYTES = 2**24
# The library knows no dates, and would cut the fractions off what is declared an integer.
_RETYPED = re.compile(
    r"""(?i)\s*(@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:integer|(date)(?:\s+(.*?))?)\s*$"""
)
_WEIGHT = re.compile(r"[^%].*,\s*\{\s*[\d.eE+-]+\s*\}\s*$")
_DATE_FIELDS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_NumberedLines = Iterator[tuple[int, str]]


class _Declared(NamedTuple):
    lines: list[str]  # of the header, as the library takes them
    types: dict[str, str | list[str]]  # a type's name, or a nominal column's levels
    dates: dict[int, str]  # by position, the layout of dates that declare a usual one


class ArffReader(CellReader):
    layout = "arff"

    def __init__(self, files: Sequence[File], options: ReadOptions, runner: Runner) -> None:
        self._declared = {file: _read_header(file, options) for file in files}
        types = [one for declared in self._declared.values() for one in declared.types.values()]
        self.declared_levels = {level for one in types if isinstance(one, list) for level in one}
        headers = {file: Header(list(one.types)) for file, one in self._declared.items()}
        super().__init__(headers, options)

    def read(self, needs: Needs, runner: Runner) -> dd.DataFrame:
        """Nominal columns are categories, even if their levels are numbers."""
        kinds = dict(needs.kinds)
        for file, declared in self._declared.items():
            for name, one in zip(self._headers[file].names, declared.types.values(), strict=True):
                if name in kinds and kinds[name] is None and _is_categorical(one):
                    kinds[name] = Kind.TEXT
        return super().read(replace(needs, kinds=kinds), runner)

    def _pieces(self, runner: Runner) -> list[Records]:
        pieces, width = [], len(self.names)
        for lines in split_all(list(self._declared), runner, 1 + MOST_CELLS // width):
            rows = functools.partial(_rows, lines, self._declared[lines.file], self._options)
            size = max(lines.size, lines.n_lines * width)
            pieces.append(Records(lines.file, self._headers[lines.file], self.layout, size, rows))
        return pieces


def _is_categorical(declared: str | list[str]) -> bool:
    """A nominal column is, unless it holds booleans."""
    if isinstance(declared, str):
        return False
    return not {str(level).lower() for level in declared} <= {"true", "false"}


@contextlib.contextmanager
def _parsing(piece: Lines, options: ReadOptions) -> Iterator[tuple[ModuleType, _NumberedLines]]:
    """The library and the piece's numbered lines. A failure names the last line taken."""
    arff, last = import_extra("arff", "arff"), piece.first_line

    def lines() -> _NumberedLines:
        nonlocal last
        for last, line in piece.numbered():
            yield last, line.decode(options.encoding)

    try:
        yield arff, lines()
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"Line {last:,} of {piece.file} is not {options.encoding} text. If this ARFF file is "
            "not damaged, name its encoding, as in --encoding cp1252."
        ) from error
    except (arff.ArffException, ValueError, IndexError) as error:
        cause = re.sub(r",? (at|in) line (-1|%d|\d+)", "", getattr(error, "message", str(error)))
        raise InputError(
            f"Cannot read {piece.file} as ARFF: line {last:,} is damaged or cut short "
            f"({cause[:200].rstrip('. ')}). Mend that line, or copy the file again."
        ) from error


def _read_header(file: File, options: ReadOptions) -> _Declared:
    taken, layouts = [], []

    def retyped(lines: _NumberedLines) -> Iterator[str]:
        for _, line in lines:
            line = re.sub(r"^\s*(@\w+)\s+", r"\1 ", line)  # the library splits at a space only
            found = _RETYPED.match(line)
            if line.lower().startswith("@attribute"):
                layouts.append(_date_layout(found[3] or "") if found and found[2] else "")
            taken.append(found[1] + ("string" if found[2] else "real") if found else line)
            yield taken[-1]

    with _parsing(Lines(file, 0, _MAX_HEADER_BYTES, 1, 0), options) as (arff, lines):
        types = dict(arff.load(retyped(lines), return_type=arff.DENSE_GEN)["attributes"])
    return _Declared(taken, types, {place: one for place, one in enumerate(layouts) if one})


def _date_layout(pattern: str) -> str:
    """Java's pattern for `strptime`, or "" if it has other fields than the usual ones."""
    pattern = pattern.strip("\"'").replace("'T'", "T")
    if re.search(r"[A-SU-Za-z%]", re.sub("|".join(_DATE_FIELDS), " ", pattern)):
        return ""
    return re.sub("|".join(_DATE_FIELDS), lambda field: _DATE_FIELDS[field[0]], pattern)


def _rows(piece: Lines, declared: _Declared, options: ReadOptions) -> NumberedRows:
    last = 0  # the library takes one line at a time

    def data(lines: _NumberedLines) -> Iterator[str]:
        nonlocal last
        for last, line in lines:
            if last <= len(declared.lines):
                continue
            if "}" in line and _WEIGHT.match(line.lstrip()):
                raise InputError(
                    f"The row at line {last:,} of {piece.file} ends with a weight in braces, which "
                    "is not read. Save the weights as an attribute, and name that with --weight."
                )
            yield line

    with _parsing(piece, options) as (arff, lines):
        parsed = arff.load(itertools.chain(declared.lines, data(lines)), return_type=arff.DENSE_GEN)
        for values in parsed["data"]:
            for place, layout in declared.dates.items():
                if values[place]:
                    values[place] = datetime.strptime(values[place], layout)
            yield last, [as_text(value, options) for value in values]

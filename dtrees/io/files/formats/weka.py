"""Weka's ARFF files, dense or sparse. liac-arff does the parsing."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.io.files.finding import File
from dtrees.io.files.formats.lines import Lines, split_all
from dtrees.io.files.formats.transcripts import Rows, TranscribedFiles, Transcript, number_text
from dtrees.io.files.spelling import Needs, Spelling
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind

_MAX_HEADER_BYTES = 2**24
# The library knows no dates, and would cut the fractions off what is declared an integer.
_RETYPED = re.compile(
    r"""(?i)\s*(@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:integer|(date)(?:\s+(.*?))?)\s*$"""
)
_WEIGHT = re.compile(r"[^%].*,\s*\{\s*[\d.eE+-]+\s*\}\s*$")
_DATE_FIELDS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


class _Header(NamedTuple):
    lines: list[str]  # as the library takes them
    types: dict[str, Any]  # a name, or a nominal column's levels
    dates: dict[str, str]  # the layout of each column of dates, or "" to judge by the values


class ArffFiles(TranscribedFiles):
    def __init__(self, files: Sequence[File], spelling: Spelling, runner: Runner) -> None:
        pieces = split_all(files, runner)
        headers = {one.file: _read_header(one, spelling) for one in pieces if not one.start}
        nominal = [
            (name, levels)
            for header in headers.values()
            for name, levels in header.types.items()
            if isinstance(levels, list)
        ]
        self.levels = {level for _, levels in nominal for level in levels}
        self._categories = {
            name
            for name, levels in nominal
            if not {str(level).lower() for level in levels} <= {"true", "false"}
        }

        def transcribe(names: list[str]) -> list[Transcript]:
            found = (_transcript(one, headers[one.file], names, spelling) for one in pieces)
            return [transcript for transcript in found if next(transcript.rows(), None)]

        super().__init__({file: list(headers[file].types) for file in files}, transcribe, spelling)

    def read(self, needs: Needs, runner: Runner) -> Any:
        """Nominal columns are categories, even if their levels are numbers."""
        written = self.as_written(needs)
        kinds = {
            name: Kind.TEXT if kind is None and written[name] in self._categories else kind
            for name, kind in needs.kinds.items()
        }
        return super().read(replace(needs, kinds=kinds), runner)


@contextlib.contextmanager
def _parsing(piece: Lines, spelling: Spelling) -> Iterator[tuple[Any, Iterator[tuple[int, str]]]]:
    """The library and the piece's numbered lines. A failure names the last line taken."""
    arff, last = import_extra("arff", "arff"), piece.first_line

    def lines() -> Iterator[tuple[int, str]]:
        nonlocal last
        for last, line in piece.numbered():
            yield last, line.decode(spelling.encoding)

    try:
        yield arff, lines()
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"Line {last:,} of {piece.file} is not {spelling.encoding} text. If this ARFF file is "
            "not damaged, name its encoding, as in --encoding cp1252."
        ) from error
    except (arff.ArffException, ValueError, IndexError) as error:
        cause = re.sub(r",? (at|in) line (-1|%d|\d+)", "", getattr(error, "message", str(error)))
        raise InputError(
            f"Cannot read {piece.file} as ARFF: line {last:,} is damaged or cut short "
            f"({cause[:200].rstrip('. ')}). Mend that line, or copy the file again."
        ) from error


def _read_header(piece: Lines, spelling: Spelling) -> _Header:
    taken, layouts = [], []

    def retyped(lines: Iterable[tuple[int, str]]) -> Iterator[str]:
        for _, line in lines:
            line = re.sub(r"^\s*(@\w+)\s+", r"\1 ", line)  # the library splits at a space only
            found = _RETYPED.match(line)
            if line.lower().startswith("@attribute"):
                layouts.append(_date_layout(found[3] or "") if found and found[2] else None)
            taken.append(found[1] + ("string" if found[2] else "real") if found else line)
            yield taken[-1]

    with _parsing(replace(piece, size=_MAX_HEADER_BYTES), spelling) as (arff, lines):
        types = dict(arff.load(retyped(lines), return_type=arff.DENSE_GEN)["attributes"])
    dates = {name: one for name, one in zip(types, layouts, strict=True) if one is not None}
    return _Header(taken, types, dates)


def _date_layout(pattern: str) -> str:
    """Java's pattern for `strptime`, or "" if it has other fields than the usual ones."""
    pattern = pattern.strip("\"'").replace("'T'", "T")
    if re.search(r"[A-SU-Za-z%]", re.sub("|".join(_DATE_FIELDS), " ", pattern)):
        return ""
    return re.sub("|".join(_DATE_FIELDS), lambda field: _DATE_FIELDS[field[0]], pattern)


def _transcript(piece: Lines, header: _Header, names: list[str], spelling: Spelling) -> Transcript:
    after = f" from line {piece.first_line:,} on" if piece.start else ""
    rows = functools.partial(_rows, piece, header, names, spelling)
    return Transcript(
        piece.file.url, piece.size, title=f"the rows of {piece.file}{after}", rows=rows
    )


def _unweighted(piece: Lines, number: int, line: str) -> str:
    if "}" in line and _WEIGHT.match(line.lstrip()):
        raise InputError(
            f"The row at line {number:,} of {piece.file} ends with a weight in braces, which is "
            "not read. Save the weights as an attribute, and name that with --weight."
        )
    return line


def _rows(piece: Lines, header: _Header, names: list[str], spelling: Spelling) -> Rows:
    with _parsing(piece, spelling) as (arff, lines):
        data = (_unweighted(piece, *one) for one in lines if one[0] > len(header.lines))
        parsed = arff.load(itertools.chain(header.lines, data), return_type=arff.DENSE_GEN)
        for values in parsed["data"]:
            cells = dict(zip(header.types, values, strict=True))
            for name, layout in header.dates.items():
                if layout and cells[name]:
                    cells[name] = datetime.strptime(cells[name], layout)
            yield [
                number_text(cell, spelling) if isinstance(cell, float) else cell
                for cell in map(cells.get, names)
            ]

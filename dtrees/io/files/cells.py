"""Files whose cells carry no type: one pass finds each column's, and later ones convert it."""

import functools
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from dtrees.errors import InputError
from dtrees.io.files.evidence import Evidence, Marks
from dtrees.io.files.finding import File
from dtrees.io.files.footers import column_sums, refuse_footers
from dtrees.io.files.header import Header, in_case_of, unnamed
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.pieces import Bundle, MissingMarks, Piece, bundled
from dtrees.io.files.reader import Needs, Reader, check_same_columns
from dtrees.io.files.readings import TEXT, Reading, Texts
from dtrees.runtime.adding import Each
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind

_MOST_BYTES_TO_HOLD = 2**27  # a smaller table is parsed once, not for each pass of a fit
_NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.large_string(): pd.StringDtype("pyarrow"),
}


class CellReader(Reader):
    """A subclass finds each file's header, and cuts the rows into pieces."""

    def __init__(self, headers: Mapping[File, Header], options: ReadOptions) -> None:
        self._headers, self._options = dict(headers), options
        self._first_file = next(iter(headers))
        self._units: dict[str, str] = {}
        self.expect(headers[self._first_file].names)

    @abstractmethod
    def _pieces(self, runner: Runner) -> Iterable[Piece]:
        """The rows of all files, in order."""

    def expect(self, wanted: Sequence[str]) -> None:
        """Give these names to the columns that have them in another letter case."""
        for file, header in self._headers.items():
            self._headers[file] = header._replace(names=in_case_of(header.names, wanted))
        self.names = self.features = self._headers[self._first_file].names

    def units(self, names: Iterable[str]) -> dict[str, str]:
        return self._units

    def read(self, needs: Needs, runner: Runner) -> dd.DataFrame:
        self._check_headers(needs, runner)
        pieces = list(self._pieces(runner))
        bundles = bundled(pieces, self._options)
        marks = dict.fromkeys(needs.kept, ()) | dict.fromkeys(needs.kinds, self._options.missing)
        readings = self._choose_readings(bundles, needs, marks, runner)
        no_cells = dict.fromkeys(readings, pa.array([], pa.large_string()))
        table = dd.from_map(
            functools.partial(_convert, readings, marks),
            bundles,
            meta=_as_frame(no_cells, readings, self._options),
            enforce_metadata=False,
            label="read-text",
        )
        is_small = sum(piece.size for piece in pieces) <= _MOST_BYTES_TO_HOLD
        return table.persist() if is_small else table

    def _check_headers(self, needs: Needs, runner: Runner) -> None:
        names = {file: header.names for file, header in self._headers.items()}
        check_same_columns(names, needs.shared)
        for file, header in self._headers.items():
            if header.doubt:
                raise InputError(header.doubt)
            if header.titles:
                runner.progress.say(f"skipped the title of {file}: {header.titles[0][:60]!r}")

    def _choose_readings(
        self, bundles: list[Bundle], needs: Needs, marks: MissingMarks, runner: Runner
    ) -> dict[str, Reading]:
        """How to convert each column, judged by all of its rows."""
        kinds = {**dict.fromkeys(needs.kept), **needs.kinds}
        kinds |= {name: Kind.TEXT for name in self._options.text if name in kinds}
        asked = {name: kind for name, kind in kinds.items() if kind not in (Kind.TEXT, Kind.EMPTY)}
        calls = [(_examine, bundle, asked, marks) for bundle in bundles]
        n_blank, sums, number_marks, *findings = runner.total(calls, "Reading").items
        evidence = dict(zip(asked, findings, strict=True))
        if n_blank:
            runner.progress.say(f"skipped {n_blank:,} row(s) in which every cell is empty")

        padding = {unnamed(position) for position in range(len(self.names))}
        readings = {}
        for name in needs.among(self.names):
            if name not in asked:
                readings[name] = TEXT
            elif name not in needs.kinds:
                readings[name] = evidence[name].exact_reading()
            elif evidence[name].n_values or name not in padding or asked[name]:
                readings[name] = evidence[name].best_reading(name, asked[name])
                if readings[name].kind == Kind.NUMBER and evidence[name].n_values:
                    self._units[name] = next(iter(evidence[name].amounts.by_unit), "")
        number_marks.check(self._options)
        refuse_footers(sums, list(asked))
        return readings


def _examine(bundle: Bundle, kinds: dict[str, Kind | None], marks: MissingMarks) -> Each:
    """The count of blank rows, the columns' sums, the marks in numbers, each column's evidence."""
    cells = bundle.cells({name: marks[name] for name in kinds})
    evidence = (Evidence.of(cells.columns[name], bundle, kind) for name, kind in kinds.items())
    numbers = [cells.columns[name] for name, kind in kinds.items() if kind == Kind.NUMBER]
    return Each([cells.n_blank, column_sums(bundle, cells), Marks.of(numbers, bundle), *evidence])


def _convert(readings: dict[str, Reading], marks: MissingMarks, bundle: Bundle) -> pd.DataFrame:
    return _as_frame(bundle.cells(marks).columns, readings, bundle.options)


def _as_frame(
    cells: dict[str, Texts], readings: dict[str, Reading], options: ReadOptions
) -> pd.DataFrame:
    columns = {name: reading.read(cells[name], options) for name, reading in readings.items()}
    return pa.table(columns).to_pandas(types_mapper=_NULLABLE.get)

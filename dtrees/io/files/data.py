"""The data of a command, whichever kind of file holds it."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import dask
import pandas as pd

from dtrees.errors import InputError
from dtrees.io.files import remembering
from dtrees.io.files.evidence import MisfitError
from dtrees.io.files.finding import File, find_files, refuse_repeats
from dtrees.io.files.formats.columnar import Arrow, ColumnarFiles, Parquet
from dtrees.io.files.formats.json_records import JsonFiles
from dtrees.io.files.formats.libsvm import LibsvmFiles
from dtrees.io.files.formats.recognising import FORMATS, format_of
from dtrees.io.files.formats.sheets import Sheet, read_sheet
from dtrees.io.files.formats.statistical import READERS, StatisticalFiles
from dtrees.io.files.formats.transcripts import AS_CSV, TranscribedFiles
from dtrees.io.files.formats.weka import ArffFiles
from dtrees.io.files.spelling import MISSING_MARKS, Flags, Needs, spelling_of
from dtrees.io.files.text import TextFiles
from dtrees.io.files.units import check_units
from dtrees.io.storage import Location, is_same_file, shown
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.table.schema import Schema
from dtrees.table.selection import positions_of


class Reader(Protocol):
    """Files of one format."""

    names: list[str]
    features: list[str]  # the names that a fit takes unasked

    def respell(self, wanted: Sequence[str]) -> None:
        """Offer these names, if the format has columns that they can stand for."""

    def read(self, needs: Needs, runner: Runner) -> Any:
        """A Dask DataFrame."""


class Data:
    def __init__(
        self, arguments: Sequence[str | File], flags: Flags, runner: Runner, fit: Fit | None = None
    ) -> None:
        """`fit` is that of the model which the data is for."""
        self._runner = runner
        self._files = self._without_notes(find_files(arguments), flags)
        self._flags, self._remembered = dict(flags), fit.spelling if fit else {}
        self._given, self._model = flags, fit.model if fit else None
        self._format = self._find_format()
        self._first_sheet: File | None = None
        files = self._files
        self._carry(remembering.carried_marks(self._remembered, flags))
        if "encoding" in FORMATS[self._format].flags:
            self._carry(remembering.carried_encoding(self._remembered, flags, files))
        if self._format == "excel":
            files = self._sheets()
        if fit and self._format in ("csv", "excel"):
            known = self._flags | (AS_CSV if self._format == "excel" else {})
            features = fit.model.schema.names
            self._carry(remembering.carried_layout(self._remembered, known, files[0], features))
        if carried := self._carried(list(self._flags)):
            runner.progress.say(f"reading as in the fit, with {_as_typed(carried)}")
        self._reader = self._open(files)
        if fit is None and isinstance(self._reader, ArffFiles):
            self._spare_levels(self._reader.levels)
        self.require(flags.get("text", ()), "--text names")

    def others(self, arguments: Sequence[str]) -> "Data":
        """More files, which are read with the same flags."""
        others = Data(arguments, self._given, self._runner)
        refuse_repeats([*self._files, *others._files], "so learnt rows would be scored")
        return others

    def _without_notes(self, files: list[File], flags: Flags) -> list[File]:
        """In an archive, a file of another extension may be more rows, or else a codebook."""
        notes = []
        for file in (file for file in files if file.may_be_a_note):
            table = next(one for one in files if one.url == file.url and not one.may_be_a_note)
            usual, own = self._names_in(table, flags), self._names_in(file, flags)
            if not own or (len(own) != len(usual) and 2 * len(own & usual) <= len(usual)):
                self._runner.progress.say(f"skipped {file}, which lacks the table's columns")
                notes.append(file)
        return [file for file in files if file not in notes]

    def _names_in(self, file: File, flags: Flags) -> set[str]:
        """The columns of one file, or none if it is no table."""
        try:
            name = format_of(file, None, None, "names" in flags)
            lenient = {"encoding": "latin-1", **flags}  # which can decode any bytes
            applying = {flag: one for flag, one in lenient.items() if flag in FORMATS[name].flags}
            applying.pop("text", None)
            alone = Data([replace(file, may_be_a_note=False)], applying, self._runner)
        except InputError:
            return set()
        return {name.casefold() for name in alone.features}

    def _find_format(self) -> str:
        given, usual = self._flags.get("format"), self._remembered.get("format")
        has_layout = "names" in self._flags or "separator" in self._flags
        calls = [(format_of, file, given, usual, has_layout) for file in self._files]
        by_format = dict(zip(self._runner.local.gather(calls), self._files, strict=True))
        (name, file), *others = by_format.items()
        if others:
            raise InputError(
                f"{file} is {FORMATS[name].title}, but {others[0][1]} is "
                f"{FORMATS[others[0][0]].title}. Give files of one kind, for example with a glob "
                f"such as 'folder/*{file.extension}'."
            )
        for flag in self._flags:
            if flag not in ("format", *FORMATS[name].flags):
                raise InputError(
                    f"{file} is {FORMATS[name].title}, to which --{flag} does not apply. "
                    "Leave out that option."
                )
        return name

    def _carry(self, flags: Flags) -> None:
        applying = FORMATS[self._format].flags
        self._flags |= {name: one for name, one in flags.items() if name in applying}

    def _carried(self, names: Sequence[str]) -> Flags:
        return {
            name: self._flags[name]
            for name in names
            if name in self._flags and name not in self._given
        }

    def _sheets(self) -> list[File]:
        names = self._flags.get("sheet"), self._remembered.get("sheet")
        spelling, progress = spelling_of(self._flags), self._runner.progress
        return [read_sheet(file, *names, spelling, progress) for file in self._files]

    def _open(self, files: Sequence[File]) -> Reader:
        spelling, runner = spelling_of(self._flags), self._runner
        if self._carried(("decimal", "thousands")) and not {"decimal", "thousands"} & {
            *self._given
        }:
            layout = self._remembered.get("layout", "")  # a separator, or else a format
            if self._format != "csv":
                layout = AS_CSV["separator"] if layout == self._format else ""
            spelling = replace(spelling, fit_separator=layout)
        match self._format:
            case "parquet":
                return ColumnarFiles(Parquet, files, runner)
            case "arrow":
                return ColumnarFiles(Arrow, files, runner)
            case "json":
                return JsonFiles(files, spelling, runner)
            case "arff":
                return ArffFiles(files, spelling, runner)
            case "libsvm":
                return LibsvmFiles(files, runner)
            case name if name in READERS:
                return StatisticalFiles(name, files)
            case "excel":
                self._first_sheet = files[0]
                return TextFiles(files, replace(spelling, **AS_CSV))
        return TextFiles(files, spelling)

    def _spare_levels(self, levels: set[str]) -> None:
        """A level that the files declare, such as NA, is no mark of a gap."""
        if "missing" not in self._flags and not levels.isdisjoint(MISSING_MARKS):
            self._flags["missing"] = [mark for mark in MISSING_MARKS if mark not in levels]
            self._reader = self._open(self._files)

    @property
    def features(self) -> list[str]:
        """All columns, but for a stored index."""
        return self._reader.features

    @property
    def spelling(self) -> dict[str, Any]:
        """What a model keeps of how these files were read."""
        kept, reader = remembering.to_remember(self._flags), self._reader
        if "decimal" in kept or "thousands" in kept:
            kept["layout"] = (
                reader.separator
                if isinstance(reader, TextFiles) and self._format == "csv"
                else self._format
            )
        if units := {name: unit for name, unit in self._units(()).items() if unit}:
            kept["units"] = units
        return kept

    def _units(self, names: Iterable[str]) -> dict[str, str]:
        """Only text and sheets have any. In another format, these columns have none."""
        if not isinstance(self._reader, TextFiles | TranscribedFiles):
            return dict.fromkeys(names, "")
        places = self._first_sheet.percentages if isinstance(self._first_sheet, Sheet) else ()
        formatted = {name for place, name in enumerate(self._reader.names) if place in places}
        return {
            name: unit or "%" * (name in formatted) for name, unit in self._reader.units.items()
        }

    def require(self, names: Sequence[str], purpose: str) -> None:
        self._reader.respell(names)
        self._refuse_other_header(names, purpose)
        may_lack_header = "names" in FORMATS[self._format].flags and "names" not in self._flags
        hint = "If the file has no header, pass --names." if may_lack_header else ""
        if any({*name.split(",")} <= {*self._reader.names} for name in names if "," in name):
            hint = "Repeat the flag for each column."
        if self._format == "libsvm":
            hint = "The target of a libsvm file is named 'label'."
        positions_of(names, pd.DataFrame(columns=self._reader.names), purpose, hint)

    def _refuse_other_header(self, names: Sequence[str], purpose: str) -> None:
        known = set(self._reader.names)
        missing = [name for name in names if name not in known]
        if (
            missing
            and isinstance(self._reader, TextFiles)
            and (row := self._reader.row_with(missing))
        ):
            raise InputError(
                f"{purpose} the column {missing[0]!r}, which is not in the header of "
                f"{self._files[0]}, but in row {row:,}. If that row has the names, pass "
                f"--header-row {row}."
            )

    def refuse_to_overwrite(self, output: Location) -> None:
        if any(is_same_file(output, url) for url in {file.url for file in self._files}):
            raise InputError(f"{shown(output)} is an input. Write the output to another file.")

    def read(self, needs: Needs) -> Any:
        # Dask would turn every column of objects into text, dates and decimals too.
        with dask.config.set({"dataframe.convert-string": False}):
            table = self._read(needs)
        if self._model is not None:
            self.check_units(table, needs, self._remembered, self._model.thinned_schema)
        return table

    def check_units(
        self, table: Any, needs: Needs, spelling: Flags, schema_of: Callable[[], Schema]
    ) -> None:
        """Those of what `read` gave, against the `spelling` and the schema of a fit."""
        before, now = spelling.get("units", {}), self._units(needs.kinds)
        check_units(before, now, table, schema_of, self._runner.progress)

    def _read(self, needs: Needs) -> Any:
        """Remembered marks give way to files that can be read only without them."""
        try:
            return self._reader.read(needs, self._runner)
        except MisfitError as misfit:
            if not (unfit := self._carried(remembering.GIVING_WAY.get(misfit.kind, ()))):
                raise
            self._flags = {name: one for name, one in self._flags.items() if name not in unfit}
            self._reader = self._open(self._sheets() if self._format == "excel" else self._files)
            self._reader.respell([*needs.kinds, *needs.kept, *self._given.get("text", ())])
            try:
                table = self._read(needs)
            except MisfitError as other:
                raise (misfit if other.kind == misfit.kind else other) from None
            self._runner.progress.say(
                f"the cells do not fit, so they were read without {_as_typed(unfit)}"
            )
            return table


def _as_typed(flags: Flags) -> str:
    words = []
    for name, value in flags.items():
        values = [",".join(value)] if name == "names" else value if name == "missing" else [value]
        words += [f"--{name} {shlex.quote(str(one))}" for one in values]
    return " ".join(words)

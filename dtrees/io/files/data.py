"""The data of a command, whichever kind of file holds it."""

import functools
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.io.files import remembering
from dtrees.io.files.evidence import MisfitError
from dtrees.io.files.finding import File, find_files, refuse_repeats
from dtrees.io.files.formats.columnar import ColumnarReader
from dtrees.io.files.formats.delimited import DelimitedReader
from dtrees.io.files.formats.json_records import JsonReader
from dtrees.io.files.formats.libsvm import LibsvmReader
from dtrees.io.files.formats.sheets import SheetReader, read_sheet
from dtrees.io.files.formats.statistical import StatisticalReader
from dtrees.io.files.formats.weka import ArffReader
from dtrees.io.files.options import MISSING_MARKS, Flags, ReadOptions
from dtrees.io.files.reader import Needs, Reader
from dtrees.io.files.recognising import FORMATS, format_of
from dtrees.io.files.units import check_units
from dtrees.io.storage import Location, is_same_file, shown
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.table.container_types import Table
from dtrees.table.schema import Schema
from dtrees.table.selection import positions_of

_READERS: dict[str, Callable[[Any, ReadOptions, Runner], Reader]] = {
    "csv": DelimitedReader,
    "json": JsonReader,
    "arff": ArffReader,
    "libsvm": LibsvmReader,
    "excel": SheetReader,
    **dict.fromkeys(("parquet", "arrow"), ColumnarReader),
    **dict.fromkeys(("stata", "spss", "sas", "xport"), StatisticalReader),
}


class Data:
    """Files, and the flags to read them with: the given ones, and those a model remembers."""

    def __init__(
        self, arguments: Sequence[str | File], flags: Flags, runner: Runner, fit: Fit | None = None
    ) -> None:
        """`fit` is that of the model which the data is for."""
        self._runner, self._given, self._flags = runner, flags, dict(flags)
        self._fit, self._remembered = fit, fit.read_options if fit else {}
        self._files = self._without_notes(find_files(arguments), flags)
        self._format = self._find_format()
        self._carry(remembering.carried_marks(self._remembered, flags))
        if "encoding" in FORMATS[self._format].flags:
            self._carry(remembering.carried_encoding(self._remembered, flags, self._files))
        sources = self._sources()
        if fit and "names" in FORMATS[self._format].flags:
            open_first = functools.partial(self._open, sources[:1])
            features = fit.model.schema.names
            self._carry(
                remembering.carried_layout(self._remembered, self._flags, open_first, features)
            )
        if carried := self._carried(list(self._flags)):
            runner.progress.say(f"reading as in the fit, with {_as_typed(carried)}")
        self._reader = self._open(sources, self._flags)
        if fit is None:
            self._spare_declared_levels()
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
        carried = self._flags.keys() - self._given.keys()
        return {name: self._flags[name] for name in names if name in carried}

    def _sources(self) -> Sequence[File]:
        """The files, or of workbooks the sheets."""
        if self._format != "excel":
            return self._files
        usual, options = self._remembered.get("sheet"), ReadOptions.of(self._flags)
        return [read_sheet(file, usual, options, self._runner.progress) for file in self._files]

    def _open(self, sources: Sequence[File], flags: Flags) -> Reader:
        options = replace(ReadOptions.of(flags), format=self._format)
        marks = {"decimal", "thousands"}
        if marks & flags.keys() and not marks & self._given.keys():
            options = replace(options, fit_layout=self._remembered.get("layout", ""))
        return _READERS[self._format](sources, options, self._runner)

    def _spare_declared_levels(self) -> None:
        """A level that the files declare, such as NA, is no missing value."""
        marks = [mark for mark in MISSING_MARKS if mark not in self._reader.declared_levels]
        if "missing" not in self._flags and len(marks) < len(MISSING_MARKS):
            self._flags["missing"] = marks
            self._reader = self._open(self._files, self._flags)

    @property
    def features(self) -> list[str]:
        """All columns, but for a stored index."""
        return self._reader.features

    @property
    def read_options(self) -> dict[str, Any]:
        """What a model keeps of how these files were read."""
        # The flags are keys of the stored format. A model knows its categories without --text.
        kept = {name: value for name, value in self._flags.items() if name != "text"}
        if "decimal" in kept or "thousands" in kept:
            kept["layout"] = self._reader.layout
        if units := {name: unit for name, unit in self._reader.units(()).items() if unit}:
            kept["units"] = units
        return kept

    def require(self, names: Sequence[str], purpose: str) -> None:
        if not names:
            return
        self._reader.expect(names)
        known = set(self._reader.names)
        missing = [name for name in names if name not in known]
        if missing and (row := self._reader.row_with(missing)):
            raise InputError(
                f"{purpose} the column {missing[0]!r}, which is not in the header of "
                f"{self._files[0]}, but in row {row:,}. If that row has the names, pass "
                f"--header-row {row}."
            )
        may_lack_header = "names" in FORMATS[self._format].flags and "names" not in self._flags
        hint = "If the file has no header, pass --names." if may_lack_header else ""
        if any({*name.split(",")} <= {*self._reader.names} for name in names if "," in name):
            hint = "Repeat the flag for each column."
        if self._format == "libsvm":
            hint = "The target of a libsvm file is named 'label'."
        header = pd.DataFrame(np.empty((0, len(self._reader.names))), columns=self._reader.names)
        positions_of(names, header, purpose, hint)

    def refuse_to_overwrite(self, output: Location) -> None:
        if any(is_same_file(output, url) for url in {file.url for file in self._files}):
            raise InputError(f"{shown(output)} is an input. Write the output to another file.")

    def read(self, needs: Needs) -> Table:
        # Dask would turn every column of objects into text, dates and decimals too.
        with dask.config.set({"dataframe.convert-string": False}):
            table = self._read(needs)
        if self._fit is not None:
            self.check_units(table, needs, self._remembered, self._fit.model.thinned_schema)
        return table

    def check_units(
        self, table: Table, needs: Needs, options: Flags, schema_of: Callable[[], Schema]
    ) -> None:
        """Checks the units of what `read` gave against a fit's read options and schema."""
        before, now = options.get("units", {}), self._reader.units(needs.kinds)
        check_units(before, now, table, schema_of, self._runner.progress)

    def _read(self, needs: Needs) -> Table:
        """If the cells do not fit the remembered marks or date order, tries without those."""
        try:
            return self._reader.read(needs, self._runner)
        except MisfitError as misfit:
            if not (unfit := self._carried(remembering.DROPPED_ON_MISFIT.get(misfit.kind, ()))):
                raise
            self._flags = {name: one for name, one in self._flags.items() if name not in unfit}
            self._reader = self._open(self._sources(), self._flags)
            self._reader.expect([*needs.kinds, *needs.kept, *self._given.get("text", ())])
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

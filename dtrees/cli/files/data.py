"""The data of a command, whichever kind of file holds it."""

from collections.abc import Sequence
from typing import Any

import dask
import pandas as pd

from dtrees.cli.files.finding import find_files
from dtrees.cli.files.parquet import ParquetFiles
from dtrees.cli.files.spelling import MISSING_MARKS, Needs, Spelling
from dtrees.cli.files.text import TextFiles
from dtrees.errors import InputError
from dtrees.model.io.storage import Location, locate, shown
from dtrees.runtime.runner import Runner
from dtrees.table.selection import positions_of


class Data:
    def __init__(self, arguments: Sequence[str], spelling: Spelling, runner: Runner) -> None:
        self._files, self._runner = find_files(arguments), runner
        self._hint = ""
        self.gap_marks = None if spelling.missing == MISSING_MARKS else list(spelling.missing)
        by_format = {file.is_parquet(): file for file in self._files}
        if len(by_format) > 1:
            raise InputError(
                f"{by_format[True]} is Parquet, but {by_format[False]} is not. "
                "Give files of one kind, for example with a glob such as 'folder/*.parquet'."
            )
        self._reader: ParquetFiles | TextFiles
        if True in by_format:
            if spelling != Spelling():
                raise InputError(
                    f"{by_format[True]} is Parquet, which has names and types of its own. "
                    "Leave out --names and the other options for text files."
                )
            self._reader = ParquetFiles(self._files, runner)
        else:
            self._reader = TextFiles(self._files, spelling)
            self._hint = "" if spelling.names else "If the file has no header, pass --names."
        self.require(spelling.text, "--text names")

    @property
    def features(self) -> list[str]:
        """All columns, but for a stored index."""
        return self._reader.features

    def require(self, names: Sequence[str], purpose: str) -> None:
        if isinstance(self._reader, TextFiles):
            self._reader.respell(names)
        positions_of(names, pd.DataFrame(columns=self._reader.names), purpose, self._hint)

    def refuse_to_overwrite(self, output: Location) -> None:
        files, path = locate(output)
        if files.unstrip_protocol(path) in {file.url for file in self._files}:
            raise InputError(f"{shown(output)} is an input. Write the output to another file.")

    def read(self, needs: Needs) -> Any:
        # Dask would turn every column of objects into text, dates and decimals too.
        with dask.config.set({"dataframe.convert-string": False}):
            return self._reader.read(needs, self._runner)

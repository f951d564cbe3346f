"""Files of Stata, SPSS and SAS as a table. They are read whole, in this process."""

from collections.abc import Sequence
from typing import Any

import dask.dataframe as dd
import pandas as pd

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.io.files.finding import File
from dtrees.io.files.formats.columnar import PARTITION_CELLS
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.reader import Needs, Reader, check_same_columns
from dtrees.io.files.recognising import FORMATS
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind

_FUNCTIONS = {
    "stata": "read_dta",
    "spss": "read_sav",
    "sas": "read_sas7bdat",
    "xport": "read_xport",
}
_Labels = dict[float | str, str]  # by code


class StatisticalReader(Reader):
    def __init__(self, files: Sequence[File], options: ReadOptions, runner: Runner) -> None:
        self.layout = str(options.format)
        self._headers = {file: self._read(file, metadataonly=True)[1] for file in files}
        self.names = self.features = list(self._headers[files[0]].column_names)

    def read(self, needs: Needs, runner: Runner) -> dd.DataFrame:
        names_by_file = {file: list(one.column_names) for file, one in self._headers.items()}
        check_same_columns(names_by_file, needs.shared)
        names = needs.among(self.names)
        frames = [self._read(file, usecols=names)[0] for file in self._headers]
        labels = [header.variable_value_labels for header in self._headers.values()]
        table = pd.DataFrame(
            {
                name: _joined(
                    [frame[name] for frame in frames],
                    [by_name.get(name, {}) for by_name in labels],
                    needs.kinds.get(name),
                )
                for name in names
            }
        )
        for name in needs.kept:  # these formats store an id as a float
            if table[name].dtype.kind == "f":
                table[name] = table[name].convert_dtypes()
        return dd.from_pandas(table, npartitions=1 + table.size // PARTITION_CELLS)

    def _read(self, file: File, **options: object) -> tuple[pd.DataFrame, Any]:
        pyreadstat = import_extra("pyreadstat", "stats")
        read = getattr(pyreadstat, _FUNCTIONS[self.layout])
        try:
            with file.open_seekable() as opened:
                return read(opened, dates_as_pandas_datetime=True, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise InputError(
                f"Cannot read {file} as {FORMATS[self.layout].title}: {error}. Copy it again, "
                "or save it again in UTF-8."
            ) from error


def _joined(pieces: list[pd.Series], labels: list[_Labels], expected: Kind | None) -> pd.Series:
    """One column of all files, as its labels if each of its values has one.

    Else it stays as it is, as does an age that labels only its top. A model's kind decides first.
    """
    pieces = [piece.mask(piece.isin([""])) for piece in pieces]  # which is how text is missing
    pairs = list(zip(pieces, labels, strict=True))
    are_all_labelled = all(piece.dropna().isin(list(own)).all() for piece, own in pairs)
    if any(labels) and (expected == Kind.TEXT or (expected is None and are_all_labelled)):
        named = [_as_labels(piece, own) for piece, own in pairs]
        return pd.concat(named, ignore_index=True).astype("category")
    return pd.concat(pieces, ignore_index=True).infer_objects()


def _as_labels(codes: pd.Series, labels: _Labels) -> pd.Series:
    names = {code: labels.get(code, str(code)) for code in codes.dropna().unique()}
    return codes.map(names).astype("string")

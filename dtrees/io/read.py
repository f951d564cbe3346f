"""The command's reader, for programs."""

import os
import re
from collections.abc import Sequence

import dask.dataframe as dd

from dtrees.errors import InputError
from dtrees.io.files.data import Data
from dtrees.io.files.options import CHECKS, as_texts, checked_flags
from dtrees.io.files.reader import Needs
from dtrees.io.files.recognising import FORMATS
from dtrees.runtime.current import current_runner
from dtrees.runtime.progress import Progress

# A flag in a message, and the value that follows it, if one does.
_VALUE = rf"'[^']*'|[.,;]|\d+|\w+-first|cp1252|utf-16|{'|'.join(FORMATS)}"
_FLAG = re.compile(rf"--({'|'.join(CHECKS)}|ignore)\b(?: ({_VALUE})(?!\w))?")


def read(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    format: str | None = None,
    sheet: str | None = None,
    names: Sequence[str] | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_order: str | None = None,
    missing: str | Sequence[str] | None = None,
    text: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
) -> dd.DataFrame:
    """Read files as the command does, into a Dask DataFrame.

    Text is read once now, to find each column's type from all its rows. What could be read in two
    ways is refused, and the error names the option that decides it.

    Parameters
    ----------
    paths : str, path or list of them
        Files, folders, globs, zip archives or fsspec URLs, all of one format.
    format : str, default=None
        If the names do not tell: "csv", "parquet", "arrow", "json", "arff", "libsvm", "excel",
        "stata", "spss", "sas" or "xport".
    sheet : str, default=None
        The sheet of a workbook. None takes the first visible one.
    names : list of str, default=None
        The columns' names, for a file with no header.
    header_row : int, default=None
        The row that has the names, from 1.
    separator : str, default=None
        The character between columns, if it is not clear.
    encoding : str, default=None
        That of text files, if it is not UTF-8.
    decimal : {".", ","}, default=None
        The decimal mark.
    thousands : str, default=None
        The mark between groups of digits.
    date_order : {"day-first", "month-first"}, default=None
        How to read 01/02/2024.
    missing : str or list of str, default=None
        The texts that mean a missing value, in place of "?", "NA" and the like.
    text : str or list of str, default=None
        Columns to read as categories, whatever they hold.
    ignore : str or list of str, default=None
        Columns to leave out.

    Returns
    -------
    dask.dataframe.DataFrame
        The rows of all files, in order. A libsvm file of over 256 features gives sparse columns.

    Examples
    --------
    >>> import pathlib, dtrees
    >>> _ = pathlib.Path("prices.csv").write_text("town;price\\nBonn;2,5\\nUlm;3,25\\n")
    >>> dtrees.read("prices.csv", decimal=",")["price"].compute().tolist()
    [2.5, 3.25]
    """
    options = {"format": format, "sheet": sheet, "names": names, "header-row": header_row}
    options |= {"separator": separator, "encoding": encoding, "decimal": decimal, "text": text}
    options |= {"thousands": thousands, "date-order": date_order, "missing": missing}
    if not (locations := as_texts(paths)):
        raise InputError("paths is empty. Name a file, a folder or a glob.")
    ignored = [] if ignore is None else as_texts(ignore)
    try:
        with current_runner(None, Progress(None)) as runner:
            data = Data(locations, checked_flags(options), runner)
            data.require(ignored, "ignore names")
            wanted = [name for name in data.features if name not in ignored]
            return data.read(Needs(dict.fromkeys(wanted), must_be_a_frame=True))
    except InputError as error:
        error.args = (_FLAG.sub(_as_option, str(error)),)
        raise


def _as_option(flag: re.Match[str]) -> str:
    name, value = flag[1].replace("-", "_"), flag[2]
    if value is None:
        return name
    is_literal = value.isdecimal() or value.startswith("'")
    return f"{name}={value if is_literal else repr(value)}"

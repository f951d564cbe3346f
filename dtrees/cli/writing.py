"""Predictions as a file, which appears whole or not at all, or on standard output."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.compression import compr
from fsspec.utils import infer_compression

from dtrees.errors import InputError, warn
from dtrees.io.storage import reaching, shown
from dtrees.io.writing import check_writable, replacing

_PARQUET = ".parquet", ".pq"
Frames = Iterable[pd.DataFrame]
# What a spreadsheet would run. A signed number or amount is harmless.
_NUMBER = r"[+-]([$€£¥]?[\d.,' ]+([eE][+-]?\d+)?[%$€£¥]?|(?i:inf|infinity))$"
_FORMULA = rf"(?s)(?!{_NUMBER})[=+\-@\t\r]."


def writer_for(location: str) -> Callable[[Frames], int]:
    """A function that writes frames there, and returns their number of rows."""
    compression = infer_compression(location)
    stem = os.path.splitext(location)[0] if compression else location
    writers: dict[str, Callable[[IO[bytes], Frames], int]] = {
        ".csv": functools.partial(_write_text, ","),
        ".tsv": functools.partial(_write_text, "\t"),
        **dict.fromkeys([] if compression else _PARQUET, _write_parquet),
    }
    if (extension := os.path.splitext(stem)[1].lower()) not in writers:
        raise InputError(
            f"Cannot tell the format of {shown(location)}. "
            "End its name with .csv, .csv.gz, .tsv or .parquet."
        )
    check_writable(location)

    def write(frames: Frames) -> int:
        with replacing(location) as file:
            if not compression:
                return writers[extension](file, frames)
            with compr[compression](file, mode="wb") as packed:
                return writers[extension](packed, frames)

    return write


def refuse_to_replace_data(
    location: str, features: Collection[str], results: Collection[str]
) -> None:
    """Refuses to replace a table that has a model's features, unless it has results too."""
    names = _names_in(location)
    if names & {*features} and not names & ({*results, "prediction", "base"} - {*features}):
        raise InputError(
            f"{shown(location)} holds data, not predictions. Choose another name, or delete it."
        )


def _names_in(location: str) -> set[str]:
    with reaching(location) as (files, path):
        if not files.isfile(path):
            return set()
        # What cannot be read as a table is none.
        unreadable = contextlib.suppress(OSError, EOFError, ValueError)
        with unreadable, files.open(path, "rb", compression="infer") as file:
            if location.lower().endswith(_PARQUET):
                return set(pq.read_schema(file).names)
            header = file.read(2**16).decode("utf-8-sig", "replace").partition("\n")[0]
            return {name.strip('"\r ') for name in re.split(r"[,;|\t]", header)}
    return set()


def print_csv(frames: Frames) -> int:
    """Ends the command well if the reader has had enough, as `head` has."""
    try:
        n_rows = _write_text(",", sys.stdout.buffer, frames)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)
    return n_rows


def _write_parquet(file: IO[bytes], frames: Frames) -> int:
    n_rows, writer = 0, None
    try:
        for frame in frames:
            table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
            writer = writer or pq.ParquetWriter(file, pa.schema(map(_widened, table.schema)))
            writer.write_table(table.cast(writer.schema))
            n_rows += len(frame)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"A kept column changes its type between files ({error}). Write to CSV instead."
        ) from error
    finally:
        if writer is not None:
            writer.close()
    return n_rows


def _widened(column: pa.Field) -> pa.Field:
    """With a type that later partitions fit too."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return column.with_type(pa.large_string() if pa.types.is_null(kind) else kind)


def _write_text(separator: str, file: IO[bytes], frames: Frames) -> int:
    n_rows, was_changed = 0, False
    for index, frame in enumerate(frames):
        safe = pd.DataFrame({name: _as_text(column) for name, column in frame.items()})
        header = _as_text(pd.Series(frame.columns)).tolist()
        was_changed |= header != list(frame.columns) or not safe.equals(frame)
        text = safe.to_csv(
            sep=separator, header=header if index == 0 else False, index=False, lineterminator="\n"
        )
        file.write(text.encode())
        n_rows += len(frame)
    if was_changed:
        warn(
            "Text that a spreadsheet would run as a formula was written with a ' in front. "
            "Write to .parquet for the exact values."
        )
    return n_rows


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "OU":
        return column
    distinct = pd.Series(column.dropna().astype(str).unique(), dtype=object)
    formulas = distinct[distinct.str.match(_FORMULA)]
    if not len(formulas):
        return column
    texts = column.astype("string")
    return texts.mask(texts.isin(formulas), "'" + texts)

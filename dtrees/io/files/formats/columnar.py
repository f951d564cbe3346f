"""Parquet and Arrow files as a table, a few row groups or small files to a partition."""

import contextlib
import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import feather

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.reader import Needs, Reader, check_same_columns, in_groups, refuse_nested
from dtrees.io.files.readings import INTEGERS, TEXT, Reading, readings_for
from dtrees.io.files.recognising import FORMATS
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind

PARTITION_CELLS = 2**23
_HIVE = ds.HivePartitioning(pa.schema({"key": pa.string()}))  # for the value of any one folder
_Run = tuple[File, list[int]]  # and some of its groups of rows


class _Parquet:
    """An open file, whose rows come in groups."""

    def __init__(self, opened: IO[bytes]) -> None:
        self._file = pq.ParquetFile(opened)
        self.schema = self._file.schema_arrow

    def group_lengths(self) -> list[int]:
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        return [group.num_rows for group in groups]

    def read(self, groups: list[int], names: list[str]) -> pa.Table:
        return self._file.read_row_groups(groups, names, use_threads=False)


class _Arrow:
    """A group is a record batch. A stream or a Feather file of version 1 is one group."""

    def __init__(self, opened: IO[bytes]) -> None:
        start = opened.read(6)
        opened.seek(0)
        if start == b"ARROW1":
            file = pa.ipc.open_file(opened)
            self.schema, self._n_groups = file.schema, file.num_record_batches
            self._group = lambda index: pa.table(file.get_batch(index))
        else:
            is_feather = start.startswith(b"FEA1")
            table = (
                feather.read_table(opened) if is_feather else pa.ipc.open_stream(opened).read_all()
            )
            self.schema, self._n_groups = table.schema, 1
            self._group = lambda index: table

    def group_lengths(self) -> list[int]:
        """The file's index lacks them, so the first stands for all."""
        return [len(self._group(0))] * self._n_groups if self._n_groups else []

    def read(self, groups: list[int], names: list[str]) -> pa.Table:
        table = pa.concat_tables(map(self._group, groups)).select(names)
        table.validate(full=True)  # the reader trusts the offsets that it finds
        return table


class _Contents(NamedTuple):
    schema: pa.Schema
    names: list[str]
    features: list[str]  # without a stored pandas index, or the folders that the user named
    group_lengths: list[int]


class ColumnarReader(Reader):
    def __init__(self, files: Sequence[File], options: ReadOptions, runner: Runner) -> None:
        self.layout, self._files = str(options.format), files
        contents = runner.local.map(functools.partial(_read_contents, self.layout), files)
        self._contents = dict(zip(files, contents, strict=True))
        self.names, self.features = contents[0].names, contents[0].features

    def read(self, needs: Needs, runner: Runner) -> dd.DataFrame:
        names = needs.among(self.names)
        if not needs.others_may_differ:
            check_same_columns({file: one.features for file, one in self._contents.items()})
        check_same_columns({file: one.names for file, one in self._contents.items()}, names)
        refuse_nested(
            {
                column.name: file
                for file, one in self._contents.items()
                for column in one.schema
                if column.name in needs.kinds and pa.types.is_nested(column.type)
            }
        )
        folders = defaultdict(set)
        for file, one in self._contents.items():
            for name, text in _hive_texts(file, set(names) - set(one.schema.names)).items():
                folders[name].add(text)
        readings = {name: _reading_of_folders(one, name, needs) for name, one in folders.items()}
        first, schema = self._files[0], self._contents[self._files[0]].schema
        empty = _with_folders(schema.empty_table(), first, names, readings)
        return dd.from_map(
            functools.partial(_read_runs, self.layout, names, needs.kept, readings),
            list(self._partitions(names)),
            meta=_as_frame(empty, needs.kept),
            enforce_metadata=False,
            label=f"read-{self.layout}",
        )

    def _partitions(self, names: list[str]) -> Iterator[list[_Run]]:
        """Only files of one schema are joined, so that no value changes its type."""
        for _, files in itertools.groupby(self._files, lambda file: self._contents[file].schema):
            runs, sizes = [], []
            for file in files:
                cells = [length * len(names) for length in self._contents[file].group_lengths]
                for groups in in_groups(range(len(cells)), cells, PARTITION_CELLS) or [[]]:
                    runs.append((file, groups))
                    sizes.append(sum(cells[group] for group in groups))
            # Files that are worth a task each stay apart, so that they are read side by side.
            yield from in_groups(runs, sizes, PARTITION_CELLS // 16)


@contextlib.contextmanager
def _opened(layout: str, file: File) -> Iterator[_Parquet | _Arrow]:
    with file.open_seekable() as opened:
        try:
            yield _Parquet(opened) if layout == "parquet" else _Arrow(opened)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if isinstance(error, MemoryError | ConnectionError | TimeoutError | PermissionError):
                raise
            if isinstance(error, pa.ArrowNotImplementedError):
                raise InputError(
                    f"{file} uses a type or feature that PyArrow cannot read "
                    f"({str(error).strip()}). Save it again without that: for example, cast "
                    "Polars' Int128 to Int64 or Float64."
                ) from error
            raise InputError(
                f"Cannot read {file} as {FORMATS[layout].title}: it is damaged or cut short "
                f"({str(error).strip()}). Copy it again."
            ) from error


def _read_contents(layout: str, file: File) -> _Contents:
    with _opened(layout, file) as opened:
        schema, lengths = opened.schema, opened.group_lengths()
        stored = schema.names
    if repeated := [name for name, count in Counter(stored).items() if count > 1]:
        raise InputError(f"{file} has several columns named {repeated[0]!r}. Rename them.")
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    inner = [name for name in _hive_folders(file.subfolders) if name not in stored]
    outer = [name for name in _hive_folders(_all_folders(file)) if name not in {*stored, *inner}]
    features = [name for name in (*stored, *inner) if name not in index]
    return _Contents(schema, [*stored, *inner, *outer], features, lengths)


def _read_runs(
    layout: str,
    names: list[str],
    kept: Sequence[str],
    readings: dict[str, Reading],
    runs: list[_Run],
) -> pd.DataFrame:
    tables = []
    for file, groups in runs:
        with _opened(layout, file) as opened:
            stored = list(set(names) & set(opened.schema.names))
            # PyArrow 18 cannot read an empty list of groups.
            table = opened.read(groups, stored) if groups else opened.schema.empty_table()
        tables.append(_with_folders(table, file, names, readings))
    return _as_frame(pa.concat_tables(tables), kept)


def _as_frame(table: pa.Table, kept: Sequence[str]) -> pd.DataFrame:
    frame = table.to_pandas(ignore_metadata=True, use_threads=False)
    for name in kept:  # a missing value would turn whole numbers into floats
        if pa.types.is_integer(table[name].type):
            frame[name] = pd.arrays.ArrowExtensionArray(table[name])
    return frame


def _with_folders(
    table: pa.Table, file: File, names: list[str], readings: dict[str, Reading]
) -> pa.Table:
    """These columns, of which the file's path gives those that the table lacks."""
    for name, text in _hive_texts(file, set(names) - set(table.schema.names)).items():
        value = readings[name].read(pa.array([text], pa.string()), ReadOptions())[0]
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table.select(names)


def _reading_of_folders(texts: set[str | None], name: str, needs: Needs) -> Reading:
    """Folder names are read as a column of text is, but a fit never takes two for one value."""
    cells, expected = pa.array(list(texts - {None}), pa.string()), needs.kinds.get(name)
    has_codes = any(re.fullmatch(r"0\d+", text or "") for text in texts)
    if expected == Kind.TEXT or (expected is None and has_codes):
        return TEXT
    for reading in readings_for(expected, ReadOptions()) if name in needs.kinds else [INTEGERS]:
        if reading.decimal or reading.date_order:  # these may be in doubt, and no flag applies
            continue
        values = reading.read(cells, ReadOptions())
        if not values.null_count and (expected or len(values.unique()) == len(cells)):
            return reading
    return TEXT


def _all_folders(file: File) -> list[str]:
    return [*file.url.split("/")[:-1], *file.subfolders]


def _hive_folders(folders: Sequence[str]) -> dict[str, str]:
    """The columns that folders such as `year=2024` stand for. The innermost of a name counts."""
    parted = (folder.partition("=") for folder in folders)
    return {name: text for name, equals, text in parted if name and equals}


def _hive_texts(file: File, names: set[str]) -> dict[str, str | None]:
    folders = _hive_folders(_all_folders(file))
    return {name: _unescaped(file, name, text) for name, text in folders.items() if name in names}


def _unescaped(file: File, name: str, text: str) -> str | None:
    try:
        return ds.get_partition_keys(_HIVE.parse(f"key={text}/"))["key"]
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise InputError(
            f"The folder {f'{name}={text}'!r} of {file} has a % escape that is not UTF-8. "
            "Rename the folder, and write a percent sign as %25."
        ) from error

"""Parquet files as a table, a few row groups to a partition."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from dtrees.cli.files.finding import File, check_same_columns
from dtrees.cli.files.spelling import Needs
from dtrees.errors import InputError
from dtrees.runtime.runner import Runner

_PARTITION_CELLS = 2**23
_HIVE = ds.HivePartitioning(pa.schema({"key": pa.string()}))  # for the value of any one folder


class _Contents(NamedTuple):
    names: list[str]
    features: list[str]  # without the columns that pandas stored for its index
    group_lengths: list[int]


class ParquetFiles:
    def __init__(self, files: Sequence[File], runner: Runner) -> None:
        self._files = files
        self._contents = dict(zip(files, runner.local.map(_read_contents, files), strict=True))
        check_same_columns({file: self._contents[file].features for file in files})
        self.names, self.features, _ = self._contents[files[0]]

    def read(self, needs: Needs, runner: Runner) -> Any:
        names = list(filter({*needs.kinds, *needs.kept}.__contains__, self.names))
        # PyArrow's own guess takes a number past 32 bits for text, and fails on gaps alone.
        hive_types = {
            name: pa.string()
            for file in self._files
            for name, text in _hive_texts(file).items()
            if text is not None and not re.fullmatch(r"-?\d{1,18}", text)
        }
        runs = [
            (file, groups)
            for file in self._files
            for groups in _in_runs(self._contents[file].group_lengths, len(names))
        ]
        read = functools.partial(_read_groups, names, needs.kept, hive_types)
        meta = read((self._files[0], []))
        return dd.from_map(read, runs, meta=meta, enforce_metadata=False, label="read-parquet")


def _read_contents(file: File) -> _Contents:
    try:
        with file.open() as opened:
            parquet = pq.ParquetFile(opened)
            schema, metadata = parquet.schema_arrow, parquet.metadata
        names = list(dict.fromkeys([*schema.names, *_hive_texts(file)]))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error} Copy it again.") from error
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    lengths = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return _Contents(names, [name for name in names if name not in index], lengths)


def _read_groups(
    names: list[str], kept: Sequence[str], hive_types: dict[str, Any], run: tuple[File, list[int]]
) -> pd.DataFrame:
    file, groups = run
    with file.open() as opened:
        parquet = pq.ParquetFile(opened)
        stored = list(set(names) & set(parquet.schema_arrow.names))
        if groups:
            table = parquet.read_row_groups(groups, stored, use_threads=False)
        else:  # PyArrow 18 cannot read an empty list of groups
            table = parquet.schema_arrow.empty_table().select(stored)
    for name, text in _hive_texts(file).items():
        if name in names and name not in stored:
            value = pa.scalar(text, pa.string()).cast(hive_types.get(name, pa.int64()))
            table = table.append_column(name, pa.repeat(value, len(table)))
    frame = table.select(names).to_pandas(ignore_metadata=True, use_threads=False)
    for name in kept:  # a gap would turn whole numbers into floats
        if pa.types.is_integer(table[name].type):
            frame[name] = pd.arrays.ArrowExtensionArray(table[name])
    return frame


def _hive_texts(file: File) -> dict[str, str | None]:
    """The columns that folders such as `year=2024` stand for."""
    folders = (folder.partition("=") for folder in file.subfolders)
    return {
        name: ds.get_partition_keys(_HIVE.parse(f"key={text}/"))["key"]
        for name, equals, text in folders
        if name and equals
    }


def _in_runs(group_lengths: list[int], n_columns: int) -> list[list[int]]:
    """A file with no rows has one empty run."""
    groups = list(range(len(group_lengths)))
    step = max(1, _PARTITION_CELLS // max(1, n_columns * max(group_lengths, default=0)))
    return [groups[start : start + step] for start in groups[::step] or [0]]

"""Parquet files as a table, a few row groups to a partition."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dtrees.cli.files.finding import File, check_same_columns
from dtrees.cli.files.spelling import Needs
from dtrees.errors import InputError
from dtrees.runtime.runner import Runner

_PARTITION_CELLS = 2**23
_HIVE_FOLDER = re.compile(r"/([^/=]+)=([^/]*)(?=/)")
_HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _Footer:
    names: list[str]
    index: list[str]  # the columns that pandas stored for its index
    group_lengths: list[int]


class ParquetFiles:
    def __init__(self, files: Sequence[File], folders: Sequence[str], runner: Runner) -> None:
        """Below the given `folders`, those named like `year=2024` are columns too."""
        footers = runner.local.map(_read_footer, files)
        self._footers = dict(zip(files, footers, strict=True))
        self._files, self._constants = files, _hive_columns(files, folders)
        names = {
            file: list(dict.fromkeys([*footer.names, *self._constants[file]]))
            for file, footer in self._footers.items()
        }
        features = {
            file: [name for name in names[file] if name not in footer.index]
            for file, footer in self._footers.items()
        }
        check_same_columns(features)
        self.names, self.features = names[files[0]], features[files[0]]

    def read(self, needs: Needs, runner: Runner) -> Any:
        wanted = {*needs.kinds, *needs.kept}
        columns = [name for name in self.names if name in wanted]
        pieces = [
            _Piece(file, groups, self._constants[file])
            for file in self._files
            for groups in _in_runs(self._footers[file].group_lengths, len(columns))
        ]
        reader = _Reader(columns, list(needs.kept))
        meta = reader(_Piece(self._files[0], [], self._constants[self._files[0]]))
        return dd.from_map(reader, pieces, meta=meta, enforce_metadata=False, label="read-parquet")


@dataclass(frozen=True)
class _Piece:
    file: File
    groups: list[int]
    constants: dict[str, Any]


@dataclass(frozen=True)
class _Reader:
    columns: list[str]
    kept: list[str]

    def __call__(self, piece: _Piece) -> pd.DataFrame:
        with piece.file.open() as opened:
            file = pq.ParquetFile(opened)
            stored = [name for name in self.columns if name in set(file.schema_arrow.names)]
            if piece.groups:
                table = file.read_row_groups(piece.groups, stored, use_threads=False)
            else:  # PyArrow 18 cannot read an empty list of groups
                table = file.schema_arrow.empty_table().select(stored)
        for name in piece.constants.keys() & set(self.columns) - set(stored):
            table = table.append_column(name, pa.repeat(piece.constants[name], len(table)))
        frame = table.select(self.columns).to_pandas(ignore_metadata=True, use_threads=False)
        for name in self.kept:  # a gap would turn whole numbers into floats
            if pa.types.is_integer(table[name].type):
                frame[name] = pd.arrays.ArrowExtensionArray(table[name])
        return frame


def _read_footer(file: File) -> _Footer:
    try:
        with file.open() as opened:
            parquet = pq.ParquetFile(opened)
            schema, metadata = parquet.schema_arrow, parquet.metadata
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error} Copy it again.") from error
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    lengths = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return _Footer(schema.names, [name for name in index if isinstance(name, str)], lengths)


def _hive_columns(files: Sequence[File], folders: Sequence[str]) -> dict[File, dict[str, Any]]:
    texts = {}
    for file in files:
        folder = max(
            (one for one in folders if file.url.startswith(one)), key=len, default=file.url
        )
        pairs = _HIVE_FOLDER.findall(file.url, len(folder))
        texts[file] = {name: None if text == _HIVE_GAP else unquote(text) for name, text in pairs}
    have_text = {
        name
        for columns in texts.values()
        for name, text in columns.items()
        if text is not None and not re.fullmatch(r"-?\d{1,18}", text)
    }
    return {
        file: {
            name: pa.scalar(text, pa.string()).cast(
                pa.string() if name in have_text else pa.int64()
            )
            for name, text in columns.items()
        }
        for file, columns in texts.items()
    }


def _in_runs(group_lengths: list[int], n_columns: int) -> list[list[int]]:
    runs: list[list[int]] = [[]]
    n_cells = 0
    for group, length in enumerate(group_lengths):
        if runs[-1] and n_cells + length * n_columns > _PARTITION_CELLS:
            runs.append([])
            n_cells = 0
        runs[-1].append(group)
        n_cells += length * n_columns
    return runs

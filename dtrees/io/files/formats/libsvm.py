"""libsvm files: a label and `index:value` pairs on each line. scikit-learn does the parsing."""

import functools
import io
import re
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, vstack

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.io.files.finding import File
from dtrees.io.files.formats.lines import PIECE_BYTES, Lines, split_all
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.reader import Needs, Reader, in_groups
from dtrees.kernels import Array
from dtrees.runtime.runner import Runner
from dtrees.table.named_sparse import NamedSparse
from dtrees.table.parts import MOST_DENSE_COLUMNS, SPARSE_FLOATS
from dtrees.tree.nodes import MAX_COLUMNS

PARTITION_CELLS = 2**23  # of a table that is narrow enough to be made dense
_LABEL = "label"


class _Extent(NamedTuple):
    n_rows: int
    has_zero: bool  # among the indices
    last: int
    has_whole_labels: bool


class LibsvmReader(Reader):
    """Index 3 is the column `x3`, wherever the file starts to count. An absent pair is 0."""

    def __init__(self, files: Sequence[File], options: ReadOptions, runner: Runner) -> None:
        self._files, self._pieces = files, split_all(files, runner)
        self._extents = runner.gather([(_measure, piece) for piece in self._pieces])
        sizes = [piece.size for piece in self._pieces]
        self._groups = in_groups(self._pieces, sizes, PIECE_BYTES // 16)
        self._first = 0 if any(extent.has_zero for extent in self._extents) else 1
        self._last = max(extent.last for extent in self._extents)
        if not any(extent.n_rows for extent in self._extents):
            raise InputError(f"{files[0]} has no rows. Save it again.")
        self.features = [*(f"x{index}" for index in range(self._first, self._last + 1)), _LABEL]
        self.names = self.features

    def expect(self, wanted: Sequence[str]) -> None:
        """A column that is 0 in all rows leaves no trace in the file, yet it is there."""
        indexed = (name for name in wanted if re.fullmatch(r"x(0|[1-9]\d{0,8})", name))
        self.names = list(dict.fromkeys([*self.names, *indexed]))

    def read(self, needs: Needs, runner: Runner) -> dd.DataFrame | NamedSparse:
        names = needs.among(self.names)
        if needs.others_may_differ:
            self._check_counting([int(name[1:]) for name in needs.kinds if name != _LABEL])
        are_whole = all(extent.has_whole_labels for extent in self._extents)
        types: dict[str, type] = {_LABEL: np.int64} if are_whole and _LABEL in names else {}
        is_wide = len({*names} - {_LABEL}) > MOST_DENSE_COLUMNS
        if is_wide and not needs.must_be_a_frame:
            return NamedSparse.of(self._matrix(names), names, types)
        return dd.from_map(
            functools.partial(_read_frame, names, types, is_wide),
            self._groups if is_wide else self._dense_groups(len(names), runner),
            meta=_read_frame(names, types, is_wide, []),
            enforce_metadata=False,
            label="read-libsvm",
        )

    def _matrix(self, names: list[str]) -> da.Array:
        name, read = f"read-libsvm-{uuid.uuid4().hex}", functools.partial(_read_matrix, names)
        tasks = {(name, index, 0): (read, group) for index, group in enumerate(self._groups)}
        n_rows = {piece: one.n_rows for piece, one in zip(self._pieces, self._extents, strict=True)}
        lengths = tuple(sum(map(n_rows.__getitem__, group)) for group in self._groups)
        return da.Array(tasks, name, (lengths, (len(names),)), float)

    def _dense_groups(self, n_columns: int, runner: Runner) -> list[list[Lines]]:
        most_rows = max(1, PARTITION_CELLS // n_columns)
        lengths = [extent.n_rows for extent in self._extents]
        if max(lengths) > most_rows:  # a few bytes may stand for many cells
            return [[piece] for piece in split_all(self._files, runner, most_rows)]
        return in_groups(self._pieces, lengths, most_rows // 16)

    def _check_counting(self, indices: list[int]) -> None:
        """Refuses a file whose first and last indices are both off from the model's in one way."""
        first = 0 if 0 in indices else 1
        if (self._first - first) * (self._last - max(indices, default=self._last)) > 0:
            raise InputError(
                f"{self._files[0]} seems to count its columns from {self._first}, but the model "
                f"counts them from {first}. Save it with the indices of the fit."
            )


def _parse(piece: Lines) -> tuple[csr_array, Array]:
    load = import_extra("sklearn.datasets", "libsvm").load_svmlight_file
    lines = list(piece.numbered())

    def parse(some: list[tuple[int, bytes]]) -> tuple[csr_array, Array]:
        return load(io.BytesIO(b"".join(line for _, line in some)), zero_based=True)

    try:
        return parse(lines)
    except (ValueError, OverflowError) as error:
        cause = str(error)[:200].rstrip(".")
    while len(lines) > 1:  # the library does not say where
        half = lines[: len(lines) // 2]
        try:
            parse(half)
            lines = lines[len(half) :]
        except (ValueError, OverflowError):
            lines = half
    raise InputError(
        f"Cannot read {piece.file} as libsvm: line {lines[0][0]:,} is damaged or cut short "
        f"({cause}). A line needs one number for a label, then index:value pairs in rising order."
    )


def _measure(piece: Lines) -> _Extent:
    matrix, labels = _parse(piece)
    last = int(matrix.indices.max(initial=0))
    if last > MAX_COLUMNS:
        raise InputError(
            f"{piece.file} has the index {last:,}, and the limit is {MAX_COLUMNS:,} columns. "
            "Select fewer, and number them again."
        )
    are_whole = bool(np.all((labels == np.floor(labels)) & (np.abs(labels) <= 2**53)))
    return _Extent(len(labels), bool((matrix.indices == 0).any()), last, are_whole)


def _read_matrix(names: list[str], pieces: list[Lines]) -> csr_array:
    # The label goes before index 0.
    places = [0 if name == _LABEL else 1 + int(name[1:]) for name in names]
    blocks = [csr_array((0, len(names)))]
    for matrix, labels in map(_parse, pieces):
        matrix.resize(len(labels), max(places) + 1)
        blocks.append(hstack([csr_array(labels[:, None]), matrix], "csr")[:, places])
    return csr_array(vstack(blocks, "csr"))


def _read_frame(
    names: list[str], types: dict[str, type], is_sparse: bool, pieces: list[Lines]
) -> pd.DataFrame:
    """The label is never sparse."""
    matrix = _read_matrix(names, pieces)
    if is_sparse:
        frame = pd.DataFrame.sparse.from_spmatrix(matrix, columns=names)
        if frame.dtypes.iloc[0] != SPARSE_FLOATS:  # some versions of pandas fill with NaN
            frame = pd.DataFrame({name: _filled_with_zeros(frame[name]) for name in names})
    else:
        frame = pd.DataFrame(matrix.toarray(), columns=names)
    if _LABEL in names:
        frame[_LABEL] = np.asarray(frame[_LABEL], types.get(_LABEL, float))
    return frame


def _filled_with_zeros(column: pd.Series) -> pd.Series:
    stored = column.array
    return pd.Series(pd.arrays.SparseArray(stored.sp_values, stored.sp_index, dtype=SPARSE_FLOATS))

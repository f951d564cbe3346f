"""A last row of totals, which would pass for data if it has no label."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.pieces import Bundle, Cells
from dtrees.io.files.readings import AMOUNTS, FLOATS, Texts, decimal_marks
from dtrees.kernels import Array

_FEWEST_TERMS = 8  # that are not zero; with fewer, a row may be their sum by chance
_FEWEST_IF_ALL = 3  # terms and columns, where every number of the last row is a sum
Sums = list[tuple[File, Array]]  # by piece, [statistic, column]: the sum, its terms, the last row


def column_sums(bundle: Bundle, cells: Cells) -> Sums:
    has_rows = np.diff(cells.ends, prepend=0) > 0
    if not (cells.columns and has_rows.any()):
        return []
    ends = cells.ends[has_rows]
    starts = np.concatenate([[0], ends[:-1]])
    statistics = np.full((len(ends), 3, len(cells.columns)), np.nan)
    for place, texts in enumerate(cells.columns.values()):
        if (numbers := _as_numbers(texts, bundle.options)) is not None:
            values = numbers.fill_null(0).to_numpy()
            with np.errstate(all="ignore"):
                statistics[:, 0, place] = np.add.reduceat(values, starts)
            statistics[:, 1, place] = np.add.reduceat(values != 0, starts, dtype=np.int64)
            statistics[:, 2, place] = values[ends - 1]
    files = (piece.file for piece in itertools.compress(bundle.pieces, has_rows))
    return list(zip(files, statistics, strict=True))


def _as_numbers(texts: Texts, options: ReadOptions) -> pa.Array | None:
    """The texts as numbers, as far as possible, or None if the first ones are no numbers."""
    first, best = texts[:100], None
    if pc.any(pc.match_substring_regex(first, r"^[A-Za-z]{4,7}\b")).as_py():
        return None  # a word, which spares most text the readers
    for reading in (FLOATS, *(AMOUNTS[mark] for mark in decimal_marks(options))):
        if reading.read(first, options).null_count == first.null_count:
            numbers = reading.read(texts, options)
            if numbers.null_count == texts.null_count:
                return numbers
            if best is None or numbers.null_count < best.null_count:
                best = numbers
    return best


def refuse_footers(by_piece: Sums, names: list[str]) -> None:
    """Refuses a last row with two totals, or with one total and no other number."""
    for file, pieces in itertools.groupby(by_piece, lambda pair: pair[0]):
        sums, n_terms, lasts = np.stack([statistics for _, statistics in pieces], axis=1)
        with np.errstate(all="ignore"):
            is_total = np.abs(sums.sum(0) - 2 * lasts[-1]) < 1e-5 * np.abs(lasts[-1])
        found = np.flatnonzero(is_total & (n_terms.sum(0) > _FEWEST_TERMS))
        n_numbers = int(np.count_nonzero(np.nan_to_num(lasts[-1])))
        short = np.flatnonzero(is_total & (n_terms.sum(0) > _FEWEST_IF_ALL))
        if len(short) == n_numbers >= _FEWEST_IF_ALL:
            found = short
        if len(found) and len(found) >= min(2, n_numbers):
            raise InputError(
                f"The last row of {file} seems to be a footer: in column {names[found[0]]!r}, "
                "it is the sum of the rows above. Remove it, or if it is data, move it up."
            )

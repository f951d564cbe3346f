"""A last row of totals, which would pass for data if it has no label."""

import itertools
from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from dtrees.cli.files.finding import File
from dtrees.cli.files.pieces import Piece
from dtrees.cli.files.readings import Texts, read_floats
from dtrees.errors import InputError
from dtrees.kernels import Array

_FEWEST_TERMS = 8  # that are not zero; with fewer, a row may be their sum by chance
Sums = list[tuple[File, Array]]  # by piece, [statistic, column]: the sum, its terms, the last row


def column_sums(piece: Piece, columns: Collection[Texts]) -> Sums:
    if not any(map(len, columns)):
        return []
    statistics = np.full((3, len(columns)), np.nan)
    for place, texts in enumerate(columns):
        if read_floats(texts[:100], piece.spelling).null_count == texts[:100].null_count:
            numbers = read_floats(texts, piece.spelling)
            found = pc.sum(numbers), pc.sum(pc.not_equal(numbers, 0)), numbers[-1]
            statistics[:, place] = [one.as_py() or 0 for one in found]
    return [(piece.file, statistics)]


def refuse_footers(by_piece: Sums, names: list[str]) -> None:
    """It takes two columns of totals, or a last row with no other number."""
    for file, pieces in itertools.groupby(by_piece, lambda pair: pair[0]):
        sums, n_terms, lasts = np.stack([statistics for _, statistics in pieces], axis=1)
        with np.errstate(all="ignore"):
            is_total = np.abs(sums.sum(0) - 2 * lasts[-1]) < 1e-5 * np.abs(lasts[-1])
        found = np.flatnonzero(is_total & (n_terms.sum(0) > _FEWEST_TERMS))
        if len(found) and len(found) >= min(2, int(np.count_nonzero(np.nan_to_num(lasts[-1])))):
            raise InputError(
                f"The last row of {file} seems to be a footer: in column {names[found[0]]!r}, "
                "it is the sum of the rows above. Remove it, or if it is data, move it up."
            )

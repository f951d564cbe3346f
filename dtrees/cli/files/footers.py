"""A last row of totals, which would pass for data if it has no label."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from dtrees.cli.files.finding import File
from dtrees.cli.files.spelling import Spelling
from dtrees.cli.files.values import Texts, read_floats
from dtrees.errors import InputError
from dtrees.kernels import Array

_FEWEST_TERMS = 8  # that are not zero; with fewer, a row may be their sum by chance


@dataclass(frozen=True)
class Footers:
    by_file: dict[File, Array]  # [statistic, column]: the sum, its terms, and the last row

    @staticmethod
    def of(file: File, columns: list[Texts], spelling: Spelling) -> "Footers":
        if not columns or not len(columns[0]):
            return Footers({})
        statistics = np.full((3, len(columns)), np.nan)
        for place, texts in enumerate(columns):
            if read_floats(texts[:100], spelling).null_count == texts[:100].null_count:
                numbers = read_floats(texts, spelling)
                found = pc.sum(numbers), pc.sum(pc.not_equal(numbers, 0)), numbers[-1]
                statistics[:, place] = np.array([one.as_py() or 0 for one in found], float)
        return Footers({file: statistics})

    def __add__(self, other: "Footers") -> "Footers":
        both = self.by_file | other.by_file
        for file in self.by_file.keys() & other.by_file.keys():
            with np.errstate(all="ignore"):
                both[file] = both[file] + np.vstack([self.by_file[file][:2], 0 * both[file][2]])
        return Footers(both)

    def refuse_any(self, names: list[str]) -> None:
        """It takes two columns of totals, or a last row with no other number."""
        for file, (sums, n_terms, last) in self.by_file.items():
            with np.errstate(all="ignore"):
                is_total = np.abs(sums - 2 * last) < 1e-5 * np.abs(last)
            found = np.flatnonzero(is_total & (n_terms > _FEWEST_TERMS))
            if len(found) and len(found) >= min(2, int(np.count_nonzero(np.nan_to_num(last)))):
                raise InputError(
                    f"The last row of {file} seems to be a footer: in column {names[found[0]]!r}, "
                    "it is the sum of the rows above. Remove it, or if it is data, move it up."
                )

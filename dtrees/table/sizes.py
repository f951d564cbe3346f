"""Each column's order of magnitude, used to notice percentages given in place of fractions."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array

_N_EDGES = 31  # the median is taken over this many evenly spaced edges of a column


class Sizes(NamedTuple):
    columns: Array  # sorted
    exponents: Array  # log10 of the median, to one decimal to reveal no value; NaN if unknown

    @classmethod
    def of(cls, columns: Array, edges: Array, starts: Array) -> "Sizes":
        """Estimate them from bin edges, which lie at quantiles."""
        counts = np.diff(starts)[columns]
        steps = counts[counts > 0, None] * np.arange(1, 2 * _N_EDGES, 2) // (2 * _N_EDGES)
        spread = np.sort(exponents_of(edges[starts[columns[counts > 0], None] + steps]))
        middles = np.isfinite(spread).sum(axis=1) // 2  # NaN sorts last
        exponents = np.full(len(columns), np.nan, np.float32)
        exponents[counts > 0] = spread[np.arange(len(spread)), middles].round(1) + 0.0
        return cls(columns, exponents)

    def only(self, columns: Array) -> "Sizes":
        is_kept = np.isin(self.columns, columns)
        return Sizes(self.columns[is_kept], self.exponents[is_kept])


def exponents_of(numbers: Array) -> Array:
    """The log10 of each magnitude, or NaN for a number that is zero or not finite."""
    return np.log10(np.where(np.isfinite(numbers) & (numbers != 0), np.abs(numbers), np.nan))

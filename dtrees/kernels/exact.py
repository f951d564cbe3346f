"""Sums of floats without rounding, so that neither order nor grouping can matter.

A sum is one long fixed-point number that spans the range of float64, in limbs of 32 bits. Each limb
is an int64, which leaves room for 2**31 additions before a carry.
"""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dtrees.kernels.compiling import Array, helper, kernel
from dtrees.kernels.intrinsics import at
from dtrees.kernels.vectors import reinterpret

_N_LIMBS = 68
_LIMB_MASK = 2**32 - 1
_SMALLEST_EXPONENT = 1074
_COARSE_BITS = 27  # which leaves room for 2**35 terms


@dataclass(frozen=True)
class ExactSums:
    """A vector of exact sums."""

    limbs: Array

    @classmethod
    def zeros(cls, n_sums: int) -> "ExactSums":
        return cls(np.zeros((n_sums, _N_LIMBS), np.int64))

    @classmethod
    def of(cls, *arrays: Array) -> "ExactSums":
        """One sum for each array."""
        sums = cls.zeros(len(arrays))
        for index, values in enumerate(arrays):
            _add_all(sums.limbs, np.full(len(values), index, np.uint16), np.array(values, float))
        return sums

    @classmethod
    def by_label(cls, labels: Array, values: Array, n_labels: int) -> "ExactSums":
        """One sum for each label."""
        sums = cls.zeros(n_labels)
        _add_all(sums.limbs, np.array(labels, np.uint16), np.array(values, float))
        return sums

    def __add__(self, other: "ExactSums") -> "ExactSums":
        limbs = self.limbs + other.limbs
        carries = limbs[:, :-1] >> 32
        limbs[:, :-1] &= _LIMB_MASK
        limbs[:, 1:] += carries
        return ExactSums(limbs)

    def fractions(self) -> list[Fraction]:
        whole = (sum(limb << 32 * i for i, limb in enumerate(row)) for row in self.limbs.tolist())
        return [Fraction(number, 2**_SMALLEST_EXPONENT) for number in whole]

    def floats(self) -> Array:
        return np.array([float(total) for total in self.fractions()])


def blank_coarse_sums(n_sums: int) -> Array:
    """Zeroed sums for `add_coarsely`, each with a counter for every exponent of a float64."""
    return np.zeros((n_sums, 2048), np.int64)


def coarse_total(counters: Array) -> float:
    """The value of one coarse sum. It is infinite if a term was not finite."""
    return coarse_totals(counters[None])[0]


def coarse_totals(sums: Array) -> list[float]:
    terms, ends = np.empty(sums.size), np.empty(len(sums), np.int64)
    _list_terms(np.require(sums, requirements="W"), terms, ends)
    bounds = itertools.pairwise([0, *ends.tolist()])
    pieces = (terms[start:stop].tolist() for start, stop in bounds)
    return [math.fsum(one) if max(one, default=0) < 1e300 else math.inf for one in pieces]


@kernel
def _list_terms(sums: Array, terms: Array, ends: Array) -> None:
    n_terms = 0
    for index in range(len(sums)):
        for exponent in range(sums.shape[1]):
            counter = sums[index, exponent]
            if counter:
                terms[n_terms] = math.ldexp(float(counter), exponent - 1023 - _COARSE_BITS)
                n_terms += 1
        ends[index] = n_terms


@helper
def add_coarsely(sums: Array, index: int, value: float) -> None:
    """Add the leading bits of |value|. Faster than an exact sum, and as independent of order."""
    bits = reinterpret(value)
    exponent = (bits >> 52) & 0x7FF
    leading = (bits >> (52 - _COARSE_BITS)) & (2**_COARSE_BITS - 1) | 2**_COARSE_BITS
    sums[at(index), at(exponent)] += leading * (exponent > 0)


@helper
def add_exactly(limbs: Array, index: int, value: float) -> None:
    """Add a finite value to the sum in `limbs[index]`."""
    bits = reinterpret(value)
    exponent = (bits >> 52) & 0x7FF
    mantissa = (bits & (2**52 - 1)) | (min(exponent, 1) << 52)
    position = max(exponent, 1) - 1
    limb, shift = position >> 5, position & 31
    sign = 1 | (bits >> 63)
    upper = mantissa >> (32 - shift)
    limbs[at(index), at(limb)] += sign * (((mantissa & _LIMB_MASK) << shift) & _LIMB_MASK)
    limbs[at(index), at(limb + 1)] += sign * (upper & _LIMB_MASK)
    limbs[at(index), at(limb + 2)] += sign * (upper >> 32)


@kernel
def _add_all(limbs: Array, indices: Array, values: Array) -> None:
    for position in range(len(values)):
        add_exactly(limbs, indices[position], values[position])

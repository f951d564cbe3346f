"""A term that may take another factor, with the sums of all its candidate children."""

import math
from typing import NamedTuple

import numpy as np

from dtrees.families.mars import hinges
from dtrees.families.mars.basis import LEAST_NEW_SHARE, Basis
from dtrees.families.mars.bin_sums import SUPPORT, BinSums, Pair
from dtrees.families.mars.terms import FALLING, IS_MISSING, LEVEL, LINEAR, RISING, Factor
from dtrees.kernels import Array
from dtrees.kernels.fixed_point import UNIT
from dtrees.tree.nodes import MISSING

TIE = 1 - 1e-9  # gains this near differ by rounding alone, so the first and simplest wins


class Offer(NamedTuple):
    gain: float  # the fall in the mean squared error
    column: int
    code: int
    with_missing_factor: bool


class Parent:
    """A parent term. Its arrays end in [side, column, code], as in `hinges`.

    A child's *rest* is the part of it that the basis does not span. Each new direction is
    subtracted from every rest, so no sum over the rows is computed twice.
    """

    def __init__(self, index: int, sums: BinSums) -> None:
        self.index, self._sums, self._bins = index, sums, sums.bins
        self._first_term = len(sums.responses.means)  # among the channels
        self._channel = self._first_term + index
        self._along: list[Array] = []  # the children along each direction

    def requests(self, basis: Basis) -> list[Pair]:
        """The pairs of channels whose sums `learn` needs next."""
        terms = [self._pair(self._first_term + one) for one in range(len(self._along), len(basis))]
        return terms if self._along else terms + list(map(self._pair, self._others()))

    def learn(self, by_pair: dict[Pair, Array], basis: Basis) -> None:
        """Subtract the new directions of the basis from each child's rest."""
        if not self._along:
            self._start(by_pair, basis)
        for term in range(len(self._along), len(basis)):
            products = hinges.products(by_pair[self._pair(self._first_term + term)], self._bins)
            self._along.append(along := basis.along_next(self._along, products))
            self._rest_squares -= along * along
            self._rest_by_other_side -= along[0] * along[1]
            self._rest_by_missing -= along * along[0, :, :1]
            self._rest_by_responses -= np.multiply.outer(basis.fitted[term], along)

    def best_offer(self, with_missing_factor: bool) -> Offer:
        """The knot of highest gain.

        A knot adds up to three terms, each scored on what the earlier ones leave unexplained. The
        first marks the column's missing values, which would otherwise act as the knot's value.
        """
        squares, rests, by_missing = self._squares, self._rest_squares, self._rest_by_missing
        inverse = _inverse(rests[0, :, :1], squares[0, :, :1]) * (
            self._bins.is_numeric & with_missing_factor
        )
        of_missing = self._rest_by_responses[:, 0, :, :1]
        gains = of_missing * of_missing * inverse
        shares = by_missing * inverse
        rests = rests - shares * by_missing
        fits = self._rest_by_responses - shares * of_missing[:, None]
        shared = self._rest_by_other_side - shares[0] * by_missing[1]

        inverse = _inverse(rests[0], squares[0])
        gains += fits[:, 0] * fits[:, 0] * inverse
        share = shared * inverse
        falling = fits[:, 1] - share * fits[:, 0]
        gains += falling * falling * _inverse(rests[1] - share * shared, squares[1])

        gains = np.where(self._is_allowed, gains.cumsum(axis=0)[-1], 0.0)
        column, code = np.unravel_index(np.argmax(gains >= TIE * gains.max()), gains.shape)
        return Offer(float(gains[column, code]), int(column), int(code), with_missing_factor)

    def add_children(self, offer: Offer, basis: Basis) -> None:
        for factor, side, code in self._factors(offer):
            cell = side, offer.column, code
            if square := self._squares[cell]:
                scale = 1 / math.sqrt(square)
                along = np.array([one[cell] for one in self._along]) * scale
                term, products = (*basis.terms[self.index], factor), self._by_responses[:, *cell]
                basis.add(term, basis.scales[self.index] * scale, along, products * scale)

    def _factors(self, offer: Offer) -> list[tuple[Factor, int, int]]:
        """The offer's factors, each with its side and code."""
        _, column, code, with_missing_factor = offer
        missing = Factor(column, IS_MISSING, 0.0), 0, MISSING
        knot = float(self._bins.lows[column, code])
        if not self._bins.is_numeric[column, code]:
            return [missing if code == MISSING else (Factor(column, LEVEL, float(code)), 0, code)]
        kinds = [LINEAR] if code == 1 else [RISING, FALLING]
        sides = [(Factor(column, kind, knot), side, code) for side, kind in enumerate(kinds)]
        return [missing, *sides] if with_missing_factor else sides

    def _start(self, by_pair: dict[Pair, Array], basis: Basis) -> None:
        (table, bins, responses), term = self._sums, basis.terms[self.index]
        support, *by_response = (by_pair[self._pair(other)] for other in self._others())
        counts, own = support[0] * responses.weight, by_pair[self._pair(self._channel)]
        self._is_allowed = hinges.allowed_knots(counts, bins, is_interaction=bool(term))
        self._is_allowed[[factor.column for factor in term]] = False
        self._squares = hinges.squares(own, counts, bins, table.totals.n_rows / UNIT)
        self._by_responses = np.stack([hinges.products(one, bins) for one in by_response])
        self._rest_squares = self._squares.copy()
        self._rest_by_responses = self._by_responses.copy()
        # A knot's two sides and the missing values share no row, so their products start at 0.
        self._rest_by_other_side = np.zeros(counts.shape)
        self._rest_by_missing = np.zeros(self._squares.shape)

    def _others(self) -> list[int]:
        return [SUPPORT, *range(self._first_term)]

    def _pair(self, other: int) -> Pair:
        return max(self._channel, other), min(self._channel, other)


def _inverse(rests: Array, squares: Array) -> Array:
    """One over each rest, or 0 for a child that the basis already spans."""
    is_new = (rests > LEAST_NEW_SHARE * squares) & (squares > 1e-290)
    return np.divide(1, rests, np.zeros(rests.shape), where=is_new)

"""The terms chosen so far, each scaled to a mean square of one, and least squares on them."""

import math

import numpy as np

from dtrees.families.mars.rows import Responses
from dtrees.families.mars.terms import Term
from dtrees.kernels import Array
from dtrees.kernels.solving import dot

LEAST_NEW_SHARE = 1e-7  # of a term's square, which the earlier terms must leave unexplained


class Basis:
    """The terms with their Gram-Schmidt *directions*: the unit part that no earlier term spans."""

    def __init__(self, responses: Responses) -> None:
        self.terms: list[Term] = [()]
        self.scales = [1.0]
        self.rows = [np.ones(1)]  # each term along the directions so far: Cholesky's factor
        self.products = [responses.means]  # of each term with the responses
        self.fitted = [responses.means]  # the responses along each direction
        self.squares = responses.squares
        self.variance = self.error = responses.squares - dot(responses.means, responses.means)

    def __len__(self) -> int:
        return len(self.terms)

    def add(self, term: Term, scale: float, along: Array, products: Array) -> None:
        """Add a term, unless the basis already spans it.

        `along` has its projections on the first directions. It shares no row with later terms.
        """
        for row in self.rows[len(along) :]:
            along = np.append(along, -dot(along, row[:-1]) / row[-1])
        if (rest := 1 - dot(along, along)) <= LEAST_NEW_SHARE:
            return
        self.terms.append(term)
        self.scales.append(scale)
        self.rows.append(np.append(along, math.sqrt(rest)))
        self.products.append(products)
        self.fitted.append(self.along_next(self.fitted, products))
        self.error -= dot(self.fitted[-1], self.fitted[-1])

    def along_next(self, earlier: list[Array], products: Array) -> Array:
        """Project functions on the next direction.

        `earlier` has their projections so far, and `products` their products with the next term.
        """
        *shares, own = self.rows[len(earlier)]
        for share, along in zip(shares, earlier, strict=True):
            products = products - share * along
        return products / own

    def gram(self) -> Array:
        """The mean product of each pair of terms."""
        lower = np.array([np.pad(row, (0, len(self) - len(row))) for row in self.rows])
        gram = np.zeros_like(lower)
        for column in lower.T:
            gram += np.outer(column, column)
        return gram


def gcv(error: float, n_terms: int, weight: float, penalty: float) -> float:
    """Generalised cross-validation, from a mean squared error. Two terms count as one knot."""
    freedom = 1 - (n_terms + penalty * (n_terms - 1) / 2) / weight
    return error / (freedom * freedom) if freedom > 0 else math.inf

"""The backward pass: drop the least useful term again and again, and keep the set of least GCV."""

from typing import NamedTuple

import numpy as np

from dtrees.families.mars.basis import Basis, gcv
from dtrees.families.mars.terms import Term
from dtrees.kernels import Array
from dtrees.kernels.solving import dot, solve

_LEAST_ERROR = 1e-11  # of the variance: among exact fits, rounding must not choose


class Pruned(NamedTuple):
    terms: list[Term]
    scales: Array
    coefficients: Array  # [response, term], of the scaled terms
    gcv: float
    gains: list[tuple[Term, float]]  # what each term gains over the next smaller set


def prune(basis: Basis, weight: float, penalty: float) -> Pruned:
    """The subset of the basis with the lowest GCV, and its coefficients."""
    gram, products = basis.gram(), np.array(basis.products).T
    n_responses, kept = len(products), list(range(len(basis)))
    sets: list[Pruned] = []
    gains: list[tuple[Term, float]] = []
    while kept:
        sides = np.vstack([products[:, kept], np.eye(len(kept))])
        coefficients, inverse = np.split(solve(gram[np.ix_(kept, kept)], sides), [n_responses])
        error = basis.squares - dot(coefficients, products[:, kept])
        score = gcv(max(error, _LEAST_ERROR * basis.variance, 0.0), len(kept), weight, penalty)
        terms = [basis.terms[index] for index in kept]
        sets.append(Pruned(terms, np.array(basis.scales)[kept], coefficients, score, []))

        # Without a term, the error rises by its coefficient squared over its entry of the inverse.
        rises = (coefficients * coefficients).cumsum(axis=0)[-1] / inverse.diagonal()
        weakest = 1 + int(rises[1:].argmin()) if len(kept) > 1 else 0
        gains.append((basis.terms[kept.pop(weakest)], float(rises[weakest])))
    best = min(reversed(range(len(sets))), key=lambda index: sets[index].gcv)
    return sets[best]._replace(gains=gains[best:-1])


def importances(pruned: Pruned, n_columns: int) -> Array:
    """Each column's share of the gain. A term's gain is divided equally among its columns."""
    shares = np.zeros(n_columns)
    for term, gain in pruned.gains:
        shares[[factor.column for factor in term]] += gain / len(term)
    return shares / (shares.cumsum()[-1] or 1.0)

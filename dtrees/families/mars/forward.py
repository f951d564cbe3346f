"""The forward pass: add the best pair of hinges, until one of the rules of `earth` stops it."""

from dtrees.families.mars.basis import Basis, gcv
from dtrees.families.mars.bin_sums import BinSums
from dtrees.families.mars.parent import TIE, Parent
from dtrees.runtime.progress import Progress

_LEAST_GAIN = 0.001  # in R², and also the least that is worth explaining
_WORST_GCV = 11  # times the intercept's, which is a generalised R² of -10
MOST_PARENTS = 20
_LEAST_VARIANCE = 1e-14  # of responses of unit size


def add_terms(
    sums: BinSums, max_terms: int, max_degree: int, penalty: float, progress: Progress
) -> Basis:
    basis, n_free = Basis(sums.responses), max_terms - 1
    parents, n_seen = list[Parent](), 0
    with progress.stage("Adding terms", n_free, grows_trees=True) as advance:
        while n_free >= 2 and _may_improve(basis, sums.responses.weight, penalty):
            new = (one for one in range(n_seen, len(basis)) if len(basis.terms[one]) < max_degree)
            parents += [Parent(index, sums) for index in new]
            n_seen = len(basis)
            _update_parents(parents, basis, sums)

            offers = {
                parent: parent.best_offer(with_missing_factor=n_free > 2) for parent in parents
            }
            gain = max(offer.gain for offer in offers.values())
            if gain < _LEAST_GAIN * basis.variance:
                break
            best = next(parent for parent in parents if offers[parent].gain >= TIE * gain)
            best.add_children(offers[best], basis)
            n_added = max(1, len(basis) - n_seen)  # at least one, so that the loop ends
            n_free -= n_added
            advance(n_added)

            # Time and memory grow with the parents, so those of least gain are dropped.
            ranked = sorted(parents[1:], key=lambda parent: -offers[parent].gain)
            parents = [one for one in parents if one not in ranked[MOST_PARENTS - 1 :]]
        advance(n_free)
    return basis


def _may_improve(basis: Basis, weight: float, penalty: float) -> bool:
    if basis.variance < _LEAST_VARIANCE or basis.error <= _LEAST_GAIN * basis.variance:
        return False
    worst = _WORST_GCV * gcv(basis.variance, 1, weight, penalty)
    return gcv(basis.error, len(basis), weight, penalty) < worst


def _update_parents(parents: list[Parent], basis: Basis, sums: BinSums) -> None:
    """Update the parents with the newest terms, in one pass over the rows."""
    pairs = [pair for parent in parents for pair in parent.requests(basis)]
    by_pair = sums.of_pairs(pairs, basis.terms, basis.scales)
    for parent in parents:
        parent.learn(by_pair, basis)

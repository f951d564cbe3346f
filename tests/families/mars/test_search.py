"""The sums by bin and the search on them, against plain NumPy on whole columns."""

import itertools

import numpy as np
import pytest

import dtrees
from dtrees.estimators.fitter import Fitter
from dtrees.families.mars import hinges
from dtrees.families.mars.backward import prune
from dtrees.families.mars.basis import Basis
from dtrees.families.mars.bin_sums import SUPPORT, BinSums
from dtrees.families.mars.forward import _update_parents
from dtrees.families.mars.parent import Parent
from dtrees.families.mars.rows import Bins, Responses
from dtrees.families.mars.terms import (
    FALLING,
    IS_MISSING,
    LEVEL,
    LINEAR,
    RISING,
    Factor,
    Terms,
    fill_terms,
)
from dtrees.kernels.solving import solve
from dtrees.runtime.runner import Runner
from dtrees.training.reading import read_table
from tests.support import mixed_table


def plain_term(term, values):
    product = np.ones(len(values))
    for column, kind, knot in term:
        x = np.where(np.isfinite(values[:, column]), values[:, column], np.nan)
        by_kind = {
            LINEAR: x - knot,
            RISING: np.maximum(x - knot, 0),
            FALLING: np.maximum(knot - x, 0),
            LEVEL: x == knot,
            IS_MISSING: np.isnan(x),
        }
        product = product * np.nan_to_num(1.0 * by_kind[kind])
    return product


class Problem:
    def __init__(self, target):
        X, targets = mixed_table(300)
        X.loc[:3, "noise"] = [np.inf, -np.inf, np.inf, np.inf]
        weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(X))
        family = dtrees.MARSRegressor if target == "value" else dtrees.MARSClassifier
        request = Fitter(family(max_bins=12)).request(X, targets[target], weights, None)
        table = read_table(request, Runner(2))
        self.sums = BinSums(table, Bins.of(table), Responses.of(table))
        self.values, self.shares = table.blocks[0].values, weights / weights.sum()
        self.responses = 1.0 * self.sums.responses.at(table.blocks[0].targets).T

    def error(self, terms):
        roots = np.sqrt(self.shares)[:, None]
        matrix = np.column_stack([plain_term(term, self.values) for term in terms]) * roots
        fitted = matrix @ np.linalg.lstsq(matrix, self.responses * roots, rcond=1e-9)[0]
        return np.square(fitted - self.responses * roots).sum()

    def steps(self, parent, term):
        """All sets of terms that the parent may add at once."""
        bins = self.sums.bins
        for column, code in np.argwhere(parent._is_allowed):
            kinds, knot = [LEVEL if code else IS_MISSING], code
            if bins.is_numeric[column, code]:
                kinds = [IS_MISSING, RISING, FALLING] if code > 1 else [IS_MISSING, LINEAR]
                knot = bins.lows[column, code]
            yield [(*term, Factor(column, kind, knot)) for kind in kinds]


def test_terms_are_their_plain_twins():
    values = np.array(
        [[-2, 0.5, 1, 3, np.nan, np.inf, -np.inf], [1, 2, 1, np.nan, 2, 1, 1]]
    ).T.copy()
    terms = [(), *((Factor(0, kind, 1.0),) for kind in (LINEAR, RISING, FALLING, IS_MISSING))]
    terms += [(*term, Factor(1, LEVEL, 1.0)) for term in terms]
    found = np.empty((len(terms), len(values)))
    fill_terms(Terms.of(terms), np.full(len(terms), 2.0), values, found)
    np.testing.assert_array_equal(found, [2 * plain_term(term, values) for term in terms])
    assert Terms.of(terms).each() == terms


def test_solving_agrees_with_lapack():
    random = np.random.default_rng(0)
    root, sides = random.normal(size=(30, 9)), random.normal(size=(4, 9))
    expected = np.linalg.solve(root.T @ root, sides.T).T
    np.testing.assert_allclose(solve(np.tril(root.T @ root), sides), expected, rtol=1e-10)


@pytest.mark.parametrize("answer_bytes", [1, 2**24])
def test_sums_by_bin_give_those_of_every_hinge(monkeypatch, answer_bytes):
    monkeypatch.setattr("dtrees.families.mars.bin_sums._BYTES_PER_PASS", answer_bytes)
    problem = Problem("value")
    values, bins = problem.values, problem.sums.bins
    terms = [(Factor(1, RISING, float(knot)),) for knot in range(4)]
    channels = [problem.responses[:, 0], *(plain_term(term, values) / 8 for term in terms)]
    pairs = list(itertools.combinations_with_replacement(range(5), 2))
    answers = problem.sums.of_pairs([*pairs, (2, SUPPORT)], terms, [1 / 8] * 4)
    counts = answers[2, SUPPORT][0]
    assert counts[0].sum() == pytest.approx(problem.shares[channels[2] > 0].sum())
    squares = hinges.squares(answers[2, 2], counts, bins, 0.0)
    products = {pair: hinges.products(answers[pair], bins) for pair in pairs}
    for (column, code), side in itertools.product(np.argwhere(bins.is_numeric), (0, 1)):
        hinge = plain_term([(column, (RISING, FALLING)[side], bins.lows[column, code])], values)
        found = [squares, *products.values()]
        expected = [
            (channels[2] * hinge) ** 2,
            *(channels[a] * channels[b] * hinge for a, b in pairs),
        ]
        found = [one[side, column, code] for one in found]
        np.testing.assert_allclose(found, np.array(expected) @ problem.shares, atol=1e-12)


@pytest.mark.parametrize("target", ["value", "many"])
def test_both_passes_choose_as_a_brute_force_search_does(target):
    problem = Problem(target)
    basis, parents = Basis(problem.sums.responses), []
    for _ in range(4):
        parents += [Parent(index, problem.sums) for index in range(len(parents), len(basis))]
        _update_parents(parents, basis, problem.sums)
        offers = [parent.best_offer(with_missing_factor=True) for parent in parents]
        for parent, offer in zip(parents[:4], offers, strict=False):
            steps = problem.steps(parent, basis.terms[parent.index])
            least = min(problem.error(basis.terms + step) for step in steps)
            assert basis.error - offer.gain == pytest.approx(least, abs=1e-9)
        best = int(np.argmax([offer.gain for offer in offers]))
        expected = basis.error - offers[best].gain
        parents[best].add_children(offers[best], basis)
        assert [basis.error, problem.error(basis.terms)] == pytest.approx([expected] * 2, abs=1e-9)

    weight, kept, scores = problem.sums.responses.weight, basis.terms, {}
    while kept:
        freedom = 1 - (len(kept) + 12 * (len(kept) - 1) / 2) / weight
        scores[tuple(kept)] = problem.error(kept) / freedom**2
        smaller = [kept[:at] + kept[at + 1 :] for at in range(1, len(kept))]
        kept = min(smaller, key=problem.error, default=[])
    pruned = prune(basis, weight, 12)
    assert 1 < len(pruned.terms) < len(basis)
    assert tuple(pruned.terms) == min(scores, key=scores.get)
    assert pruned.gcv == pytest.approx(min(scores.values()))


@pytest.mark.parametrize(("is_interaction", "end_span"), [(False, 10), (True, 20)])
def test_the_spans_are_those_that_earth_prints(is_interaction, end_span):
    """For 300 rows and 10 columns, its trace says minspan 6 and endspan 10."""
    counts = np.r_[0, np.ones(300)][None]
    allowed = hinges.allowed_knots(counts, Bins(counts, counts, counts > 0, 10), is_interaction)
    assert np.flatnonzero(allowed[0, 1:]).tolist() == [0, *range(end_span, 301 - end_span, 6)]

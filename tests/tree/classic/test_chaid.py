"""CHAID against a plain twin on SciPy's tests, and against the `CHAID` package."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from CHAID import Tree
from scipy import special, stats

import dtrees
from dtrees.kernels import kernel
from dtrees.kernels.distributions import log_chi_square_tail, log_f_tail, normal_deviate
from tests.support import ignoring_advice

pytestmark = ignoring_advice
IS_MISSING = -1


def p_of(groups, x, y):
    samples = [y[np.isin(x, group)] for group in groups]
    if y.dtype.kind == "f":
        return stats.f_oneway(*samples).pvalue
    labels = np.unique(np.concatenate(samples))
    counts = [[(sample == label).sum() for label in labels] for sample in samples]
    return stats.chi2_contingency(counts, correction=False).pvalue


def twin(x, y, is_ordered, least):
    """The groups of levels, and their adjusted p."""
    groups = [[level] for level in np.unique(x)]
    n, has_missing = len(groups), IS_MISSING in x

    def pairs():
        for i, j in itertools.combinations(range(len(groups)), 2):
            if not is_ordered or j == i + 1 or groups[i] == [IS_MISSING]:
                yield p_of([groups[i], groups[j]], x, y), i, j

    def merge(_, i, j):
        kept, dropped = (j, i) if is_ordered and groups[i] == [IS_MISSING] else (i, j)
        groups[kept] = groups[kept] + groups[dropped]
        del groups[dropped]

    while len(groups) > 2 and (best := max(pairs()))[0] > 0.05:
        merge(*best)
    while len(groups) > 1 and min(sizes := [np.isin(x, group).sum() for group in groups]) < least:
        merge(*max(pair for pair in pairs() if np.argmin(sizes) in pair[1:]))
    r = len(groups)
    ways = math.comb(n - 1, r - 1) if is_ordered else special.stirling2(n, r, exact=True)
    if is_ordered and has_missing:
        ways = math.comb(n - 2, r - 2) + r * math.comb(n - 2, r - 1)
    return {frozenset(group) for group in groups}, ways * p_of(groups, x, y)


def problem(seed, n_classes, has_missing):
    random = np.random.default_rng(seed)
    x = random.choice(np.arange(-has_missing, 8), 900, p=random.dirichlet([3] * (8 + has_missing)))
    value = random.choice([0, 0.6, 1.2], 9)[x] + random.normal(size=900)
    return x, pd.qcut(value, n_classes, False) if n_classes else value


def groups_of(model, X, x):
    return {frozenset(group) for _, group in pd.Series(x).groupby(model.apply(X))}


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(("seed", "least"), [(0, 1), (1, 1), (2, 140)])
def test_merges_and_p_are_the_twins(seed, least, n_classes, is_ordered, has_missing):
    x, y = problem(seed, n_classes, has_missing)
    X = np.where(x == IS_MISSING, np.nan, x)[:, None]
    model = (dtrees.CHAIDClassifier if n_classes else dtrees.CHAIDRegressor)(max_depth=1)
    model.set_params(min_samples_leaf=least, categorical_features=None if is_ordered else [0])
    groups, p = twin(x, y, is_ordered, least)
    model.set_params(alpha_split=1).fit(X, y)
    assert groups_of(model, X, x) == groups
    assert dtrees.to_frame(model)["p_value"][0] == pytest.approx(min(p, 1), rel=1e-7, abs=0)
    assert model.set_params(alpha_split=min(p, 1) / 2).fit(X, y).get_n_leaves() == 1


@pytest.mark.parametrize("kind", ["nominal", "ordinal"])
@pytest.mark.parametrize("seed", range(3))
def test_merges_and_the_plain_p_are_the_packages(seed, kind):
    x, y = problem(seed, 3, False)
    theirs = Tree.from_numpy(
        x[:, None], y, variable_types=[kind], max_depth=1, min_child_node_size=1
    )
    split = theirs.get_node(0).split
    model = dtrees.CHAIDClassifier(max_depth=1, min_samples_leaf=1)
    model.set_params(categorical_features=[0] if kind == "nominal" else None).fit(x[:, None], y)
    assert groups_of(model, x[:, None], x) == set(map(frozenset, split.split_map))
    r = len(split.split_map)
    ways = special.stirling2(8, r, exact=True) if kind == "nominal" else math.comb(7, r - 1)
    assert dtrees.to_frame(model)["p_value"][0] == pytest.approx(ways * split.p, rel=1e-7, abs=0)


@kernel
def tails(statistic, first, second):
    return log_chi_square_tail(statistic * first, first), log_f_tail(
        statistic * first, second, first, second
    )


def test_the_tails_are_scipys():
    for case in itertools.product(
        [1e-6, 0.5, 1.0, 1.1, 3.0, 20.0], [1.0, 2.0, 7.5, 60.0], [1.0, 30.0, 1e6]
    ):
        statistic, first, _ = case
        expected = stats.chi2.logsf(statistic * first, first), stats.f.logsf(*case)
        assert tails(*case) == pytest.approx(expected, rel=1e-7, abs=1e-8), case
    assert tails(1e6, 1.0, 1.0)[0] == pytest.approx(math.log(2) + stats.norm.logsf(1e3))
    assert normal_deviate(0.25) == pytest.approx(stats.norm.isf(0.25), rel=1e-12)

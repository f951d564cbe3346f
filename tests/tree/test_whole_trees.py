"""A booster's shortcuts change no tree: whole trees in one call, and the sieve. Grids do."""

import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees.families.boosting import shards
from dtrees.tree.grow import whole
from dtrees.tree.nodes import cut_of
from tests.support import assert_same_model, booster_for, labelled_table

LIMITS = [
    {},
    {"max_depth": 1},
    {"max_depth": 9, "min_child_weight": 0.01, "subsample": 0.6, "max_features": 3},
    {"min_samples_leaf": 5, "max_cuts": 7, "interaction_cst": "pairwise"},
    {"max_cuts": 2, "max_bins": 1000, "early_stopping": True, "l1_regularization": 0.1},
]


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("name", ["many", "quantile"])
def test_whole_trees_are_those_grown_by_level(name, limits, monkeypatch):
    """Past a tile of rows, with bundles, and with a thread for each class."""
    table = labelled_table("many", 17_001)
    table = table.join(pd.get_dummies(table["count"], prefix="is"))
    calls, grow = [], whole.WholeGrower.grow
    monkeypatch.setattr(whole.WholeGrower, "grow", lambda *given: calls.append(1) or grow(*given))
    at_once = booster_for(name, 3, n_jobs=2, **limits).fit(table, "y")
    assert len(calls) == at_once._model.trees.n_trees
    monkeypatch.setattr(shards, "_USE_OF_A_THREAD", 9)
    assert_same_model(at_once, booster_for(name, 3, **limits).fit(table, "y"))
    assert len(calls) == at_once._model.trees.n_trees


@pytest.mark.parametrize("l2", [1e-9, 1, 1e9])
@pytest.mark.parametrize("spread", [0, 12])
def test_the_sieve_passes_the_best_cut(l2, spread):
    """A monotonic constraint, here on a constant, takes the scan that scores every cut."""
    random = np.random.default_rng(0)
    X = np.column_stack([np.zeros(3000), random.integers(200, size=(3000, 11))])
    X[:, 2], X[::9, 3] = X[:, 1], np.nan  # ties, and missing values
    y, weights = X[:, 1] // 50 + random.normal(size=3000), 10 ** random.uniform(-spread, 1, 3000)
    sifted, scanned = (
        booster_for("squared_error", 4, l2_regularization=l2, min_child_weight=0, monotonic_cst=cst)
        .fit(X, y, weights)
        ._model.trees
        for cst in (None, {0: 1})
    )
    np.testing.assert_array_equal(sifted.nodes, scanned.nodes)


def test_a_grid_has_the_best_of_evenly_spaced_cuts():
    x = np.arange(100.0).repeat(3)
    y, cuts = 1.0 * (x > 41), set()
    for seed in range(40):
        stump = dtrees.GradientBoostingRegressor(
            1, max_depth=1, max_cuts=10, l2_regularization=0, random_state=seed
        ).fit(x[:, None], y)
        cut = int(cut_of(stump._model.trees.nodes[0]))
        errors = {
            other: y[x < other].var() * other + y[x >= other].var() * (100 - other)
            for other in range(cut % 10 or 10, 100, 10)
        }
        assert errors[cut] == min(errors.values())
        assert len(set(stump.predict([[cut - 1], [cut]]))) == 2
        cuts.add(cut % 10)
    assert len(cuts) == 10

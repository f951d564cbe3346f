"""The faster ways for large tables must give the trees of the plain ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import dtrees
from dtrees.families.boosting import shard, shards
from dtrees.tree.grow import on_threads
from tests.support import (
    assert_same_model,
    booster_for,
    forest_for,
    ignoring_advice,
    labelled_table,
)

pytestmark = ignoring_advice


@pytest.mark.parametrize(
    ("target", "model"),
    [
        ("many", forest_for("many", 1)),
        ("value", forest_for("value", 2, min_samples_leaf=3, monotonic_cst={"noise": 1})),
        ("two", dtrees.DecisionTreeClassifier(max_bins=255, random_state=0, max_depth=7)),
    ],
)
def test_a_tree_is_the_same_on_several_threads(target, model, monkeypatch, early_shortcuts):
    table, stumps, split_once = labelled_table(target), [], on_threads.split_once
    monkeypatch.setattr(on_threads, "_FEWEST_ROWS_TO_SHARE", 9)
    monkeypatch.setattr(
        on_threads, "split_once", lambda *given: stumps.append(1) or split_once(*given)
    )
    alone = clone(model).set_params(n_jobs=1).fit(table, "y")
    assert not stumps
    assert_same_model(clone(model).set_params(n_jobs=4).fit(table, "y"), alone)
    assert len(stumps) > 3


def test_a_large_forest_is_the_same_when_threads_join_its_trees():
    table = labelled_table("value", 20_000)
    forests = [forest_for("value", 40, n_jobs=n_jobs).fit(table, "y") for n_jobs in (1, 3)]
    assert forests[0]._model.trees.nbytes > 2**23
    assert_same_model(*forests)


@pytest.mark.parametrize(
    "limits", [{}, {"min_samples_leaf": 9, "subsample": 0.7, "max_bins": 1000}]
)
def test_bundles_change_no_booster(limits, monkeypatch):
    table, random = labelled_table("value", 17_001), np.random.default_rng(0)
    kinds, counts = random.integers(20, size=len(table)), random.integers(9, size=(len(table), 5))
    table = table.assign(y=table["y"] + kinds % 3 + counts[:, 0] * (counts[:, 1] > 3))
    small = pd.get_dummies(kinds, prefix="is").join(
        pd.DataFrame(counts).mask(counts == 8).add_prefix("n")
    )
    table, found, bundle = table.join(small.set_axis(table.index)), [], shard.Bundles.of
    monkeypatch.setattr(shards, "_FEWEST_CELLS_FOR_A_THREAD", 1)
    monkeypatch.setattr(
        shard.Bundles, "of", lambda *given: found.append(bundle(*given)) or found[-1]
    )
    bundled = booster_for("huber", n_jobs=2, **limits).fit(table, "y")
    assert [one.codes.shape[1] < table.shape[1] / 2 for one in found] == [True, True]
    monkeypatch.setattr(shard.Bundles, "of", lambda codes, _: shard.Bundles.none(codes.dtype))
    assert_same_model(bundled, booster_for("huber", n_jobs=1, **limits).fit(table, "y"))

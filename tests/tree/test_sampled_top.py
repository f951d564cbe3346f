"""The splits of a forest's largest nodes, which come from a sample."""

import dask
import numpy as np
import pytest
from sklearn.base import clone

from dtrees.tree.nodes import column_of, left_child
from tests import twins
from tests.support import assert_same_model, cut_at, forest_for, ignoring_advice, labelled_table

pytestmark = ignoring_advice


def in_sample(forest, n_rows):
    key = twins.splitmix(int(forest._model.trees.bags[0, 0]), -1) >> 1
    rows = [16 * one + (twins.splitmix(key, one) >> 1) % 16 for one in range(n_rows // 16 + 1)]
    return np.isin(np.arange(n_rows), rows)


def is_sampled(X, y, weights=None, **parameters):
    """Whether the root's split is another than all rows give."""
    target = "value" if y.dtype.kind == "f" else "two"
    forest = forest_for(target, 6, max_depth=1, max_features=None, **parameters)
    found = forest.fit(X, y, weights)._model.trees.nodes
    return (found != forest.set_params(max_bins=256).fit(X, y, weights)._model.trees.nodes).any()


@pytest.mark.parametrize("target", ["many", "value"])
def test_large_nodes_take_their_samples_best_split_and_the_rest_their_own(target, early_shortcuts):
    X = labelled_table(target, 1500)
    y, criterion = X.pop("y").to_numpy(), "gini" if target == "many" else "squared_error"
    forest = forest_for(target, 1, max_features=None, max_depth=4).fit(X, y)
    bag = twins.bag_weights(forest, 0, np.ones(len(y)))
    codes, sampled = twins.ranked_codes(forest, 0, X)[bag > 0], in_sample(forest, len(y))[bag > 0]
    y, bag, gains, kinds = y[bag > 0], bag[bag > 0], np.zeros(X.shape[1]), set()
    for index, _, rows, right in twins.walk(forest, 0, codes):
        if right is not None and len(rows) > 20:
            is_large = sampled[rows].sum() > 10
            own, right = (rows[sampled[rows]], right[sampled[rows]]) if is_large else (rows, right)
            best = twins.best_gain(codes[own], y[own], bag[own], criterion, 1)
            assert twins.gain(y[own], bag[own], right, criterion) == pytest.approx(best)
            gains[column_of(forest._model.trees.nodes[index])] += best * (16 if is_large else 1)
            kinds.add(bool(is_large))
    assert kinds == {True, False}
    assert forest.feature_importances_ == pytest.approx(gains / gains.sum(), abs=0.01)
    assert forest._model.trees.leaf_weights.sum() == pytest.approx(bag.sum())


@pytest.mark.parametrize("strategy", ["replicated", "sharded"])
def test_a_node_whose_sample_is_pure_is_split_by_all_its_rows(strategy, early_shortcuts):
    X = (np.arange(2000) == 7)[:, None]
    with dask.config.set({"dtrees.subtree-rows": 30}):
        forest = forest_for("two", 8, bootstrap=False, strategy=strategy).fit(X, X[:, 0])
    assert (left_child(forest._model.trees.nodes) > 0).sum() == 8
    assert forest.predict_proba([[True]])[0, 1] == 1


def test_a_sample_must_hold_enough_of_the_rows_that_tell(monkeypatch):
    monkeypatch.setattr("dtrees.families.forest.shortcuts.COMPACT_ROWS", 20)
    monkeypatch.setattr("dtrees.families.forest.shortcuts.FEWEST_SAMPLED_ROWS", 10)
    random = np.random.default_rng(0)
    X, noise = random.integers(200, size=(40_000, 3)), random.random(40_000)
    assert is_sampled(X, noise < 0.3)
    assert is_sampled(X, noise)
    assert not is_sampled(X, noise < 0.01)
    assert not is_sampled(X, noise < 0.01, class_weight="balanced")
    assert not is_sampled(X, np.digitize(noise, [0.01, 0.5]))
    assert not is_sampled(X, (noise < 0.01) * noise)
    assert not is_sampled(X, noise < 0.3, np.where(noise > 0.99, 100, 1))
    assert not is_sampled(X, noise < 0.3, min_samples_leaf=50)


@pytest.mark.slow
def test_at_full_size_every_strategy_gives_the_same_model(on_cluster):
    table = labelled_table("two", 2_700_000)
    forest = forest_for("two", 2, min_samples_leaf=200, oob_score=False)
    lazy, models = cut_at(table, [1_000_003, 2_000_000]), []
    for strategy, subtree_rows in (("replicated", None), ("sharded", None), ("sharded", 200_000)):
        with dask.config.set({"dtrees.subtree-rows": subtree_rows}):
            models.append(clone(forest).set_params(strategy=strategy).fit(lazy, "y"))
    assert_same_model(models[0], models[1])
    assert_same_model(models[0], models[2])
    with dask.config.set(scheduler="threads"):
        assert_same_model(models[0], forest.fit(table, "y"))
        assert is_sampled(table[["count", "member"]].assign(x=table.index % 199), table["noise"])

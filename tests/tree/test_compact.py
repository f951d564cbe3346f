"""A forest's compact subtrees, beside a brute-force search of the bins that each node deserves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import dtrees
from dtrees.tree.nodes import column_of, cut_of, left_child
from tests import twins
from tests.support import assert_same_model, forest_for, ignoring_advice, mixed_table

pytestmark = ignoring_advice


def assert_each_node_is_the_best(X, y, weights, min_leaf=1, max_depth=99, seed=0):
    has_classes = y.dtype.kind != "f"
    criterion = "gini" if has_classes else "squared_error"
    forest = forest_for("many" if has_classes else "value", 1, max_features=None)
    forest.set_params(min_samples_leaf=min_leaf, max_depth=max_depth, random_state=seed)
    forest.fit(X, y, weights)

    bag = twins.bag_weights(forest, 0, weights)
    codes, outputs = twins.ranked_codes(forest, 0, X)[bag > 0], twins.tree_outputs(forest, 0, X)
    outputs, y, bag = outputs[bag > 0], y[bag > 0], bag[bag > 0]
    gains, n_codes = np.zeros(X.shape[1]), forest._model.schema.layout.n_codes
    for index, depth, rows, right in twins.walk(forest, 0, codes):
        in_pairs = len(rows) <= 16 and min_leaf == 1 and not (has_classes and len({*y[rows]}) > 2)
        bins = codes[rows] if in_pairs else twins.coarse_bins(codes[rows])
        best = twins.best_gain(bins, y[rows], bag[rows], criterion, min_leaf)
        if right is None:
            assert best is None or depth == max_depth or len({*y[rows]}) == 1
            truth = np.eye(outputs.shape[1])[y[rows]] if has_classes else y[rows, None]
            assert outputs[rows[0]] == pytest.approx(np.average(truth, 0, bag[rows]), abs=1e-6)
            continue
        node, gain = (
            forest._model.trees.nodes[index],
            twins.gain(y[rows], bag[rows], right, criterion),
        )
        assert min(right.sum(), (~right).sum()) >= min_leaf
        assert cut_of(node) < n_codes[column_of(node)] - 1
        assert best - gain == pytest.approx(
            0, abs=1e-3 * twins.impurity(y[rows], bag[rows], criterion)
        )
        gains[column_of(node)] += gain
    assert forest.feature_importances_ == pytest.approx(gains / gains.sum(), abs=1e-4)


@pytest.mark.parametrize("target", ["two", "many", "value"])
@settings(max_examples=6)
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([30, 130, 300]),
    min_leaf=st.sampled_from([1, 4]),
    is_weighted=st.booleans(),
)
def test_missing_values_categories_and_weights(target, seed, n_rows, min_leaf, is_weighted):
    X, targets = mixed_table(n_rows, seed)
    y = targets[target].to_numpy()
    y = y if target == "value" else np.unique(y, return_inverse=True)[1]
    weights = np.random.default_rng(seed).choice([0.0, 0.5, 1, 6] if is_weighted else [1.0], n_rows)
    assert_each_node_is_the_best(X, y, weights, min_leaf, seed=seed)


@pytest.mark.parametrize("n_classes", [0, 2, 32])
@pytest.mark.parametrize("min_leaf", [1, 30])
def test_nodes_of_each_number_of_bins(n_classes, min_leaf):
    X, targets = mixed_table(3600)
    y = targets["value"]
    y = (y.rank(pct=True) * n_classes - 1e-9).astype(int) if n_classes else y
    assert_each_node_is_the_best(X, y.to_numpy(), np.ones(len(y)), min_leaf, max_depth=4)


@pytest.mark.parametrize("n_columns", [1, 8, 9, 16, 17, 32, 33, 64, 65, 129, 256])
def test_rows_of_each_width(n_columns):
    random = np.random.default_rng(n_columns)
    X = random.integers(3, size=(60, n_columns)) * (np.arange(n_columns)[::-1] % 5 < 4)
    y = 3 * X[:, -1] + X[:, n_columns // 2] + random.random(60)
    assert_each_node_is_the_best(X.astype(float), y, np.ones(60), max_depth=3)


@pytest.mark.parametrize("n_columns", [12, 64, 100])
def test_candidates_are_drawn_evenly_from_the_columns_that_vary(n_columns):
    X = np.random.default_rng(0).random((40, n_columns))
    X[:, 1:-5] = 0
    forest = forest_for("value", 1200, max_features=1, max_depth=1).fit(X, X.sum(axis=1))
    roots = forest._model.trees.nodes[::3]
    counts = np.bincount(column_of(roots), minlength=n_columns)
    assert not counts[1:-5].any()
    assert np.abs(counts[counts > 0] - 200).max() < 45


@pytest.mark.parametrize(
    "spread",
    [lambda y: y * 1e99, lambda y: y * 1e-200, lambda y: np.exp(60 * y), lambda y: 1e9 + y],
)
def test_targets_of_any_size_are_told_apart(spread):
    X = np.random.default_rng(0).permutation(200)[:, None]
    y = spread(X[:, 0] / 200)
    forest = forest_for("value", 1, bootstrap=False).fit(X, y)
    np.testing.assert_array_equal(forest.predict(X), y)


def test_light_rows_beside_heavy_ones_get_their_best_split():
    random = np.random.default_rng(0)
    X = np.column_stack([np.arange(4000) < 3600, random.integers(9, size=(4000, 6))])
    y, weights = ~X[:, 0].astype(bool) & (X[:, 6] > 4), np.where(X[:, 0], 1e7, 1)
    y = np.where(X[:, 0], 2, y)
    forest = forest_for("many", 1, bootstrap=False, max_features=None).fit(X, y, weights)
    assert forest._model.trees.n_leaves == 3
    assert forest.score(X, y) == 1


@pytest.mark.parametrize("target", ["many", "value"])
def test_nodes_are_numbered_as_a_left_first_walk_splits_them(target, early_shortcuts):
    X, targets = mixed_table()
    nodes = forest_for(target, 1).fit(X, targets[target])._model.trees.nodes
    pending, children = [0], []
    while pending:
        if left := left_child(nodes[pending.pop()]):
            pending, children = [*pending, left + 1, left], [*children, left]
    assert children == [*range(1, len(nodes), 2)]


@pytest.mark.parametrize(
    "model",
    [
        dtrees.DecisionTreeRegressor(max_bins=255, random_state=0),
        forest_for("value", 2, max_bins=256),
        forest_for("value", 2, max_leaf_nodes=50),
        forest_for("value", 2, min_weight_fraction_leaf=0.01),
    ],
    ids=["one tree", "fine bins", "max_leaf_nodes", "min_weight_fraction_leaf"],
)
def test_these_stay_exact(model, request):
    X, targets = mixed_table(240)  # so that every code fits a byte
    expected = clone(model).fit(X, targets["value"])
    request.getfixturevalue("early_shortcuts")
    assert_same_model(model.fit(X, targets["value"]), expected)

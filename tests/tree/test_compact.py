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
        if best is None:
            best = twins.best_gain(codes[rows], y[rows], bag[rows], criterion, min_leaf)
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
        slack = 1e-3 * twins.impurity(y[rows], bag[rows], criterion)
        assert gain >= best - slack
        own, own_bins = codes[rows, column_of(node)], bins[:, column_of(node)]
        if own.all():  # then no cut within the bins on either side is better
            beside = own_bins[~right].max(), own_bins[right].min()
            for cut in {*own[np.isin(own_bins, beside)]}:
                if min((own > cut).sum(), (own <= cut).sum()) >= min_leaf:
                    assert gain >= twins.gain(y[rows], bag[rows], own > cut, criterion) - slack
            assert cut_of(node) == (own[~right].max() + own[right].min() - 1) // 2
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


@pytest.mark.parametrize("n_rows", [40, 500, 2000])
@pytest.mark.parametrize("target", ["two", "value"])
def test_a_sharp_threshold_is_found_between_coarse_bins(n_rows, target):
    X = np.random.default_rng(0).integers(200, size=(n_rows, 3))
    for threshold in (23, 101, 166):
        forest = forest_for(target, 1, bootstrap=False, max_features=None, max_depth=1)
        assert forest.fit(X, X[:, 1] >= threshold).score(X, X[:, 1] >= threshold) == 1


def test_a_far_value_hides_no_cut_from_a_limit_on_leaves():
    X = np.array([[0, 0]] * 21 + [[0, 1]] * 21 + [[0, 249]] + [[1, value] for value in range(250)])
    y = np.where(X[:, 0], 100.0, X[:, 1] > 0)
    forest = forest_for("value", 1, bootstrap=False, max_features=None, min_samples_leaf=2)
    assert forest.fit(X, y).predict([[0, 0], [0, 1]]).tolist() == [0, 1]


@pytest.mark.parametrize("n_classes", [0, 32])
def test_the_largest_subtree_does_not_depend_on_the_order_of_its_rows(n_classes):
    random = np.random.default_rng(0)
    X, weights = random.integers(255, size=(2**16, 9)), random.choice([0.5, 1, 64], 2**16)
    y = (X[:, 0] + X[:, 8]) // 16 if n_classes else X[:, 0] + X[:, 8] / 2
    forest = forest_for("many" if n_classes else "value", 1, bootstrap=False, max_features=None)
    forest.set_params(min_samples_leaf=3)
    trees = forest.fit(X, y, weights)._model.trees
    assert forest.score(X, y) > 0.9
    for one, other in zip(
        trees, forest.fit(X[::-1], y[::-1], weights[::-1])._model.trees, strict=True
    ):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("target", ["two", "many", "value"])
def test_min_impurity_decrease_means_what_it_does_in_an_exact_search(target):
    random = np.random.default_rng(0)
    X, weights = random.integers(12, size=(900, 4)), random.uniform(0.5, 2, 900)
    y = X[:, 0] * (X[:, 1] > 4) + 3 * random.normal(size=900)
    y = y if target == "value" else np.digitize(y, [3] if target == "two" else [0, 3, 6])
    least = 0.05 if target == "value" else 0.003
    forest = forest_for(target, 3, max_features=None, min_impurity_decrease=least)
    found = forest.fit(X, y, weights)._model.trees.leaf_weights
    exact = forest.set_params(max_bins=256).fit(X, y, weights)._model.trees.leaf_weights
    assert 20 < len(found) < 400
    np.testing.assert_array_equal(np.sort(found), np.sort(exact))  # a tie may swap two leaves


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

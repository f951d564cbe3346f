import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dtrees.tree.nodes import column_of
from tests import twins
from tests.support import forest_for, ignoring_advice, mixed_table

pytestmark = ignoring_advice
TASKS = [
    ("two", "gini"),
    ("many", "gini"),
    ("two", "entropy"),
    ("many", "entropy"),
    ("many", "misclassification"),
    ("value", "squared_error"),
]


@pytest.mark.slow
@pytest.mark.usefixtures("exact_forests")
@pytest.mark.parametrize(("target", "criterion"), TASKS)
@settings(max_examples=5)
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([30, 130, 400]),
    max_bins=st.sampled_from([12, 255, 300]),
    min_leaf=st.sampled_from([1, 4]),
    is_weighted=st.booleans(),
)
def test_every_node_agrees_with_brute_force(
    target, criterion, seed, n_rows, max_bins, min_leaf, is_weighted
):
    X, targets = mixed_table(n_rows, seed)
    y = targets[target].to_numpy()
    y = y if target == "value" else np.unique(y, return_inverse=True)[1]
    weights = np.random.default_rng(seed).choice([0.0, 0.5, 1, 6] if is_weighted else [1.0], n_rows)
    max_depth = 4 if n_rows > 200 else 99
    limits = {"max_bins": max_bins, "min_samples_leaf": min_leaf, "max_depth": max_depth}
    forest = forest_for(target, 1, criterion=criterion, max_features=None, **limits)
    forest.set_params(random_state=seed).fit(X, y, weights)

    bag = twins.bag_weights(forest, 0, weights)
    codes, outputs = twins.ranked_codes(forest, 0, X)[bag > 0], twins.tree_outputs(forest, 0, X)
    outputs, y, bag = outputs[bag > 0], y[bag > 0], bag[bag > 0]
    gains = np.zeros(X.shape[1])
    for index, depth, rows, right in twins.walk(forest, 0, codes):
        best = twins.best_gain(codes[rows], y[rows], bag[rows], criterion, min_leaf)
        if right is None:
            assert best is None or depth == max_depth or len(set(y[rows])) == 1
            truth = y[rows, None] if target == "value" else np.eye(outputs.shape[1])[y[rows]]
            assert outputs[rows[0]] == pytest.approx(np.average(truth, 0, bag[rows]), abs=1e-6)
        else:
            assert min(right.sum(), (~right).sum()) >= min_leaf
            assert twins.gain(y[rows], bag[rows], right, criterion) == pytest.approx(best, abs=1e-5)
            gains[column_of(forest._model.trees.nodes[index])] += best
    assert forest.feature_importances_ == pytest.approx(gains / gains.sum(), abs=1e-5)


@pytest.mark.parametrize("target", ["many", "value"])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4},
        {"min_samples_leaf": 25},
        {"min_samples_leaf": 0.08},
        {"min_samples_split": 90},
        {"min_weight_fraction_leaf": 0.06},
        {"max_leaf_nodes": 11},
        {"min_impurity_decrease": 0.01},
    ],
    ids=str,
)
def test_limits_mean_what_they_mean_in_scikit_learn(target, limits):
    random = np.random.default_rng(1)
    X, weights = random.normal(size=(500, 11)).astype(np.float32), random.uniform(0.5, 2, 500)
    y = X[:, 0] + X[:, 1] * X[:, 10] + random.normal(size=500)
    y = y if target == "value" else np.digitize(y, [-1, 0, 1])
    ours = forest_for(target, 1, bootstrap=False, max_features=None, max_bins=1000, **limits)
    theirs = (DecisionTreeRegressor if target == "value" else DecisionTreeClassifier)(**limits)
    method = "predict" if target == "value" else "predict_proba"
    results = [getattr(model.fit(X, y, weights), method)(X) for model in (ours, theirs)]
    np.testing.assert_allclose(*results, atol=1e-6)


def test_constant_columns_are_no_candidates():
    X = np.zeros((200, 300))
    X[:, 123] = np.arange(200) % 7
    forest = forest_for("two", max_features=1).fit(X, X[:, 123] > 2)
    assert forest.oob_score_ == 1
    assert len(forest._model.trees.nodes) == 3 * 30


def test_a_cut_lies_in_the_middle_of_the_gap():
    X = np.array([[0, 0], [0, 10]] + [[1, value] for value in range(11)] * 3, float)
    forest = forest_for("value", 1, bootstrap=False, max_features=None)
    forest.fit(X, [0, 1] + [100] * 33)
    assert forest.predict([[0, 4], [0, 6]]).tolist() == [0, 1]


@pytest.mark.parametrize("side", [0, 1])
def test_missing_values_learn_their_side(side):
    X = np.array([[0.0], [1.0], [np.nan]] * 30)
    forest = forest_for("two", max_depth=1).fit(X, [0, 1, side] * 30)
    assert forest.predict(X[:3]).tolist() == [0, 1, side]


@pytest.mark.parametrize("larger", [0, 1])
def test_unseen_missing_values_take_the_larger_side(larger):
    y = np.array([larger] * 80 + [1 - larger] * 20)
    assert forest_for("two").fit(y[:, None], y).predict([[np.nan]]) == larger


@pytest.mark.parametrize("target", ["two", "value"])
def test_one_split_parts_any_two_sets_of_levels(target):
    levels = np.arange(2000) % 40
    y = np.isin(levels, np.random.default_rng(0).permutation(40)[:17]).astype(int)
    forest = forest_for(target, max_depth=1, categorical_features=[0]).fit(levels[:, None], y)
    assert forest.oob_score_ == 1


def test_levels_are_ordered_for_many_classes():
    levels = np.arange(3000) % 30
    y = np.random.default_rng(0).choice(3, 30, p=[0.6, 0.3, 0.1])[levels]
    forest = forest_for("many", max_depth=2, categorical_features=[0]).fit(levels[:, None], y)
    assert forest.oob_score_ == 1

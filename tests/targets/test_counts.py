import dask
import numpy as np
import pytest
import sklearn.tree

import dtrees
from dtrees import InputError
from tests.support import assert_same_model, cut_at, ignoring_advice, labelled_table

pytestmark = ignoring_advice
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(700, 5)).astype(np.float32)
COUNTS = RANDOM.poisson(np.exp(X[:, 0] + X[:, 1] * X[:, 4] / 2 - 0.5)).astype(float)
# Sums of quarters are exact. With others, scikit-learn's rounding can take a side of zeros for a
# positive one, and it then gives up on the node.
WEIGHTS = RANDOM.integers(2, 9, 700) / 4
CRITERIA = ["poisson", "squared_error"]
TABLE = labelled_table("many")


def both_trees(**limits):
    limits |= {"criterion": "poisson", "random_state": 0}
    return dtrees.DecisionTreeRegressor(**limits), sklearn.tree.DecisionTreeRegressor(**limits)


@pytest.mark.parametrize("scale", [1, 2.0**-10, 2.0**30])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4, "min_samples_leaf": 6},  # smaller leaves tie between columns
        {"min_samples_leaf": 12},
        {"max_leaf_nodes": 11},
        {"min_impurity_decrease": 0.01},
        {"min_samples_leaf": 8, "ccp_alpha": 0.005},
    ],
    ids=str,
)
def test_a_tree_is_scikit_learns(limits, scale):
    limits = {name: one * scale if one < 1 else one for name, one in limits.items()}
    ours, theirs = (tree.fit(X, COUNTS * scale, WEIGHTS) for tree in both_trees(**limits))
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 5
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


def test_the_pruning_path_is_scikit_learns():
    trees = both_trees(min_samples_leaf=12)
    ours, theirs = (tree.cost_complexity_pruning_path(X, COUNTS, WEIGHTS) for tree in trees)
    for name in ("ccp_alphas", "impurities"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-7)


def test_no_leaf_of_a_full_tree_predicts_zero():
    assert both_trees()[0].fit(X, COUNTS).predict(X).min() > 0


@pytest.mark.slow
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "DecisionTree"])
def test_every_strategy_gives_one_model(cluster, family, tmp_path):
    def fit(table, **more):
        model = getattr(dtrees, f"{family}Regressor")(criterion="poisson", random_state=0, **more)
        return model.set_params(**{"n_estimators": 4} if family != "DecisionTree" else {}).fit(
            table, "y", "noise"
        )

    expected = fit(TABLE)
    with cluster.as_current(), dask.config.set({"dtrees.subtree-rows": 60}):
        for strategy in ("replicated", "sharded"):
            assert_same_model(fit(cut_at(TABLE, [250]), strategy=strategy), expected)
    expected.save(tmp_path / "model")
    assert_same_model(dtrees.load(tmp_path / "model"), expected)


def test_per_partition_grows_the_same_trees_from_one_partition():
    forests = [
        dtrees.RandomForestRegressor(4, criterion="poisson", strategy=strategy, random_state=0)
        for strategy in ("per_partition", "replicated")
    ]
    assert_same_model(*(forest.fit(cut_at(TABLE, []), "y") for forest in forests))


def test_tune_may_choose_between_criteria():
    forest = dtrees.RandomForestRegressor(20, random_state=0)
    search = dtrees.tune(forest, X, COUNTS, {"criterion": CRITERIA})
    for criterion, score in zip(
        search.results_["criterion"], search.results_["score"], strict=True
    ):
        assert forest.set_params(criterion=criterion).fit(X, COUNTS).oob_score_ == score


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.where(np.arange(700) == 7, -2, COUNTS), "negative at row 7"),
        (0 * COUNTS, "are zero"),
    ],
)
def test_targets_that_are_no_counts_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        both_trees()[0].fit(X, y)


def test_counts_that_vary_little_beside_their_size_split_as_by_squared_error():
    trees = [dtrees.DecisionTreeRegressor(criterion=one, max_depth=3) for one in CRITERIA]
    np.testing.assert_allclose(
        *(tree.fit(X, COUNTS + 1e9).predict(X) - 1e9 for tree in trees), atol=1e-5
    )

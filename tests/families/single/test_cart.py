import dask
import numpy as np
import pandas as pd
import pytest
from sklearn import tree as reference
from sklearn.model_selection import cross_val_score

import dtrees
from dtrees import DecisionTreeClassifier, DecisionTreeRegressor, InputError
from examples.adult_data import read_adult
from tests.support import assert_same_model, cut_at, ignoring_advice, labelled_table

pytestmark = ignoring_advice


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@pytest.mark.parametrize("limits", [{"min_samples_leaf": 5}, {"max_leaf_nodes": 20}])
def test_a_tree_and_its_pruning_path_are_scikit_learns(criterion, limits):
    random = np.random.default_rng(0)
    X, weights = (
        random.normal(size=(700, 4)).astype(np.float32),
        random.integers(512, 2048, 700) / 1024,
    )
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=700)
    name, method = "DecisionTreeRegressor", "predict"
    if criterion != "squared_error":
        name, method, y = "DecisionTreeClassifier", "predict_proba", np.digitize(y, [-1, 1])
    trees = [getattr(one, name)(criterion=criterion, **limits) for one in (dtrees, reference)]
    ours, theirs = (tree.cost_complexity_pruning_path(X, y, weights) for tree in trees)
    for key in ("ccp_alphas", "impurities"):
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-7 * theirs[key].max())
    for step in (0, 5, len(ours.ccp_alphas) - 3):
        for tree in trees:
            tree.set_params(ccp_alpha=ours.ccp_alphas[step : step + 2].mean()).fit(X, y, weights)
        np.testing.assert_allclose(*(getattr(tree, method)(X) for tree in trees), atol=1e-6)
        assert (
            len({(tree.get_depth(), tree.get_n_leaves(), tree.apply(X).ndim) for tree in trees})
            == 1
        )


def test_each_alpha_of_the_path_prunes_one_step_more():
    table, tree = labelled_table("value"), DecisionTreeRegressor(max_depth=4, random_state=0)
    path = tree.cost_complexity_pruning_path(table, "y")
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        errors = tree.set_params(ccp_alpha=alpha).fit(table, "y").predict(table) - table["y"]
        assert (errors**2).mean() == pytest.approx(impurity)


def test_the_textbook_tree_of_hitters(public_data):
    players = pd.read_csv(public_data / "hitters.csv").dropna()
    tree = DecisionTreeRegressor(max_leaf_nodes=3)
    assert dtrees.export_text(tree.fit(players[["Years", "Hits"]], np.log(players["Salary"]))) == (
        "Years <= 4.5: 5.107, from 90 rows\n"
        "Years > 4.5\n"
        "|   Hits <= 117.5: 5.998, from 90 rows\n"
        "|   Hits > 117.5: 6.74, from 83 rows\n"
    )


@pytest.mark.parametrize("values", [[0, 1e-7], 1.7e9 + np.arange(600)])
def test_close_values_are_told_apart(values):
    X, y = np.reshape(values, (-1, 1)), np.arange(len(values)) % 2
    np.testing.assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)


@pytest.mark.parametrize("family", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_each_node_finds_its_own_set_of_levels(family):
    """No one order of the levels serves both halves."""
    level, half = np.tile(np.arange(70), 6), np.repeat([0, 1], 210)
    y = np.where(half, 4 + (level % 3 == 0), level % 2)
    X = pd.DataFrame({"half": half, "level": level.astype(str)})
    tree = family(
        max_depth=2, criterion="entropy" if "Class" in family.__name__ else "squared_error"
    )
    np.testing.assert_array_equal(tree.fit(X, y).predict(X), y)
    unseen = pd.DataFrame({"half": [1, 1], "level": ["new", None]})
    assert tree.predict(unseen).tolist() == [4, 4]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "target"), [(DecisionTreeClassifier, "many"), (DecisionTreeRegressor, "value")]
)
def test_cross_validation_prunes_well_and_alike_everywhere(cluster, family, target):
    table, new = labelled_table(target, 1500), labelled_table(target, 5000, seed=1)
    tree = family(ccp_alpha="cv", random_state=0).fit(table, "y")
    whole = family(random_state=0).fit(table, "y")
    assert tree.get_n_leaves() < whole.get_n_leaves() / 2
    assert tree.score(new, "y") > whole.score(new, "y")
    assert_same_model(tree, family(ccp_alpha=tree.ccp_alpha_, random_state=0).fit(table, "y"))
    with cluster.as_current(), dask.config.set({"dtrees.subtree-rows": 500}):
        sharded = family(ccp_alpha="cv", random_state=0, strategy="sharded")
        assert_same_model(sharded.fit(cut_at(table, [400]), "y"), tree)
    assert sharded.ccp_alpha_ == tree.ccp_alpha_


def test_a_single_tree_needs_all_rows_and_has_no_bag():
    with pytest.raises(InputError, match="'auto', 'replicated', 'sharded'"):
        DecisionTreeClassifier(strategy="per_partition").fit(labelled_table(), "y")
    with pytest.raises(InputError, match="needs a forest"):
        DecisionTreeClassifier().fit(labelled_table(), "y").oob_predict(labelled_table(), "y")


@pytest.mark.slow
def test_the_published_results_on_adult():
    both = pd.concat([read_adult("data"), read_adult("test")], keys=["data", "test"]).fillna("?")
    X, y = both.drop(columns=["fnlwgt", "native-country", "education", "income"]), both["income"]
    X = X.assign(age=X["age"] // 10, **{"education-num": X["education-num"] // 5})
    X = X.apply(
        lambda column: pd.factorize(column, sort=True)[0] if column.dtype.kind == "O" else column
    )
    limited = {"max_depth": 16, "max_features": 9, "min_samples_leaf": 16, "min_samples_split": 8}
    for model, published in (
        (DecisionTreeClassifier(), 0.835),
        (DecisionTreeClassifier(**limited), 0.859),
        (dtrees.RandomForestClassifier(500, oob_score=False), 0.851),
    ):
        model.set_params(random_state=0).fit(X.loc["data"], y.loc["data"])
        assert model.score(X.loc["test"], y.loc["test"]) >= published - 0.005
    forest = dtrees.RandomForestClassifier(
        1000, max_depth=24, min_samples_leaf=4, min_samples_split=4, oob_score=False, random_state=0
    )
    assert cross_val_score(forest, X.loc["data"], y.loc["data"], cv=5).mean() >= 0.866 - 0.005

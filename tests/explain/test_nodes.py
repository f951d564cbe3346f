"""The table of nodes, decision paths, and the details and names in views."""

import numpy as np
import pandas as pd
import pytest
from sklearn import tree as sklearn_tree

import dtrees
from tests.explain.models import MODELS, fitted
from tests.support import ignoring_advice, labelled_table

pytestmark = ignoring_advice
X = np.random.default_rng(0).normal(size=(300, 3)).astype("f4")
VALUE = X[:, 0] + X[:, 1] ** 2
PEOPLE = pd.DataFrame({"Sex": ["female", "male"] * 9, "Survived": [1, 0] * 8 + [0, 0]})


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_impurities_and_paths_are_scikit_learns(criterion):
    is_value = criterion == "squared_error"
    name, y = "DecisionTree" + ("Regressor" if is_value else "Classifier"), VALUE
    y, weights = y if is_value else np.digitize(y, [0, 1.5]), 1 + np.arange(300) % 2
    ours, theirs = (
        getattr(package, name)(criterion=criterion, max_depth=2).fit(X, y, weights)
        for package in (dtrees, sklearn_tree)
    )
    nodes, tree = dtrees.to_frame(ours), theirs.tree_
    paths = ours.decision_path(X) @ nodes["impurity"]
    np.testing.assert_allclose(paths, theirs.decision_path(X) @ tree.impurity, rtol=1e-6)
    children = [tree.children_left[0], tree.children_right[0]]
    below = np.average(tree.impurity[children], weights=tree.weighted_n_node_samples[children])
    assert nodes["gain"][0] == pytest.approx(tree.impurity[0] - below)


@pytest.mark.parametrize("name", MODELS)
def test_every_family_has_a_table_and_paths(name):
    model, table = fitted(name), labelled_table()
    nodes, paths = dtrees.to_frame(model), model.decision_path(table)
    paths, starts = paths if isinstance(paths, tuple) else (paths, np.array([0, len(nodes)]))
    assert nodes.index[nodes["parent"] == -1].tolist() == starts[:-1].tolist()
    ends = (paths.toarray() * nodes["feature"].isna().to_numpy()).nonzero()[1]
    np.testing.assert_array_equal(nodes["node"][ends], model.apply(table).ravel())
    last = nodes[starts[-2] :].reset_index(drop=True)
    pd.testing.assert_frame_equal(dtrees.to_frame(model, -1), last)
    assert "nan" not in dtrees.export_text(model, details=True)


def test_names_and_details_in_every_view():
    model = dtrees.DecisionTreeClassifier().fit(PEOPLE, "Survived")
    options = {"feature_names": ["sex"], "class_names": ["_died", "lived"], "details": True}
    assert sorted(dtrees.export_text(model, **options).splitlines()) == [
        "all rows  [gini 0.494, gain 0.395; _died 10, lived 8]",
        "sex is female: lived (89%), from 9 rows  [gini 0.198; _died 1, lived 8]",
        "sex is male: _died (100%), from 9 rows  [gini 0; _died 9, lived 0]",
    ]
    assert r"sex\n18 rows\ngini 0.494" in dtrees.export_graphviz(model, **options)
    ax = dtrees.plot.tree(model, **options)
    assert "gain 0.395" in ax.texts[0].get_text()
    assert ax.get_legend().get_title().get_text() == "Survived"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_died", "lived"]
    assert "female: lived" in dtrees.export_text(model, class_names={1: "lived"})
    with pytest.raises(dtrees.InputError, match="class_names has 1 names, but the model has 2"):
        dtrees.export_text(model, class_names="ab")

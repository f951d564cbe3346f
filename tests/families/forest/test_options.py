"""Extra trees, groups, permutation importance and quantiles."""

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble as reference

import dtrees
from dtrees import InputError
from tests.support import (
    assert_same_model,
    cut_at,
    forest_for,
    ignoring_advice,
    labelled_table,
    problems,
)

pytestmark = ignoring_advice


@settings(max_examples=30)
@given(problems(), st.sampled_from(["ExtraTrees", "DecisionTree", "BaggedTrees"]), st.booleans())
@pytest.mark.slow
def test_every_family_is_the_same_when_sharded(early_shortcuts, problem, family, has_groups):
    kind = getattr(dtrees, family + ("Regressor" if problem.target == "value" else "Classifier"))
    parameters = problem.parameters | {"n_estimators": 2, "ccp_alpha": 0.001 * has_groups}
    if family != "BaggedTrees":
        parameters.pop("max_samples", None)
    parameters = {name: value for name, value in parameters.items() if hasattr(kind, name)}
    arguments = {
        "y": "y",
        "sample_weight": problem.weights,
        "groups": "town2" if has_groups else None,
    }
    table = problem.table.assign(town2=np.arange(len(problem.table)) % 37)
    with dask.config.set({"dtrees.subtree-rows": 25}):
        sharded = kind(strategy="sharded", **parameters).fit(
            cut_at(table, problem.cuts), **arguments
        )
    assert_same_model(sharded, kind(**parameters).fit(table, **arguments))


def test_extra_trees_cut_at_random_and_predict_as_well_as_scikit_learns():
    X = np.arange(100.0)[:, None]
    stumps = dtrees.ExtraTreesRegressor(600, max_depth=1, random_state=0).fit(X, X[:, 0] > 50)
    cuts = (stumps.apply(X) == 1).sum(axis=0)
    assert np.histogram(cuts, 4, (0.5, 99.5))[0] == pytest.approx([150] * 4, abs=35)

    X = np.random.default_rng(0).uniform(size=(3000, 5))
    y = np.sin(6 * X[:, 0]) * X[:, 1] + X[:, 2]
    ours, theirs = (
        one.ExtraTreesRegressor(30, random_state=0)
        .fit(X[:1000], y[:1000])
        .score(X[1000:], y[1000:])
        for one in (dtrees, reference)
    )
    assert ours > theirs - 0.005


@pytest.fixture(scope="module")
def customers():
    """A coin-flip label for each customer, whom the features give away."""
    random = np.random.default_rng(0)
    who = random.integers(1500, size=12_000)
    table = pd.DataFrame(random.normal(size=(1500, 3))[who], columns=["a", "b", "c"])
    return table.assign(who=[f"c{one}" for one in who], y=random.integers(2, size=1500)[who])


@pytest.mark.parametrize("strategy", ["replicated", "per_partition"])
def test_groups_stay_out_of_bag_together(customers, strategy):
    lazy = cut_at(customers, [6000])
    forest = forest_for("two", 60, strategy=strategy).fit(lazy, "y", groups="who")
    assert forest.n_features_in_ == 3
    assert forest.oob_report_["roc_auc"] == pytest.approx(0.5, abs=0.05)
    assert forest_for("two", ignore="who").fit(customers, "y").oob_report_["roc_auc"] > 0.95
    predictions = forest.oob_predict(customers, "y", groups=customers["who"].astype("category"))
    assert (predictions == customers["y"]).mean() == forest.oob_score_
    with pytest.raises(InputError, match="groups differ"):
        forest.oob_predict(customers, "y")


def test_groups_stay_in_one_fold(customers):
    tree = dtrees.DecisionTreeClassifier(ccp_alpha="cv", ignore="who", random_state=0)
    assert (
        tree.fit(customers, "y", groups="who").ccp_alpha_ > 2 * tree.fit(customers, "y").ccp_alpha_
    )


def test_a_gap_in_groups_is_refused(customers):
    with pytest.raises(InputError, match=r"groups has missing values.*row 7\b"):
        forest_for("two").fit(customers, "y", groups=customers["who"].mask(customers.index == 7))


@pytest.mark.parametrize("target", ["two", "value"])
def test_permutation_ignores_noise_of_many_levels_on_any_cluster(cluster, target):
    table = labelled_table(target, 3000)
    table["postcode"] = np.random.default_rng(1).integers(200, size=3000).astype(str)
    forest = forest_for(target, 60).fit(table, "y")
    found = forest.oob_permutation_importance(table, "y")
    assert forest.feature_importances_[-1] > 0.08
    assert abs(found["mean"]["postcode"]) < 0.02 * found["mean"]["size"]
    assert set(found["mean"].nlargest(3).index) == {"size", "town", "count"}
    with cluster.as_current():
        there = forest.oob_permutation_importance(cut_at(table, [0, 700, 2000]), "y")
    pd.testing.assert_frame_equal(there, found, check_exact=True)
    with pytest.raises(InputError, match="only for the training data"):
        forest.oob_permutation_importance(table[::-1], "y")


def test_permutation_gives_the_rise_in_squared_error():
    X = np.random.default_rng(0).normal(size=(8000, 2))
    forest = forest_for("value", 10, max_features=None).fit(X, 3 * X[:, 0])
    rises = forest.oob_permutation_importance(X, 3 * X[:, 0])["mean"]
    assert rises.tolist() == pytest.approx([2 * 9, 0], abs=0.8)


def test_quantiles_are_meinshausens_on_any_cluster(cluster, tmp_path):
    table, new, levels = labelled_table("value"), labelled_table("value", 20, 1), [0, 0.13, 0.77, 1]
    weights = np.random.default_rng(0).choice([0, 1, 2, 4], len(table))
    forest = forest_for("value", 7, keep_quantiles=True, min_samples_leaf=4).fit(
        table, "y", weights
    )
    together = (forest.apply(new)[:, None] == forest.apply(table)) * weights[:, None]
    shares = (together / together.sum(axis=1, keepdims=True)).sum(axis=2)
    expected = [
        np.quantile(table["y"][row > 0], levels, weights=row[row > 0], method="inverted_cdf")
        for row in shares
    ]
    np.testing.assert_array_equal(forest.predict_quantiles(new, levels), expected)
    with cluster.as_current():
        forest.set_params(strategy="sharded").fit(cut_at(table, [250]), "y", weights)
        forest.save(tmp_path / "model")
        lazy = dtrees.load(tmp_path / "model").predict_quantiles(cut_at(new, [0, 5]), levels)
        assert list(lazy.columns) == ["q0", "q0.13", "q0.77", "q1"]
        np.testing.assert_array_equal(lazy.compute(), expected)
    with pytest.raises(InputError, match="from 0 to 1"):
        forest.predict_quantiles(new, [10, 90])
    with pytest.raises(InputError, match="keep_quantiles=True"):
        forest_for("value").fit(table, "y").predict_quantiles(new, 0.5)


def test_an_interval_covers_new_rows(public_data):
    table = pd.read_csv(public_data / "california-housing.csv")
    y, held = table.pop("median_house_value"), table.index % 6 == 5
    forest = forest_for("value", 100, keep_quantiles=True).fit(table[~held], y[~held])
    assert (
        0.77 <= y[held].between(*forest.predict_quantiles(table[held], [0.1, 0.9]).T).mean() <= 0.9
    )

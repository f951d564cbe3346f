"""What every classic tree does as the other estimators do."""

import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import dtrees
from tests.support import assert_same_model, cut_at, ignoring_advice, labelled_table

pytestmark = ignoring_advice
_SMALL = {"min_samples_split": 10, "min_samples_leaf": 4, "alpha_split": 0.5, "alpha_merge": 0.3}
CASES = {
    "id3": (dtrees.ID3Classifier(), "many"),
    "c45": (dtrees.C45Classifier(), "many"),
    "chaid": (dtrees.CHAIDClassifier(**_SMALL), "two"),
    "chaid of values": (dtrees.CHAIDRegressor(**_SMALL), "value"),
    "ctree": (dtrees.ConditionalTreeClassifier(), "many"),
    "ctree of values": (dtrees.ConditionalTreeRegressor(), "value"),
}
each_learner = pytest.mark.parametrize("name", CASES)


def fit(name, table, weights=None, **parameters):
    return clone(CASES[name][0]).set_params(random_state=0, **parameters).fit(table, "y", weights)


def rows_for(name):
    table = labelled_table(CASES[name][1])
    return table.assign(weight=np.random.default_rng(0).choice([0, 0.3, 1, 2.5], len(table)))


@pytest.mark.slow
@each_learner
def test_every_strategy_gives_one_model(name, cluster):
    table = rows_for(name)
    expected, lazy = fit(name, table, "weight"), cut_at(table, [7, 7, 250])
    assert expected.get_depth() > 1
    for rows in (3, 60, 10**6):
        with dask.config.set({"dtrees.subtree-rows": rows}):
            assert_same_model(fit(name, lazy, "weight", strategy="sharded"), expected)
    with cluster.as_current(), dask.config.set({"dtrees.subtree-rows": 60}):
        for strategy in ("replicated", "sharded"):
            assert_same_model(fit(name, lazy, "weight", strategy=strategy), expected)


@each_learner
def test_weights_are_frequencies(name):
    table = labelled_table(CASES[name][1]).drop(columns="noise").round({"size": 0})
    table["count"] = table["count"].clip(upper=7)  # so that no number needs quantiles
    weights = np.random.default_rng(0).integers(4, size=len(table))
    weighted, repeated = (
        fit(name, table, weights),
        fit(name, table.loc[table.index.repeat(weights)]),
    )
    pd.testing.assert_frame_equal(dtrees.to_frame(weighted), dtrees.to_frame(repeated))


@each_learner
def test_its_views_agree_with_its_rows_after_loading(name, tmp_path):
    table = labelled_table(CASES[name][1])
    fit(name, table).save(tmp_path / "model")
    model = dtrees.load(tmp_path / "model")
    nodes, paths = dtrees.to_frame(model), model.decision_path(table)
    np.testing.assert_array_equal(paths.sum(axis=0).A1, nodes["rows"])
    np.testing.assert_array_equal(paths.sum(axis=1).A1 - 1, nodes["depth"][model.apply(table)])
    assert model.get_n_leaves() == nodes["feature"].isna().sum()
    assert len(dtrees.export_text(model).splitlines()) == len(nodes) - 1
    assert (nodes["parent"].value_counts().max() > 2) == ("ctree" not in name)
    assert ("p_value" in nodes) == (name not in ("id3", "c45"))
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("n_levels", [40, 1023, 1500])
@pytest.mark.parametrize("name", ["id3", "c45"])
def test_levels_are_not_pooled(name, n_levels):
    level = np.arange(4 * n_levels) % n_levels
    table = pd.DataFrame({"level": [f"l{one}" for one in level], "y": level * 7 % 3})
    model = fit(name, table)
    assert (model.get_depth(), model.get_n_leaves(), model.score(table, "y")) == (1, n_levels, 1)
    assert set(dtrees.to_frame(model)["rule"][1:]) == set("level is " + table["level"])


def test_a_level_that_a_node_lacks_takes_its_heaviest_branch():
    rows = ["ax0"] * 2 + ["ay1"] * 3 + ["bx2", "by2", "bz2"] * 2
    model = fit("id3", pd.DataFrame(map(list, rows), columns=["first", "second", "y"]))
    assert model.predict({"first": "a", "second": "z"}).tolist() == ["1"]
    assert "|   second is y: 1 (100%), from 3 rows" in dtrees.export_text(model)


def test_ranges_and_gaps_read_as_such():
    table = pd.DataFrame({"x": [1, 2, 3, np.nan], "y": list("abcd")})
    rules = dtrees.to_frame(fit("id3", table))["rule"][1:]
    assert set(rules) == {"x is missing", "x <= 1.5", "x > 1.5 and <= 2.5", "x > 2.5"}


def test_conditional_trees_test_values_beyond_the_surveys_sample(monkeypatch):
    x = np.random.default_rng(0).lognormal(size=4000)
    table = pd.DataFrame({"x": x, "y": x / 20 + np.random.default_rng(1).normal(size=4000)})
    exact = np.log(dtrees.to_frame(fit("ctree of values", table))["p_value"][0])
    monkeypatch.setattr("dtrees.table.survey.findings.sample_size", lambda *_: 2000)
    binned = dtrees.to_frame(fit("ctree of values", table, max_bins=500))["p_value"][0]
    assert np.log(binned) == pytest.approx(exact, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["id3", "c45", "chaid", "ctree"])
def test_the_command(run, name):
    (table := labelled_table()).to_parquet("rows.parquet")
    fitting = "fit", "rows.parquet", "--target", "y", "--model", name
    assert run(*fitting, "--output", "model", "--report", "page.html").status == 0
    model = dtrees.load("model")
    assert run("describe", "model", "--rules").out == dtrees.export_text(model)
    nodes = run("describe", "model", "--rules", "--json").json()["nodes"]
    assert [node["rule"] for node in nodes] == dtrees.to_frame(model)["rule"].tolist()
    assert (
        run("predict", "model", "rows.parquet").out.count("yes")
        >= (model.predict(table) == "yes").sum()
        > 0
    )
    assert "Leave out --trees" in run(*fitting, "--trees", 3).err
    assert ("only classes" in run(*fitting, "--task", "regression").err) == (name in ("id3", "c45"))


@pytest.mark.parametrize("name", ["chaid of values", "ctree of values"])
def test_an_outlier_blurs_no_other_node(name):
    table = labelled_table("value").assign(is_odd=False)
    odd = table[:20].assign(is_odd=True, y=1e10)
    options = {"max_depth": 9, "ignore": ["size", "noise", "count"]}
    plain, beside = (fit(name, rows, **options) for rows in (table, pd.concat([table, odd])))
    assert plain.get_n_leaves() > 2
    np.testing.assert_allclose(beside.predict(table), plain.predict(table), atol=1e-4)
    nodes = dtrees.to_frame(beside).set_index("rule")
    assert nodes["impurity"]["is_odd is False"] == pytest.approx(table["y"].var(ddof=0), rel=1e-3)


def test_no_rule_claims_a_level_that_goes_elsewhere():
    rows = ["ax0"] * 90 + ["ay1", "az1"] * 20 + ["bx2", "by2", "bz2", "bw2"] * 40
    model = fit("chaid", pd.DataFrame(map(list, rows), columns=["first", "second", "y"]))
    assert model.predict({"first": "a", "second": "w"}).tolist() == ["0"]
    assert {"second is x", "second in {y, z}"} < set(dtrees.to_frame(model)["rule"])


def test_a_rule_owns_up_to_the_gaps_of_its_heaviest_branch():
    table = pd.DataFrame({"age": [1] * 9 + [2] * 20 + [np.nan] * 5, "y": [0] * 9 + [1] * 25})
    assert set(dtrees.to_frame(fit("c45", table))["rule"][1:]) == {
        "age <= 1.5",
        "age > 1.5 or missing",
    }


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    script = """
import dask, dtrees
from dtrees.kernels.numba_internals import on_compiling
with on_compiling(lambda: print("compiling")), dask.config.set({"dtrees.subtree-rows": 2}):
    dtrees.ID3Classifier(strategy="sharded").fit([[0], [1]] * 2, [0, 1] * 2)
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert not outputs[1]

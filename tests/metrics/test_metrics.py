"""Baselines, undefined figures, the exactness of ranks, and the names and places of results."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.feature_selection import SelectFromModel

import dtrees
from dtrees.runtime.adding import total
from dtrees.targets.classes import Classes
from dtrees.targets.naming import paired_names
from tests.support import cut_at, ignoring_advice

pytestmark = ignoring_advice


def trend(n_rows=600):
    t = np.arange(n_rows)
    return pd.DataFrame({"t": t, "y": t / 100 + np.random.default_rng(0).normal(size=n_rows)})


@pytest.mark.parametrize(
    "model", [dtrees.DecisionTreeRegressor(), dtrees.GradientBoostingRegressor(2)]
)
def test_the_baseline_is_that_of_the_training_mean(model, tmp_path):
    early, late, weights = trend()[:400], trend()[400:], np.arange(400) % 3
    model.fit(early, "y", weights).save(tmp_path / "model")
    expected = metrics.r2_score(late["y"], np.full(200, np.average(early["y"], weights=weights)))
    for one in (model, dtrees.load(tmp_path / "model")):
        assert dtrees.evaluate(one, late, "y")["baseline"] == pytest.approx(expected)


def test_each_fold_has_the_baseline_of_its_own_training_rows():
    table = trend()
    folds = dtrees.cross_validate(dtrees.DecisionTreeRegressor(), table, "y", cv=2, order="t")
    y, ends = table["y"], len(table) - folds["rows_scored"][::-1].cumsum()[::-1]
    for fold, start in ends.items():
        scored = y[start : start + folds["rows_scored"][fold]]
        expected = metrics.r2_score(scored, np.full(len(scored), y[:start].mean()))
        assert folds["baseline"][fold] == pytest.approx(expected)


def test_a_classifiers_baselines_are_those_of_the_training_shares():
    X, y = np.zeros((10, 1)), np.array([*"aaaaaaabbc"])
    later = np.array([*"abbbbbbbbc"])
    single = dtrees.evaluate(dtrees.DecisionTreeClassifier().fit(X, y), X, later)
    both = dtrees.DecisionTreeClassifier().fit(X, np.c_[y[::-1], y])
    second = [*dtrees.evaluate(both, X, np.c_[y, later])["by_target"].values()][1]
    shares = np.tile([0.7, 0.2, 0.1], (10, 1))
    for report in (single, second):
        assert report["baseline"] == 0.1
        assert report["baseline_log_loss"] == pytest.approx(metrics.log_loss(later, shares))
        assert report["brier"] == pytest.approx(metrics.brier_score_loss(later, shares))


def test_targets_that_do_not_vary_define_no_r2():
    table = trend(20)
    model = dtrees.DecisionTreeRegressor().fit(table, "y")
    for rows in (table[:1], table.assign(y=3.0)):
        report = dtrees.evaluate(model, rows, "y")
        assert report["score"] is report["baseline"] is None
        assert report["rmse"] >= 0
    assert math.isnan(model.score(table[:1], "y"))


def test_folds_of_one_row_still_tune():
    X, grid = np.arange(20.0)[:, None], {"max_depth": [1, 6]}
    tree = dtrees.DecisionTreeRegressor(random_state=0)
    search = dtrees.tune(tree, X, X[:, 0], grid, cv=20)
    assert (search.scoring_, search.best_params_) == ("rmse", {"max_depth": 6})
    with pytest.raises(dtrees.InputError, match="define no score"):
        dtrees.tune(tree, X, X[:, 0], grid, "r2", cv=20)


def assert_ranks_hold(report, y, chances, weights=None):
    for name in ("roc_auc", "average_precision"):
        exact = getattr(metrics, f"{name}_score")(y, chances, sample_weight=weights)
        assert report[name] == pytest.approx(exact, abs=0.001)


@pytest.mark.parametrize("rate", [1e-5, 1e-12])
def test_ranks_hold_at_a_tiny_learning_rate(rate):
    table = trend(2000).assign(y=lambda rows: rows["y"] % 4 > 2)
    model = dtrees.GradientBoostingClassifier(3, learning_rate=rate).fit(table, "y")
    report = dtrees.evaluate(model, table, "y")
    assert report["roc_auc"] > 0.6
    assert_ranks_hold(report, table["y"], model.predict_proba(table)[:, 1])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_ranks_hold_for_a_tight_cluster_among_many_probabilities(is_weighted):
    random, n_rows = np.random.default_rng(0), 100_000
    z = random.normal(size=n_rows)
    table = pd.DataFrame({"x": 0.0, "y": z + random.normal(size=n_rows) > 1})
    table["offset"] = np.where(np.arange(n_rows) % 2, z, z * 1e-9 - 0.3)
    weights = 1.0 + np.arange(n_rows) % 3 if is_weighted else None
    model = dtrees.GradientBoostingClassifier(1).fit(table[:200], "y", offset="offset")
    table["w"] = weights
    options = {"sample_weight": "w"} if is_weighted else {}
    report = dtrees.evaluate(model, table, "y", **options)
    assert_ranks_hold(report, table["y"], model.predict_proba(table)[:, 1], weights)
    assert "unsettled" not in report
    assert dtrees.evaluate(model, cut_at(table, [7, 60_000]), "y", **options) == report


@pytest.fixture
def few_bins(monkeypatch):
    """So that a small table fills them."""
    monkeypatch.setattr("dtrees.metrics.class_scores._BINS_IN_ALL", 2**17)


def test_the_bins_of_many_classes_do_not_depend_on_the_partitioning(few_bins):
    random, target = np.random.default_rng(0), Classes(np.arange(40))
    outputs, y = random.dirichlet(np.ones(40), 5000), random.integers(40, size=5000)
    pieces = np.array_split(np.argsort(outputs[:, 0]), [0, 10, 4000])
    whole, added = (
        target.scores(outputs, y),
        total(target.scores(outputs[at], y[at]) for at in pieces),
    )
    assert whole.ranks[0].n_dropped_bits
    assert whole.metrics() == added.metrics()
    assert whole.curves() == added.curves()
    assert whole.curves() == target.scores(outputs, y, np.ones(5000)).curves()


def test_one_coarse_class_of_many_needs_no_other_pass():
    random, target = np.random.default_rng(0), Classes(np.arange(100))
    y = random.integers(100, size=9000)
    outputs = random.integers(20, size=(9000, 100)) / 1000
    outputs[:, 0] = random.random(9000) / 100
    outputs[y == 0, 0] = np.resize([0.6] + [0.7] * 9, (y == 0).sum())
    outputs[np.argmax(y != 0), 0] = 0.6 - 1e-13  # a rival, in the same bin
    sums = target.scores(outputs, y)
    assert sums.ranks[0].largest_errors().sum() > 0.001
    assert target.for_another_pass(report := sums.metrics()) is None
    exact = metrics.average_precision_score(np.eye(100)[y], outputs)
    assert report["average_precision"] == pytest.approx(exact, abs=0.001)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_rows_out_of_bag_are_scored_again_until_their_ranks_hold(n_targets, few_bins, monkeypatch):
    monkeypatch.setattr("dtrees.metrics.ranks._TOLERANCE", 1e-12)
    random = np.random.default_rng(0)
    X, y = random.normal(size=(4000, 3)), random.integers(60, size=(4000, n_targets))
    forest = dtrees.RandomForestClassifier(30, max_depth=6, random_state=0).fit(X, y.squeeze())
    report = next(iter(forest.oob_report_.get("by_target", {0: forest.oob_report_}).values()))
    outputs = forest.oob_decision_function_.reshape(len(X), 60, n_targets)[..., 0]
    assert Classes(np.arange(60)).scores(outputs, y[:, 0]).ranks[0].n_dropped_bits
    exact = metrics.average_precision_score(np.eye(60)[y[:, 0]], outputs)
    assert report["average_precision"] == pytest.approx(exact, abs=1e-11)
    assert "unsettled" not in report


def test_columns_whose_names_would_collide_stay_apart():
    table = pd.DataFrame({"x": range(8), "a": ["b_c", "d"] * 4, "a_b": ["c"] * 4 + ["e"] * 4})
    model = dtrees.DecisionTreeClassifier().fit(table, ["a", "a_b"])
    found = model.predict_proba(table, keep="x").set_index("x")
    assert [*found] == ["proba_a=b_c", "proba_a_d", "proba_a_b=c", "proba_a_b_e"]
    np.testing.assert_array_equal(found, np.hstack(model.predict_proba(table[["x"]].to_numpy())))
    assert dtrees.shap_values(model, table, as_frame=True).columns.is_unique
    assert len({*paired_names([("a", "=_b"), ("a_=", "b"), ("a=", "_b"), ("a=_", "b")])}) == 4


def test_a_selector_picks_the_right_column_of_an_array_with_an_ignored_one():
    X = np.random.default_rng(0).normal(size=(200, 4))
    selector = SelectFromModel(dtrees.DecisionTreeRegressor(ignore=[0])).fit(X, X[:, 2] * 2)
    np.testing.assert_array_equal(selector.transform(X), X[:, [2]])

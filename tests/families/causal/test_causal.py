"""The causal forest finds known effects, is honest, and is the same wherever it grows."""

import io
import json
import math
import pickle

import dask
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import dtrees
from dtrees.families.causal.variance import _kept_positive
from tests.families.causal.studies import NEW, NEW_TRUTH, TRAIN, TRUTH, experiment, forest
from tests.model.exports.engines import in_duckdb, in_onnx
from tests.support import assert_same_model, cut_at


@pytest.fixture(scope="module")
def model():
    return forest(600).fit(TRAIN, "y", treatment="w")


def test_it_finds_the_effects_despite_confounding(model):
    assert np.sqrt(np.mean((model.predict(NEW) - NEW_TRUTH) ** 2)) < 0.3
    low, high = model.predict_interval(NEW).T
    assert np.mean((low <= NEW_TRUTH) & (high >= NEW_TRUTH)) > 0.85
    assert np.mean(high - low) < 1.3
    average, report = model.average_effect_, model.oob_report_
    naive = TRAIN.groupby("w")["y"].mean().diff()[True]
    assert average["low"] < TRUTH.mean() < average["high"] < naive - 0.5
    assert 0.05 < report["lowest_propensity"] < 0.3 < 0.7 < report["highest_propensity"] < 0.95
    best = np.mean((scipy.stats.rankdata(TRUTH) / len(TRUTH) - 0.5) * TRUTH)
    assert report["qini"] == pytest.approx(best, abs=3 * report["qini_standard_error"])
    assert model.feature_names_in_[np.argsort(-model.feature_importances_)[:2]].tolist() == [
        "age",
        "town",
    ]


def test_the_average_and_its_error_follow_their_formulas():
    rows = TRAIN.assign(
        chance=0.2 + 0.6 * TRAIN["income"], weight=1 + TRAIN["age"], y=2.0 * TRAIN["w"]
    )
    rows = rows.assign(y=rows["y"] + (rows["age"] < 0.5) * rows["w"])
    model = forest().fit(rows, "y", "weight", treatment="w", propensity="chance")
    assert model.feature_names_in_.tolist() == ["age", "income", "noise", "town"]
    assert model.oob_report_["lowest_propensity"] == rows["chance"].min()
    truth = np.average(2 + (rows["age"] < 0.5), weights=rows["weight"])
    assert model.average_effect_["low"] < truth < model.average_effect_["high"]
    assert model.average_effect_["standard_error"] < 0.02


def test_leaves_hold_the_rows_that_made_no_split():
    """With noise alone, an adaptive leaf would agree with the split that made it."""
    rows = experiment(3000, effect=0)[0]
    model = forest(200, max_depth=1).fit(rows, "y", treatment="w")
    nodes = dtrees.to_frame(model)
    assert nodes.query("depth == 0")["rows"].mean() == pytest.approx(3000 / 4, rel=0.02)
    leaves = nodes.query("depth == 1").assign(precision=lambda one: one["rows"] * 0.22)
    assert (
        np.mean(leaves["value"] ** 2 * leaves["precision"]) < 2
    )  # and about 5 if it were adaptive


def test_no_row_scores_itself():
    rows = TRAIN[:1500].assign(y=lambda one: one["y"] + 300 * (one.index == 7))
    model = forest().fit(rows, "y", treatment="w")
    assert abs(model.oob_prediction_[7] - TRUTH[7]) < 3 < 8 < abs(model.predict(rows)[7] - TRUTH[7])
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.oob_predict(rows, "y"), model.oob_prediction_)
    lazy = model.oob_predict(cut_at(rows, [9]), "y", treatment="w", keep="age").compute()
    assert_array_equal(lazy["prediction"], model.oob_prediction_)


def test_the_variance_agrees_with_a_plain_twin(model):
    rows, trees = NEW[:5], model._model
    leaves = model.apply(rows)
    by_tree = [view.values[own] for view, own in zip(trees.views(), leaves.T, strict=True)]
    w, y, wy, ww = np.moveaxis(by_tree, 2, 0)
    dw, dy, effects = w.mean(0), y.mean(0), model.predict(rows)
    assert_allclose(effects, (wy.mean(0) - dw * dy) / (variance := ww.mean(0) - dw**2))
    errors = (wy - w * dy - y * dw + dw * dy - effects * (ww - 2 * w * dw + dw**2)) / variance
    between = np.mean(((errors[::2] + errors[1::2]) / 2) ** 2, axis=0)
    within = np.mean(errors**2, axis=0) - between
    scale = np.maximum(between, within) * np.sqrt(2 / 300)
    expected = scipy.stats.truncnorm.mean(
        -(between - within) / scale, np.inf, between - within, scale
    )
    assert_allclose(
        np.diff(model.predict_interval(rows, 0.9))[:, 0], 2 * 1.644854 * expected**0.5, 1e-3
    )
    assert np.all(np.diff(_kept_positive(np.linspace(-9, 9, 99), np.ones(99)), prepend=0) >= 0)


@pytest.mark.slow
def test_evaluate_scores_its_own_rows_out_of_bag_and_others_anew(model, cluster):
    loaded = pickle.loads(pickle.dumps(model))
    assert dtrees.evaluate(loaded, TRAIN, "y") == model.oob_report_
    with pytest.raises(dtrees.InputError, match="another order"):
        dtrees.evaluate(model, TRAIN[::-1], "y")
    report = dtrees.evaluate(model, NEW.assign(later=NEW["y"] + 1), "y", treatment="w")
    assert report["average_effect_low"] < NEW_TRUTH.mean() < report["average_effect_high"]
    assert report["qini"] > 5 * report["qini_standard_error"]
    assert report["qini_curve"]["gain"][-1] == pytest.approx(report["average_effect"])
    table = dtrees.evaluate(model, NEW, "y", by="town")
    misses = table["average_effect"] - pd.Series(NEW_TRUTH).groupby(NEW["town"]).mean()
    assert (misses.abs() < 3 * table["average_effect_standard_error"]).all()
    assert np.average(table["average_effect"], weights=table["rows_scored"]) == pytest.approx(
        report["average_effect"]
    )
    with cluster.as_current():
        lazy = dtrees.evaluate(loaded, cut_at(NEW, [0, 900]), "y", by="town")
    pd.testing.assert_frame_equal(lazy, table, check_exact=True)


def test_shap_values_add_up_to_the_effect(model):
    values = dtrees.shap_values(model, NEW[:40], as_frame=True)
    assert_allclose(values.sum(axis=1), model.predict(NEW[:40]))
    assert values["base"].to_numpy() == pytest.approx(TRUTH.mean(), abs=0.15)
    assert_array_equal(values["age"] > 0, NEW["age"][:40] < 0.5)
    assert values["income"].abs().mean() < values["town"].abs().mean() / 3


def test_its_exports_give_the_effect():
    model, rows = forest(4).fit(TRAIN[:600], "y", treatment="w"), NEW[:200]
    for engine in in_onnx, in_duckdb:
        assert_allclose(engine(model, rows, None)[0], model.predict(rows), atol=1e-9)


@pytest.mark.slow
def test_a_dose_sparse_rows_and_large_units():
    random = np.random.default_rng(0)
    X = random.random((3000, 300)) * (random.random((3000, 300)) < 0.05)
    X[:, 0] = random.integers(2, size=3000)
    dose = 1e6 + 50 * X[:, 0] + random.normal(scale=100, size=3000)
    y = 1e9 + (1 + 2 * X[:, 0]) * (dose - 1e6) * 1e3 + random.normal(scale=3e4, size=3000)
    model = forest(40, max_features=None).fit(scipy.sparse.csr_array(X), y, treatment=dose)
    assert_allclose(model.predict(np.eye(2, 300)), [3e3, 1e3], 0.1)
    assert model.average_effect_["estimate"] == pytest.approx(2e3, rel=0.05)
    assert model.oob_report_["lowest_propensity"] is None


def test_groups_widen_the_error_as_copies_of_rows_should():
    rows = TRAIN[:500].loc[np.arange(500).repeat(9)].reset_index(names="id")
    once = forest().fit(TRAIN[:500], "y", treatment="w", propensity=0.5).average_effect_
    copied = forest().fit(rows, "y", treatment="w", propensity=0.5, groups="id").average_effect_
    assert copied["standard_error"] == pytest.approx(once["standard_error"], rel=0.3)


def test_treating_whole_groups_gives_no_extreme_propensities():
    random, groups = np.random.default_rng(0), np.arange(2000) // 10
    X, treated = random.random((200, 3))[groups], random.integers(2, size=200)[groups]
    report = forest(20).fit(X, random.random(2000), treatment=treated, groups=groups).oob_report_
    assert 0.15 < report["lowest_propensity"] < report["highest_propensity"] < 0.85


def test_an_effect_for_all_rows_shifts_each_estimate(model):
    shifted = forest(600).fit(TRAIN.assign(y=TRAIN["y"] + 100 * TRAIN["w"]), "y", treatment="w")
    assert_allclose(shifted.predict(NEW), model.predict(NEW) + 100, atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["estimated", "known", "dose"])
def test_without_overlap_it_gives_no_average(how, run):
    rows, is_old = TRAIN.assign(w=TRAIN["w"] & (TRAIN["age"] < 0.8)), TRAIN["age"] >= 0.8
    known = {"propensity": (0.2 + 0.6 * rows["income"]) * ~is_old} if how == "known" else {}
    rows["w"] = rows["w"] * (2.5 if how == "dose" else 1)
    with pytest.warns(dtrees.DataWarning, match="average effect is undefined"):
        model = forest().fit(rows, "y", treatment="w", **known)
    assert all(map(math.isnan, model.average_effect_.values()))
    assert model.oob_report_["qini"] is None
    model.save("model")
    assert "undefined" in run("describe", "model").out
    with pytest.warns(dtrees.DataWarning, match="undefined"):
        table = dtrees.evaluate(model, rows, "y", by=is_old.rename("old"), **known)
    assert table["average_effect"].isna().tolist() == [False, True]


@pytest.mark.parametrize("strategy", ["replicated", "sharded"])
def test_it_is_the_same_on_a_cluster(strategy, cluster, early_shortcuts, monkeypatch):
    monkeypatch.setattr("dtrees.families.causal.centring._MOST_TREES", 6)
    rows = TRAIN[:1500].assign(school=np.arange(1500) // 3, weight=np.arange(1500) % 4)
    how = {"sample_weight": "weight", "treatment": "w", "groups": "school"}
    expected = forest(6).fit(rows, "y", **how)
    with cluster.as_current(), dask.config.set({"dtrees.subtree-rows": 120}):
        found = forest(6, strategy=strategy).fit(cut_at(rows, [0, 7, 800]), "y", **how)
        assert_same_model(found, expected)
        assert_same_model(forest(6, strategy=strategy).fit(rows, "y", **how), expected)


def test_a_store_a_checkpoint_and_a_warm_start_give_the_same(tmp_path):
    def fit(model):
        return model.fit(TRAIN[:900], "y", treatment="w")

    expected = fit(forest(14))
    assert_same_model(fit(fit(forest(6, warm_start=True)).set_params(n_estimators=14)), expected)
    fit(forest(6, checkpoint=tmp_path / "checkpoint"))
    resumed = fit(forest(14, random_state=None, checkpoint=tmp_path / "checkpoint"))
    assert_array_equal(resumed.predict(NEW), expected.predict(NEW))
    fit(forest(14, store=tmp_path / "store"))
    stored = dtrees.load(tmp_path / "store")
    assert_array_equal(stored.predict_interval(NEW), expected.predict_interval(NEW))
    assert stored.average_effect_ == expected.average_effect_


def test_the_command(run, tmp_path):
    TRAIN.to_csv("train.csv", index=False)
    flags = "--model", "causal", "--target", "y", "--treatment", "w", "--trees", 20, "--seed", 0
    saved = "--propensity", 0.5, "--output", "model", "--report", "page.html"
    assert "average effect" in run("fit", "train.csv", *flags, *saved).out
    assert "Qini curve" in (tmp_path / "page.html").read_text()
    model = dtrees.load("model")
    assert model.oob_report_["highest_propensity"] == 0.5
    found = pd.read_csv(io.StringIO(run("predict", "model", "train.csv", "--interval", 0.95).out))
    assert_allclose(found[["low", "high"]], model.predict_interval(TRAIN), 1e-6)
    assert run("evaluate", "model", "train.csv", "--json").json()["qini"] == model.oob_score_
    assert (
        len(json.loads(run("evaluate", "model", "train.csv", "--by", "town", "--json").out)["by"])
        == 3
    )
    assert "--treatment" in run("fit", "train.csv", *flags[:4]).err
    assert "Leave out --cv" in run("fit", "train.csv", *flags, "--cv", 3).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treatment": np.ones(4000)}, "is 1 in every row"),
        ({"treatment": TRAIN["w"].mask(TRAIN.index == 5)}, "missing values .* at row 5"),
        ({"treatment": "town"}, "holds text.* treated="),
        ({"treatment": pd.Categorical(np.arange(4000) % 3)}, "is categorical"),
        ({"treatment": "y"}, "another role"),
        ({"treatment": None}, "needs the treatment"),
        ({"treatment": "w", "propensity": 1}, "above 0 and below 1"),
        ({"treatment": "w", "propensity": 0.1}, "of the rows are treated"),
        ({"treatment": "w", "propensity": TRAIN["age"] * 100}, "outside 0 to 1"),
        ({"treatment": "age", "propensity": 0.5}, "is a dose"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(dtrees.InputError, match=message):
        forest().fit(TRAIN, "y", **arguments)


def test_trees_come_in_pairs():
    with pytest.raises(dtrees.InputError, match="even"):
        forest(7).fit(TRAIN, "y", treatment="w")

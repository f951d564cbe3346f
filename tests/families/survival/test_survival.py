import shutil
from dataclasses import replace

import dask
import numpy as np
import pandas as pd
import pytest
from sksurv.ensemble import RandomSurvivalForest as TheirForest
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator, nelson_aalen_estimator
from sksurv.util import Surv

import dtrees
from dtrees import InputError, RandomSurvivalForest
from dtrees.families.survival import hazards
from dtrees.families.survival import target as survival
from dtrees.io.migrations.survival_leaves import has_old_leaves
from dtrees.metrics import concordance
from dtrees.training.scoring import importance
from dtrees.tree import Block
from dtrees.tree.bag import draw_bag
from tests.io import recording
from tests.support import assert_same_model, cut_at, ignoring_advice, survival_table

pytestmark = ignoring_advice
TABLE, Y = survival_table(), ["event", "time"]
FEATURES = TABLE.drop(columns=Y)


def fit(table=TABLE, y=Y, n_trees=20, **parameters):
    return RandomSurvivalForest(n_trees, random_state=0, **parameters).fit(table, y)


def test_a_leaf_has_the_estimates_of_kaplan_meier_and_nelson_aalen():
    weights = np.random.default_rng(0).integers(4, size=len(TABLE))
    model = RandomSurvivalForest(1, bootstrap=False, max_depth=2, n_times=1000)
    leaves = model.fit(TABLE, Y, weights).apply(TABLE)[:, 0]
    for leaf in np.unique(leaves):
        rows = TABLE.iloc[np.repeat(np.arange(len(TABLE)), weights * (leaves == leaf))]
        times, chances = kaplan_meier_estimator(rows["event"], rows["time"])
        np.testing.assert_allclose(model.predict_survival(rows[:1], times)[0], chances, atol=1e-9)
        cumulative = np.append(0, nelson_aalen_estimator(rows["event"], rows["time"])[1])
        risk = cumulative[times.searchsorted(model.times_, "right")].sum()
        assert model.predict(rows[:1])[0] == pytest.approx(risk)


def units(n_rows, n_odd, span, n_noise=0):
    """The first rows fail within the span, and the others after hundreds of days."""
    random, is_odd = np.random.default_rng(0), np.arange(n_rows) < n_odd
    usual, ends = 200 + 500 * random.weibull(2, n_rows), random.uniform(300, 2500, n_rows)
    times = np.where(is_odd, random.uniform(*span, n_rows), np.minimum(usual, ends).round(-1))
    X = np.column_stack([is_odd, random.normal(size=(n_rows, n_noise))])
    return X, Surv.from_arrays(is_odd | (usual <= ends), times)


@pytest.mark.parametrize("span", [(1, 10), (600, 601), (3000, 3100)])
def test_a_small_group_has_its_own_curve_whenever_it_fails(span, monkeypatch):
    monkeypatch.setattr(survival, "SAMPLE_ROWS", 100)  # which misses most of the group
    X, y = units(4000, 30, span)
    model = fit(X, y, n_trees=200)
    times, chances = kaplan_meier_estimator(y["event"][:30], y["time"][:30])
    np.testing.assert_allclose(model.predict_survival(X[:1], times)[0], chances, atol=0.03)
    assert model.predict_survival(X[:1], [span[0], span[1], 9000]).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(
    "limit", ["min_impurity_decrease", "ccp_alpha", "min_weight_fraction_leaf"]
)
def test_a_slight_limit_leaves_an_early_group_its_curve(limit):
    X, y = units(500, 8, (1, 10), n_noise=4)
    expected = fit(X, y).predict_survival(X[:8], [10])
    np.testing.assert_array_equal(
        fit(X, y, **{limit: 1e-12}).predict_survival(X[:8], [10]), expected
    )
    assert fit(X, y, max_features=None, **{limit: 0.005}).predict_survival(X[:8], [10]).max() < 0.1


@pytest.mark.parametrize("limit", ["min_impurity_decrease", "ccp_alpha"])
def test_a_gain_is_the_log_rank_statistic_over_the_expected_events(limit):
    X, y = units(500, 100, (300, 700))
    times, cumulative = nelson_aalen_estimator(y["event"], y["time"])
    sides = X[:, 0].astype(int)
    expected = np.bincount(sides, cumulative[times.searchsorted(y["time"])])
    gain = ((np.bincount(sides, y["event"]) - expected) ** 2 / expected).sum() / expected.sum()
    for factor, n_leaves in (0.9, 2), (1.1, 1):
        model = fit(X, y, n_trees=1, bootstrap=False, **{limit: factor * gain})
        assert len(np.unique(model.apply(X))) == n_leaves


def test_limits_give_one_model_under_any_strategy():
    limits = {"min_weight_fraction_leaf": 0.05, "min_impurity_decrease": 0.005, "ccp_alpha": 0.01}
    limits["min_samples_leaf"] = 1  # with which alone no rows would be counted
    with dask.config.set({"dtrees.subtree-rows": 100}):
        sharded = fit(cut_at(TABLE, [10, 300]), n_trees=3, strategy="sharded", **limits)
    assert_same_model(sharded, fit(n_trees=3, **limits))


def test_a_picture_shows_an_early_groups_fall():
    X, y = units(4000, 10, (1, 10))
    times, chances = dtrees.plot.survival(fit(X, y), X[:1]).lines[0].get_data()
    assert times[chances.argmin()] < 15


@pytest.mark.slow
def test_among_noise_a_few_early_events_have_the_curve_of_scikit_survival():
    X, y = units(500, 8, (1, 10), n_noise=4)
    new, theirs = units(100, 100, (1, 10), n_noise=4)[0], TheirForest(300, random_state=0).fit(X, y)
    new[:, 1:] = np.random.default_rng(1).normal(size=(100, 4))
    expected = theirs.predict_survival_function(new, return_array=True).mean(axis=0)
    curves = fit(X, y, n_trees=1000).predict_survival(new, theirs.unique_times_)
    np.testing.assert_allclose(curves.mean(axis=0), expected, atol=0.03)


def censored_table():
    random = np.random.default_rng(0)
    lives, ends = random.exponential(4, 20_000), random.exponential(1, 20_000)
    return pd.DataFrame({"x": 0, "event": lives <= ends, "time": np.minimum(lives, ends)})


@pytest.mark.parametrize("unit", [1e-60, 1, 1e60])
def test_a_large_leaf_follows_kaplan_meier_into_the_tail_with_few_steps(unit):
    table = censored_table()
    model = fit(table.assign(time=table["time"] * unit), n_trees=1, bootstrap=False)
    times, chances = kaplan_meier_estimator(table["event"], table["time"])
    curve = model.predict_survival(table[:1], times * unit)[0]
    np.testing.assert_allclose(curve, chances, atol=1 / 256)
    assert len(model._model.trees.curves) <= 2 + 257  # the offsets, and the steps


def test_a_long_tally_is_coarsened_alike_for_any_partitions(monkeypatch):
    table, options = censored_table(), {"n_trees": 1, "bootstrap": False}
    exact = fit(table, **options).predict_survival(table[:1])
    monkeypatch.setattr(hazards, "_KEYS_IN_A_TALLY", 0)
    coarse = fit(table, **options)
    assert 0 < np.abs(coarse.predict_survival(table[:1]) - exact).max() < 0.01
    assert_same_model(fit(cut_at(table, [10, 9000]), strategy="sharded", **options), coarse)


def test_the_weights_of_leaves_are_those_of_their_rows():
    for share in (0, 0.2):
        model = fit(n_trees=1, bootstrap=False, min_weight_fraction_leaf=share)
        counts = np.unique(model.apply(TABLE), return_counts=True)[1]
        np.testing.assert_array_equal(model._model.trees.leaf_weights, counts)
        assert counts.min() >= share * len(TABLE)


@pytest.mark.parametrize("source", ["checkpoint", "warm start"])
def test_trees_of_version_2_keep_their_splits_and_get_exact_leaves(source, tmp_path):
    case, folder = recording.LATER["forest-survival"], recording.STORED / "v2"
    earlier, rows = dtrees.load(folder / "forest-survival.dtrees"), recording.rows()
    features, n_kept = rows[recording.FEATURES], recording.N_CHECKPOINTED
    leaves, bags = earlier.apply(features), earlier._model.trees.bags
    if source == "checkpoint":
        copy = shutil.copytree(folder / "checkpoints", tmp_path / "folder")
        model = recording.fit(case, checkpoint=copy, random_state=None)
    else:
        model = recording.fit(case, recording.N_ROUNDS + 1, earlier, warm_start=True)
    np.testing.assert_array_equal(model.apply(features)[:, :n_kept], leaves[:, :n_kept])
    assert not has_old_leaves(model._model.trees)

    block = Block(np.empty((len(rows), 0)), np.zeros(len(rows)), np.empty(0), 0)
    bag = draw_bag(block, model._model.origin.sampling, bags[0, 0])
    drawn = np.repeat(bag["row"], bag["weight"] // bag["weight"].min())
    model._fit = replace(model._fit, model=model._model.first(1))
    for leaf in np.unique(leaves[:, 0]):
        own = drawn[leaves[drawn, 0] == leaf]
        times, chances = kaplan_meier_estimator(rows["member"][own] == 1, rows["noise"][own])
        curve = model.predict_survival(features.iloc[own[:1]], times)[0]
        np.testing.assert_allclose(curve, chances, atol=1e-9)


@pytest.mark.parametrize("state", ["finished", "unfinished", "warm"])
@pytest.mark.parametrize("is_refitted_first", [False, True])
def test_a_store_of_version_2_goes_on_as_its_model_does(state, is_refitted_first, tmp_path):
    case, n_trees = recording.LATER["forest-survival"], recording.N_ROUNDS + 1
    store = shutil.copytree(recording.STORED / "v2-stores" / "forest-survival", tmp_path / "store")
    in_memory = dtrees.load(recording.STORED / "v2" / "forest-survival.dtrees")
    expected = recording.fit(case, n_trees, in_memory, warm_start=True)
    if state == "unfinished":
        (store / "model.dtrees").unlink()
    with pytest.raises(InputError, match="holds another forest"):
        recording.fit(case, store=store, max_depth=2)
    if is_refitted_first:
        recording.fit(case, store=store)
        assert not any(map(has_old_leaves, dtrees.load(store)._model.trees.batches()))
    earlier = dtrees.load(store) if state == "warm" else None
    model = recording.fit(case, n_trees, earlier, store=store, warm_start=state == "warm")
    for one in model, dtrees.load(store):
        np.testing.assert_array_equal(recording.outputs(one), recording.outputs(expected))


def test_the_score_is_harrells_concordance():
    model, rows, weights = fit(n_trees=40), survival_table(seed=1), np.arange(600) % 3
    assert model.oob_score_ == pytest.approx(
        concordance_index_censored(TABLE["event"], TABLE["time"], model.oob_prediction_)[0]
    )
    assert model.oob_report_["concordance"] == model.oob_score_ > 0.7
    repeated = rows.iloc[np.repeat(np.arange(600), weights)]
    expected = concordance_index_censored(
        repeated["event"], repeated["time"], model.predict(repeated)
    )
    assert model.score(rows, Y, weights) == pytest.approx(expected[0])


def test_past_the_sample_and_the_exact_rows_it_is_close_and_alike_for_any_partitions(monkeypatch):
    table = survival_table(6000)
    exact = fit(table)
    monkeypatch.setattr(concordance, "MOST_EXACT_ROWS", 1000)
    assert fit(table).oob_score_ == pytest.approx(exact.oob_score_, abs=0.002)
    assert fit(table).oob_score_ != exact.oob_score_
    monkeypatch.setattr(survival, "SAMPLE_ROWS", 300)
    sampled = fit(table)
    assert_same_model(fit(cut_at(table, [10, 900, 2500])), sampled)
    assert sampled.oob_score_ == pytest.approx(exact.oob_score_, abs=0.01)


def test_one_event_among_many_rows_is_found(monkeypatch):
    monkeypatch.setattr(survival, "SAMPLE_ROWS", 20)
    assert fit(TABLE.assign(event=TABLE.index == 77)).times_.tolist() == [TABLE["time"][77]]


def test_every_form_of_y_gives_one_model():
    expected = fit().predict(FEATURES)
    for y in (Surv.from_dataframe(*Y, TABLE), TABLE[Y], TABLE[Y].to_numpy(float)):
        np.testing.assert_array_equal(fit(FEATURES, y).predict(FEATURES), expected)


def test_curves_fall_from_one_and_are_lazy():
    model = fit(n_times=12)
    curves = model.predict_survival(TABLE)
    assert curves.shape == (600, len(model.times_)) == (600, 12)
    assert (np.diff(curves, prepend=1) <= 0).all()
    lazy = model.predict_survival(cut_at(TABLE, [5]), [model.times_[3], 1e9])
    assert list(lazy.columns)[1] == "survival_1000000000"
    np.testing.assert_array_equal(lazy.compute(), curves[:, [3, -1]])
    assert len(dtrees.plot.survival(model, TABLE).lines) == 5
    for times in (-1, "soon", [], pd.Timedelta(days=1)):
        with pytest.raises(InputError, match="numbers of at least 0"):
            model.predict_survival(TABLE, times)


@pytest.mark.parametrize(
    ("changes", "y", "message"),
    [
        ({"time": TABLE["time"].mask(TABLE.index == 9, -2)}, Y, r"'time' is negative.*row 9"),
        ({"time": TABLE["time"].mask(TABLE.index == 9)}, Y, "missing_target='drop'"),
        ({"event": False}, Y, "No row has an event"),
        ({"event": TABLE["event"] + 1}, Y, "neither 0 nor 1"),
        ({"event": "dead"}, Y, "holds text"),
        ({}, ["time", "event"], "event first"),
        ({}, "time", "two columns"),
        ({}, ["event", "tiem"], "'tiem'"),
    ],
)
def test_a_bad_target_is_named(changes, y, message):
    with pytest.raises(InputError, match=message):
        fit(TABLE.assign(**changes), y)


def test_rare_events_are_spread_over_the_folds():
    table = TABLE.assign(event=TABLE["time"].rank(method="first").isin([3, 9, 20, 40, 70]))
    folds = dtrees.cross_validate(RandomSurvivalForest(3, random_state=0), table, Y, 5)
    assert folds["concordance"].notna().all()


def test_a_tree_too_large_for_a_worker_is_grafted_by_the_client(on_cluster, monkeypatch):
    monkeypatch.setattr("dtrees.families.forest.sharded._GRAFTING_SHARE", 0)
    assert_same_model(fit(cut_at(TABLE, [200]), n_trees=3, strategy="sharded"), fit(n_trees=3))


def test_importance_notices_rows_that_change_between_readings(monkeypatch):
    model, recognise = fit(), importance.recognise

    def with_other_checksums(*arguments):
        source, checksums = recognise(*arguments)
        return source, [checksum ^ 1 for checksum in checksums]

    monkeypatch.setattr(importance, "recognise", with_other_checksums)
    with pytest.raises(InputError, match="other rows when it was read again"):
        model.oob_permutation_importance(TABLE, Y)

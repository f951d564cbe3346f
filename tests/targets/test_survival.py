import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator, nelson_aalen_estimator
from sksurv.util import Surv

import dtrees
from dtrees import InputError, RandomSurvivalForest
from dtrees.targets import concordance, survival
from dtrees.training.scoring import importance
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
        hazards = np.append(0, nelson_aalen_estimator(rows["event"], rows["time"])[1])
        risk = hazards[times.searchsorted(model.times_, "right")].sum()
        assert model.predict(rows[:1])[0] == pytest.approx(risk)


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
    monkeypatch.setattr("dtrees.training.forest.sharded._GRAFTING_SHARE", 0)
    assert_same_model(fit(cut_at(TABLE, [200]), n_trees=3, strategy="sharded"), fit(n_trees=3))


def test_importance_notices_rows_that_change_between_readings(monkeypatch):
    model, recognise = fit(), importance.recognise

    def with_other_checksums(*arguments):
        source, checksums = recognise(*arguments)
        return source, [checksum ^ 1 for checksum in checksums]

    monkeypatch.setattr(importance, "recognise", with_other_checksums)
    with pytest.raises(InputError, match="other rows when it was read again"):
        model.oob_permutation_importance(TABLE, Y)

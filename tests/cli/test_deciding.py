"""The command takes a model to a decision as the library does."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dtrees
from tests.support import forest_for, ignoring_advice, labelled_table

pytestmark = ignoring_advice
FIT = "fit", "train.parquet", "--target", "y", "--seed", 0, "--trees", 30, "--output", "model"


def write(target):
    train, new = (labelled_table(target, 900, seed) for seed in range(2))
    train["day"] = new["day"] = pd.date_range("2024-01-01", periods=900)
    for name, table in {"train": train, "new": new}.items():
        table.to_parquet(f"{name}.parquet")
    return train, new


def printed(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def test_a_forest_is_calibrated_and_gets_a_threshold_out_of_bag(run):
    train, new = write("two")
    costs = "false_negative=5,false_positive=1"
    summary = run(*FIT, "--calibrate", "--costs", costs, "--json").json()
    model = forest_for("two").fit(train, "y").calibrate(train, "y")
    model.choose_threshold(train, "y", costs={"false_negative": 5})
    assert (summary["calibrated"], summary["threshold"]) == (True, model.threshold_)
    found = printed(run("predict", "model", "new.parquet", "--proba"))
    assert_array_equal(found.pop("prediction"), model.predict(new))
    assert_allclose(found, model.predict_proba(new))
    found = printed(run("predict", "model", "new.parquet", "--threshold", 0.9))
    assert_array_equal(found["prediction"], model.set_params(threshold=0.9).predict(new))
    report = run("evaluate", "model", "new.parquet", "--threshold", 0.9, "--json").json()
    assert report["score"] == model.score(new, "y")
    assert run(*FIT, "--threshold", 0.3, "--json").json()["oob_report"]["threshold"] == 0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "title"),
    [
        (["--holdout", 0.3], "On the held-out rows "),
        (["--holdout", 0.3, "--order", "day", "--gap", "7D"], "latest rows, which gave the calib"),
        (["--model", "boosting", "--holdout", 0.3, "--workers", 1], "which gave the calibration"),
        (["--model", "boosting", "--validation", "new.parquet"], "which gave the calibration"),
    ],
)
def test_intervals_come_from_rows_that_the_fit_has_not_seen(run, flags, title):
    _, new = write("value")
    outcome = run(*FIT, "--calibrate", *flags, "--ignore", "day")
    assert title in outcome.out, outcome.err
    assert "coverage of the 90% intervals" in outcome.out
    found = printed(run("predict", "model", "new.parquet", "--interval", 0.8, "--keep", "y"))
    assert_allclose(found[["low", "high"]], dtrees.load("model").predict_interval(new, 0.8))
    assert found["y"].between(found["low"], found["high"]).mean() == pytest.approx(0.8, abs=0.07)


def test_a_saved_model_is_calibrated_on_the_latest_rows(run):
    train, new = write("value")
    assert run(*FIT, "--set", "keep_quantiles=true").status == 0
    assert run("calibrate", "model", "new.parquet", "--output", "latest", "--json").json()[
        "calibrated"
    ]
    model = dtrees.load("model").calibrate(new, "y")
    flags = "--interval", 0.9, "--quantiles", "0.1,0.5"
    found = printed(run("predict", "latest", "train.parquet", *flags))
    assert_allclose(found[["low", "high"]], model.predict_interval(train))
    assert_allclose(found[["q0.1", "q0.5"]], model.predict_quantiles(train, [0.1, 0.5]))


def test_a_backtest_names_its_periods_and_writes_its_predictions(run):
    train, _ = write("two")
    flags = "--cv", 2, "--order", "day", "--gap", "7D", "--window", "200D", "--ignore", "noise"
    written = "--predictions", "folds.parquet", "--keep", "noise"
    folds = run(*FIT, *flags, *written, "--json").json()["validation"]["folds"]
    assert [fold["start"][:10] for fold in folds] == ["2024-10-27", "2025-08-23"]
    assert "2026-06-18" in run(*FIT, *flags).out
    options = {"order": "day", "gap": "7D", "window": "200D", "method": "predict_proba"}
    expected = dtrees.cross_val_predict(forest_for("two", ignore="noise"), train, "y", 2, **options)
    found = pd.read_parquet("folds.parquet")
    assert_array_equal(found["noise"], train["noise"])
    assert_array_equal(found[["proba_no", "proba_yes"]], expected)
    assert_array_equal(found["prediction"].isna(), np.arange(900) < 300)


def test_drift_and_scores_by_a_column(run):
    _, new = write("value")
    assert run(*FIT).status == 0
    new.assign(size=new["size"] + 1).to_csv("new.csv", index=False)
    assert run("drift", "model", "new.csv", "--json").json()["features"][0]["feature"] == "size"
    assert "missing_in_fit" in run("drift", "model", "new.csv").out
    rows = run("evaluate", "model", "new.parquet", "--by", "town", "--json").json()["by"]
    expected = dtrees.evaluate(dtrees.load("model"), new, "y", by="town")
    assert [row["rmse"] for row in rows] == expected["rmse"].tolist()
    assert [row["town"] for row in rows] == [*expected.index[:-1], None]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "boosting", "--calibrate"], "Give --holdout or --validation"),
        (["--calibrate", "--cv", 2, "--order", "day"], "Give --holdout or --validation"),
        (["--threshold", 0.2, "--task", "regression"], "two classes"),
        (["--threshold", 2], "probability from 0 to 1"),
        (["--threshold", "best"], "balanced_accuracy"),
        (["--costs", "10,1"], "--costs false_negative=10"),
        (["--cv", 2, "--gap", "7D"], "--order"),
        (["--predictions", "out.csv"], "Give --cv"),
        (["--cv", 2, "--predictions", "out.csv", "--calibrate"], "a run of their own"),
        (["--cv", 2, "--predictions", "new.parquet"], "holds data"),
    ],
)
def test_mistakes_are_named_before_the_fit(run, flags, message):
    write("two")
    outcome = run(*FIT, *flags)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err

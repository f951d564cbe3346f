import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dtrees
from tests.support import assert_same_model, booster_for, labelled_table

DAYS = pd.date_range("2024-01-01", periods=600, freq="7h")
TABLE = labelled_table("many").drop(columns="grade").assign(at=DAYS)
OTHERS = labelled_table("many", seed=1).drop(columns="grade").assign(at=DAYS)
FLAGS = ["--target", "y", "--model", "boosting", "--trees", 10, "--seed", 0]
FLAGS += ["--set", "loss=poisson", "--set", "date_parts=at", "--ignore", "at", "--offset", "noise"]
pytestmark = pytest.mark.filterwarnings("error::dtrees.errors.DataWarning")


def booster(**more):
    return booster_for("poisson", date_parts="at", ignore="at", **more)


@pytest.fixture(autouse=True)
def files(run):
    TABLE.to_parquet("rows.parquet")
    OTHERS[:200].to_csv("a.csv", index=False)
    OTHERS[200:].to_csv("b.csv", index=False)


def test_cv_prints_the_mean_and_saves_the_model_of_all_rows(run):
    printed = run(
        "fit", "rows.parquet", *FLAGS, "--cv", 3, "--order", "at", "--json", "--output", "m"
    )
    folds = dtrees.cross_validate(booster(), TABLE, "y", 3, order="at", offset="noise")
    assert printed.json()["validation"]["loss"] == folds["loss"].mean()
    assert_same_model(dtrees.load("m"), booster().fit(TABLE, "y", offset="noise"))


def test_holdout_scores_rows_that_the_model_never_saw(run):
    flags = ["--holdout", 0.25, "--order", "at", "--output", "m", "--report", "page.html"]
    printed = run("fit", "rows.parquet", *FLAGS, *flags, "--json").json()
    assert printed["rows"] == 450
    assert printed["validation"] == dtrees.evaluate(dtrees.load("m"), TABLE[450:], "y")
    with open("page.html") as page:
        assert "Calibration on the latest rows" in page.read()
    assert "mean deviance" in run("fit", "rows.parquet", *FLAGS, "--holdout", 0.2).out


def test_validation_takes_several_files_and_stops_a_booster(run):
    flags = ["--validation", "a.csv", "b.csv", "--set", "keep_best=true", "--output", "m"]
    printed = run("fit", "rows.parquet", *FLAGS, *flags, "--json").json()
    assert printed["rows"] == printed["validation"]["rows_scored"] == 600
    expected = booster(keep_best=True).fit(TABLE, "y", offset="noise", X_val=OTHERS)
    assert printed["validation"]["loss"] == pytest.approx(-2 * expected.validation_score_[-1])
    again = run("evaluate", "m", "a.csv", "b.csv", "--json").json()
    assert again["loss"] == printed["validation"]["loss"]
    assert run("fit", "rows.parquet", *FLAGS, *flags[:3], "--output", "b.csv").status == 2


def test_tune_keeps_the_librarys_winner(run):
    flags = ["--grid", "max_depth=1,none", "--scoring", "loss", "--cv", 2, "--output", "m"]
    printed = run("tune", "rows.parquet", *FLAGS, *flags, "--json").json()
    grid = {"max_depth": [1, None]}
    expected = dtrees.tune(booster(), TABLE, "y", grid, "loss", cv=2, offset="noise")
    assert printed["best_score"] == printed["validation"]["loss"] == expected.best_score_
    assert_same_model(dtrees.load("m"), expected.best_estimator_)
    assert "rank" in run("tune", "a.csv", "--target", "y", "--grid", "criterion=gini,entropy").out
    assert "--cv, --holdout or" in run("tune", "a.csv", *FLAGS, "--grid", "max_depth=1").err


def test_explain_and_predict_read_the_offset_and_the_dates(run):
    (model := booster().fit(TABLE, "y", offset="noise")).save("m")
    shares = pd.read_csv(io.StringIO(run("explain", "m", "a.csv", "--keep", "at").out))
    assert shares.columns[[0, -2, -1]].tolist() == ["at", "at.month", "base"]
    np.testing.assert_allclose(
        shares.iloc[:, 1:].sum(axis=1), model.decision_function(OTHERS[:200])
    )
    for flags, offset in (([], None), (["--offset", 0], 0), (["--offset", "count"], "count")):
        found = pd.read_csv(io.StringIO(run("predict", "m", "a.csv", *flags).out))["prediction"]
        np.testing.assert_allclose(found, model.predict(OTHERS[:200], offset=offset))


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--cv", 3, "--holdout", 0.2], "Give one"), (["--order", "at"], "Give --holdout or --cv")],
)
def test_flags_that_clash_are_refused(run, flags, message):
    outcome = run("fit", "rows.parquet", *FLAGS, *flags)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_cv_by_time_prints_each_period_and_no_advice_to_test_on_one(run):
    table = TABLE[["at", "noise"]].assign(y=np.arange(600) / 100 + TABLE["noise"])
    table.to_csv("trend.csv", index=False)
    flags = ["trend.csv", "--target=y", "--trees=30", "--seed=0", "--cv=5", "--order=at"]
    outcome = run("fit", *flags)
    assert "later period" not in outcome.err
    forest = dtrees.RandomForestRegressor(30, random_state=0)
    expected = dtrees.cross_validate(forest, table, "y", 5, order="at")["score"].tolist()
    lines = outcome.out.partition("\nFold")[2].splitlines()[1:6]
    for number, (line, score) in enumerate(zip(lines, expected, strict=True), 1):
        assert (line.split()[0], f"{score:#.4g}" in line.split()) == (str(number), True)
    folds = run("fit", *flags, "--json").json()["validation"]["folds"]
    assert [fold["score"] for fold in folds] == expected
    assert run("fit", *flags[:-1]).err.count("later period") == 1  # with no order, it is due


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "rows"), [(["--holdout=0.25"], "held-out"), (["--validation=a.csv"], "validation")]
)
def test_a_report_has_the_permutation_importance_on_unseen_rows(run, flags, rows):
    assert run("fit", "rows.parquet", *FLAGS, *flags, "--report=page.html").status == 0
    assert f"Permutation importance on the {rows} rows" in Path("page.html").read_text()

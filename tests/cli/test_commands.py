import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import dtrees
from dtrees.estimators.fitter import Fitter
from tests.support import assert_same_model, forest_for, labelled_table

TABLE = labelled_table().astype({"grade": "string"})
FIT = ["--target", "y", "--trees", 30, "--seed", 0]


@pytest.fixture(autouse=True)
def files(run):
    TABLE.to_csv("rows.csv", index=False)
    TABLE.to_parquet("rows.parquet", row_group_size=100)
    forest_for("two").fit(TABLE, "y").save("model")


@pytest.mark.parametrize("data", ["rows.csv", "rows.parquet"])
def test_fit_gives_the_librarys_model(run, data):
    printed = run("fit", data, *FIT, "--output", "new", "--json").json()
    expected = dtrees.load("model")
    assert_same_model(dtrees.load("new"), expected)
    facts = [printed[name] for name in ("rows", "task", "trees", "strategy", "oob_score")]
    assert facts == [600, "classification", 30, "replicated", expected.oob_score_]
    assert printed["features"] == list(printed["importances"]) == TABLE.columns[:-1].tolist()
    assert run("describe", "new", "--json").json() == printed


def test_flags_reach_the_estimator(run):
    flags = [
        "--ignore",
        "town",
        "--weight",
        "noise",
        "--set",
        "max_depth=3",
        "--set",
        "voting=hard",
    ]
    assert run("fit", "rows.csv", *FIT, *flags, "--trees", 80, "--output", "new").status == 0
    expected = forest_for("two", 80, ignore="town", max_depth=3, voting="hard")
    assert_same_model(dtrees.load("new"), expected.fit(TABLE, "y", "noise"))


@pytest.mark.parametrize(
    ("target", "flags", "task"),
    [
        ("noise", [], "regression"),
        ("count", [], "classification"),
        ("member", [], "classification"),
        ("count", ["--task", "regression"], "regression"),
    ],
)
def test_the_task(run, target, flags, task):
    assert run("fit", "rows.csv", "--target", target, *flags, "--json").json()["task"] == task


@pytest.mark.slow
def test_the_installed_command_on_a_cluster_of_its_own():
    command = [Path(sys.executable).with_name("dtrees"), "fit", "rows.parquet", *map(str, FIT)]
    done = subprocess.run([*command, "--workers=2", "--output=new"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "category of 11 levels" in done.stdout
    assert_same_model(dtrees.load("new"), dtrees.load("model"))


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet"])
def test_predict_writes_every_row_in_order(run, cluster, output):
    Path("parts").mkdir()
    for number in range(12):
        TABLE[number * 50 :][:50].to_csv(f"parts/part{number}.csv", index_label="id")
    flags = ["--proba", "--keep", "id", "--scheduler", cluster.scheduler.address]
    assert run("predict", "model", "parts", "--output", output, *flags).status == 0
    written = (pd.read_csv if "csv" in output else pd.read_parquet)(output)
    assert list(written.columns) == ["id", "prediction", "proba_no", "proba_yes"]
    assert written["id"].tolist() == list(range(600))
    assert written["prediction"].tolist() == dtrees.load("model").predict(TABLE).tolist()
    np.testing.assert_allclose(written.iloc[:, 2:], dtrees.load("model").predict_proba(TABLE))


def test_kept_text_stays_text(run):
    notes = ["=1+1", "@SUM(A1)", "-2+3", "-5", "007", "NA"]
    TABLE[:6].assign(**{"=note": notes}).to_csv("notes.csv", index=False)
    assert (
        "formula" in run("predict", "model", "notes.csv", "--output=o.csv", "--keep", "=note").err
    )
    written = pd.read_csv("o.csv", keep_default_na=False)["'=note"].tolist()
    assert written == ["'=1+1", "'@SUM(A1)", "'-2+3", "-5", "007", "NA"]


def test_evaluate(run):
    rows = labelled_table(seed=1)
    rows.to_csv("new.csv", index=False)
    printed = run("evaluate", "model", "new.csv", "--json").json()
    assert printed == {"rows": 600, **dtrees.evaluate(dtrees.load("model"), rows, "y")}
    assert f"{printed['score']:.4f}" in run("evaluate", "model", "new.csv").out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit rows.csv --target twon", "Did you mean 'town'?"),
        ("fit nowhere.csv --target y", "No file is at 'nowhere.csv'"),
        ("fit rows.csv rows.parquet --target y", "files of one kind"),
        ("fit rows.csv --target size", "missing values"),
        ("fit rows.csv --target noise --task classification", "Use --task regression"),
        ("fit rows.csv --target y --set depth=3", "Did you mean 'max_depth'?"),
        ("fit rows.csv --target y --positive maybe", "'maybe'"),
        ("fit rows.csv --target y --positive 1 --task regression", "names a class"),
        ("fit rows.csv --target y --set max_depth=deep", "max_depth='deep' is not valid"),
        ("fit rows.csv --target y --output no/folder/model", "no/folder/model"),
        ("fit rows.csv --target y --output rows.csv", "is an input"),
        ("fit rows.csv --target y --workers 1 --scheduler x", "not both"),
        ("predict model rows.csv --output out.xlsx", "End its name with"),
        ("predict model rows.csv --output out.csv --keep cont", "Did you mean 'count'?"),
        ("predict model wrong.parquet --output out.csv", "'size' holds text"),
        ("describe rows.csv", "is not a dtrees model"),
        ("evaluate nothing rows.csv", "No such file"),
    ],
)
def test_a_mistake_exits_with_2_and_leaves_no_file(run, command, message):
    TABLE.assign(size="big").to_parquet("wrong.parquet")
    before = set(Path().iterdir())
    outcome = run(*command.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert set(Path().iterdir()) == before


def test_a_kept_column_keeps_the_marks_of_missing_values_and_blank_rows_are_counted(run):
    text = TABLE[:2].assign(country=["NA", "7"]).to_csv(index=False)
    Path("new.csv").write_text(text + "," * TABLE.shape[1] + "\n")
    outcome = run("predict", "model", "new.csv", "--keep", "country", "--output", "out.parquet")
    assert "skipped 1 row" in outcome.err
    assert pd.read_parquet("out.parquet")["country"].tolist() == ["NA", "7"]


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("tree", "DecisionTree"),
        ("bagging", "BaggedTrees"),
        ("extra-trees", "ExtraTrees"),
        ("boosting", "GradientBoosting"),
    ],
)
@pytest.mark.filterwarnings("ignore::dtrees.errors.DataWarning")
def test_every_family_fits_with_groups(run, family, name):
    flags = ["--model", family, "--groups", "count", "--seed", 0, "--output", "new"]
    assert run("fit", "rows.csv", "--target", "y", *flags).status == 0
    expected = getattr(dtrees, f"{name}Classifier")(random_state=0).fit(TABLE, "y", groups="count")
    assert_same_model(dtrees.load("new"), expected)


def test_a_model_remembers_the_marks_of_missing_values(run):
    regions = pd.DataFrame({"region": ["NA", "EU", "", "-"] * 20})
    regions.assign(y=regions["region"] == "NA").to_csv("regions.csv", index=False)
    assert run("fit", "regions.csv", *FIT, "--missing", "-", "--output", "new").status == 0
    assert run("evaluate", "new", "regions.csv", "--json").json()["score"] == 1


def test_totals_and_doubtful_points_are_refused(run):
    numbers = TABLE[["count", "noise"]].assign(y=TABLE["y"])
    pd.concat([numbers, numbers.iloc[:, :2].sum().to_frame().T]).to_csv("totals.csv", index=False)
    assert "seems to be a footer" in run("fit", "totals.csv", *FIT).err
    grouped = [f"{number:,}".replace(",", ".") for number in range(10, 6001, 10)]
    numbers.assign(noise=grouped).to_csv("points.csv", sep=";", index=False)
    assert "pass --decimal , --thousands ." in run("fit", "points.csv", *FIT).err
    assert run("fit", "points.csv", *FIT, "--decimal", ".").status == 0


def test_predict_prints_csv_without_an_output(run):
    printed = run("predict", "model", "rows.csv").out.splitlines()
    assert printed == ["prediction", *dtrees.load("model").predict(TABLE)]


@pytest.mark.slow
def test_predict_ends_quietly_on_a_closed_pipe():
    command = [Path(sys.executable).with_name("dtrees"), "predict", "model", "rows.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("command", [["fit", *FIT], ["evaluate", "model"]], ids=["fit", "evaluate"])
def test_rows_with_no_target_can_be_dropped(run, command):
    TABLE.assign(y=TABLE["y"].where(TABLE.index >= 100)).to_csv("gaps.csv", index=False)
    assert "--drop-missing-target" in run(*command, "gaps.csv").err
    printed = run(*command, "gaps.csv", "--drop-missing-target", "--json").json()
    assert printed["rows"] == 500
    if command[0] == "evaluate":
        assert printed["score"] == dtrees.evaluate(dtrees.load("model"), TABLE[100:], "y")["score"]


@pytest.mark.parametrize(
    ("flags", "estimator"),
    [
        (["--set=criterion=poisson"], "RandomForestRegressor"),
        (["--set=loss=poisson", "--model=boosting"], "GradientBoostingRegressor"),
    ],
)
def test_a_criterion_or_loss_settles_the_task(run, monkeypatch, flags, estimator):
    monkeypatch.setattr(Fitter, "fit", lambda self, *_: sys.exit(type(self.estimator).__name__))
    assert run("fit", "rows.csv", "--target", "count", *flags).status == estimator


@pytest.mark.parametrize(
    ("labels", "typed", "positive"),
    [
        (["ok", "fraud"], None, "fraud"),
        (["ok", "fraud"], "ok", "ok"),
        ([0, 1], "0", 0),
        ([-1, 1], "-1", -1),
        ([0.0, 1.0], "0", 0),
        ([False, True], "false", False),
        (["01", "02"], "01", "01"),
    ],
)
def test_the_positive_class(run, labels, typed, positive):
    rows = TABLE[["size"]].assign(y=np.where(TABLE.index % 10, *labels))
    rows.to_csv("two.csv", index=False)
    flags = [] if typed is None else ["--positive", typed]
    report = run("fit", "two.csv", *FIT, *flags, "--output=new", "--json").json()["oob_report"]
    assert report["positive"] == dtrees.load("new").positive_ == positive
    forest = forest_for("two").fit(rows.astype({"y": "category"}), "y")
    chances = forest.oob_decision_function_[:, forest.classes_.tolist().index(positive)]
    expected = average_precision_score(rows["y"] == positive, chances)
    assert report["average_precision"] == pytest.approx(expected, abs=0.002)
    assert run("evaluate", "new", "two.csv", "--json").json()["positive"] == positive


def test_the_probabilities_of_several_targets_have_distinct_names(run):
    rows = TABLE[["size", "count"]].assign(
        a=np.where(TABLE["count"] > 1, "b_c", "x"), a_b=np.where(TABLE["size"] > 0, "c", "y")
    )
    rows.to_csv("several.csv", index=False)
    assert run("fit", "several.csv", "--target=a", "--target=a_b", "--output=new").status == 0
    assert run("predict", "new", "several.csv", "--proba", "--output=out.parquet").status == 0
    found = pd.read_parquet("out.parquet").filter(like="proba_")
    np.testing.assert_allclose(found, np.hstack(dtrees.load("new").predict_proba(rows)))

"""What the command may replace, and what it writes."""

from pathlib import Path

import pandas as pd
import pytest

from dtrees.cli import fitting
from tests.support import forest_for, ignoring_advice, labelled_table

pytestmark = ignoring_advice
TABLE = labelled_table(n_rows=60)[["size", "count", "y"]]
FIT = "fit real/rows.csv --target y --trees 3"


@pytest.fixture(autouse=True)
def files(run):
    Path("real").mkdir()
    Path("link").symlink_to("real")
    TABLE.to_csv("real/rows.csv", index=False)
    TABLE.to_csv("test.csv", index=False)
    forest_for("two", 3).fit(TABLE, "y").save("real/m")
    Path("real/m.csv").write_bytes(Path("real/m").read_bytes())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{FIT} --output test.csv", "is not a dtrees model"),
        (f"{FIT} --report test.csv", "is not a dtrees report"),
        (f"{FIT} --report real/m", "is not a dtrees report"),
        (f"{FIT} --output link/rows.csv", "is an input"),
        (f"{FIT} --output link/new --report real/new", "the same file"),
        ("export real/m --to onnx --output test.csv", "is not an exported model"),
        ("export real/m --to treelite --output real/m.csv", "is not an exported model"),
        ("export link/m --to onnx --output real/m", "is the model"),
        ("predict real/m link/rows.csv --output real/rows.csv", "is an input"),
        ("explain real/m real/rows.csv --output link/rows.csv", "is an input"),
        ("predict link/m.csv test.csv --output real/m.csv", "is the model"),
    ],
)
def test_another_kind_of_file_is_spared_before_any_work(run, monkeypatch, command, cause):
    monkeypatch.setattr(fitting, "configured", lambda *_: pytest.fail("The fit began."))
    before = contents()
    outcome = run(*command.split())
    assert (outcome.status, cause in outcome.err) == (2, True), outcome.err
    assert contents() == before


def test_a_file_of_the_same_kind_is_replaced(run):
    old = Path("real/m").read_bytes()
    assert run(*FIT.split(), "--seed=1", "--output=real/m").status == 0
    assert Path("real/m").read_bytes() != old
    for runtime in ("onnx", "treelite", "onnx"):
        assert run("export", "real/m", "--to", runtime, "--output=exported").status == 0


def test_a_signed_number_is_no_formula(run):
    ids = ["-1e-05", "+2.5E3", "-1,5", "-8.9%", "-$5", "-inf", "-1e-05+A1", "-e1"]
    TABLE[:8].assign(id=ids).to_csv("new.csv", index=False)
    assert run("predict", "real/m", "new.csv", "--keep=id", "--output=out.csv").status == 0
    assert pd.read_csv("out.csv")["id"].tolist() == [*ids[:6], "'-1e-05+A1", "'-e1"]


@pytest.mark.parametrize("command", ["predict", "explain"])
@pytest.mark.parametrize("name", ["train.csv", "train.csv.gz", "train.parquet"])
def test_predictions_replace_predictions_but_no_data(run, command, name):
    TABLE.to_parquet(name) if name.endswith("parquet") else TABLE.to_csv(name, index=False)
    before = contents()
    refused = run(command, "real/m", "test.csv", "--output", name)
    assert refused.status
    assert "holds data, not predictions" in refused.err
    assert contents() == before
    Path(name).unlink()
    for _ in range(2):
        assert not run(command, "real/m", "test.csv", "--keep", "size", "--output", name).status


@pytest.mark.parametrize("name", ["rows (1).csv", "rows copy.csv", "rows - Copy (2).csv"])
def test_a_numbered_copy_of_a_file_is_refused(run, name):
    TABLE.to_csv(Path("real", name), index=False)
    refused = run("fit", "real/rows*", "--target", "y", "--trees", 3)
    assert refused.status
    assert "seems to be a copy" in refused.err
    TABLE[::-1].to_csv(Path("real", name), index=False)
    assert not run("fit", "real/rows*", "--target", "y", "--trees", 3).status

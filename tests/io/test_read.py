"""`dtrees.read`, standard input, and the files of statistical packages."""

import gzip
import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import dtrees
from dtrees import InputError
from tests.support import assert_same_model, forest_for, ignoring_advice, labelled_table

pytestmark = ignoring_advice
TABLE = labelled_table(n_rows=80)[["size", "count", "town", "y"]]
NUMBERS = ["size", "count"]
SURVEY = pd.DataFrame(
    {
        "id": np.arange(60.0),
        "vote": np.tile([1, 2, 3, np.nan], 15),
        "trust": np.tile([1.0, 2, 3, 4, 5], 12),
        "town": ["Bonn", "", "Köln"] * 20,
        "day": pd.date_range("2024-01-01", periods=60),
        "y": np.tile([5.0, 1, 3, 9], 15) + np.tile([0, 10, 20, 30, 40], 12),
    }
)
LABELS = {"vote": {1: "left", 2: "right", 3: "none"}, "trust": {1: "low", 5: "high"}}
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_read_table_gives_the_model_of_its_rows_on_a_cluster(on_cluster):
    text = TABLE.to_csv(sep=";", decimal=",", index=False)
    Path("rows.csv").write_text("Sales;of;the;year\n" + text, "cp1252")
    table = dtrees.read(Path("rows.csv"), decimal=",", header_row=2, ignore="count")
    expected = forest_for("two").fit(TABLE.drop(columns="count"), "y")
    assert_same_model(forest_for("two").fit(table, "y"), expected)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.jsonl", lambda name: TABLE.to_json(name, orient="records", lines=True)),
        ("a.xlsx", lambda name: TABLE.to_excel(name, index=False)),
        ("a.parquet", TABLE.to_parquet),
        ("a.csv.gz", lambda name: TABLE.to_csv(name, index=False)),
        ("a.DTA", lambda name: TABLE.to_stata(name, write_index=False)),  # of Stata 10
        ("a.dta.gz", lambda name: TABLE.to_stata(name, write_index=False, version=118)),
    ],
)
def test_a_table_can_be_computed_after_it_was_read(on_cluster, name, write):
    write(name)
    table = dtrees.read(name).compute()
    np.testing.assert_allclose(table[NUMBERS].astype(float), TABLE[NUMBERS], atol=1e-9)
    assert table["town"].dropna().tolist() == TABLE["town"].dropna().tolist()


def test_options_take_one_value_or_several():
    Path("a.csv").write_text("1,-9\n2,3\n")
    Path("b.csv").write_text("4,5\n")
    table = dtrees.read(["a.csv", "b.csv"], names=["code", "n"], missing=-9, text="code").compute()
    assert table["code"].tolist() == ["1", "2", "4"]
    np.testing.assert_array_equal(table["n"].astype(float), [np.nan, 3, 5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "date_order='day-first'"),
        ({"header_row": 0}, "header_row cannot be 0"),
        ({"format": "word"}, "format cannot be 'word': give one of 'csv'"),
        ({"sheet": "a"}, "to which sheet does not apply"),
        ({"ignore": "dya"}, "Did you mean 'day'"),
    ],
)
def test_an_error_names_options_and_no_flags(options, message):
    Path("rows.csv").write_text("day,n\n01/02/2024,1\n03/04/2024,2\n")
    with pytest.raises(InputError, match=message) as error:
        dtrees.read("rows.csv", **options)
    assert "--" not in str(error.value)


def test_standard_input_is_read_as_a_file(run, monkeypatch):
    TABLE.to_csv("rows.csv", index=False)
    forest_for("two").fit(TABLE, "y").save("model")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("rows.csv").read_bytes())))
    piped = run("predict", "model", "-")
    assert piped.out == run("predict", "model", "rows.csv").out
    assert piped.out.count("\n") == 81
    assert "cannot read standard input" in run("predict", "model", "-", "--scheduler", "none").err


@pytest.mark.parametrize(
    ("content", "advice"),
    [(gzip.compress(b"a,y\n1,2\n"), "Unpack"), (b'{"a": 1}\n' * 3, "--format")],
    ids=["gzip", "json"],
)
def test_an_error_about_standard_input_names_no_file(content, advice, run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    error = run("fit", "-", "--target", "y").err
    assert error.startswith("Error: standard input")
    assert advice in error
    assert "its name" not in error


@pytest.mark.parametrize("extension", WRITERS)
def test_labelled_values_are_categories_unless_some_have_no_label(extension):
    WRITERS[extension](SURVEY, f"survey.{extension}", variable_value_labels=LABELS)
    table = dtrees.read(f"survey.{extension}").compute()
    assert table["vote"][:3].tolist() == ["left", "right", "none"]
    assert table["vote"].isna().sum() == 15
    assert table["trust"].tolist() == SURVEY["trust"].tolist()
    assert table["town"].dropna().tolist() == ["Bonn", "Köln"] * 20
    assert table["day"].tolist() == SURVEY["day"].tolist()


def test_a_value_that_is_declared_missing_is_a_missing_value():
    ages = pd.DataFrame({"age": [20.0, 99, 30]})
    declared = {"missing_ranges": {"age": [99]}, "variable_value_labels": {"age": {99: "refused"}}}
    pyreadstat.write_sav(ages, "ages.sav", **declared)
    np.testing.assert_array_equal(dtrees.read("ages.sav")["age"].compute(), [20, np.nan, 30])


@pytest.mark.parametrize("extension", WRITERS)
def test_new_rows_are_read_as_those_of_the_fit(run, extension):
    WRITERS[extension](SURVEY, f"survey.{extension}", variable_value_labels=LABELS)
    ends = SURVEY[SURVEY["trust"].isin([1, 5])]  # each of which has a label
    WRITERS[extension](ends, f"ends.{extension}", variable_value_labels=LABELS)
    flags = "--target y --ignore id --ignore day --model tree --task regression --output m"
    assert not run("fit", f"survey.{extension}", *flags.split()).status
    found = run("predict", "m", f"ends.{extension}", "--keep", "id").out
    assert found.splitlines()[1] == "0,5.0"
    np.testing.assert_allclose(pd.read_csv(io.StringIO(found))["prediction"], ends["y"])


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.xpt", pyreadstat.write_xport), ("a.sas7bdat", pyreadstat.write_sas7bdat)],
)
def test_files_of_sas(name, write):
    write(SURVEY, name)
    table = dtrees.read(name).compute()
    np.testing.assert_array_equal(table[["vote", "y"]], SURVEY[["vote", "y"]])
    assert table["day"].tolist() == SURVEY["day"].tolist()
    Path(name).rename("a.csv")
    with pytest.raises(InputError, match=r"seems to be a SAS.*format='"):
        dtrees.read("a.csv")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(("a." + name, write) for name, write in WRITERS.items()),
        ("a.sas7bdat", pyreadstat.write_sas7bdat),
    ],
)
def test_a_file_that_is_cut_short_is_refused(name, write):
    write(SURVEY, name)
    Path(name).write_bytes(Path(name).read_bytes()[:-1200])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        dtrees.read(name)

"""Which row has the names, and which rows are data."""

import io
from pathlib import Path

import pandas as pd
import pytest

import dtrees
from dtrees.io.files import pieces
from tests.io.files.test_formats import assert_refused, fit, read, workbook
from tests.support import ignoring_advice

pytestmark = [ignoring_advice, pytest.mark.usefixtures("run")]
ROWS = [[number % 7, number % 3, "ab"[number % 2]] for number in range(15)]
NAMES = ["age", "visits", "y"]
ANSWERS = [[["Agree", "Neutral", "Disagree"][n % 3], ["Yes", "No"][n % 2]] for n in range(15)]


def as_text(rows):
    return "".join(",".join(str("" if x is None else x) for x in row) + "\n" for row in rows)


def save(name, rows):
    Path(name).write_bytes(workbook(one=rows) if "xlsx" in name else as_text(rows).encode())


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        [["Q1", "y"], ["Do you like it?", "Again?"], *ANSWERS],
        [["Q1", "y"], ["The staff were friendly", "Would return"], ["{id 1}", "{id 2}"], *ANSWERS],
        [NAMES, ["years", "a year", None], *ROWS],
    ],
    ids=["questions", "three rows", "units"],
)
def test_a_second_row_of_names_is_named(run, name, rows):
    save(name, rows)
    assert_refused(fit(run, name), "row 2", rows[1][0], "--header-row 2")


def test_a_rare_first_row_is_data():
    for first in (["Strongly disagree", "Yes"], ["Unsure", "Oh"]):
        assert len(read("a.csv", as_text([["Q1", "y"], first, *ANSWERS]).encode())) == 16
    odd = as_text([["Q1", "y"], ["Why do you ask?", "Who knows?"], *ANSWERS]).encode()
    assert len(read("a.csv", odd, **{"header-row": 1})) == 16


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    "top",
    [
        [[None, "X1", "Y1"]],
        [[], ["Patient", None, "Outcome"]],
        [["Patient", "Patient", "Outcome"]],
        [["Survey"], [], [None, "Seen", None]],
    ],
    ids=["codes", "merged", "repeated", "title"],
)
def test_the_row_with_the_target_is_named_and_read(run, name, top):
    save(name, [*top, NAMES, *ROWS])
    assert_refused(fit(run, name), f"--header-row {len(top) + 1}")
    table = read(name, **{"header-row": len(top) + 1}).compute()
    assert [list(table), *table.to_numpy().tolist()] == [NAMES, *ROWS]


def test_a_value_that_is_given_for_a_name_suggests_no_header(run):
    save("a.csv", [NAMES, *ROWS])
    assert "--header-row" not in fit(run, "a.csv", target="b").err


def test_a_model_remembers_the_header_row_and_gives_way_to_a_plain_file(run):
    save("a.csv", [[None, '"X\n1"', "Y1"], NAMES, *ROWS])
    save("plain.csv", [NAMES, *ROWS])
    assert fit(run, "a.csv", "--header-row", 2).status == 0
    expected = dtrees.load("model").predict(pd.DataFrame(ROWS, columns=NAMES)).tolist()
    for name in ("a.csv", "plain.csv"):
        assert run("predict", "model", name).out.split()[1:] == expected
    assert_refused(fit(run, "a.csv", "--header-row", 99), "Row 99", "past its end")
    assert_refused(fit(run, "a.csv", "--header-row", 2, "--names=a,b,y"), "Give one")


@pytest.mark.parametrize("piece_bytes", [8, 2**25])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("empty", ['""', ""])
def test_an_empty_cell_of_a_single_column_is_a_row(monkeypatch, empty, end, piece_bytes):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    content = end.join(["", "a", "1%", empty, "19%", empty, empty, "2%", '""', ""])
    table = read("a.csv", content.encode()).compute()
    assert table["a"].fillna(0).tolist() == [0.01, 0, 0.19, 0, 0, 0.02, 0]


def test_a_single_column_gets_a_prediction_for_each_row(run):
    save("a.csv", [["a", "y"], *[[f"{n}%", "ab"[n > 9]] for n in range(20)]])
    assert fit(run, "a.csv").status == 0
    save("new.csv", [["a"], ["1%"], ['""'], ["19%"], [], []])
    save("new.xlsx", [["a"], ["1%"], [], ["19%"]])
    for name in ("new.csv", "new.xlsx"):
        found = pd.read_csv(io.StringIO(run("predict", "model", name).out))["prediction"]
        assert (len(found), found[0], found[2]) == (3, "a", "b")

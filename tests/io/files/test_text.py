"""The values that delimited text is read as, with no model in between."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtrees.errors import InputError
from dtrees.io.files import cells, finding, pieces
from dtrees.io.files.data import Data
from dtrees.io.files.formats import delimited, dialect, spool
from dtrees.io.files.reader import Needs
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def lazy(path, needs=None, **options):
    flags = {name.replace("_", "-"): value for name, value in options.items()}
    data = Data([path], flags, Runner(1))
    return data.read(needs or Needs(dict.fromkeys(data.features)))


def read(content, needs=None, **options):
    Path("rows.csv").write_bytes(content.encode())
    return lazy("rows.csv", needs, **options).compute()


def column(cells, kind=None, **options):
    rows = "".join(f'"{cell}",{number % 2}\n' for number, cell in enumerate(cells))
    return read("a,y\n" + rows, Needs({"a": kind}), **options)["a"].tolist()


def assert_refused(words, reader, *arguments, **options):
    with pytest.raises(InputError) as raised:
        reader(*arguments, **options)
    assert all(word in str(raised.value) for word in words), raised.value


def counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
    return calls


@pytest.mark.parametrize("mark", "./-")
@pytest.mark.parametrize("year", ["2024", "24 00:00"])
def test_the_date_order_holds_for_every_separator(mark, year):
    cells = [f"01{mark}09{mark}{year}"]
    assert column(cells, date_order="month-first") == [pd.Timestamp("2024-01-09")]
    assert column(cells, Kind.DATE, date_order="day-first") == [pd.Timestamp("2024-09-01")]


def test_dates_with_points_start_with_the_day_unless_the_flag_says_otherwise():
    assert column(["01.09.2024"]) == [pd.Timestamp("2024-09-01")]
    assert_refused(["'09.13.2024'", "--date-order"], column, ["01.09.2024", "09.13.2024"])
    assert_refused(["'13.09.2024'"], column, ["13.09.2024"], date_order="month-first")


AMOUNTS = [
    (["US$32,370.00", "US$5.25"], [32370, 5.25]),
    ([" $1,618.50 ", " $-   ", " $(4,533.75)", "-$3", "($4)"], [1618.5, 0, -4533.75, -3, -4]),
    (["$1,618", "$1,000,000"], [1618, 1000000]),
    (["1.234,50 €", "-7\xa0€", "1.234 €"], [1234.5, -7, 1234]),
    (["1\u202f234,5 €", "2 €"], [1234.5, 2]),
    (["CHF 1'234.50", "CHF 2"], [1234.5, 2]),
    (["₹1,23,456.50", "₹2"], [123456.5, 2]),
    (["8.90%", "-0.5 %", "(100%)"], [0.089, -0.005, -1]),
    (["8,9%", "1%"], [0.089, 0.01]),
    (["8.125%", "1%"], [0.08125, 0.01]),
    (["7", "1.5", "2.5", "3.5", "\u221292", "1e\u22123"], [7, 1.5, 2.5, 3.5, -92, 0.001]),
    (["7", "8", "9", "10", "(92)"], [7, 8, 9, 10, -92]),
    (["7.5", "92-"], [7.5, -92]),
    (["1,234", "(1,234.50)"], [1234, -1234.5]),
]


@pytest.mark.parametrize(("kind", "piece_bytes"), [(None, 24), (Kind.NUMBER, 2**25)])
@pytest.mark.parametrize(("cells", "numbers"), AMOUNTS, ids=[cells[-1] for cells, _ in AMOUNTS])
def test_amounts_are_numbers(monkeypatch, cells, numbers, kind, piece_bytes):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    found = column(cells, kind)
    assert found == numbers
    assert isinstance(found[0], int) == all(isinstance(one, int) for one in numbers)


def test_a_flag_settles_an_amount():
    assert column(["$1,618", "$2"], thousands=",") == [1618, 2]
    assert column(["1.618 €", "2 €"], decimal=",") == [1618, 2]
    assert column(["$1.618", "$2"], decimal=".") == [1.618, 2]
    assert column(["(1.234,5)", "1.000"], decimal=",") == [-1234.5, 1000]


@pytest.mark.parametrize(
    "cells",
    [
        ["A12", "B7"],
        ["(555) 123", "(556) 124"],
        ["CAD12", "CAD13"],
        ["$", "$$"],
        ["$5-$10", "$10-$20"],
        ["10%", "20%", "none"],
        ["red", "#REF!", "blue"],
    ],
    ids=str,
)
def test_codes_stay_text(cells):
    assert column(cells) == cells


def test_a_model_that_learnt_amounts_as_categories_gets_them_as_text():
    assert column(["US$32,370.00", "(92)"], Kind.TEXT) == ["US$32,370.00", "(92)"]


@pytest.mark.parametrize("kind", [None, Kind.NUMBER])
@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["$1.50", "€2.50"], ["'$'", "line 2", "'€'", "line 3"]),
        (["$1.50", "2,50 €"], ["'$'", "'€'"]),
        (["US$1", "CA$2"], ["'US$'", "'CA$'"]),
        (["0.5"] * 9 + ["8.9%"], ["no mark", "'%'", "line 11"]),
        (["$1,618", "$2"], ["'$1,618'", "--thousands ,"]),
        (["1.618 €", "2 €"], ["'1.618 €'", "--thousands ."]),
        (["(1,618)", "2"], ["'(1,618)'", "--thousands"]),
        (["(1,5)", "2"], ["'(1,5)'", "--decimal"]),
        (["$1.50"] * 20 + ["$1,50"], ["'$1,50'", "line 22"]),
        (["1", "2", "#DIV/0!"], ["line 4", "spreadsheet", "--missing '#DIV/0!'"]),
        (["$1", *["#VALUE!", "#REF!", "####"] * 3], ["line 3", "spreadsheet", "--missing"]),
    ],
    ids=lambda value: value[-1],
)
def test_doubtful_numbers_are_refused(monkeypatch, cells, words, kind):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 64)
    assert_refused(words, column, cells, kind)


def test_an_error_of_a_formula_can_be_a_missing_value():
    assert column(["1", "#DIV/0!"], missing=["#DIV/0!"]) == [1, pd.NA]


def test_a_total_of_amounts_is_a_footer():
    assert_refused(["footer"], column, [*(f"${number}.00" for number in range(1, 11)), "$55.00"])


def test_a_short_table_has_a_footer_if_every_number_is_a_sum():
    rows = "name,a,b,c\n" + "x,1,2,3\n" * 3
    assert_refused(["footer"], read, rows + "Total,3,6,9\n")
    assert len(read(rows + "y,3,6,8\n")) == 4


CARS = (
    '18.0   8   130.0      3504.  1\t"chevrolet  malibu"\n'
    ' 9.0   4   ?          2046.  3\t"ford ""pinto"""  \n'
    '25.0   4   95.00      2372.  2\t"vw\trabbit"\n'
)
CAR_NAMES = ["mpg", "cylinders", "power", "weight", "origin", "name"]


@pytest.mark.parametrize("separator", [None, " "])
@pytest.mark.parametrize("top", ["", " ".join(CAR_NAMES), "Cars\n\n" + "   ".join(CAR_NAMES)])
def test_columns_that_are_lined_up(monkeypatch, top, separator):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100)
    content = f"{top}\n{CARS}".replace("\n", "\r\n")
    table = read(content, separator=separator, names=None if top else CAR_NAMES)
    assert list(table) == CAR_NAMES
    assert table["mpg"].tolist() == [18, 9, 25]
    assert table["power"].tolist() == [130, pd.NA, 95]
    assert table["name"].tolist() == ["chevrolet  malibu", 'ford "pinto"', "vw\trabbit"]


def test_a_lined_up_row_that_lacks_a_cell_is_refused():
    assert_refused(["line 22", "2 cells where 3"], read, "a  b  c\n" + "1  2  3\n" * 20 + "1  3\n")


@pytest.mark.parametrize("n_first", [0, 250])
def test_between_single_spaces_two_are_a_missing_value(n_first):
    top = "a b c\n" + "1 2 x\n" * n_first
    table = read(top + '1  "x y"\n 2 z\n1 2 \n', separator=" ").fillna({"a": 0, "b": 0, "c": ""})
    assert table.to_numpy()[-3:].tolist() == [[1, 0, "x y"], [0, 2, "z"], [1, 2, ""]]
    assert read(top + "10   2  z\n", separator=" ").to_numpy()[-1].tolist() == [10, 2, "z"]


@pytest.mark.parametrize("mark", ",\t")
def test_spaces_inside_values_separate_nothing(mark):
    table = read(f"start day{mark}y\nJan  5{mark}1\nFeb  6{mark}0\n")
    assert table["start day"].tolist() == ["Jan  5", "Feb  6"]


@pytest.mark.parametrize(
    ("name", "encoding"), [("a.csv.gz", "utf-8"), ("a.csv.gz", "cp1252"), ("a.csv", "utf-16")]
)
def test_a_stream_is_read_in_pieces_and_unpacked_only_a_few_times(monkeypatch, name, encoding):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 2000)
    monkeypatch.setattr(spool, "BLOCK_BYTES", 333)
    monkeypatch.setattr(cells, "_MOST_BYTES_TO_HOLD", 10_000)
    rows = pd.DataFrame({"n": range(1000), "note": "café\r\nau lait"})

    def save(table):
        table.to_csv(name, index=False, encoding=encoding, lineterminator="\r\n")

    save(rows)
    opened = counted(monkeypatch, finding.File, "open")
    table = lazy(name, encoding=encoding)
    parsed = counted(monkeypatch, delimited.TextPiece, "table")
    assert table.compute().to_numpy().tolist() == rows.to_numpy().tolist()
    assert len(parsed) == table.npartitions > 10  # so it was not held, for all its small size
    assert len(opened) < 10
    save(rows.astype(str).replace("900", "oops"))
    assert_refused(["'oops'", "line 1,802"], lazy, name, encoding=encoding)


@pytest.mark.slow
def test_a_stream_is_read_in_pieces_on_a_cluster(monkeypatch, on_cluster):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1000)
    pd.DataFrame({"n": range(1000), "y": 0}).to_csv("a.csv.gz", index=False)
    monkeypatch.setattr(cells, "_MOST_BYTES_TO_HOLD", 0)
    table = lazy("a.csv.gz")
    assert on_cluster.compute(table).result()["n"].tolist() == list(range(1000))


def test_a_spool_that_cannot_be_written_names_its_folder(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100)
    monkeypatch.setattr("tempfile.tempdir", "nowhere")
    Path("a.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 100))
    assert_refused(["nowhere", "DASK_TEMPORARY_DIRECTORY"], lazy, "a.csv.gz")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("n_before", [0, 300])
@pytest.mark.parametrize("cell", ["x" * 1100, "x\n" * 550, "x" * 5000], ids=["a", "b", "c"])
def test_a_long_row_is_refused_wherever_it_stands(monkeypatch, name, n_before, cell):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 2000)
    for module in (dialect, delimited):
        monkeypatch.setattr(module, "MAX_LINE_BYTES", 1000)
    pd.DataFrame({"a": ["x"] * n_before + [cell, "x"], "b": 1}).to_csv(name, index=False)
    assert_refused(["longer than the limit"], lazy, name)


UNDER_A_CAP = """
import resource
import psutil
from dtrees.io.files import pieces
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.runtime.runner import Runner

pieces.PIECE_BYTES = 2**22
cap = psutil.Process().memory_info().data + 2**28
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
table = Data(["rows.csv.gz"], {}, Runner(1)).read(Needs({"n": None}))
print(table["n"].sum().compute(scheduler="synchronous"))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_gzip_that_holds_twice_the_free_memory(monkeypatch):
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")  # the others reserve ahead
    rows = gzip.compress((b"1," + b"x" * 1021 + b"\n") * 2**14)
    Path("rows.csv.gz").write_bytes(gzip.compress(b"n,note\n") + rows * 2**5)
    ended = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    assert ended.stdout.split() == [str(2**19)], ended.stderr


def save_parts(n_files):
    Path("parts").mkdir()
    for number in range(n_files):
        rows = [f"{number},{'ab'[row]}" for row in range(2)]
        swapped = [",".join(row.split(",")[::-1]) for row in rows]
        lines = ["y,n", *swapped, ","] if number % 3 else ["n,y", *rows]
        Path(f"parts/{number}.csv").write_text("\n".join(lines))


def test_small_files_share_their_work(monkeypatch):
    save_parts(200)
    Path("parts/200.csv").write_text("n,y\n")
    examined = counted(monkeypatch, cells.Evidence, "of")
    table = lazy("parts")
    assert table.compute()["n"].tolist() == np.arange(200).repeat(2).tolist()
    assert (table.npartitions, len(examined)) == (4, 8)


def test_a_fault_in_one_of_many_files_names_that_file():
    save_parts(20)
    Path("parts/7.csv").write_text("n,y\n1,a\noops,b\n")
    assert_refused(["line 3", "7.csv"], lazy, "parts")
    Path("parts/7.csv").write_text("n,y\n" + "1,a\n" * 10 + "10,\n,\n")
    assert_refused(["footer", "7.csv"], lazy, "parts")


def test_a_later_file_may_have_a_column_that_the_model_does_not_use():
    save_parts(2)
    Path("parts/2.csv").write_text("note,y,n\nhello,a,2\n")
    table = lazy("parts", Needs({"n": Kind.NUMBER}, others_may_differ=True))
    assert table.compute()["n"].tolist() == [0, 0, 1, 1, 2]
    assert_refused(["'note'"], lazy, "parts")
    Path("parts/3.csv").write_text("note,y\nhello,a\n")
    assert_refused(["'n'", "3.csv"], lazy, "parts", Needs({"n": None}, others_may_differ=True))

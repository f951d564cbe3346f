import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import dump_svmlight_file

import dtrees
from dtrees.io.files import finding
from dtrees.io.files.data import Data
from dtrees.io.files.formats import columnar, json_records, libsvm, lines, sheets
from dtrees.io.files.reader import Needs
from dtrees.runtime.runner import Runner
from tests.support import assert_same_model, forest_for, ignoring_advice

pytestmark = ignoring_advice
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(80) % 9, RANDOM.normal(size=80).round(6), np.nan),
        "count": RANDOM.integers(0, 5, 80),
        "town": np.resize(["Köln", "a, b", 'the "x"', None], 80),
        "member": RANDOM.random(80) < 0.5,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(80) * 7, "D"),
        "y": RANDOM.choice(["no", "yes"], 80),
    }
)
NUMBERS = pd.DataFrame(RANDOM.integers(0, 3, (80, 3)) / 2, columns=["x1", "x2", "x3"])
NUMBERS["label"] = RANDOM.choice([-1, 1], 80)
ARFF_HEADER = """% A comment
@RELATION rows
@attribute size numeric
@attribute\tcount\tinteger
@attribute town {'Köln', 'a, b', 'the "x"'}
@attribute member {True,False}
@attribute day date "MM.dd.yyyy"
@attribute y string
@data
"""


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def csv(table=TABLE, **options):
    return table.to_csv(index=False, **options).encode()


def records(table=TABLE, **options):
    return table.to_json(orient="records", date_format="iso", **options).encode()


def arrow(new, table=TABLE):
    def write(buffer):
        with new(buffer, (rows := pa.Table.from_pandas(table)).schema) as writer:
            writer.write_table(rows, max_chunksize=10)

    return written(write)


def svm(table=NUMBERS, zero_based=False):
    X, y = table.drop(columns="label"), table["label"]
    return written(lambda buffer: dump_svmlight_file(X, y, buffer, zero_based=zero_based))


def workbook(**rows_by_sheet):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in rows_by_sheet.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def archive(members):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as packed:
            for name, content in members.items():
                packed.writestr(name, content)

    return written(write)


FILES = {
    "rows.csv": csv(),
    "rows.parquet": TABLE.to_parquet(row_group_size=10),
    "rows.feather": arrow(pa.ipc.new_file),
    "rows.arrow": arrow(pa.ipc.new_stream),
    "rows.json": records(indent=2),
    "rows.jsonl": records(lines=True),
    "rows.arff": ARFF_HEADER.encode()
    + csv(header=False, na_rep="?", quotechar="'", date_format="%m.%d.%Y").replace(
        b'the "x"', b"'the \"x\"'"
    ),
    "rows.xlsx": written(lambda buffer: TABLE.to_excel(buffer, index=False)),
    "rows.libsvm": svm(),
    "rows.csv.gz": gzip.compress(csv()),
    "rows.csv.xz": lzma.compress(csv()),
    "rows.csv.bz2": bz2.compress(csv()),
    "ROWS.JSONL.GZ": gzip.compress(records(lines=True)),
    "rows.parquet.gz": gzip.compress(TABLE.to_parquet()),
    "rows.zip": archive(
        {
            "rows/part10.csv": csv(TABLE[40:]),
            "rows/part9.csv": csv(TABLE[:40]),
            "__MACOSX/rows/._part9.csv": b"\0\5",
        }
    ),
}


def fit(run, *arguments, target="y"):
    target = "label" if "svm" in str(arguments) else target
    return run("fit", "--target", target, "--trees=3", "--seed=0", "--output=model", *arguments)


def assert_model_of(table, outcome):
    assert outcome.status == 0, outcome.err
    assert_same_model(dtrees.load("model"), forest_for("two", 3).fit(table, table.columns[-1]))


def assert_predicts(table, outcome):
    assert outcome.status == 0, outcome.err
    found = pd.read_csv(io.StringIO(outcome.out)).filter(like="proba_")
    np.testing.assert_allclose(found, dtrees.load("model").predict_proba(table))


def assert_refused(outcome, *words):
    assert outcome.status == 2, outcome.err
    assert all(word in outcome.err for word in words), outcome.err


def predict(run, *arguments):
    return run("predict", "model", "--proba", *arguments)


def read(name, content=None, **flags):
    if content is not None:
        Path(name).write_bytes(content)
    data = Data([name], flags, Runner(1))
    return data.read(Needs(dict.fromkeys(data.features)))


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 3000)
    monkeypatch.setattr(columnar, "PARTITION_CELLS", 200)
    monkeypatch.setattr(libsvm, "PARTITION_CELLS", 100)


@pytest.mark.parametrize("name", [name for name in FILES if not name.startswith("rows.csv")])
def test_every_format_gives_the_same_model(run, small_pieces, name):
    Path(name).write_bytes(FILES[name])
    table = NUMBERS if "svm" in name else TABLE
    assert_model_of(table, fit(run, name))
    assert_predicts(table, predict(run, name))


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_workers_read_every_format(run, cluster, small_pieces, name):
    Path(name).write_bytes(FILES[name])
    outcome = fit(run, name, "--scheduler", cluster.scheduler.address)
    assert_model_of(NUMBERS if "svm" in name else TABLE, outcome)


@pytest.mark.parametrize("name", ["rows.feather", "rows.parquet", "rows.libsvm"])
def test_a_large_file_is_read_in_pieces(run, small_pieces, name):
    assert read(name, FILES[name]).npartitions > 2


@pytest.mark.parametrize("name", list(FILES)[1:])
def test_a_damaged_file_is_named(run, name):
    half = FILES[name][: len(FILES[name]) * 2 // 3]
    Path(name).write_bytes(half + b" 9:" * ("svm" in name) + b"\n1,2" * ("arff" in name))
    assert_refused(fit(run, name), repr(str(Path(name).absolute())), "damaged")


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.csv.xz", "rows.csv.bz2", "rows.zip"])
def test_damage_inside_a_compressed_file_is_named(run, name):
    Path(name).write_bytes(FILES[name][:200] + b"\xff" * 40 + FILES[name][240:])
    assert_refused(fit(run, name), name, "damaged")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rows.feather", "--format arrow"),
        ("rows.arrow", "--format arrow"),
        ("rows.json", "--format json"),
        ("rows.jsonl", "--format json"),
        ("rows.arff", "--format arff"),
        ("rows.xlsx", "--format excel"),
        ("rows.libsvm", "--format libsvm"),
        ("rows.csv.gz", "gzip. End its name with .gz"),
        ("rows.zip", "End its name with .zip"),
    ],
)
def test_another_name_gets_the_true_cause(run, name, cause):
    Path("other.csv").write_bytes(FILES[name])
    assert_refused(fit(run, "other.csv"), cause)


def test_a_model_remembers_the_format(run):
    Path("rows.txt").write_bytes(svm())
    assert_model_of(NUMBERS, fit(run, "rows.txt", "--format", "libsvm"))
    assert_predicts(NUMBERS, predict(run, "rows.txt"))
    Path("rows.txt").write_bytes(csv(NUMBERS))
    assert_predicts(NUMBERS, predict(run, "rows.txt"))


@pytest.mark.parametrize("name", ["rows.json", "rows.xlsx", "rows.arff"])
@pytest.mark.parametrize("true_name", ["rows.csv", "rows.parquet"])
def test_text_and_parquet_are_read_under_any_name(run, name, true_name):
    assert read(name, FILES[true_name]).compute().shape == TABLE.shape


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", TABLE[["size", "y"]].to_json().encode(), "orient='records'"),
        ("a.json", b"[[1, 2], [3, 4]]", "in place of a record"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.json", b"[]", "no records"),
        ("a.jsonl", b'{"a": [1], "y": 1}', "--ignore"),
        ("a.jsonl", b'{"a": 1.5, "y": 1}\n' * 40 + b'{"a": "x", "y": 1}', "'x' at line 41 of"),
        ("a.arff", ARFF_HEADER.encode() + b"1,2,Rome,True,?,no", "line 10"),
        ("a.arff", ARFF_HEADER.encode(), "no rows"),
        ("a.svm", b"1 1:2\n1 2:1 1:1\n0 1:1", "line 2"),
        ("a.svm", b"1 2000000000:1", "the limit is 524,288"),
        ("a.xlsx", workbook(one=[["a", "y"], ["=1+1", 0]]), "A2 of sheet 'one'"),
        ("a.xlsx", workbook(one=[["a", "y"], *[[1.5, 0]] * 40, ["#DIV/0!", 0]]), "line 42"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "old Excel"),
        ("a.csv.gz", csv(), "not packed as its name says"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_what_is_no_table_is_refused(run, name, content, cause):
    Path(name).write_bytes(content)
    assert_refused(fit(run, name), cause)


@pytest.mark.parametrize(
    ("name", "module", "limit"),
    [
        ("rows.json", json_records, "MAX_LIST_BYTES"),
        ("rows.jsonl", lines, "MAX_LINE_BYTES"),
        ("rows.xlsx", sheets, "MAX_CELLS"),
        ("rows.parquet.gz", finding, "MAX_WHOLE_BYTES"),
        ("rows.zip", finding, "MAX_MEMBERS"),
    ],
)
def test_limits(run, monkeypatch, name, module, limit):
    monkeypatch.setattr(module, limit, 1)
    Path(name).write_bytes(FILES[name])
    assert_refused(fit(run, name), "the limit of")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize("name", ["large.xlsx", "large.zip"])
def test_what_unpacks_past_the_limit_is_refused_under_a_cap_on_memory(run, name):
    with (
        zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed,
        packed.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(1100):
            member.write(b"1" * 2**20)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))"
    program = f"{cap}; from dtrees.cli.main import main; main()"
    command = [sys.executable, "-c", program, "fit", name, "--target=y"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "more than the limit of" in done.stderr) == (2, True), done.stderr


def test_a_sheet_is_read_as_its_csv_would_be(run):
    rows = [["Sales"], [], ["a", "b", "day"], [1.234, "2,5", "13/01/2024"], ["N/A", 3, None]]
    content = workbook(notes=[["x"], [1]], sales=[[None, *row] for row in rows])
    table = read("a.xlsx", content, sheet="sales", decimal=",", thousands=".").compute()
    assert table.columns.tolist() == ["a", "b", "day"]
    np.testing.assert_array_equal(table[["a", "b"]].astype(float), [[1.234, 2.5], [np.nan, 3]])
    assert table["day"].iloc[0] == pd.Timestamp("2024-01-13")
    assert_refused(fit(run, "a.xlsx", "--sheet", "sale"), "Did you mean 'sales'?")


def test_a_model_remembers_the_sheet(run):
    rows = [list(NUMBERS), *NUMBERS.to_numpy().tolist()]
    Path("a.xlsx").write_bytes(workbook(notes=[["x"]], rows=rows))
    Path("b.xlsx").write_bytes(workbook(other=rows))
    assert_model_of(NUMBERS, fit(run, "a.xlsx", "--sheet=rows", target="label"))
    assert_predicts(NUMBERS, predict(run, "a.xlsx"))
    assert_predicts(NUMBERS, predict(run, "b.xlsx"))


def test_json_keys_may_come_late_or_be_absent(run, small_pieces):
    content = b'{"a": 1.5}\n\n' * 300 + b'{"id": 123456789012345678, "a": "NA"}'
    table = read("a.jsonl", content, decimal=",").compute()
    assert table["a"].dropna().tolist() == [1.5] * 300
    assert table["id"].dropna().tolist() == [123456789012345678]


def test_every_json_record_is_a_row(run):
    table = read("a.jsonl", b'{"a": "a"}\n{}\n\n{"a": null}\n{"a": "b"}').compute()
    assert table["a"].fillna("gap").tolist() == ["a", "gap", "gap", "b"]
    assert read("a.json", b'{\n  "a": 1\n}').compute().to_dict("list") == {"a": [1]}


def test_arff_keeps_what_it_declares(run):
    header = b"@relation r\n@attribute a integer\n@attribute b {1,2}\n@attribute c {EU,NA}\n@data\n"
    table = read("a.arff", header + b"1.5,2,NA\n% comment\n{0 3}\n").compute()
    assert table.to_numpy().tolist() == [[1.5, "2", "NA"], [3, "1", "EU"]]


def test_libsvm_at_prediction(run):
    Path("rows.svm").write_bytes(svm())
    assert fit(run, "rows.svm").status == 0
    for table in (NUMBERS.assign(x3=0.0), NUMBERS.assign(x4=1.0)):
        Path("new.svm").write_bytes(svm(table))
        assert_predicts(table, predict(run, "new.svm"))
    Path("new.svm").write_bytes(svm(zero_based=True))
    assert_refused(predict(run, "new.svm"), "count its columns from 0")


@pytest.mark.parametrize(
    ("extension", "write"),
    [("csv", csv), ("parquet", pd.DataFrame.to_parquet), ("json", records), ("svm", svm)],
)
def test_small_files_share_partitions(run, extension, write):
    Path("parts").mkdir()
    for number in range(20):
        Path(f"parts/{number}.{extension}").write_bytes(write(NUMBERS[4 * number :][:4]))
    table = read("parts")
    assert table.npartitions == 1
    np.testing.assert_array_equal(table.compute().astype(float), NUMBERS)


@pytest.mark.parametrize(
    ("extension", "write"), [("csv", csv), ("parquet", pd.DataFrame.to_parquet), ("json", records)]
)
def test_a_model_ignores_a_later_files_extra_column(run, extension, write):
    names = [f"{number}.{extension}" for number in range(3)]
    for name, table in zip(
        names, [TABLE[:40], TABLE[40:].assign(note=1), TABLE.drop(columns="size")], strict=True
    ):
        Path(name).write_bytes(write(table))
    forest_for("two", 3).fit(TABLE, "y").save("model")
    assert_predicts(TABLE, predict(run, *names[:2]))
    assert_refused(predict(run, *names), "has the column 'size'")
    assert_refused(fit(run, *names[:2]), "has the column 'note'")


@pytest.mark.parametrize("months", [[1, 2], ["01", "all"]])
def test_a_model_finds_a_column_in_the_path(run, months):
    table = TABLE.assign(month=np.repeat(months, 40), y=np.repeat(["no", "yes"], 40))
    table.to_parquet("rows", partition_cols=["month"])
    assert fit(run, "rows").status == 0
    assert_predicts(table[:40], predict(run, f"rows/month={months[0]}"))
    assert "month" not in read(f"rows/month={months[0]}").columns


def test_a_folder_with_a_bad_escape(run):
    Path("rows/key=%ff").mkdir(parents=True)
    TABLE.to_parquet("rows/key=%ff/0.parquet")
    assert_refused(fit(run, "rows"), "'key=%ff'", "Rename the folder")


NAMES = ["--names", ",".join(TABLE)]
COMMAS = csv(sep=";", decimal=",")
LATIN = csv().decode().encode("cp1252")


@pytest.mark.parametrize(
    ("first", "flags", "later", "later_flags"),
    [
        (COMMAS, ["--decimal=,"], COMMAS, []),
        (COMMAS, ["--decimal=,"], csv(), []),
        (
            csv(sep=";", decimal=",", date_format="%d/%m/%Y"),
            ["--decimal=,", "--thousands=.", "--date-order=day-first"],
            csv(date_format="%m/%d/%Y"),
            [],
        ),
        (COMMAS, ["--decimal=,", "--thousands=."], csv(), ["--decimal=."]),
        (COMMAS, ["--decimal=,"], FILES["rows.parquet"], []),
        (csv(header=False), NAMES, csv(header=False), []),
        (csv(header=False), NAMES, csv(TABLE.iloc[:, -2::-1]), []),
        (csv(sep="!"), ["--separator=!"], csv(sep="!"), []),
        (csv(sep="!"), ["--separator=!"], csv(), []),
        (LATIN, ["--encoding=cp1252"], LATIN, []),
        (LATIN, ["--encoding=cp1252"], csv(), []),
        (csv().decode().encode("utf-16"), ["--encoding=utf-16"], csv(), []),
        (csv(na_rep="-"), ["--missing=-"], csv(na_rep="~"), ["--missing=~"]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else "".join(value)[:25],
)
def test_a_model_remembers_how_its_files_were_read(run, first, flags, later, later_flags):
    Path("first").write_bytes(first)
    Path("later").write_bytes(later)
    assert_model_of(TABLE, fit(run, "first", *flags))
    assert_predicts(TABLE, predict(run, "later", *later_flags))


def test_the_stored_read_options_are_keyed_by_flags(run):
    Path("rows.csv").write_bytes(COMMAS)
    fit(run, "rows.csv", "--decimal=,", "--date-order=day-first", "--missing=-", "--text=count")
    expected = {"decimal": ",", "date-order": "day-first", "missing": ["-"]}
    assert dtrees.load("model")._fitted.read_options == expected | {"layout": ";"}


THOUSANDTHS = TABLE.assign(size=1.001 + np.arange(80) / 10).round({"size": 3})
GERMAN = ["--decimal=,", "--thousands=."]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", csv(THOUSANDTHS, sep=";", decimal=",")),
        ("a.json", records(THOUSANDTHS)),
        ("a.xlsx", written(THOUSANDTHS.to_excel)),
    ],
    ids=["csv", "json", "xlsx"],
)
def test_three_decimals_under_remembered_marks(run, name, content):
    Path("first").write_bytes(csv(THOUSANDTHS, sep=";", decimal=","))
    Path(name).write_bytes(content)
    fit(run, "first", *GERMAN)
    assert_predicts(THOUSANDTHS, predict(run, name))


def test_a_point_is_never_taken_for_thousands_in_silence(run):
    Path("first").write_bytes(COMMAS)
    Path("plain").write_bytes(csv(THOUSANDTHS))
    Path("alike").write_bytes(csv(THOUSANDTHS, sep=";"))
    fit(run, "first", *GERMAN)
    assert_refused(predict(run, "plain"), "'1.001' at line 2", "--decimal .")
    assert_refused(predict(run, "first", "plain"), "'1.001' at line 2")
    assert_predicts(THOUSANDTHS, predict(run, "plain", "--decimal=."))
    assert "taken to mark thousands" in predict(run, "alike").err
    assert "Warning" not in predict(run, "first").err


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [
        ("{}%", "{}", "had a percent sign"),
        ("{}", "{}%", "lacked a percent sign"),
        ("${}", "€{}", "was in $ in the fit, but is in €"),
        ("{}%", "{}%", None),
        ("${}", "{}", None),
        ("${}", "USD {}", None),
    ],
)
def test_a_model_refuses_another_unit(run, first, later, cause):
    for name, form in (("first", first), ("later", later)):
        Path(name).write_bytes(csv(TABLE.assign(count=TABLE["count"].map(form.format))))
    fit(run, "first")
    for outcome in (predict(run, "later"), fit(run, "first", "--validation", "later")):
        assert outcome.status == (2 if cause else 0)
        assert cause is None or cause in outcome.err
    Path("typed").write_bytes(FILES["rows.parquet"])
    assert predict(run, "typed").status == (2 if "%" in first else 0)


@pytest.mark.parametrize("note", ["README.txt", "plot.png", "codebook.txt", "meta.json"])
def test_an_archive_may_hold_notes(run, note):
    Path("rows.zip").write_bytes(archive({"rows.csv": csv(), note: "Rows, and more.\n"}))
    assert_model_of(TABLE, outcome := fit(run, "rows.zip"))
    assert (note in outcome.err) == (note in ("codebook.txt", "meta.json"))
    assert_predicts(TABLE, predict(run, "rows.zip", "--output=-"))


def formatted(table, number_format):
    book = openpyxl.load_workbook(io.BytesIO(written(table.to_excel)))
    for cell in book.active["B"]:
        cell.number_format = number_format
    return written(book.save)


@pytest.mark.parametrize("first", ["signs.csv", "percent.xlsx", "fractions.csv"])
def test_a_percentage_may_be_written_in_any_way_that_keeps_its_scale(run, first):
    table = pd.DataFrame({"rate": np.arange(80) / 400, "y": np.repeat(["no", "yes"], 40)})
    hundredfold = table.assign(rate=np.arange(80) / 4)
    alike = {
        "signs.csv": csv(table.assign(rate=hundredfold["rate"].map("{}%".format))),
        "percent.xlsx": formatted(table, "0.0%"),
        "fractions.csv": csv(table),
        "fractions.parquet": table.to_parquet(),
    }
    unlike = {"plain.csv": csv(hundredfold), "quoted.xlsx": formatted(hundredfold, '0.0"%"')}
    for name, content in (alike | unlike).items():
        Path(name).write_bytes(content)
    assert fit(run, first, *["--ignore=Unnamed: 0"] * ("xlsx" in first)).status == 0
    for name in alike:
        assert_predicts(table, outcome := predict(run, name))
        assert "Warning" not in outcome.err
    for name in unlike if first != "fractions.csv" else ():
        assert_refused(predict(run, name), "'rate'", "percent sign (%)")


@pytest.mark.parametrize("comment", [b"# made today, by me\n", b"// a, b\n", b"Export, 2024\n"])
def test_json_lines_under_a_comment_name_that_line(run, comment):
    Path("a.jsonl").write_bytes(comment + records(lines=True))
    assert_refused(fit(run, "a.jsonl"), "as JSON", "line 1,")


@pytest.mark.parametrize("name", ["a.json", "a.parquet"])
def test_all_nested_columns_are_named_at_once(run, name):
    table = TABLE.assign(a=[[1]] * 80, b=[{"k": 1}] * 80, c=[[2]] * 80, d=[["x"]] * 80)
    Path(name).write_bytes(records(table) if "json" in name else table.to_parquet())
    assert_refused(fit(run, name), flags := "--ignore a --ignore b --ignore c --ignore d")
    assert_model_of(TABLE, fit(run, name, *flags.split()))


@pytest.mark.parametrize("row", [b"1,a,{0.5}", b"{0 1, 1 a}, {2}"])
def test_a_weight_in_arff_is_named(run, row):
    Path("a.arff").write_bytes(
        b"@relation r\n@attribute x real\n@attribute y string\n@data\n" + row
    )
    assert_refused(fit(run, "a.arff"), "line 5", "a weight", "--weight")


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_type_that_arrow_lacks_is_no_damage(run, name):
    polars = pytest.importorskip("polars")
    table = polars.DataFrame({"a": polars.Series([1, 2], dtype=polars.Int128), "y": [0, 1]})
    (table.write_parquet if "parquet" in name else table.write_ipc)(name)
    assert_refused(fit(run, name), "more than 64 bits", "Int128")

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees.io.files import pieces
from examples import adult_data
from tests.support import assert_same_model, forest_for, ignoring_advice, labelled_table

pytestmark = ignoring_advice
TABLE = labelled_table(n_rows=200).astype({"grade": "string"})
TABLE["note"] = np.resize(["5'10\" tall", "one, two; three", "café\nau lait"], 200)
TABLE["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200) * 7 % 90, "D")
TABLE["zip"] = np.resize(["01234", "1234", "99501"], 200)


def text(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def spaced():
    rows = csv.reader(text().splitlines(keepends=True))
    return "".join(
        ", ".join('"' + one.replace('"', '""') + '"' for one in row) + "\n" for row in rows
    )


def fit(run, *arguments):
    return run("fit", *arguments, "--target", "y", "--trees", 5, "--seed", 0, "--output", "model")


def assert_clean_model(outcome, table=TABLE):
    assert outcome.status == 0, outcome.err
    assert_same_model(dtrees.load("model"), forest_for("two", 5).fit(table, "y"))


FORMS = {
    "clean": (text(), []),
    "semicolons": (text(sep=";"), []),
    "tabs": (text(sep="\t"), []),
    "byte-order mark": ("\ufeff" + text(), []),
    "windows": (text(lineterminator="\r\n"), []),
    "all quoted": (text(quoting=csv.QUOTE_ALL), []),
    "spaces": (spaced(), []),
    "blank rows": (
        "\n" + text(TABLE[:9]) + "\n,,,,,,,,,\n  \n,,\n" + text(TABLE[9:], header=False),
        [],
    ),
    "no last line end": (text().rstrip(), []),
    "title": ("Survey, 2024\n\n" + text(), []),
    "padded title": ("Survey;;;;;;;;;\n" + text(sep=";"), []),
    "trailing separator": (text(TABLE.assign(**{"": None})), []),
    "question marks": (text(na_rep="?"), []),
    "upper-case header": (text(TABLE.rename(columns=str.upper)), []),
    "no header": (text(header=False), ["--names", ",".join(TABLE)]),
    "decimal commas": (text(sep=";", decimal=","), ["--decimal", ","]),
    "own mark for missing values": (text(na_rep="-"), ["--missing", "-"]),
    **{
        layout: (text(date_format=layout), [])
        for layout in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%b %d, %Y",
            "%Y/%m/%d %H:%M",
            "%d-%b-%y",
        )
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("piece_bytes", [pieces.PIECE_BYTES, 7001])
@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_the_clean_model(run, monkeypatch, form, piece_bytes):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    Path("rows.csv").write_bytes(FORMS[form][0].encode())
    assert_clean_model(fit(run, "rows.csv", *FORMS[form][1]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(run, encoding):
    Path("rows.csv.gz").write_bytes(gzip.compress(text().encode(encoding)))
    assert "--encoding" in fit(run, "rows.csv.gz").err
    assert_clean_model(fit(run, "rows.csv.gz", "--encoding", encoding))


def test_files_whose_columns_differ_in_order(run):
    Path("part9.csv").write_text(text(TABLE[:80]))
    Path("part10.csv").write_text(text(TABLE[80:].iloc[:, ::-1], sep=";"))
    assert_clean_model(fit(run, "part*.csv"))
    Path("part11.csv").write_text(text(TABLE.drop(columns="zip")))
    assert "has the column 'zip', but" in fit(run, "part*.csv").err


def test_parquet_folders_are_columns_and_a_stored_index_is_not(run):
    table = TABLE.sort_values("count", kind="stable")
    table.to_parquet("rows", partition_cols=["count"])
    assert_clean_model(fit(run, "rows"), table[[*table.columns.drop("count"), "count"]])


@pytest.mark.parametrize("values", [[1, 2**40], ["a/b", "50% off"], ["0x10", "01"], ["a", None]])
def test_a_parquet_folder_keeps_its_value(run, values):
    table = TABLE.assign(key=pd.Series(values).repeat(100).set_axis(TABLE.index))
    for number, part in enumerate([table[:100], table[100:]]):
        part.to_parquet(f"rows/{number}", partition_cols=["key"])
    assert_clean_model(fit(run, "rows"), table)


def test_a_type_that_changes_late(run, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 3000)
    late = np.arange(200) > 150
    table = TABLE.assign(
        late=pd.Series("text", TABLE.index).where(late), count=np.where(late, 0.5, 2)
    )
    Path("rows.csv").write_text(text(table).replace(",2.0,", ",2,"))
    assert_clean_model(fit(run, "rows.csv"), table)


def test_prediction_reads_by_the_models_schema(run):
    Path("rows.csv").write_text(text())
    fit(run, "rows.csv")
    few = TABLE[TABLE["zip"] == "1234"].assign(size=np.nan)
    Path("few.csv").write_text(text(few))
    assert run("predict", "model", "few.csv", "--proba", "--output", "out.csv").status == 0
    expected = dtrees.load("model").predict_proba(few)
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 1:], expected)


PLAIN = "a,y\n" + "".join(f"{number}.5,{number % 2}\n" for number in range(40))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (PLAIN + "Total,20\n", ["'a'", "'Total'", "line 42", "footer"]),
        (PLAIN + "1,2,3\n4,1\n", ["line 42", "3 cells where 2"]),
        (PLAIN + "7\n4,1\n", ["line 42", "1 cells where 2"]),
        (PLAIN + '1,"0\n2,1\n', ["line 42", "never closed"]),
        (PLAIN + '1, "0\n2,1', ["line 42", "never closed"]),
        (PLAIN.replace(",", ";").replace(".", ","), ["'0,5'", "line 2", "--decimal"]),
        (PLAIN + "7%,1\n", ["'7%'", "no mark", "--text"]),
        ("a,y\n01/02/2024,0\n03/04/2024,1\n", ["'01/02/2024'", "--date-order"]),
        ("a,y\n13/02/2024,0\n02/13/2024,1\n", ["'a'", "dates"]),
        ("a,a,y\n1,2,0\n", ["2 columns named 'a'"]),
        (PLAIN.removeprefix("a,y\n"), ["--names"]),
        ("a,y\n", ["no rows"]),
        ("", ["is empty"]),
        ("a,y\n" + "x" * 2**24, ["limit of 16 MiB"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_an_ambiguous_or_broken_file_names_the_cause(run, content, words):
    Path("rows.csv").write_text(content)
    outcome = fit(run, "rows.csv")
    assert outcome.status == 2
    assert all(word in outcome.err for word in words), outcome.err


def test_adult_as_published(run):
    folder, names = Path(adult_data.__file__).parent / "data", ",".join(adult_data.COLUMNS)
    flags = ["--target", "income", "--trees", 5, "--seed", 0, "--output", "model"]
    assert run("fit", folder / "adult.data.gz", "--names", names, *flags).status == 0
    expected = forest_for("two", 5).fit(adult_data.read_adult("data"), "income")
    assert_same_model(dtrees.load("model"), expected)
    outcome = run("evaluate", "model", folder / "adult.test.gz", "--names", names)
    assert outcome.status == 2
    assert "match no class" in outcome.err
    assert "end in a dot" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"),
    [("titanic.csv", "Survived"), ("california-housing.csv", "median_house_value")],
)
def test_public_files_as_people_save_them(run, public_data, name, target):
    cells = pd.read_csv(public_data / name, dtype=str)
    plain, flags = text(cells), ["--target", target, "--trees", 1, "--seed", 0, "--output", "model"]
    forms = [
        plain,
        "\ufeff" + text(cells, sep=";", lineterminator="\r\n", na_rep="NA"),
        "Exported today\n\n" + text(cells, sep="\t", na_rep="?") + "\t" * (cells.shape[1] - 1),
        text(cells, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    ]
    files = [[public_data / name], ["rows.csv.gz"], ["first.csv", "second.csv"]]
    Path("rows.csv.gz").write_bytes(gzip.compress(plain.encode()))
    cells[:300].to_csv("first.csv", index=False)
    cells.iloc[300:, ::-1].to_csv("second.csv", index=False)
    for number, form in enumerate(forms):
        Path(f"{number}.csv").write_bytes(form.encode())
        files.append([f"{number}.csv"])
    models = set()
    for data in files:
        assert run("fit", *data, *flags).status == 0
        models.add(Path("model").read_bytes())
    assert len(models) == 1

"""Which files an argument stands for, and the columns that their folders add."""

import io
import os
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from dtrees.errors import InputError
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind

pytestmark = pytest.mark.usefixtures("run")


def save(*paths):
    for number, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            pd.DataFrame({"n": [number]}).to_parquet(path)
        else:
            path.write_text(f"n,y\n{number},a\n")


def read(*arguments, needs=None, **flags):
    data = Data(arguments, flags, Runner(1))
    return data.read(needs or Needs(dict.fromkeys(data.features))).compute()


def pack(members):
    with zipfile.ZipFile("d.zip", "w") as packed:
        for name, content in members.items():
            packed.writestr(name, content)


@pytest.mark.parametrize("argument", ["d", "d/**/*.csv", "*/**", "d.zip"])
def test_hidden_folders_are_skipped_at_any_depth(argument):
    hidden = ["d/2024/.ipynb_checkpoints/x.csv", "d/_temporary/0/x.csv", "d/2024/~$x.csv"]
    save(*(paths := ["d/2024/x.csv", "d/_k=1/x.csv", *hidden]))
    if argument == "d.zip":
        pack({path: Path(path).read_text() for path in paths})
    assert read(argument)["n"].tolist() == [0, 1]


def test_a_hidden_name_that_is_spelt_out_is_read():
    save(".cache/a/_raw/x.csv", ".cache/a/_raw/.old/x.csv")
    for argument in (".cache/a/_raw", ".cache/*/_raw/**/*.csv", ".cache/a/_r*/*.csv"):
        assert read(argument)["n"].tolist() == [0]


@pytest.mark.parametrize("other", ["d/x.csv", "./d/../d/x.csv", "d", "link/x.csv", "hard.csv"])
def test_a_file_that_is_given_twice_is_refused(other):
    save("d/x.csv")
    Path("link").symlink_to("d")
    os.link("d/x.csv", "hard.csv")
    with pytest.raises(InputError, match=r"x\.csv'.* Give each file once"):
        read("d/x.csv", other)


@pytest.mark.parametrize("ending", ["~", ".bak", ".gz"])
def test_a_copy_beside_a_file_is_refused(ending):
    save("d/x.csv", f"d/x.csv{ending}")
    with pytest.raises(InputError, match="seems to be a copy"):
        read("d")


def test_validation_files_are_not_those_of_the_fit(run):
    save("d/a.csv", "d/b.csv")
    outcome = run("fit", "d", "--target=y", "--validation", "d/b.csv")
    assert (outcome.status, "learnt rows would be scored" in outcome.err) == (2, True)


@pytest.mark.parametrize("argument", ["d", "d/*/x.csv", "d/**/*.csv"])
def test_a_linked_subfolder_is_read_and_a_loop_is_not(argument):
    save("d/a/x.csv", "elsewhere/x.csv")
    Path("d/b").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../d")
    assert read(argument)["n"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("first", "second", "flags"),
    [
        ("n,y\n0,a\n", "n,y\n1,b\n", {}),
        ("n,y\n0,a\n", "Y\tN\nb\t1\n", {}),
        ("0,a\n", "1,b\n", {"names": ["n", "y"]}),
    ],
)
def test_an_archives_rows_are_read_under_any_extension(first, second, flags):
    pack({"a.csv": first, "b.txt": second, "codebook.txt": "n: a number\ny: a letter\n"})
    assert read("d.zip", **flags)["n"].tolist() == [0, 1]


def test_an_archives_rows_in_another_format_are_refused():
    pack({"a.csv": "n,y\n0,a\n", "b.jsonl": '{"n": 1, "y": "b"}\n'})
    with pytest.raises(InputError, match="files of one kind"):
        read("d.zip")


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["00123", "124"], ["00123", "124"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1.5", "2"], [1.5, 2]),
        (["2024-01-31", "2024-02-01"], list(pd.to_datetime(["2024-01-31", "2024-02-01"]))),
    ],
)
def test_folders_are_read_as_the_cells_of_a_column(folders, values):
    save(*(f"d/key={folder}/x.parquet" for folder in folders))
    assert sorted(read("d")["key"]) == values
    kept = read("d", needs=Needs({"n": None}, ["key"]))["key"]
    assert sorted(kept) == folders


def test_folders_with_leading_zeros_are_levels_unless_a_model_learnt_numbers(run):
    save("d/zip=00123/x.parquet", "d/zip=123/x.parquet")
    assert sorted(read("d")["zip"]) == ["00123", "123"]
    assert read("d", needs=Needs({"zip": Kind.NUMBER}))["zip"].tolist() == [123, 123]
    assert run("fit", "d", "--target=n", "--model=tree", "--output=m").status == 0
    written = pd.read_csv(io.StringIO(run("predict", "m", "d", "--keep=zip").out), dtype=str)
    assert dict(written.to_numpy()) == {"00123": "0", "123": "1"}

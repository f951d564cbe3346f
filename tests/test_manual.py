import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

from tests.support import code_in, labelled_table

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.slow


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    page, names = (EXAMPLES.parent / "docs/tutorial.md").read_text("utf-8"), {}
    for code, shown in re.findall(r"```python\n(.*?)```\s*(?:```text\n(.*?)```)?", page, re.DOTALL):
        exec(code, names)
        assert re.sub(r" +\n", "\n", capsys.readouterr().out) == shown  # pandas pads its lines
    assert {path.name for path in tmp_path.iterdir()} == {"income.html", "income.dtrees"}


def test_the_readme_runs(tmp_path, monkeypatch, on_cluster):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dask.distributed.Client", lambda **_: on_cluster)
    Path("flights").mkdir()
    labelled_table().rename(columns={"y": "late"}).to_parquet("flights/0.parquet")
    exec(code_in("README.md"), {})
    assert Path("late.dtrees").exists()


def test_the_manuals_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    flights = labelled_table().rename(columns={"y": "late", "count": "flight"})
    Path("flights").mkdir()
    flights.to_parquet("flights/0.parquet")
    flights.drop(columns="late")[:50].to_csv("tomorrow.csv", index=False)
    for page in ("README.md", "docs/export.md"):
        for line in code_in(page, "sh").splitlines():
            if line.startswith("dtrees "):
                subprocess.run(line, shell=True, check=True)
    assert pd.read_csv("predictions.csv")["flight"].tolist() == flights["flight"][:50].tolist()
    assert Path("late.html").exists()
    assert Path("late.onnx").exists()


@pytest.mark.parametrize("page", ["several-targets", "survival", "anomalies", "sparse"])
def test_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    exec(code := code_in(f"docs/{page}.md"), {})
    assert ".fit(" in code
    subprocess.run(["sh", "-ec", code_in(f"docs/{page}.md", "sh")], check=True)

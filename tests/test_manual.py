import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

from tests.support import code_in, labelled_table

EXAMPLES = Path(__file__).parents[1] / "examples"
DOCS = Path(__file__).parents[1] / "docs"
STEP = re.compile(r"```python\n(.*?)```\s*(?:```text\n(.*?)```)?", re.DOTALL)
pytestmark = pytest.mark.slow


def assert_prints_what_it_shows(page, capsys):
    steps, names = STEP.findall(page.read_text("utf-8")), {}
    assert any(shown for _, shown in steps)
    try:
        for code, shown in steps:
            exec(code, names)
            assert re.sub(r" +\n", "\n", capsys.readouterr().out) == shown  # pandas pads its lines
    finally:
        if "client" in names:  # a page that fails midway must not leave its cluster to later tests
            names["client"].close()


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    assert_prints_what_it_shows(DOCS / "tutorial.md", capsys)
    assert {path.name for path in tmp_path.iterdir()} == {"income.html", "income.dtrees"}


@pytest.mark.parametrize("page", sorted(DOCS.glob("guides/*.md")), ids=lambda page: page.stem)
def test_a_guide_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert_prints_what_it_shows(page, capsys)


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


@pytest.mark.parametrize("page", ["multi-output", "survival", "anomalies", "sparse", "causal"])
def test_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    exec(code := code_in(f"docs/{page}.md"), {})
    assert ".fit(" in code
    subprocess.run(["sh", "-ec", code_in(f"docs/{page}.md", "sh")], check=True)

from pathlib import Path

import pytest

from tests.support import code_in, labelled_table

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.slow


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    exec(code_in("docs/tutorial.md"), {})
    assert {path.name for path in tmp_path.iterdir()} == {"income.html", "income.dtrees"}


def test_the_readme_runs(tmp_path, monkeypatch, on_cluster):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dask.distributed.Client", lambda: on_cluster)
    Path("flights").mkdir()
    labelled_table().rename(columns={"y": "late"}).to_parquet("flights/0.parquet")
    exec(code_in("README.md"), {})
    assert Path("late.dtrees").exists()

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem

import dtrees
from dtrees import DataWarning, InputError
from dtrees.io import container
from dtrees.training.checkpoint import Checkpoint
from dtrees.tree.builder import Builder
from tests.support import assert_same_model, cut_at, forest_for, labelled_table, wait_until

TABLE = labelled_table()


@pytest.fixture
def grown(monkeypatch):
    """The indices of the trees that this process grows."""
    indices, plan = [], Builder.plan
    monkeypatch.setattr(
        Builder,
        "plan",
        lambda self, index, *rest: indices.append(index) or plan(self, index, *rest),
    )
    return indices


@pytest.mark.parametrize("strategy", ["replicated", "sharded", "per_partition"])
def test_a_warm_start_gives_the_forest_of_one_fit(strategy, grown):
    lazy = cut_at(TABLE, [300])
    forest = forest_for("two", 30, warm_start=True, random_state=None, strategy=strategy)
    forest.fit(lazy, "y").set_params(n_estimators=45).fit(lazy, "y")
    assert sorted(grown) == list(range(45))
    whole = forest_for("two", 45, random_state=forest.seed_, strategy=strategy).fit(lazy, "y")
    assert_same_model(forest, whole)


def test_a_warm_start_refuses_other_rows_and_fewer_trees():
    forest = forest_for("two", warm_start=True).fit(TABLE, "y")
    with pytest.raises(InputError, match="below the 30 trees"):
        forest.set_params(n_estimators=20).fit(TABLE, "y")
    with pytest.raises(InputError, match="same rows"):
        forest.set_params(n_estimators=40).fit(TABLE[1:], "y")


@pytest.mark.slow
def test_a_killed_client_resumes(tmp_path, cluster, grown):
    script = f"""
from distributed import Client
from tests.support import forest_for, labelled_table
Client({cluster.scheduler.address!r})
forest = forest_for("two", 900, random_state=None, checkpoint={str(tmp_path)!r})
forest.fit(labelled_table(n_rows=9000), "y")
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as client:
        wait_until(lambda: len(list(tmp_path.glob("*/*.trees"))) > 2, seconds=90)
        client.kill()
    batches = [tuple(map(int, path.stem.split("-"))) for path in tmp_path.glob("*/*.trees")]
    kept = {first + offset for _, first, count in batches for offset in range(count)}
    table = labelled_table(n_rows=9000)
    forest = forest_for("two", 900, random_state=None, checkpoint=tmp_path).fit(table, "y")
    assert grown
    assert sorted(grown) == sorted(set(range(900)) - kept)
    assert_same_model(forest, forest_for("two", 900, random_state=batches[0][0]).fit(table, "y"))


def test_a_torn_file_is_grown_again_by_any_strategy(tmp_path, grown):
    expected = forest_for("two", checkpoint=tmp_path).fit(TABLE, "y")
    [torn] = tmp_path.glob("*/0-7-1.trees")
    torn.write_bytes(torn.read_bytes()[:-9])
    grown.clear()
    forest = forest_for("two", checkpoint=tmp_path, strategy="sharded").fit(cut_at(TABLE, [9]), "y")
    assert grown == [7]
    assert_same_model(forest, expected)


@pytest.mark.parametrize(
    ("table", "parameters"),
    [
        (TABLE[::-1], {}),
        (TABLE, {"random_state": 1}),
        (TABLE, {"max_depth": 3}),
        (TABLE, {"min_impurity_decrease": 0.01}),
        (TABLE, {"class_weight": "balanced_subsample"}),
        (TABLE, {"max_samples": 0.5}),
        (TABLE, {"n_estimators": 33}),
    ],
)
def test_fits_that_share_a_folder_keep_apart(tmp_path, table, parameters):
    forest_for("two", 100, checkpoint=tmp_path).fit(TABLE, "y")
    forest = forest_for("two", checkpoint=tmp_path, **parameters).fit(table, "y")
    assert_same_model(forest, forest_for("two", **parameters).fit(table, "y"))


def test_another_releases_trees_draw_a_warning(tmp_path):
    forest = forest_for("two", checkpoint=tmp_path).fit(TABLE, "y")
    path = next(tmp_path.glob("*/*.trees"))
    contents = container.read(path)
    contents.metadata["kernel_version"] = 0
    container.write(path, contents)
    with pytest.warns(DataWarning, match="Another release"):
        forest.fit(TABLE, "y")


def test_the_folder_is_checked_first_and_never_saved(tmp_path, grown):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write checkpoints"):
        forest_for("two", checkpoint=tmp_path / "file" / "folder").fit(TABLE, "y")
    assert not grown
    forest_for("two", checkpoint="memory://secret").fit(TABLE, "y").save(tmp_path / "model")
    assert b"secret" not in (tmp_path / "model").read_bytes()
    assert dtrees.load(tmp_path / "model").checkpoint is None


def assert_one_warning_and_the_same_model(folder, words):
    with pytest.warns(DataWarning, match=words) as caught:
        forest = forest_for("two", checkpoint=folder).fit(TABLE, "y")
    assert [str(folder) in str(one.message) for one in caught] == [True]
    assert_same_model(forest, forest_for("two").fit(TABLE, "y"))


def test_a_disk_that_fills_does_not_end_the_fit(tmp_path, monkeypatch):
    def sync(_):
        if list(tmp_path.glob("*/*.trees")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    assert_one_warning_and_the_same_model(tmp_path, "cannot be written.*No space left")
    assert len(list(tmp_path.glob("*/*"))) == 1


def test_a_folder_that_is_deleted_is_made_again(tmp_path, monkeypatch):
    write, written = container.write, []

    def write_and_delete(*arguments):
        written.append(write(*arguments))
        if len(written) == 1:
            shutil.rmtree(tmp_path)

    monkeypatch.setattr(container, "write", write_and_delete)
    assert_one_warning_and_the_same_model(tmp_path, "was deleted during the fit")
    assert len(list(tmp_path.glob("*/*.trees"))) == len(written) - 1 > 0


@pytest.mark.parametrize("step", ["ls", "_open"])
def test_a_folder_that_cannot_be_read_is_grown_again(tmp_path, monkeypatch, step):
    def refuse(files, path, *arguments, **options):
        if step == "ls" or path.endswith(".trees"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return allow(files, path, *arguments, **options)

    forest_for("two", checkpoint=tmp_path).fit(TABLE, "y")
    allow = getattr(LocalFileSystem, step)
    monkeypatch.setattr(LocalFileSystem, step, refuse)
    assert_one_warning_and_the_same_model(tmp_path, "cannot be read.*Permission denied")


def test_asking_for_seeds_makes_no_folder(tmp_path):
    assert Checkpoint(str(tmp_path / "fit"), None, None, 5, adopts_seed=True).seed == 5
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_folders_name_is_no_pattern(tmp_path, grown, scheme):
    for _ in range(2):
        forest_for("two", checkpoint=f"{scheme}{tmp_path}/run[1]").fit(TABLE, "y")
    assert len(grown) == 30

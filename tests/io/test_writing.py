"""What writing a file may replace, and what it keeps of the old one."""

import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

import dtrees
from dtrees import InputError
from dtrees.io.storage import is_same_file
from dtrees.io.writing import EXPORT, MODEL, PAGE, check_writable, replacing
from tests.support import assert_same_model, forest_for, labelled_table

ROWS = b"a,y\n1,2\n"
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


@pytest.fixture(scope="module")
def model():
    return forest_for("two", 2, oob_score=False).fit(labelled_table(), "y")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("location", ["test.csv", "memory://test.csv"])
def test_a_model_replaces_no_data(model, location):
    files, path = fsspec.url_to_fs(location)
    files.pipe_file(path, ROWS)
    for write in model.save, lambda location: check_writable(location, MODEL):
        with pytest.raises(InputError, match=r"test\.csv' exists and is not a dtrees model"):
            write(location)
    assert files.cat_file(path) == ROWS


def test_each_kind_replaces_only_its_own_or_an_empty_file(model):
    model.save("model")
    dtrees.report(model, "page")
    Path("onnx").write_bytes(dtrees.to_onnx(model).SerializeToString())
    Path("treelite").write_bytes(dtrees.to_treelite(model).serialize_bytes())
    Path("home.html").write_text("<!doctype html><title>Mine</title>")
    Path("empty").touch()

    def may_replace(kind, name):
        try:
            check_writable(name, kind)
        except InputError:
            return False
        return True

    for kind, own in (MODEL, {"model"}), (PAGE, {"page"}), (EXPORT, {"onnx", "treelite"}):
        assert {name for name in os.listdir() if may_replace(kind, name)} == own | {"empty"}


@on_posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_the_mode_is_kept_and_the_draft_is_private(model, mode):
    model.save("model")
    os.chmod("model", mode)
    with replacing("model", MODEL) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(os.stat("model").st_mode) == mode


def test_a_read_only_file_stays(model):
    model.save("model")
    os.chmod("model", 0o444)
    with pytest.raises(InputError, match="'model' is read-only"):
        model.save("model")


@on_posix
def test_a_link_is_followed(model):
    os.mkdir("real")
    os.symlink("real/model", "latest")
    for _ in "to no file", "to a model":
        model.save("latest")
        assert os.readlink("latest") == "real/model"
        assert_same_model(dtrees.load("real/model"), model)


@on_posix
def test_a_file_is_known_through_links():
    os.mkdir("real")
    os.symlink("real", "link")
    assert is_same_file("link/new.csv", "real/new.csv")
    Path("real/new.csv").touch()
    os.link("real/new.csv", "hard.csv")
    assert is_same_file("link/new.csv", "hard.csv")
    assert not is_same_file("link/new.csv", "new.csv")


@on_posix
def test_a_pipe_is_written_to(model):
    os.mkfifo("pipe")
    check_writable("pipe", MODEL)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path("pipe").read_bytes)
        model.save("pipe")
    model.save("model")
    assert received.result() == Path("model").read_bytes()
    assert Path("pipe").is_fifo()


def test_a_full_disk_is_named_and_keeps_the_old_file(model, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    model.save("model")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space left on device: 'model'"):
        model.save("model")
    assert os.listdir() == ["model"]
    assert_same_model(dtrees.load("model"), model)

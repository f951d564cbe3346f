"""Whatever befalls the cache, a kernel compiles, and the user is told once."""

import errno
import os
import threading

import pytest
from numba.core.caching import IndexDataCacheFile

from dtrees.kernels import compiling, kernel


def double(number):
    return 2 * number


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "cache_root", lambda: tmp_path / "cache")
    monkeypatch.setattr(compiling, "_FIRST_WARNING", threading.Lock())
    return tmp_path / "cache"


@pytest.fixture
def complaint(caplog, root):
    caplog.set_level("WARNING", "dtrees")

    def compile_twice():
        assert (kernel(double)(2), kernel(double)(1.5)) == (4, 3.0)
        [message] = caplog.messages
        assert str(root) in message
        return message

    return compile_twice


def test_a_file_system_without_locks(complaint, monkeypatch, root):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", failing(errno.ENOSYS))
    assert "NUMBA_CACHE_DIR" in complaint()
    assert not list(root.rglob("*.nb?"))


@pytest.mark.parametrize("step", ["_save_index", "_save_data"])
def test_a_full_disk(complaint, monkeypatch, step):
    monkeypatch.setattr(IndexDataCacheFile, step, failing(errno.ENOSPC))
    assert os.strerror(errno.ENOSPC) in complaint()


def test_a_folder_that_cannot_be_made(complaint, root):
    root.touch()
    assert "NUMBA_CACHE_DIR" in complaint()


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda data: b""),
        ("nbc", lambda data: data[:-20]),
        ("nbc", lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:]),
    ],
    ids=["empty index", "torn code", "flipped bit"],
)
def test_a_damaged_file_is_replaced(complaint, root, suffix, damage):
    kernel(double)(2)
    [path] = root.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert "damaged" in complaint()
    assert (later := kernel(double))(2) == 4
    assert later.stats.cache_hits

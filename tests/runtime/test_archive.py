import errno
import importlib.util
import io
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

import dtrees
from dtrees.runtime import shipping

FOLDERS = ["cache", "scratch", "temporary"]


def test_the_archive_holds_the_whole_package_under_its_name():
    root = Path(dtrees.__file__).parent
    shipped = zipfile.ZipFile(io.BytesIO(shipping._archive())).namelist()
    assert set(shipped) == {path.relative_to(root.parent).as_posix() for path in root.rglob("*.py")}
    assert "dtrees/__init__.py" in shipped


@pytest.fixture
def install(tmp_path, monkeypatch):
    """As on a worker that lacks dtrees. It returns the findings, and where the package went."""
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in FOLDERS:
        (tmp_path / name).mkdir()
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("dtrees/__init__.py", "pass")
    return lambda: (
        shipping._installer()(archive.getvalue(), "digest", str(tmp_path / "scratch")),
        Path(sys.path[0]),
    )


def fill(monkeypatch, folders):
    extract = zipfile.ZipFile.extractall

    def extract_until_full(archive, path):
        extract(archive, path)
        if any(map(path.is_relative_to, folders)):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "extractall", extract_until_full)


@pytest.mark.parametrize("n_full", range(3))
def test_it_goes_to_the_first_folder_that_has_room(install, tmp_path, monkeypatch, n_full):
    fill(monkeypatch, [tmp_path / name for name in FOLDERS[:n_full]])
    findings, folder = install()
    assert findings is None
    assert folder.is_relative_to(tmp_path / FOLDERS[n_full])
    assert list(tmp_path.rglob("*.py")) == [folder / "dtrees" / "__init__.py"]


def test_a_copy_that_has_lost_a_file_is_passed_over(install, tmp_path):
    (install()[1] / "dtrees" / "__init__.py").unlink()
    assert install()[1].is_relative_to(tmp_path / "scratch")


def test_with_no_room_anywhere_that_is_named_as_the_cause(install, tmp_path, monkeypatch):
    fill(monkeypatch, [tmp_path])
    with pytest.raises(dtrees.ClusterError, match=r"scratch \(No space left.*Install dtrees"):
        shipping._check("The worker", install()[0])

"""A scheduler and workers in an environment that has all of this one's packages, but for some."""

import contextlib
import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

import dtrees
from dtrees import ClusterError
from tests.support import assert_same_model, cut_at, forest_for, labelled_table, wait_until

TABLE = labelled_table()[["size", "count", "y"]]

pytestmark = pytest.mark.slow


def environment_without(folder, *names):
    folder.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in (*names, ".pth")):
            (folder / entry.name).symlink_to(entry)
    return folder


@contextlib.contextmanager
def dask_command(packages, *arguments):
    nowhere = os.path.join(os.devnull, "folder")
    settings = {"PYTHONPATH": str(packages), "NUMBA_CACHE_DIR": nowhere, "XDG_CACHE_HOME": nowhere}
    command = [sys.executable, "-S", "-m", "dask", *arguments]
    command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(
        command, env=os.environ | settings, cwd=packages.parent, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.kill()


def worker(client, packages):
    return dask_command(packages, "worker", client.scheduler.address, "--no-nanny", "--nthreads=1")


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    packages = environment_without(folder / "packages", "dtrees", "sklearn", "safetensors", "tqdm")
    address = folder / "scheduler.json"
    with dask_command(packages, "scheduler", "--port=0", f"--scheduler-file={address}"):
        wait_until(address.exists)
        with Client(scheduler_file=address, set_as_default=False) as client:
            yield client, packages


def test_the_package_reaches_a_late_worker_that_can_write_no_cache(bare):
    client, packages = bare
    lazy, expected = cut_at(TABLE, [300]), forest_for("two").fit(TABLE, "y")
    assert not client.run_on_scheduler(lambda: importlib.util.find_spec("dtrees"))
    with client.as_current():
        lazy_predictions = expected.predict(lazy)
        with worker(client, packages):
            assert_same_model(forest_for("two").fit(lazy, "y"), expected)
            np.testing.assert_array_equal(lazy_predictions.compute(), expected.predict(TABLE))
            [source] = client.run(lambda: sys.modules["dtrees"].__file__).values()
    assert source != dtrees.__file__


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("numba", None, "lacks numba.*pip install numba"),
        ("numba", '__version__ = "0.100.0rc1"', r"has Numba 0\.100\.0rc1.*pip install 'numba>="),
        ("numba", '__version__ = "0.60.0"', r"has Numba 0\.60\.0.*pip install 'numba>="),
        ("numba", 'raise ImportError("Old NumPy.")', r"cannot import Numba: Old NumPy\. Run"),
        ("dtrees", '__version__ = "0.0.1"', r"has dtrees 0\.0\.1.*client's version"),
    ],
)
def test_an_unfit_worker_is_named(bare, tmp_path, name, source, message):
    client, _ = bare
    packages = environment_without(tmp_path / "packages", "dtrees", name)
    if source:
        (packages / name).mkdir()
        (packages / name / "__init__.py").write_text(source)
    refusal = pytest.raises(ClusterError, match=rf"worker tcp://127\.0\.0\.1:\d+ {message}")
    wait_until(lambda: not client.nthreads())
    with client.as_current(), worker(client, packages), refusal:
        forest_for("two").fit(TABLE, "y")

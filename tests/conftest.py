import os
import sys
import warnings
import zlib
from pathlib import Path

import dask
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from dtrees.cli.main import main
from tests.support import Outcome, shortcuts_for_small_tables, start_cluster
from tests.workers import bare_cluster

# Dask's profiler reads other threads' frames, which can crash Python 3.11 in a garbage collection.
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
dask.config.refresh()
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # tests reach no other host

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def seed_from(name):
    """A fit without a `random_state` draws from NumPy's global generator, the same in every run."""
    np.random.seed(zlib.crc32(name.encode()))


def pytest_collectstart(collector):
    seed_from(collector.nodeid)


def pytest_fixture_setup(fixturedef):
    seed_from(fixturedef.argname)


def pytest_runtest_call(item):
    seed_from(item.nodeid)


@pytest.fixture(autouse=True)
def own_configuration():
    """`Client.as_current` on two threads at once leaves its setting behind."""
    with dask.config.set(scheduler=None):
        yield


@pytest.fixture
def early_shortcuts():
    with shortcuts_for_small_tables():
        yield


@pytest.fixture
def exact_forests(monkeypatch):
    """Forests search a small node as they do a large one, and as the first kernel did."""
    monkeypatch.setattr("dtrees.families.forest.shortcuts.COMPACT_ROWS", 0)


@pytest.fixture(scope="session")
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no public data sets in {folder}")
    return folder


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes. They serve a fit only inside `cluster.as_current()`."""
    with start_cluster(2) as client:
        yield client


@pytest.fixture
def on_cluster(cluster):
    with cluster.as_current():
        yield cluster


@pytest.fixture(scope="session")
def scheduler():
    with bare_cluster() as workers:
        yield workers


@pytest.fixture
def workers(scheduler):
    """A cluster that starts without workers."""
    yield scheduler
    scheduler.kill_all()


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """The `dtrees` command, in this process and in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["dtrees", *map(str, arguments)])
        shown = warnings.catch_warnings(action="always", category=UserWarning)
        with shown, pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capsys.readouterr())

    return run_command

"""Once an interrupt or a job's `cancel` returns, no task of that fit writes to its store."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import dtrees
from dtrees.families.forest.store import Store
from dtrees.io.tree_files import TreeFiles
from dtrees.runtime import write_gate
from dtrees.tree.builder import Builder
from tests.support import forest_for, ignoring_advice, labelled_table, start_cluster, wait_until

pytestmark = ignoring_advice
TABLE = labelled_table("many")
SECONDS = 300


@pytest.fixture(scope="module")
def client():
    """Its worker is in this process, so that a test can hold up its tasks."""
    options = {"processes": False, "protocol": "tcp", "threads_per_worker": 2}
    with start_cluster(1, memory_limit=None, **options) as client:
        yield client


class Hold:
    """Holds up the calls of a method that `when` picks, until they are freed."""

    def __init__(self, monkeypatch, kind, name, when):
        self.reached, self.freed, self.ended = (threading.Event() for _ in range(3))
        method = getattr(kind, name)

        def held(*arguments):
            if not when(*arguments):
                return method(*arguments)
            self.reached.set()
            assert self.freed.wait(SECONDS)
            try:
                return method(*arguments)
            finally:
                self.ended.set()

        monkeypatch.setattr(kind, name, held)


def interrupted_fit(place, client, store, hold, monkeypatch):
    """Two pieces grow side by side. The fit is stopped while one of them is held up."""

    def interrupt(*_):
        assert hold.reached.wait(SECONDS)
        raise KeyboardInterrupt

    forest = forest_for("many", 8, store=store, n_jobs=2, strategy="replicated")
    if place == "job":
        with client.as_current():
            job = dtrees.submit(forest, TABLE, "y")
            assert hold.reached.wait(SECONDS)
            job.release()
        return
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Store, "add", interrupt)
        if place == "threads":
            forest.fit(TABLE, "y")
        with client.as_current():
            forest.fit(TABLE, "y")


@pytest.mark.parametrize("place", ["threads", "cluster", "job"])
def test_an_interrupt_waits_for_a_write_under_way(place, client, tmp_path, monkeypatch):
    hold = Hold(monkeypatch, TreeFiles, "write", lambda _, first, trees: first == 4)
    n_closed = len(write_gate._CLOSED)

    def stop():
        interrupted_fit(place, client, tmp_path, hold, monkeypatch)
        return hold.ended.is_set()

    with ThreadPoolExecutor(1) as pool:
        stopping = pool.submit(stop)
        try:
            wait_until(lambda: stopping.done() or len(write_gate._CLOSED) > n_closed, SECONDS)
            with pytest.raises(TimeoutError):
                stopping.result(0.2)
        finally:
            hold.freed.set()
        assert stopping.result()


@pytest.mark.parametrize("place", ["threads", "cluster", "job"])
def test_trees_that_end_after_an_interrupt_are_not_written(place, client, tmp_path, monkeypatch):
    hold = Hold(monkeypatch, Builder, "plan", lambda _, index, *rest: index == 7)
    passed, passing = threading.Event(), write_gate.WriteGate.passing
    try:
        interrupted_fit(place, client, tmp_path, hold, monkeypatch)
        monkeypatch.undo()
        shutil.rmtree(tmp_path)
        tmp_path.mkdir()
        monkeypatch.setattr(write_gate.WriteGate, "passing", lambda it: passed.set() or passing(it))
    finally:
        hold.freed.set()
    assert passed.wait(SECONDS)
    forest = forest_for("many", 4, store=tmp_path, max_depth=2).fit(TABLE, "y")
    assert dtrees.load(tmp_path).oob_report_ == forest.oob_report_
    assert len(list(tmp_path.glob("*.trees"))) == 1

"""If one of these fails, Dask has moved a name. Mend `dtrees/runtime/dask_internals.py`."""

import operator
import re
import threading
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Event, KilledWorker, Security, wait
from distributed.shuffle import _exceptions
from distributed.system import MEMORY_LIMIT

import dtrees
from dtrees.runtime import dask_internals as internals
from dtrees.runtime.blame import explain_failure
from dtrees.runtime.cluster import Cluster
from dtrees.runtime.runner import Graph, Runner
from dtrees.runtime.shuffle import shuffle
from tests.support import start_cluster, wait_until


def test_no_other_module_uses_them():
    names = r"\.state\.|memory_manager|scheduler(_info|\.id)|dask_scheduler|\.layers|P2P|-p2p"
    names += r"|dask_expr|\.expr\b"
    paths = Path(dtrees.__file__).parent.rglob("*.py")
    users = {path.name for path in paths if re.search(names, path.read_text("utf-8"))}
    assert users == {"dask_internals.py", "dask_lineage.py", "dask_sources.py"}


def test_the_limits_of_this_process():
    assert 1 <= internals.CPU_COUNT <= psutil.cpu_count()


def test_the_pools_of_threads_are_forgotten():
    def threads():
        graph = {"thread": (threading.current_thread,)}
        return {dask.threaded.get(graph, "thread", num_workers=count) for count in (None, 1)}

    before = threads()
    internals.forget_thread_pools()
    assert len(before) == 2
    assert not before & threads()
    assert {"default_pool", "pools_lock"} <= set(dask.threaded.get.__code__.co_names)


def test_the_layers_of_a_delayed_object():
    inner = dask.delayed(int)()
    outer = dask.delayed(str)(inner)
    assert sorted(map(list, internals.layers_of(outer))) == [[inner.key], [outer.key]]


@pytest.mark.slow
def test_a_worker_as_the_scheduler_and_as_it_sees_itself(workers):
    workers.fill_to(1, nthreads=3, memory_limit="4GiB")
    [(address, listed)] = internals.workers_of(workers.client).items()
    assert (listed["status"], listed["nthreads"]) == ("running", 3)
    assert listed["memory_limit"] == min(2**32, MEMORY_LIMIT)

    def ask(dask_worker):
        return internals.threads_of(dask_worker), internals.memory_limit_of(dask_worker)

    assert workers.client.run(ask) == {address: (3, listed["memory_limit"])}


def test_all_workers_are_listed_though_the_clients_own_copy_holds_five(monkeypatch):
    with start_cluster(6, processes=False, protocol="tcp") as client:
        five = client.scheduler_info(n_workers=5)
        monkeypatch.setattr(client, "scheduler_info", lambda **_: five)
        assert len(internals.workers_of(client)) == 6
    assert internals.workers_of(client) == {}


def test_a_client_on_a_worker_takes_the_workers_role(client, monkeypatch):
    [worker], roles = client.cluster.workers.values(), []
    arguments = Security.get_connection_args
    monkeypatch.setattr(
        Security, "get_connection_args", lambda *given: roles.append(given[1]) or arguments(*given)
    )
    with internals.client_on(worker) as own:
        assert own.nthreads() == client.nthreads()
    assert roles == ["worker"]


def test_the_task_that_failed(client):
    failed = client.submit(operator.truediv, 2, 0)
    later = client.submit(str, failed)
    assert later.exception()
    assert internals.failed_task(client, later.key) == failed.key
    assert internals.failed_task(client, "unknown") is None


def test_a_worker_sets_metadata(client):
    set_metadata = internals.metadata_setter()

    async def post(dask_worker):
        await set_metadata(dask_worker, ["topic", "key"], 7)

    client.run(post)
    assert client.get_metadata(["topic", "key"]) == 7


def test_the_states_of_a_task(client):
    [address], freed = client.nthreads(), Event(client=client)
    held = client.submit(freed.wait)
    try:
        wait_until(lambda: internals.task_state(client, held.key) == ("processing", address))
    finally:
        freed.set()
    failed = client.submit(operator.truediv, 1, 0)
    wait([held, failed])
    states = [internals.task_state(client, key) for key in (held.key, failed.key, "unknown")]
    assert states == [("memory", None), ("erred", None), (None, None)]


def test_the_tasks_of_a_shuffle_are_recognised(client):
    pieces = shuffle([(list, range(20))] * 20, [None] * 20, Cluster(client, Runner(1)))
    assert internals.SHUFFLE_TASKS in str(list(Graph([(list, pieces[0])]).tasks))


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (_exceptions.P2PConsistencyError(), "shuffle of rows"),
        (_exceptions.P2POutOfDiskError(), "shuffle of rows"),
        (KilledWorker("grow", None, 3), "4 times while they ran grow"),
    ],
    ids=["inconsistent", "out of disk", "killed"],
)
def test_failures_are_recognised(error, words):
    assert words in explain_failure(error)

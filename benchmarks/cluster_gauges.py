"""Time, memory and traffic of one fit on a `LocalCluster`, and what passes through the client."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import dask
import numpy as np
import psutil
from distributed import Client, LocalCluster, SchedulerPlugin
from distributed.comm import tcp
from distributed.comm.tcp import TCP

from benchmarks import measuring
from dtrees.runtime.cluster import Cluster


@dataclass
class Gauges:
    seconds: float = 0.0
    stages: Counter[str] = field(default_factory=Counter)
    worker_peak: int = 0  # resident bytes, of the largest
    client_peak: int = 0  # with the scheduler, which shares its process
    bytes_moved: int = 0
    graphs: list[Counter[str]] = field(default_factory=list)  # the tasks of each, by name
    n_restarts: int = 0
    waist_seconds: float = (
        0.0  # of the processor, in the client and scheduler beyond their idle rate
    )
    own_waist_seconds: float = 0.0  # beyond their rate beside workers that only count
    worker_seconds: float = 0.0
    waist_bytes: int = 0  # that the scheduler sent or received
    n_waits: int = 0  # times that the client needed results before it could go on

    @property
    def n_tasks(self) -> int:
        return sum(graph.total() for graph in self.graphs)

    def largest_graph(self, task_name: str) -> int:
        with_name = (one for one in self.graphs if any(task_name in name for name in one))
        return max((graph.total() for graph in with_name), default=0)


@contextlib.contextmanager
def local_cluster(n_workers: int, memory: str, **options: Any) -> Iterator[Client]:
    # Dask's profiler reads other threads' frames, which can crash Python 3.11.
    dask.config.set({"distributed.worker.profile.enabled": False})
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
        **options,
    )
    with cluster, Client(cluster) as client:
        yield client


class _TaskCounter(SchedulerPlugin):
    name = "task-counter"

    def __init__(self, graphs: list[Counter[str]]) -> None:
        self._graphs, self._seen = graphs, set()

    def update_graph(self, scheduler: Any, *, tasks: list[Any], **_: Any) -> None:
        new = set(tasks) - self._seen
        self._seen |= new
        self._graphs.append(Counter(str(key[0] if isinstance(key, tuple) else key) for key in new))


def _loopback_bytes() -> int:
    """All traffic between the processes, whether Dask's or a library's own."""
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _idle_rate(seconds: float = 3.0) -> float:
    start = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - start) / seconds


def _count_for(seconds: float) -> None:
    end, numbers = time.monotonic() + seconds, np.ones(2**22)
    while time.monotonic() < end:
        numbers += 1


def _rate_beside_busy_workers(client: Client) -> float:
    """Heartbeats and timers cost more when the workers take the cores and their caches."""
    busy = [client.submit(_count_for, 4.5, workers=[one], pure=False) for one in client.nthreads()]
    time.sleep(1)
    rate = _idle_rate()
    client.gather(busy)
    return rate


@contextlib.contextmanager
def _counting_the_waist(client: Client, gauges: Gauges) -> Iterator[None]:
    """The bytes are those of the scheduler's port, by which each result leaves it once."""
    port, fetch = f":{client.cluster.scheduler.port}", Cluster.fetch

    def counted(method: Any) -> Any:
        async def wrapper(comm: TCP, *arguments: Any, **options: Any) -> Any:
            is_counted = comm.local_address.endswith(port)
            size = await method(comm, *arguments, **options)
            gauges.waist_bytes += is_counted * size
            return size

        return wrapper

    def counted_read(stream: Any, n_bytes: int) -> Any:
        with contextlib.suppress(OSError, AttributeError):
            gauges.waist_bytes += n_bytes * (f":{stream.socket.getsockname()[1]}" == port)
        return read(stream, n_bytes)

    def counted_fetch(*arguments: Any) -> None:
        gauges.n_waits += 1
        fetch(*arguments)

    read = tcp.read_bytes_rw
    with (
        mock.patch.object(TCP, "write", counted(TCP.write)),
        mock.patch.object(tcp, "read_bytes_rw", counted_read),
        mock.patch.object(Cluster, "fetch", counted_fetch),
    ):
        yield


@contextlib.contextmanager
def gauging(client: Client, measures_the_waist: bool = False) -> Iterator[Gauges]:
    busy_rate = _rate_beside_busy_workers(client) if measures_the_waist else 0.0
    gauges = Gauges(stages=measuring.clock_stages())
    client.cluster.scheduler.add_plugin(_TaskCounter(gauges.graphs))
    workers = client.run(measuring.reset_peak_memory)
    measuring.reset_peak_memory()
    idle_rate, before = (
        _idle_rate(3.0 if measures_the_waist else 0.5),
        client.run(time.process_time),
    )
    sent, start, own = _loopback_bytes(), time.perf_counter(), time.process_time()
    with _counting_the_waist(client, gauges):
        yield gauges
    gauges.seconds, gauges.bytes_moved = time.perf_counter() - start, _loopback_bytes() - sent
    own = time.process_time() - own
    gauges.waist_seconds = own - idle_rate * gauges.seconds
    gauges.own_waist_seconds = own - (busy_rate or idle_rate) * gauges.seconds
    after = client.run(time.process_time)
    gauges.worker_seconds = sum(after[worker] - before.get(worker, 0) for worker in after)
    peaks = client.run(measuring.peak_memory)
    gauges.worker_peak, gauges.client_peak = max(peaks.values()), measuring.peak_memory()
    gauges.n_restarts = len(workers.keys() - peaks.keys())
    client.cluster.scheduler.remove_plugin(_TaskCounter.name)

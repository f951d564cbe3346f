"""Time by stage, peak memory, bytes moved and tasks, of one fit on a `LocalCluster`."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import psutil
from distributed import Client, LocalCluster, SchedulerPlugin

from benchmarks import measuring


@dataclass
class Gauges:
    seconds: float = 0.0
    stages: Counter[str] = field(default_factory=Counter)
    worker_peak: int = 0  # resident bytes, of the largest
    client_peak: int = 0  # with the scheduler, which shares its process
    bytes_moved: int = 0
    graphs: list[Counter[str]] = field(default_factory=list)  # the tasks of each, by name
    n_restarts: int = 0

    @property
    def n_tasks(self) -> int:
        return sum(graph.total() for graph in self.graphs)

    def largest_graph(self, task_name: str) -> int:
        with_name = (one for one in self.graphs if any(task_name in name for name in one))
        return max((graph.total() for graph in with_name), default=0)


@contextlib.contextmanager
def local_cluster(n_workers: int, memory: str) -> Iterator[Client]:
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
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


@contextlib.contextmanager
def gauging(client: Client) -> Iterator[Gauges]:
    gauges = Gauges(stages=measuring.clock_stages())
    client.cluster.scheduler.add_plugin(_TaskCounter(gauges.graphs))
    workers = client.run(measuring.reset_peak_memory)
    measuring.reset_peak_memory()
    sent, start = _loopback_bytes(), time.perf_counter()
    yield gauges
    gauges.seconds, gauges.bytes_moved = time.perf_counter() - start, _loopback_bytes() - sent
    peaks = client.run(measuring.peak_memory)
    gauges.worker_peak, gauges.client_peak = max(peaks.values()), measuring.peak_memory()
    gauges.n_restarts = len(workers.keys() - peaks.keys())
    client.cluster.scheduler.remove_plugin(_TaskCounter.name)

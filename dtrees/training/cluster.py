"""The runner for a Dask cluster.

Every task is a pure function with a recipe on the scheduler, so Dask recomputes whatever a lost
worker held. That is why shared values go into the graph, and are not scattered.
"""

import sys
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

import dask
import dask.system

from dtrees.errors import ClusterError, InputError
from dtrees.table.source import Call
from dtrees.training.progress import Progress
from dtrees.training.runner import Graph, Handle, OnResult, Runner, Threads


def current_runner(n_jobs: int | None, progress: Progress | None = None) -> Runner:
    """The current client's cluster, or else threads. A call from inside a task stays there."""
    local = Threads(count_threads(n_jobs), progress)
    if "distributed" in sys.modules and not _is_in_task():
        from distributed import Client

        try:
            client = Client.current()
        except ValueError:
            pass
        else:
            return Cluster(client, local)
    return local


def count_threads(n_jobs: int | None) -> int:
    """As in scikit-learn, but None means all cores, or one in a task that shares its worker."""
    if n_jobs is None:
        return 1 if _is_in_task() else dask.system.CPU_COUNT
    return int(n_jobs) if n_jobs > 0 else max(1, dask.system.CPU_COUNT + 1 + int(n_jobs))


def _is_in_task() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True


class Cluster(Runner):
    def __init__(self, client: Any, local: Threads) -> None:
        super().__init__(local.progress)
        if client.asynchronous:
            raise InputError("dtrees waits for its tasks. Use a Client without asynchronous=True.")
        self.client, self._local = client, local
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()

    def __exit__(self, *_: object) -> None:
        # A traceback would otherwise keep them alive, and with them the cluster's memory.
        for future in list(self._futures):
            future.release()

    @property
    def n_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    @property
    def local(self) -> Threads:
        return self._local

    def share(self, value: Any) -> Handle:
        return self.keep([(_shared, value)])[0]

    def keep(self, calls: Sequence[Call], stage: str = "", worker: str | None = None) -> list[Any]:
        graph = Graph(calls)
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            futures = self.client.get(graph.tasks, graph.keys, sync=False, **placement)
        self._futures.update(futures)
        return list(futures)

    def run(self, calls: Sequence[Call], on_result: OnResult) -> None:
        indices = {future: index for index, future in enumerate(self.keep(calls))}
        for batch in self._as_completed(indices).batches():
            for future, result in zip(batch, self._results(batch), strict=True):
                on_result(indices.pop(future), result)

    def spread(self, calls: Sequence[Call], on_result: Callable[[int, Any, Handle], None]) -> None:
        """Hand the calls out to whichever workers are free, those that join later too.

        Left to itself, the scheduler would keep them all beside the large input that they share.
        """
        running: dict[Any, tuple[int, str | None]] = {}
        completed, n_sent = self._as_completed([]), 0
        while n_sent < len(calls) or running:
            busy = Counter(worker for _, worker in running.values())
            for worker in self._free_slots(busy, len(calls) - n_sent):
                [future] = self.keep([calls[n_sent]], worker=worker)
                running[future] = n_sent, worker
                completed.add(future)
                n_sent += 1
            batch = completed.next_batch()
            for future, result in zip(batch, self._results(batch), strict=True):
                on_result(running.pop(future)[0], result, future)

    def _free_slots(self, busy: Counter[str | None], n_left: int) -> list[str | None]:
        """A worker's address for each further call that it should get, the idlest first."""
        threads = self.client.nthreads() if n_left else {}
        if not threads:
            return [None] if n_left and not busy else []
        # A spare call hides the round trip. At the end, it would only wait behind a busy thread.
        spare = n_left > sum(threads.values())
        slots = [
            (load / count, worker)
            for worker, count in threads.items()
            for load in range(busy[worker], count + spare)
        ]
        return [worker for _, worker in sorted(slots)[:n_left]]

    def _as_completed(self, futures: Any) -> Any:
        from distributed import as_completed

        return as_completed(list(futures), loop=self.client.loop)

    def _results(self, futures: list[Any]) -> list[Any]:
        from distributed import KilledWorker

        try:
            return self.client.gather(futures)
        except KilledWorker as error:
            raise ClusterError(
                f"Workers died {error.allowed_failures + 1} times while they ran {error.task}, "
                "most likely for lack of memory. Give each worker more memory or fewer threads, "
                "or read the data in smaller partitions."
            ) from error
        except CancelledError as error:
            raise ClusterError(
                "The cluster cancelled the tasks: it was restarted or closed, or it lost scattered "
                "data that they needed. Check the cluster, and run the call again."
            ) from error


def _shared(value: Any) -> Any:
    return value

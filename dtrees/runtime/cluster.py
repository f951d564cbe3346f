"""The runner for a Dask cluster.

Every task is a pure function with a recipe on the scheduler, so Dask recomputes whatever a lost
worker held. That is why shared values go into the graph, and are not scattered.
"""

import itertools
import threading
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

import dask
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

from dtrees.errors import ClusterError, InputError
from dtrees.redaction import safe_cause
from dtrees.runtime.blame import is_our_task, refuse_if_unreadable
from dtrees.runtime.dask_internals import SHUFFLE_ERRORS, failed_task, workers_of
from dtrees.runtime.fusing import fuse_readings
from dtrees.runtime.placing import balanced
from dtrees.runtime.runner import Call, Capacity, Graph, Group, Handle, OnResult, Runner, Threads
from dtrees.runtime.shipping import ship
from dtrees.runtime.watch import Watch
from dtrees.runtime.write_gate import WriteGate

_USES_TO_ANCHOR = 100
_BACKLOG_SECONDS = 10  # twice what Dask's adaptive scaling aims at
_CONFIG_LOCK = threading.Lock()  # Dask's configuration is shared by all threads


def send(client: Any, graph: Graph, **options: Any) -> list[Any]:
    """The futures of its calls."""
    quiet = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
    with _CONFIG_LOCK, dask.config.set(quiet):
        return list(client.get(_placed(graph), graph.keys, sync=False, **options))


def _placed(graph: Graph) -> Any:
    """Unbidden, the scheduler would often move a large input to a task."""
    if not graph.homes:
        return graph.tasks
    by_home: dict[str | None, dict[Any, Any]] = {}
    for key, task in graph.tasks.items():
        by_home.setdefault(graph.homes.get(key), {})[key] = task
    layers: dict[str, Any] = {
        f"at-{home}": MaterializedLayer(
            tasks, home and {"workers": [home], "allow_other_workers": True}
        )
        for home, tasks in by_home.items()
    }
    return HighLevelGraph(layers, {name: set() for name in layers})


def refuse_if_asynchronous(client: Any) -> None:
    if client.asynchronous:
        raise InputError("dtrees waits for its tasks. Use a Client without asynchronous=True.")


class Cluster(Runner):
    def __init__(self, client: Any, local: Threads) -> None:
        super().__init__(local.progress)
        refuse_if_asynchronous(client)
        self.client, self.local = client, local
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        self._lock = threading.Lock()  # for the futures, which `abort` reads from another thread
        self._fault: ClusterError | None = None
        self._token, self._numbers = uuid.uuid4().hex, itertools.count()
        self._uses: Counter[str] = Counter()  # of each group of tasks
        self._anchors: list[Any] = []
        self._reads = False
        self._reading: set[Any] = set()  # tasks of ours that also run some of the user's
        self._watch: Watch | None = None  # from the first task on

    def __exit__(self, *failure: object) -> None:
        # A traceback would otherwise keep them alive, and with them the cluster's memory.
        for future in (*self._futures, *self._anchors):
            future.release()
        if self._watch is not None:
            self._watch.stop()
            if failure[0] is None:
                self._watch.inspection.check()
        super().__exit__(*failure)

    def _close(self, gate: WriteGate) -> None:
        gate.close(self.client)

    def abort(self, fault: ClusterError) -> None:
        """From another thread: end the call that waits, and all later ones, with this error."""
        with self._lock:
            self._fault, futures = self._fault or fault, list(self._futures)
        self.client.cancel(futures)

    def capacities(self) -> list[Capacity]:
        while not (workers := workers_of(self.client)):
            self.gather([(_shared, None)])  # an adaptive cluster starts a worker for a task
        unlimited = self.local.capacities()[0].memory // len(workers)
        return [
            Capacity(one["memory_limit"] or unlimited, one["nthreads"]) for one in workers.values()
        ]

    @property
    def n_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def share(self, value: Any) -> Handle:
        return self.keep([(_shared, value)])[0]

    def keep(self, calls: Sequence[Call], worker: str | None = None) -> list[Any]:
        if not calls:
            return []
        if self._watch is None:
            ship(self.client)
            self._watch = Watch(self.client, self.progress, self.abort)
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        graph = Graph(calls, self._token, next(self._numbers))
        self._anchor_groups(graph)
        self._reads |= graph.reads
        self._reading |= fuse_readings(graph.tasks, graph.own_keys) if graph.reads else set()
        futures = send(self.client, graph, **placement)
        with self._lock:  # so either `abort` finds these futures, or this finds its fault
            self._futures.update(futures)
            if self._fault:
                raise self._fault
        return futures

    def run(self, calls: Sequence[Call], on_result: OnResult) -> None:
        self._fetch({future: index for index, future in enumerate(self.keep(calls))}, on_result)

    def fetch(self, handles: Sequence[Handle], on_result: OnResult) -> None:
        self._fetch({future: index for index, future in enumerate(handles)}, on_result)

    def _fetch(self, indices: dict[Any, int], on_result: OnResult) -> None:
        for batch in self._as_completed(indices).batches():
            for future, result in zip(batch, self._results(batch), strict=True):
                on_result(indices.pop(future), result)

    def homes(self) -> list[str | None]:
        workers = workers_of(self.client).items()
        running = {home: one["nthreads"] for home, one in workers if one["status"] == "running"}
        return [home for home in sorted(running) for _ in range(running[home])] or [None]

    def settled(self, handles: list[Handle], sizes: list[int]) -> list[tuple[Handle, str | None]]:
        for future in self._as_completed(handles):
            if future.status in ("error", "cancelled"):
                self._results([future])  # which raises
        holders = {str(key): homes for key, homes in self.client.who_has(handles).items()}
        held = [holders.get(str(handle.key), ()) for handle in handles]
        homes = balanced(held, sizes, self.homes())
        moving = [index for index, home in enumerate(homes) if home and home not in held[index]]
        copies = self.keep([(_only, Group([handles[index]], homes[index])) for index in moving])
        moved = dict(zip(moving, copies, strict=True))
        return [(moved.get(index, handles[index]), home) for index, home in enumerate(homes)]

    def spread(self, calls: Sequence[Call], on_result: Callable[[int, Any, Handle], None]) -> None:
        """Hand the calls out to whichever workers are free, those that join later too.

        Left to itself, the scheduler would keep them all beside the large input that they share.
        """
        running: dict[Any, tuple[int, str | None]] = {}
        completed, n_sent, start = self._as_completed([]), 0, time.monotonic()
        while n_sent < len(calls) or running:
            busy = Counter(worker for _, worker in running.values())
            pace = (n_sent - len(running)) / (time.monotonic() - start + 1e-3)
            for worker in self._free_slots(busy, len(calls) - n_sent, pace):
                [future] = self.keep([calls[n_sent]], worker=worker)
                running[future] = n_sent, worker
                completed.add(future)
                n_sent += 1
            batch = completed.next_batch()
            for future, result in zip(batch, self._results(batch), strict=True):
                on_result(running.pop(future)[0], result, future)

    def _anchor_groups(self, graph: Graph) -> None:
        """The scheduler never frees a group that has emptied, so keep a task in the busy ones."""
        for group in {key[0] for key in graph.tasks if self._token in str(key[0])}:
            self._uses[group] += 1
            if self._uses[group] == _USES_TO_ANCHOR:
                self._anchors.append(self.client.submit(int, key=(group, -1)))

    def _free_slots(self, busy: Counter[str | None], n_left: int, pace: float) -> list[str | None]:
        """A worker's address for each further call that it should get, the idlest first.

        `pace` is the calls that the cluster has finished per second.
        """
        workers = workers_of(self.client) if n_left else {}
        threads = {
            address: one["nthreads"]
            for address, one in workers.items()
            if one["status"] == "running"
        }
        if not threads:
            return [None] if n_left and not busy else []
        # Spare calls hide the round trip, and show an adaptive cluster that it should grow.
        # At the end, they would only wait behind a busy thread.
        n_threads = sum(threads.values())
        backlog = min(_BACKLOG_SECONDS * pace, n_left / 4) / n_threads  # for each thread
        slots = [
            (load / count, worker)
            for worker, count in threads.items()
            for load in range(busy[worker], count + max(n_left > n_threads, int(count * backlog)))
        ]
        return [worker for _, worker in sorted(slots)[:n_left]]

    def _as_completed(self, futures: Any) -> Any:
        from distributed import as_completed

        return as_completed(list(futures), loop=self.client.loop)

    def _results(self, futures: list[Any]) -> list[Any]:
        try:
            return self.client.gather(futures)
        except (Exception, CancelledError) as error:
            if self._fault:
                raise self._fault from None
            if self._watch is not None and not isinstance(error, CancelledError):
                self._watch.inspection.check()
            if explanation := explain_failure(error):
                raise ClusterError(explanation) from safe_cause(error)
            if self._reads and self._is_users_fault(futures):
                refuse_if_unreadable(error)
            raise

    def _is_users_fault(self, futures: list[Any]) -> bool:
        failed = next((future for future in futures if future.status == "error"), None)
        if failed is None:
            return False
        key = failed_task(self.client, failed.key)
        return not is_our_task(key) or tuple(key) in self._reading


def explain_failure(error: BaseException) -> str | None:
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        return (
            f"Workers died {error.allowed_failures + 1} times while they ran {error.task}, most "
            "likely for lack of memory. Give each worker more memory or fewer threads, read the "
            "data in smaller partitions, or lower Dask's setting dtrees.subtree-rows."
        )
    if isinstance(error, CancelledError):
        return (
            "The cluster cancelled the tasks: it was restarted or closed, or it lost scattered "
            "data that they needed. Check the cluster, and run the call again."
        )
    if type(error).__name__.startswith(SHUFFLE_ERRORS):
        return (
            f"The shuffle of rows between workers failed: {error} Check that the workers reach "
            "each other and have room in their local folders, or use larger workers."
        )
    return None


def _only(values: list[Any]) -> Any:
    return values[0]


def _shared(value: Any) -> Any:
    return value

"""The runner for a Dask cluster.

Every task is a pure function that the scheduler can run again, so Dask recomputes whatever a lost
worker held. That is why shared values go into the graph and are not scattered.
"""

import itertools
import threading
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from operator import getitem
from typing import Any

import dask
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.typing import Key

from dtrees.errors import ClusterError, InputError
from dtrees.redaction import safe_cause
from dtrees.runtime.aliases import Client, Future
from dtrees.runtime.blame import explain_failure, is_our_task, raise_if_read_error
from dtrees.runtime.dask_internals import failed_task, workers_of
from dtrees.runtime.dask_lineage import unchanged
from dtrees.runtime.fusing import fuse_readings
from dtrees.runtime.placing import Home, balanced
from dtrees.runtime.runner import Call, Capacity, Graph, Handle, Many, OnResult, Runner
from dtrees.runtime.shipping import ship
from dtrees.runtime.watch import Watch

_USES_TO_ANCHOR = 50
_TASKS_FOR_A_QUEUE = 2  # for each thread; with more, the scheduler deals them out itself
_BACKLOG_SECONDS = 10  # twice what Dask's adaptive scaling aims at
_CONFIG_LOCK = threading.Lock()  # Dask's configuration is shared by all threads


def send(client: Client, graph: Graph, **options: Any) -> list[Future]:
    """Submit the graph, and return a future for each of its calls."""
    quiet = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
    with _CONFIG_LOCK, dask.config.set(quiet):
        return list(client.get(_with_worker_hints(graph), graph.keys, sync=False, **options))


def _with_worker_hints(graph: Graph) -> Any:
    """Annotate tasks with their workers, or the scheduler would often move their large inputs."""
    if not graph.homes:
        return graph.tasks
    by_home: dict[Home, dict[Key, Any]] = {}
    for key, task in graph.tasks.items():
        by_home.setdefault(graph.homes.get(key), {})[key] = task
    layers = {
        f"at-{home}": MaterializedLayer(tasks, _preferring(home)) for home, tasks in by_home.items()
    }
    return HighLevelGraph(layers, {name: set() for name in layers})


def _preferring(worker: Home) -> dict[str, Any]:
    return {"workers": [worker], "allow_other_workers": True} if worker else {}


def refuse_if_asynchronous(client: Client) -> None:
    if client.asynchronous:
        raise InputError("dtrees waits for its tasks. Use a Client without asynchronous=True.")


class Cluster(Runner):
    client: Client

    def __init__(self, client: Client, local: Runner) -> None:
        super().__init__(local.n_threads, local.progress)
        refuse_if_asynchronous(client)
        self.client = client
        self.local = local
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._lock = threading.Lock()  # for the futures, which `abort` reads from another thread
        self._fault: ClusterError | None = None
        self._token = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._uses: Counter[str] = Counter()  # how many graphs have used each task group
        self._anchors: list[Future] = []
        self._has_user_tasks = False
        self._fused_keys: set[Key] = set()  # our tasks that also run some of the user's
        self._shared_keys: set[Key] = set()
        self._watch: Watch | None = None  # started with the first task

    def __exit__(self, *failure: object) -> None:
        # A traceback would otherwise keep the futures alive, and their results on the cluster.
        for future in (*self._futures, *self._anchors):
            future.release()
        if self._watch is not None:
            self._watch.stop()
            if failure[0] is None:
                self._watch.reports.check()
        super().__exit__(*failure)

    def abort(self, fault: ClusterError) -> None:
        """Make the waiting call, and all later ones, raise this error. Other threads call it."""
        with self._lock:
            self._fault = self._fault or fault
            futures = list(self._futures)
        self.client.cancel(futures)

    def capacities(self) -> list[Capacity]:
        while not (workers := workers_of(self.client)):
            self.gather([(unchanged, None)])  # an adaptive cluster starts a worker for a task
        share_of_host = self.local.capacities()[0].memory // len(workers)
        return [
            Capacity(one["memory_limit"] or share_of_host, one["nthreads"])
            for one in workers.values()
        ]

    @property
    def n_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def share(self, value: Any) -> Handle:
        [future] = self.keep([(unchanged, value)])
        self._shared_keys.add(future.key)
        return future

    def keep(self, calls: Sequence[Call], worker: Home = None) -> list[Future]:
        if not calls:
            return []
        if self._watch is None:
            ship(self.client)
            self._watch = Watch(self.client, self.progress, self.abort)
        graph = Graph(calls, self._token, next(self._numbers))
        self._anchor_groups(graph)
        if graph.user_layers:
            self._has_user_tasks = True
            fused = fuse_readings(graph.tasks, graph.own_keys)
            self._fused_keys |= fused
            self._deal_out(graph, fused)
        futures = send(self.client, graph, **_preferring(worker))
        with self._lock:  # so either `abort` finds these futures, or this finds its fault
            self._futures.update(futures)
            if self._fault:
                raise self._fault
        return futures

    def run(self, calls: Sequence[Call], on_result: OnResult) -> None:
        # A list would hold on to every future until the last one arrives.
        self.fetch(iter(self.keep(calls)), on_result)

    def fetch(self, handles: Iterable[Handle], on_result: OnResult) -> None:
        """Each future is dropped from `indices` as it arrives, so that Dask can free its result."""
        indices = {future: index for index, future in enumerate(handles)}
        for batch in self._as_completed(indices).batches():
            for future, result in zip(batch, self._results(batch), strict=True):
                on_result(indices.pop(future), result)

    def homes(self) -> list[Home]:
        threads = self._threads_by_worker()
        return [home for home in sorted(threads) for _ in range(threads[home])] or [None]

    def _threads_by_worker(self) -> dict[str, int]:
        workers = workers_of(self.client).items()
        return {address: one["nthreads"] for address, one in workers if one["status"] == "running"}

    def settled(self, handles: list[Handle], sizes: list[int]) -> list[tuple[Handle, Home]]:
        for future in self._as_completed(handles):
            if future.status in ("error", "cancelled"):
                self._results([future])  # which raises
        holders = {str(key): homes for key, homes in self.client.who_has(handles).items()}
        held = [holders.get(str(handle.key), ()) for handle in handles]
        homes = balanced(held, sizes, self.homes())
        moving = [index for index, home in enumerate(homes) if home and home not in held[index]]
        copies = self.keep([(getitem, Many([handles[at]], homes[at]), 0) for at in moving])
        moved = dict(zip(moving, copies, strict=True))
        return [(moved.get(index, handles[index]), home) for index, home in enumerate(homes)]

    def spread(self, calls: Sequence[Call], on_result: Callable[[int, Any, Handle], None]) -> None:
        """Hand the calls to whichever workers are free, including those that join later.

        The scheduler alone would run them all on the worker that holds their large shared input.
        """
        running: dict[Future, tuple[int, Home]] = {}
        completed = self._as_completed([])
        n_sent, start, proven = 0, time.monotonic(), set[Home]()
        while n_sent < len(calls) or running:
            busy = Counter(worker for _, worker in running.values())
            pace = (n_sent - len(running)) / (time.monotonic() - start + 1e-3)
            for worker in self._free_slots(busy, proven, len(calls) - n_sent, pace):
                [future] = self.keep([calls[n_sent]], worker=worker)
                running[future] = n_sent, worker
                completed.add(future)
                n_sent += 1
            batch = completed.next_batch()
            for future, result in zip(batch, self._results(batch), strict=True):
                index, worker = running.pop(future)
                proven.add(worker)
                on_result(index, result, future)

    def _deal_out(self, graph: Graph, fused: set[Key]) -> None:
        """Give the workers turns at the tasks that read a partition and need only shared values.

        Dask spreads these only if there are many to a thread. It would else run them all on the
        worker that holds the shared values, and steal few, as they are short.
        """
        free = sorted(key for key in fused if graph.tasks[key].dependencies <= self._shared_keys)
        if free and len(free) <= _TASKS_FOR_A_QUEUE * len(homes := self.homes()):
            turns = zip(free, itertools.cycle(homes))
            graph.homes |= {key: home for key, home in turns if home}

    def _anchor_groups(self, graph: Graph) -> None:
        """Keep one task alive in each busy task group, as the scheduler leaks emptied groups."""
        for group in {key[0] for key in graph.tasks if self._token in str(key[0])}:
            self._uses[group] += 1
            if self._uses[group] == _USES_TO_ANCHOR:
                self._anchors.append(self.client.submit(int, key=(group, -1)))

    def _free_slots(
        self, busy: Counter[Home], proven: set[Home], n_left: int, pace: float
    ) -> list[Home]:
        """One worker address for each call to send now, the least loaded workers first.

        The `proven` workers have finished a call, and so hold the shared input. `pace` is the
        number of calls that the cluster has finished per second.
        """
        if not n_left:
            return []
        if not (threads := self._threads_by_worker()):
            return [] if busy else [None]
        # Queued calls hide the network's latency, and tell an adaptive cluster to grow.
        # The last calls are not queued, since they could get stuck behind a slow one.
        # Nor are a worker's first: while it fetched the input, the holder would steal them.
        n_threads = sum(threads.values())
        backlog = min(_BACKLOG_SECONDS * pace, n_left / 4) / n_threads  # for each thread
        slots = [
            (load / count, worker)
            for worker, count in threads.items()
            for load in range(
                busy[worker],
                count + (worker in proven) * max(n_left > n_threads, int(count * backlog)),
            )
        ]
        return [worker for _, worker in sorted(slots)[:n_left]]

    def _as_completed(self, futures: Iterable[Future]) -> Any:
        from distributed import as_completed

        return as_completed(list(futures), loop=self.client.loop)

    def _results(self, futures: list[Future]) -> list[Any]:
        try:
            return self.client.gather(futures)
        except (Exception, CancelledError) as error:
            if self._fault:
                raise self._fault from None
            if self._watch is not None and not isinstance(error, CancelledError):
                self._watch.reports.check()
            if explanation := explain_failure(error):
                raise ClusterError(explanation) from safe_cause(error)
            if self._has_user_tasks and self._is_users_fault(futures):
                raise_if_read_error(error)
            raise

    def _is_users_fault(self, futures: list[Future]) -> bool:
        failed = next((future for future in futures if future.status == "error"), None)
        if failed is None:
            return False
        key = failed_task(self.client, failed.key)
        return not is_our_task(key) or tuple(key) in self._fused_keys

"""Our uses of Dask's undocumented names. Each has a test, which fails if the name moves.

Nested functions are pickled by value, so they also run where dtrees cannot be imported.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import dask.threaded
from dask.system import CPU_COUNT as CPU_COUNT
from dask.typing import Key

from dtrees.runtime.aliases import Client, Scheduler, Worker

SHUFFLE_TASKS = "rechunk-p2p"  # a part of the keys of those tasks
SHUFFLE_ERRORS = "P2P"  # the prefix of those errors' class names


def forget_thread_pools() -> None:
    """Reset Dask's thread pools in a forked child, where they have no threads and would hang."""
    dask.threaded.default_pool, dask.threaded.pools_lock = None, threading.Lock()
    dask.threaded.pools.clear()


def layers_of(delayed: Any) -> Iterable[Any]:
    graph = delayed.dask
    return graph.layers.values() if hasattr(graph, "layers") else [graph]


def workers_of(client: Client) -> dict[str, dict[str, Any]]:
    """Each worker's `status`, `nthreads` and `memory_limit`, by its address."""
    # Not `scheduler_info`: some releases return a copy that a timer overwrites with five workers.
    if (scheduler := client.scheduler) is None:  # the client has closed
        return {}
    return client.sync(scheduler.identity, n_workers=-1)["workers"]


def client_on(worker: Worker) -> Client:
    """A new client inside a worker. The name "worker" makes it use the worker's certificate."""
    from distributed import Client

    options = {"security": worker.security, "set_as_default": False, "direct_to_workers": True}
    return Client(worker.scheduler.address, name="worker", **options)


def threads_of(worker: Worker) -> int:
    return worker.state.nthreads


def memory_limit_of(worker: Worker) -> int | None:
    return worker.memory_manager.memory_limit


def metadata_setter() -> Callable[..., Any]:
    """A function that sets scheduler metadata from a starting worker, which has no client yet."""
    return lambda worker, keys, value: worker.scheduler.set_metadata(keys=keys, value=value)


def task_state(client: Client, key: Key) -> tuple[str | None, str | None]:
    """The task's state, such as "memory" or "erred", and the worker that it is assigned to."""

    def find(dask_scheduler: Scheduler) -> tuple[str | None, str | None]:
        if (task := dask_scheduler.tasks.get(key)) is None:
            return None, None
        return task.state, task.processing_on.address if task.processing_on else None

    return client.run_on_scheduler(find)


def failed_task(client: Client, key: Key) -> Any:
    """The key of the task where this task's error began, or None."""

    def find(dask_scheduler: Scheduler) -> Any:
        task = dask_scheduler.tasks.get(key)
        return task and task.exception_blame and task.exception_blame.key

    return client.run_on_scheduler(find)

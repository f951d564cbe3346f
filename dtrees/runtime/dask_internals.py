"""The names of Dask that its manual does not promise. Each has a test, for when it moves.

A function that another one returns is pickled by value, so it runs where dtrees cannot be imported.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import dask.threaded
from dask.system import CPU_COUNT as CPU_COUNT

SHUFFLE_TASKS = "rechunk-p2p"  # in their keys
SHUFFLE_ERRORS = "P2P"  # how the names of their classes start


def forget_thread_pools() -> None:
    """For a child of `fork`. It inherits Dask's pools without their threads, and would hang."""
    dask.threaded.default_pool, dask.threaded.pools_lock = None, threading.Lock()
    dask.threaded.pools.clear()


def layers_of(delayed: Any) -> Iterable[Any]:
    graph = delayed.dask
    return graph.layers.values() if hasattr(graph, "layers") else [graph]


def workers_of(client: Any) -> dict[str, dict[str, Any]]:
    """By address: each one's `status`, `nthreads` and `memory_limit`."""
    # Not `scheduler_info`: some releases return a copy that a timer overwrites with five workers.
    if (scheduler := client.scheduler) is None:  # the client has closed
        return {}
    return client.sync(scheduler.identity, n_workers=-1)["workers"]


def client_on(worker: Any) -> Any:
    """A new one. By its name, it connects with the worker's certificate, not with a client's."""
    from distributed import Client

    options = {"security": worker.security, "set_as_default": False, "direct_to_workers": True}
    return Client(worker.scheduler.address, name="worker", **options)


def threads_of(worker: Any) -> int:
    return worker.state.nthreads


def memory_limit_of(worker: Any) -> int | None:
    return worker.memory_manager.memory_limit


def metadata_setter() -> Callable[..., Any]:
    """For a worker that is starting, and can have no client yet."""
    return lambda worker, keys, value: worker.scheduler.set_metadata(keys=keys, value=value)


def task_state(client: Any, key: Any) -> tuple[str | None, str | None]:
    """As "memory" or "erred", and the address of the worker that has to run it."""

    def find(dask_scheduler: Any) -> tuple[str | None, str | None]:
        task = dask_scheduler.tasks.get(key)
        return task and task.state, task and task.processing_on and task.processing_on.address

    return client.run_on_scheduler(find)


def failed_task(client: Any, key: Any) -> Any:
    """The key of the task that raised this one's error, or None."""

    def find(dask_scheduler: Any) -> Any:
        task = dask_scheduler.tasks.get(key)
        return task and task.exception_blame and task.exception_blame.key

    return client.run_on_scheduler(find)

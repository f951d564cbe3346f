"""The names of Dask that its manual does not promise. Each has a test, for when it moves.

A function that another one returns is pickled by value, so it runs where dtrees cannot be imported.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from dask.system import CPU_COUNT as CPU_COUNT

SHUFFLE_TASKS = "rechunk-p2p"  # in their keys
SHUFFLE_ERRORS = "P2P"  # how the names of their classes start


def process_memory_limit() -> int:
    """A container's limit counts only if `distributed`, which is slow to import, is loaded."""
    system = sys.modules.get("distributed.system")
    return system.MEMORY_LIMIT if system else sys.maxsize


def layers_of(delayed: Any) -> Iterable[Any]:
    graph = delayed.dask
    return graph.layers.values() if hasattr(graph, "layers") else [graph]


def workers_of(client: Any) -> dict[str, dict[str, Any]]:
    """By address: each one's `status`, `nthreads` and `memory_limit`."""
    return client.scheduler_info(n_workers=-1)["workers"]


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

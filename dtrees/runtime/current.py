"""Where a call runs: on the current Dask client, or on threads."""

import os
import sys
import weakref
from typing import Any

from dtrees.runtime.cluster import Cluster
from dtrees.runtime.dask_internals import CPU_COUNT
from dtrees.runtime.progress import Progress
from dtrees.runtime.runner import Runner, Threads
from dtrees.runtime.shipping import Inspection, ship

_INHERITED: weakref.WeakSet[Any] = weakref.WeakSet()  # clients, from before a fork


def current_runner(n_jobs: int | None, progress: Progress | None = None) -> Runner:
    """The current client's cluster, or else threads. A call from inside a task stays there."""
    local, client = Threads(count_threads(n_jobs), progress), current_client()
    return local if client is None else Cluster(client, local)


def current_client() -> Any:
    if "distributed" not in sys.modules or _is_in_task():
        return None
    try:
        client = sys.modules["distributed"].Client.current()
    except ValueError:
        return None
    return None if client in _INHERITED else client


def _disown_client() -> None:
    """For a child of `fork`. The thread that serves the client stays with the parent."""
    if (client := current_client()) is not None:
        _INHERITED.add(client)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_client)


def equip_current_cluster() -> None:
    """Before a lazy result is handed out, which the user will compute there."""
    if (client := current_client()) is not None and not client.asynchronous:
        ship(client)
        Inspection(client).check()


def count_threads(n_jobs: int | None) -> int:
    """As in scikit-learn, but None means all cores, or one in a task that shares its worker."""
    if n_jobs is None:
        return 1 if _is_in_task() else CPU_COUNT
    return int(n_jobs) if n_jobs > 0 else max(1, CPU_COUNT + 1 + int(n_jobs))


def _is_in_task() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True

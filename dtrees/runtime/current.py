"""Choose where a call runs: on the current Dask client, or on threads."""

import os
import sys
import weakref

from dtrees.runtime.aliases import Client
from dtrees.runtime.cluster import Cluster
from dtrees.runtime.dask_internals import CPU_COUNT
from dtrees.runtime.progress import Progress
from dtrees.runtime.runner import Runner
from dtrees.runtime.shipping import WorkerReports, ship

_INHERITED: weakref.WeakSet[Client] = weakref.WeakSet()  # from the parent of a fork


def current_runner(n_jobs: int | None, progress: Progress | None = None) -> Runner:
    """A runner for the current client, or for threads if there is none or we are inside a task."""
    local = Runner(count_threads(n_jobs), progress)
    client = current_client()
    return local if client is None else Cluster(client, local)


def current_client() -> Client | None:
    if "distributed" not in sys.modules or is_in_task():
        return None
    try:
        client = sys.modules["distributed"].Client.current()
    except ValueError:
        return None
    return None if client in _INHERITED else client


def _disown_client() -> None:
    """Ignore the client in a forked child, since the thread that serves it stays in the parent."""
    if (client := current_client()) is not None:
        _INHERITED.add(client)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_client)


def equip_current_cluster() -> None:
    """Send dtrees to the current cluster, so that the user can compute a lazy result there."""
    if (client := current_client()) is not None and not client.asynchronous:
        ship(client)
        WorkerReports(client).check()


def count_threads(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does, but None means all cores, or one inside a Dask task."""
    if n_jobs is None:
        return 1 if is_in_task() else CPU_COUNT
    return int(n_jobs) if n_jobs > 0 else max(1, CPU_COUNT + 1 + int(n_jobs))


def is_in_task() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True

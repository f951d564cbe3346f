"""Watch a cluster while a call waits for it, so that the wait never becomes a hang."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from dtrees.errors import ClusterError
from dtrees.runtime import config
from dtrees.runtime.aliases import Client
from dtrees.runtime.dask_internals import SHUFFLE_TASKS, workers_of
from dtrees.runtime.progress import Progress
from dtrees.runtime.shipping import WorkerReports

_INTERVAL_SECONDS = 1.0, 10.0
_PAUSE_SECONDS = 60.0  # a worker that can spill to disk resumes sooner than this


class Watch:
    """A thread that polls the cluster. It passes the first fault to `abort`, and then ends."""

    def __init__(
        self, client: Client, progress: Progress, abort: Callable[[ClusterError], None]
    ) -> None:
        self._client, self._progress, self._abort = client, progress, abort
        self._timeout = config.worker_timeout()
        self._stopped = threading.Event()
        self._last_working = time.monotonic()
        self._has_spoken = False
        self._paused_since: dict[str, float] = {}
        self.reports = WorkerReports(client)
        self.reports.check()
        threading.Thread(target=self._watch, name="dtrees-watch", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        start, (shortest, longest) = time.monotonic(), _INTERVAL_SECONDS
        # Poll less and less often, since the scheduler describes every worker each time.
        while not self._stopped.wait(min(shortest + (time.monotonic() - start) / 20, longest)):
            # A closed client fails the call by itself.
            with contextlib.suppress(Exception):
                try:
                    self.reports.check()
                    self._check_workers(workers_of(self._client))
                except ClusterError as error:
                    self._abort(error)
                    return

    def _check_workers(self, workers: dict[str, dict[str, Any]]) -> None:
        now = time.monotonic()
        paused = [address for address, one in workers.items() if one["status"] == "paused"]
        self._paused_since = {address: self._paused_since.get(address, now) for address in paused}
        longest = min(_PAUSE_SECONDS, self._timeout)
        stuck = [address for address in paused if now - self._paused_since[address] > longest]
        # Other workers take over a paused one's tasks, but not its share of a shuffle.
        if stuck and (len(stuck) == len(workers) or self._are_running_our_tasks(stuck)):
            raise ClusterError(
                f"The worker {stuck[0]} has paused for lack of memory. Give each worker more "
                "memory or fewer threads, or read the data in smaller partitions."
            )
        if workers:
            self._last_working = now
        elif now - self._last_working > self._timeout:
            raise ClusterError(
                f"The cluster has had no worker for {now - self._last_working:.0f} s. Start or "
                "scale up its workers, or to wait longer, raise Dask's setting "
                "dtrees.worker-timeout."
            )
        elif not self._has_spoken:
            self._has_spoken = True
            self._progress.say("waiting for a worker, as the cluster has none")

    def _are_running_our_tasks(self, addresses: list[str]) -> bool:
        keys = str(self._client.processing(addresses).values())
        return "dtrees-" in keys or SHUFFLE_TASKS in keys

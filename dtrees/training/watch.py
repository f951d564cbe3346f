"""Watch a cluster while a call waits for it, so that the wait never becomes a hang."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from dtrees.errors import ClusterError
from dtrees.training import config
from dtrees.training.progress import Progress
from dtrees.training.shipping import Inspection

_INTERVAL_SECONDS = 1.0
_PAUSE_SECONDS = 60.0  # spilling to disk ends a pause sooner


def workers_of(client: Any) -> dict[str, dict[str, Any]]:
    return client.scheduler_info(n_workers=-1)["workers"]


class Watch:
    """On a fault, it notes the error in `fault` and calls `abort`."""

    def __init__(self, client: Any, progress: Progress, abort: Callable[[], None]) -> None:
        self.fault: ClusterError | None = None
        self._client, self._progress, self._abort = client, progress, abort
        self._timeout = config.worker_timeout()
        self.inspection = Inspection(client)
        self._stopped = threading.Event()

    def start(self) -> None:
        self.inspection.check()
        threading.Thread(target=self._watch, name="dtrees-watch", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        last_working, has_spoken = time.monotonic(), False
        while not self._stopped.wait(_INTERVAL_SECONDS):
            if self.fault is not None:
                self._abort()  # again, in case a task was submitted meanwhile
                continue
            # A closed client fails the call by itself.
            with contextlib.suppress(Exception):
                try:
                    self.inspection.check()
                    statuses = {one["status"] for one in workers_of(self._client).values()}
                    if "running" in statuses:
                        last_working = time.monotonic()
                    elif not statuses and not has_spoken:
                        has_spoken = True
                        self._progress.say("waiting for a worker, as the cluster has none")
                    self._check_patience(time.monotonic() - last_working, "paused" in statuses)
                except ClusterError as error:
                    self.fault = error
                    self._abort()

    def _check_patience(self, waited: float, are_paused: bool) -> None:
        if are_paused and waited > min(_PAUSE_SECONDS, self._timeout):
            raise ClusterError(
                "Every worker has paused for lack of memory. Give each worker more memory or "
                "fewer threads, or read the data in smaller partitions."
            )
        if waited > self._timeout:
            raise ClusterError(
                f"The cluster has had no worker for {waited:.0f} s. Start or scale up its "
                "workers, or to wait longer, raise Dask's setting dtrees.worker-timeout."
            )

"""A handle to a submitted fit: its status, its result, and ways to stop it."""

import contextlib
import html
import threading
import time
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle

from dtrees.errors import ClusterError, warn
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.redaction import safe_cause
from dtrees.runtime.aliases import Client
from dtrees.runtime.blame import explain_failure
from dtrees.runtime.current import equip_current_cluster
from dtrees.runtime.dask_internals import task_state
from dtrees.runtime.write_gate import WriteGate
from dtrees.training.coordinator import Board

DATASET_PREFIX = "dtrees-job-"  # each job is published as a Dask dataset, under this and its name
_REFRESH_SECONDS = 0.5
_LIVE = ("pending", "running")


@documented
class Job:
    """A fit on the cluster, from `submit`, `attach` or `jobs`.

    In a notebook, it shows its progress as it runs.

    Attributes
    ----------
    name : str
        The name by which `dtrees.attach` finds the job.

    $example_with_a_job
    >>> model = job.result()
    >>> job.status, job.progress
    ('finished', 1.0)
    $close_cluster
    """

    def __init__(self, name: str, client: Client, record: dict[str, Any]) -> None:
        self.name, self._client, self._record = name, client, record
        self._board = Board(client, record["id"])

    @property
    def status(self) -> str:
        """One of pending, running, finished, error and cancelled."""
        return self._status_and_step()[0]

    @property
    def progress(self) -> float:
        """The fraction of the trees that have been grown, from 0 to 1."""
        if (status := self.status) in ("pending", "finished"):
            return float(status == "finished")
        return self._board.read().get("share", 0.0)

    def result(self, timeout: float | None = None) -> TreeEstimator:
        """Wait for the fit, and repeat its warnings.

        It raises the fit's error, `ClusterError` if the job was cancelled, or `TimeoutError`.

        $parameters

        Returns
        -------
        estimator
            A fitted copy of the one that was submitted.

        $example_with_a_job
        >>> job.result(timeout=600).get_depth()
        1
        $close_cluster
        """
        if self.status == "cancelled":
            raise self._cancelled()
        with self._client.as_current():
            equip_current_cluster()
        try:
            fit = self._record["future"].result(timeout)
        except (Exception, CancelledError) as error:
            if isinstance(error, TimeoutError) and self.status in _LIVE:
                raise TimeoutError(f"{self!r} has not ended after {timeout} s.") from None
            if self.status == "cancelled":
                raise self._cancelled() from None
            if explanation := explain_failure(error):
                raise ClusterError(explanation) from safe_cause(error)
            raise
        for message in fit.warnings:
            warn(message)
        estimator, warnings = cloudpickle.loads(self._record["estimator"])
        return Fitter(estimator).adopt(fit, warnings)

    def cancel(self) -> None:
        """Stop the fit, if it has not ended. The job keeps its name until it is released.

        $example_with_a_job
        >>> job.cancel()
        >>> [job.name for job in dtrees.jobs()]
        ['nightly']
        $close_cluster
        """
        if self.status in _LIVE:
            tombstone = {"id": self._record["id"], "future": None}
            self._client.publish_dataset(tombstone, name=DATASET_PREFIX + self.name, override=True)
            self._stop()

    def release(self) -> None:
        """Cancel the job, and free its name and its model on the cluster.

        $example_with_a_job
        >>> job.release()
        >>> dtrees.jobs()
        []
        $close_cluster
        """
        if not self._board.read().get("is_released"):  # or another job may have the name by now
            self._client.unpublish_dataset(DATASET_PREFIX + self.name)
            self._board.post("is_released", True)
            self._stop()

    def _stop(self) -> None:
        self._board.post("is_cancelled", True)
        if self._record["future"] is not None:
            self._client.cancel([self._record["future"]], force=True)
        self._record["persisted"] = []
        if gate := self._board.read().get("gate"):
            WriteGate(gate).close(self._client)

    def __repr__(self) -> str:
        return f"<Job {self.name!r}: {self.status}, {self.progress:.0%}>"

    def _ipython_display_(self) -> None:
        from IPython.display import display

        def refresh() -> None:
            is_live = True
            while is_live and self._client.status == "running":
                time.sleep(_REFRESH_SECONDS)
                with contextlib.suppress(Exception):  # the client may close at any moment
                    is_live = self.status in _LIVE
                    shown.update(self._mime_bundle(), raw=True)

        shown = display(self._mime_bundle(), raw=True, display_id=True)
        threading.Thread(target=refresh, name="dtrees-job-display", daemon=True).start()

    def _mime_bundle(self) -> dict[str, str]:
        status, (stage, n_done, n_steps) = self._status_and_step()
        if status == "running" and stage:
            status += f": {stage.lower()}, {n_done:,} of {n_steps:,}"
        bar = f'<progress value="{self.progress}"></progress>'
        text = f"Job <b>{html.escape(self.name)}</b> {bar} {status}"
        return {"text/plain": repr(self), "text/html": f'<div class="mathjax_ignore">{text}</div>'}

    def _status_and_step(self) -> tuple[str, tuple[str, int, int]]:
        posted = self._board.read()
        step = posted.get("step", ("", 0, 1))
        if posted.get("is_cancelled") or self._record["future"] is None:
            return "cancelled", step
        # Ask the scheduler, since the status of a newly attached future lags behind.
        state, worker = task_state(self._client, self._record["future"].key)
        if state is None:
            return "cancelled", step
        if state in ("memory", "erred"):
            return "finished" if state == "memory" else "error", step
        is_running = worker is not None and worker == posted.get("worker")
        return ("running", step) if is_running else ("pending", ("", 0, 1))

    def _cancelled(self) -> ClusterError:
        return ClusterError(f"The job {self.name!r} was cancelled or released. Submit it again.")

"""Fits that live on the cluster, and outlive the process that submitted them."""

import contextlib
import html
import inspect
import threading
import time
import uuid
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
from sklearn.base import clone

from dtrees.errors import ClusterError, InputError, warn
from dtrees.estimators.functions import checked
from dtrees.estimators.glossary import documented
from dtrees.messages import suggestion
from dtrees.redaction import safe_cause
from dtrees.runtime.blame import explain_failure
from dtrees.runtime.cluster import refuse_if_asynchronous, send
from dtrees.runtime.current import current_client, equip_current_cluster
from dtrees.runtime.dask_internals import task_state
from dtrees.runtime.runner import Graph
from dtrees.runtime.write_gate import WriteGate
from dtrees.table.containers import is_lazy
from dtrees.training.coordinator import Assignment, Board, coordinate

_PREFIX = "dtrees-job-"
_REFRESH_SECONDS = 0.5
_LIVE = ("pending", "running")


@documented
def submit(
    estimator: Any,
    X: Any,
    y: Any = None,
    name: str | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    **others: Any,
) -> "Job":
    """Start `estimator.fit(X, y, ...)` on the current client's cluster, and return at once.

    The job outlives this process, but not the scheduler.

    $parameters

    Returns
    -------
    Job
        Its `result` waits for the fitted estimator.

    Examples
    --------
    >>> import dtrees
    >>> from distributed import Client, LocalCluster
    >>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    >>> client = Client(cluster)
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")
    >>> job.result().predict([[3]]).tolist()
    [5.0]
    >>> client.close()
    >>> cluster.close()
    """
    from distributed import futures_of

    client, name = _client(), f"fit-{uuid.uuid4().hex[:8]}" if name is None else name
    if not (isinstance(name, str) and name):
        raise InputError(f"name={name!r} is not valid. Give the job a name as text.")
    if name in _names(client):
        raise _taken(name)
    arguments = (X, y, sample_weight, groups)
    inspect.signature(checked(estimator).fit).bind(X, y, **others)
    if getattr(estimator, "callback", None) is not None:
        raise InputError(
            "A callback runs in the client, and a job has none. Set callback=None, and follow the "
            "job's progress, or call fit."
        )
    request, train, warnings = estimator._prepare(*arguments, **others)
    equip_current_cluster()
    assignment = Assignment(request, train)
    [future] = send(client, Graph([(coordinate, assignment)]))
    record = {
        "id": assignment.job_id,
        "future": future,
        "persisted": futures_of(list(filter(is_lazy, (*arguments, *others.values())))),
        "estimator": cloudpickle.dumps((clone(estimator), warnings)),
    }
    try:
        client.publish_dataset(record, name=_PREFIX + name)
    except KeyError:
        Board(client, assignment.job_id).post("is_cancelled", True)
        raise _taken(name) from None
    return attach(name)


@documented
def attach(name: str) -> "Job":
    """Find a job on the current client's cluster, whichever client submitted it.

    $parameters

    Returns
    -------
    Job
        The one of this name.

    Examples
    --------
    >>> import dtrees
    >>> from distributed import Client, LocalCluster
    >>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    >>> client = Client(cluster)
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")
    >>> dtrees.attach("nightly").result().get_n_leaves()
    2
    >>> client.close()
    >>> cluster.close()
    """
    client = _client()
    if name not in (names := _names(client)):
        advice = suggestion(name, names) or "It has none: check its address, or submit the job."
        raise InputError(f"The cluster has no job named {name!r}. {advice}")
    return Job(name, client, client.get_dataset(_PREFIX + name))


def jobs() -> list["Job"]:
    """All jobs on the current client's cluster that are not released.

    Returns
    -------
    list of Job
        Those that have ended too.

    Examples
    --------
    >>> import dtrees
    >>> from distributed import Client, LocalCluster
    >>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    >>> client = Client(cluster)
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")
    >>> [job.name for job in dtrees.jobs()]
    ['nightly']
    >>> client.close()
    >>> cluster.close()
    """
    return [attach(name) for name in _names(_client())]


@documented
class Job:
    """A fit on the cluster, from `submit`, `attach` or `jobs`.

    In a notebook, it shows its progress as it runs.

    Attributes
    ----------
    name : str
        By which `dtrees.attach` finds it.

    Examples
    --------
    >>> import dtrees
    >>> from distributed import Client, LocalCluster
    >>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    >>> client = Client(cluster)
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")
    >>> model = job.result()
    >>> job.status, job.progress
    ('finished', 1.0)
    >>> client.close()
    >>> cluster.close()
    """

    def __init__(self, name: str, client: Any, record: dict[str, Any]) -> None:
        self.name, self._client, self._record = name, client, record
        self._board = Board(client, record["id"])

    @property
    def status(self) -> str:
        """One of pending, running, finished, error and cancelled."""
        return self._look()[0]

    @property
    def progress(self) -> float:
        """The share of the trees that is grown, from 0 to 1."""
        if (status := self.status) in ("pending", "finished"):
            return float(status == "finished")
        return self._board.read().get("share", 0.0)

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the fit, and repeat its warnings.

        It raises the fit's error, `ClusterError` if the job was cancelled, or `TimeoutError`.

        $parameters

        Returns
        -------
        estimator
            A fitted copy of the one that was submitted.

        Examples
        --------
        >>> import dtrees
        >>> from distributed import Client, LocalCluster
        >>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        >>> client = Client(cluster)
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
        >>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")
        >>> job.result(timeout=600).get_depth()
        1
        >>> client.close()
        >>> cluster.close()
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
        return estimator._adopt_new(fit, warnings)

    def cancel(self) -> None:
        """Stop the fit, if it has not ended. The job keeps its name until it is released.

        Examples
        --------
        >>> import dtrees
        >>> from distributed import Client, LocalCluster
        >>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        >>> client = Client(cluster)
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
        >>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")
        >>> job.cancel()
        >>> [job.name for job in dtrees.jobs()]
        ['nightly']
        >>> client.close()
        >>> cluster.close()
        """
        if self.status in _LIVE:
            remains = {"id": self._record["id"], "future": None}
            self._client.publish_dataset(remains, name=_PREFIX + self.name, override=True)
            self._stop()

    def release(self) -> None:
        """Cancel the job, and free its name and its model on the cluster.

        Examples
        --------
        >>> import dtrees
        >>> from distributed import Client, LocalCluster
        >>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        >>> client = Client(cluster)
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
        >>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")
        >>> job.release()
        >>> dtrees.jobs()
        []
        >>> client.close()
        >>> cluster.close()
        """
        if not self._board.read().get("is_released"):  # else the name may be another job's by now
            self._client.unpublish_dataset(_PREFIX + self.name)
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
                    shown.update(self._picture(), raw=True)

        shown = display(self._picture(), raw=True, display_id=True)
        threading.Thread(target=refresh, name="dtrees-job-display", daemon=True).start()

    def _picture(self) -> dict[str, str]:
        status, (stage, n_done, n_steps) = self._look()
        if status == "running" and stage:
            status += f": {stage.lower()}, {n_done:,} of {n_steps:,}"
        bar = f'<progress value="{self.progress}"></progress>'
        text = f"Job <b>{html.escape(self.name)}</b> {bar} {status}"
        return {"text/plain": repr(self), "text/html": f'<div class="mathjax_ignore">{text}</div>'}

    def _look(self) -> tuple[str, tuple[str, int, int]]:
        posted = self._board.read()
        step = posted.get("step", ("", 0, 1))
        if posted.get("is_cancelled") or self._record["future"] is None:
            return "cancelled", step
        # An answer of the scheduler is current, where a new future's status would lag.
        state, worker = task_state(self._client, self._record["future"].key)
        if state is None:
            return "cancelled", step
        if state in ("memory", "erred"):
            return "finished" if state == "memory" else "error", step
        is_running = worker is not None and worker == posted.get("worker")
        return ("running", step) if is_running else ("pending", ("", 0, 1))

    def _cancelled(self) -> ClusterError:
        return ClusterError(f"The job {self.name!r} was cancelled or released. Submit it again.")


def _client() -> Any:
    if (client := current_client()) is None:
        raise InputError("Jobs live on a cluster. Connect to one first, with Client(address).")
    refuse_if_asynchronous(client)
    return client


def _names(client: Any) -> list[str]:
    published = (name for name in client.list_datasets() if isinstance(name, str))
    return [name.removeprefix(_PREFIX) for name in published if name.startswith(_PREFIX)]


def _taken(name: str) -> InputError:
    return InputError(
        f"The cluster already has a job named {name!r}. Choose another name, or free this one "
        f"with dtrees.attach({name!r}).release()."
    )

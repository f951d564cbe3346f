"""A fit as one task on the cluster, which coordinates it in place of a client.

It keeps its state in the scheduler's metadata, where any client can read it. If its worker dies,
Dask runs it again elsewhere, with the same seed.
"""

import contextlib
import threading
import uuid
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dtrees.errors import ClusterError
from dtrees.model.fitted import Fit
from dtrees.runtime import config
from dtrees.runtime.cluster import Cluster
from dtrees.runtime.dask_internals import client_on, memory_limit_of
from dtrees.runtime.progress import Progress
from dtrees.runtime.runner import Runner
from dtrees.training.fit import Trainer, run_fit
from dtrees.training.request import Request

if TYPE_CHECKING:
    from distributed import Client

_TOPIC = "dtrees-jobs"
_POST_SECONDS = 0.25
_SHARE_FOR_THE_MODEL = 0.25  # of the worker's memory, which also has to send it


@dataclass(frozen=True)
class Board:
    """A job's entries in the scheduler's metadata."""

    client: "Client"
    job_id: str

    def read(self) -> dict[str, Any]:
        return self.client.get_metadata([_TOPIC, self.job_id], None) or {}

    def post(self, key: str, value: Any) -> None:
        self.client.set_metadata([_TOPIC, self.job_id, key], value)


@dataclass(frozen=True)
class Assignment:
    request: Request
    train: Trainer
    settings: dict[str, Any] = field(default_factory=lambda: dict(config.current()))
    job_id: str = field(default_factory=lambda: uuid.uuid4().hex)


def coordinate(assignment: Assignment) -> Fit:
    from distributed import get_worker, secede

    worker, settings = get_worker(), assignment.settings
    secede()  # so that the thread serves the fit's own tasks
    if limit := memory_limit_of(worker):
        settings = {"client-memory": int(limit * _SHARE_FOR_THE_MODEL)} | settings
    # With a client of its own, the scheduler drops the fit's tasks if this worker dies.
    with client_on(worker) as client:
        board, has_ended = Board(client, assignment.job_id), threading.Event()
        runner = Cluster(client, Runner(1, Progress()))
        poster = threading.Thread(target=_keep_posting, args=(board, runner, has_ended))
        board.post("share", 0.0)
        board.post("worker", worker.address)
        if assignment.request.store is not None:
            # Whoever cancels posts that, and then reads this. So one of the two sees the other.
            board.post("gate", runner.write_gate().name)
            if board.read().get("is_cancelled"):
                raise ClusterError("The job was cancelled.")
        poster.start()
        token = config.OF_JOB.set(settings)
        try:
            with runner:
                return run_fit(assignment.request, assignment.train, runner)
        finally:
            config.OF_JOB.reset(token)
            has_ended.set()
            poster.join()


def _keep_posting(board: Board, runner: Cluster, has_ended: threading.Event) -> None:
    while not has_ended.wait(_POST_SECONDS):
        with contextlib.suppress(OSError):  # a lost scheduler ends the fit by itself
            board.post("step", runner.progress.step)
            board.post("share", runner.progress.share_grown)
            if board.read().get("is_cancelled"):
                runner.abort(ClusterError("The job was cancelled."))

"""A scheduler's preload: what the Dask operator needs in order to scale, and nothing that acts.

The operator speaks plain HTTP and has no certificate, so any pod could send its requests. Here they
only get answers. To scale down, the operator deletes the workers that the answer names, which takes
its rights in Kubernetes. Each of them then retires itself, with its own certificate.
"""

import json
from typing import Any

import click
from distributed import Scheduler, Status
from distributed.http.utils import RequestHandler, get_handlers
from tornado import web

READ_ONLY_MODULES = [
    "distributed.http.health",
    "distributed.http.scheduler.api",
    "distributed.http.scheduler.prometheus",
]
# By name, so that a route which a later Dask adds stays closed.
READ_ONLY_PATHS = {"/health", "/metrics", "/api/v1/adaptive_target", "/api/v1/check_idle"}


class SpareWorkers(RequestHandler):
    """Names the `n` workers that the scheduler can best do without, and retires none."""

    def post(self) -> None:
        try:
            count = json.loads(self.request.body)["n"]
        except (ValueError, TypeError, KeyError):
            count = None
        if not isinstance(count, int) or count < 1:
            raise web.HTTPError(400, reason='Send {"n": the number of workers to name}')
        workers = self.server.workers
        # The operator has deleted those that are already retiring.
        ranked = (workers[address] for address in self.server.workers_to_close(n=len(workers)))
        spare = [worker for worker in ranked if worker.status != Status.closing_gracefully]
        self.write({worker.address: {"name": worker.name} for worker in spare[:count]})


@click.command()
@click.option("--operator-address", required=True, help="HOST:PORT, or :PORT for all interfaces.")
def dask_setup(scheduler: Scheduler, operator_address: str) -> None:
    routes: list[Any] = [
        route for route in get_handlers(scheduler, READ_ONLY_MODULES) if route[0] in READ_ONLY_PATHS
    ]
    routes.append(("/api/v1/retire_workers", SpareWorkers, {"dask_server": scheduler}))
    host, _, port = operator_address.rpartition(":")
    web.Application(routes).listen(int(port), host)

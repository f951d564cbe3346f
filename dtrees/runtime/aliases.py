"""The types of `distributed`, for annotations only, since that package is slow to import."""

from typing import TYPE_CHECKING, Any

__all__ = ["Client", "Future", "Scheduler", "Worker"]

if TYPE_CHECKING:
    from distributed import Client, Future, Scheduler, Worker
else:
    Client = Future = Scheduler = Worker = Any

"""Settings that never change a model. They live in Dask's configuration, under `dtrees.`."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import dask.config
from dask.utils import parse_bytes, parse_timedelta

from dtrees.errors import InputError

# A submitted job runs with its submitter's settings. Other threads of the worker keep their own.
OF_JOB: ContextVar[dict[str, Any]] = ContextVar("settings")


def current() -> dict[str, Any]:
    return OF_JOB.get(dask.config.get("dtrees", {}))


def subtree_rows() -> int | None:
    return _read("subtree-rows", lambda value: int(float(value)), "a number of rows")


def client_memory() -> int | None:
    return _read("client-memory", parse_bytes, "a size such as '8 GiB'")


def worker_timeout() -> float:
    return _read("worker-timeout", parse_timedelta, "a time such as '10 minutes'") or 600.0


def _read(name: str, parse: Callable[[Any], Any], description: str) -> Any:
    if (given := dask.config.get(name, None, config=current())) is None:
        return None
    try:
        if (value := parse(given)) > 0:
            return value
    except (ValueError, TypeError, KeyError, IndexError, OverflowError):
        pass
    raise InputError(f"Dask's setting dtrees.{name} is {given!r}. Set it to {description}.")

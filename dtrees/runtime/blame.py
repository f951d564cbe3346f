"""Whose fault a failed task is. The user's graph runs as part of ours, and may raise anything."""

import functools
from collections.abc import Callable
from typing import Any

import dask

from dtrees.errors import ClusterError, InputError
from dtrees.redaction import quoted, safe_cause
from dtrees.runtime.dask_internals import SHUFFLE_TASKS


def as_ours(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it, and mark whatever it raises. The mark travels with the error."""
    try:
        return function(*arguments)
    except Exception as error:
        error.__dict__["is_of_dtrees"] = True
        raise


def later(function: Callable[..., Any]) -> Callable[..., Any]:
    """`dask.delayed`, for a step of our own among the user's tasks."""
    return functools.partial(dask.delayed(as_ours), function)


def is_our_task(key: Any) -> bool:
    """For a cluster, which loses the mark of an error that is very long or cannot be pickled."""
    name = str(key[0] if isinstance(key, tuple | list) else key)
    return name.startswith("dtrees-") or SHUFFLE_TASKS in name


def refuse_if_unreadable(error: BaseException) -> None:
    """For the error of a graph that holds some of the user's tasks."""
    speaks_for_itself = isinstance(error, InputError | ClusterError | MemoryError | Warning)
    if isinstance(error, Exception) and not (speaks_for_itself or hasattr(error, "is_of_dtrees")):
        raise InputError(
            f"A partition could not be read: {type(error).__name__}: {quoted(error)}\n"
            "Mend or leave out its file, or the step that makes it. "
            "Every worker must be able to reach the files."
        ) from safe_cause(error)

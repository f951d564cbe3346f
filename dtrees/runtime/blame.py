"""Explain a failed task: is it our error, the cluster's, or one of the user's Dask graph?

The user's tasks run in the same graph as ours and may raise anything, so we mark our own errors.
"""

import functools
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import dask
from dask.typing import Key

from dtrees.errors import ClusterError, InputError
from dtrees.redaction import quoted, safe_cause
from dtrees.runtime.dask_internals import SHUFFLE_ERRORS, SHUFFLE_TASKS


def marking_errors(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function, and mark any error that it raises as ours. The mark survives pickling."""
    try:
        return function(*arguments)
    except Exception as error:
        error.__dict__["is_of_dtrees"] = True
        raise


def delayed_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `dask.delayed`, but the function's errors are marked as ours."""
    return functools.partial(dask.delayed(marking_errors), function)


def is_our_task(key: Key | None) -> bool:
    """Tell by the task's key, since a cluster drops the mark of a long or unpicklable error."""
    name = str(key[0] if isinstance(key, tuple | list) else key)
    return name.startswith("dtrees-") or SHUFFLE_TASKS in name


def raise_if_read_error(error: BaseException) -> None:
    """Raise an `InputError` if the error came from the user's own tasks, which read the data."""
    is_clear = isinstance(error, InputError | ClusterError | MemoryError | Warning)
    if isinstance(error, Exception) and not (is_clear or hasattr(error, "is_of_dtrees")):
        raise InputError(
            f"A partition could not be read: {type(error).__name__}: {quoted(error)}\n"
            "Mend or leave out its file, or the step that makes it. "
            "Every worker must be able to reach the files."
        ) from safe_cause(error)


def explain_failure(error: BaseException) -> str | None:
    """A message for a failure of the cluster itself, or None for any other error."""
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        return (
            f"Workers died {error.allowed_failures + 1} times while they ran {error.task}, most "
            "likely for lack of memory. Give each worker more memory or fewer threads, read the "
            "data in smaller partitions, or lower Dask's setting dtrees.subtree-rows."
        )
    if isinstance(error, CancelledError):
        return (
            "The cluster cancelled the tasks: it was restarted or closed, or it lost scattered "
            "data that they needed. Check the cluster, and run the call again."
        )
    if type(error).__name__.startswith(SHUFFLE_ERRORS):
        return (
            f"The shuffle of rows between workers failed: {error} Check that the workers reach "
            "each other and have room in their local folders, or use larger workers."
        )
    return None

"""What dtrees raises and warns with."""

import contextlib
import difflib
import importlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any


class InputError(ValueError):
    """The data, a parameter or a file cannot be used. The message names the cause and the fix."""


class InputTypeError(InputError, TypeError):
    """The same for a value of the wrong type, for which scikit-learn expects a TypeError."""


class InputAttributeError(InputError, AttributeError):
    """The same for an attribute that a model lacks, so that `hasattr` works."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


class ClusterError(RuntimeError):
    """The cluster cannot do the work. The message names the likely cause and the fix."""


class DataWarning(UserWarning):
    """The fit succeeded, but something in the data may make its result misleading."""


_NOTED: ContextVar[list[str]] = ContextVar("warnings")


@contextlib.contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """The messages that this thread warns with meanwhile."""
    token = _NOTED.set([])
    try:
        yield _NOTED.get()
    finally:
        _NOTED.reset(token)


def warn(message: str) -> None:
    """Warn at the line of the user's program that called dtrees."""
    _NOTED.get([]).append(message)
    package, level, frame = os.path.dirname(__file__) + os.sep, 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


def import_extra(module: str, extra: str) -> Any:
    """A module of an optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which comes with the extra {extra!r}. "
            f'In a clone of dask-dtrees, run: pip install ".[{extra}]"'
        ) from error


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Some values for a message."""
    items = list(values)
    shown = ", ".join(repr(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def suggestion(name: object, choices: Iterable[object]) -> str:
    """A sentence that names the nearest choice, or else the choices."""
    by_text = {str(choice).lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_text, n=1, cutoff=0.65)
    if nearest:
        return f"Did you mean {by_text[nearest[0]]!r}?"
    return f"There are: {listing(by_text.values())}." if by_text else ""

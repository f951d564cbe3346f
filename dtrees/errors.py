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

from dtrees.redaction import redacted


class _Discreet(Exception):
    """Its message holds no secret, whatever it quotes."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(without_secrets(x) if isinstance(x, str) else x for x in arguments))


class InputError(_Discreet, ValueError):
    """The data, a parameter or a file cannot be used. The message names the cause and the fix.

    Examples
    --------
    >>> import dtrees
    >>> try:
    ...     dtrees.DecisionTreeRegressor(max_depth=0).fit([[0], [1]], [0, 1])
    ... except dtrees.InputError as error:
    ...     print(error)
    max_depth=0 is not valid. Set it to a whole number of at least 1, or None.
    """


class InputTypeError(InputError, TypeError):
    """The same for a value of the wrong type, for which scikit-learn expects a TypeError."""


class InputAttributeError(InputError, AttributeError):
    """The same for an attribute that a model lacks, so that `hasattr` works."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


class ClusterError(_Discreet, RuntimeError):
    """The cluster cannot do the work. The message names the likely cause and the fix.

    Examples
    --------
    >>> import dtrees
    >>> from distributed import Client, LocalCluster
    >>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    >>> client = Client(cluster)
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")
    >>> job.release()
    >>> try:
    ...     job.result()
    ... except dtrees.ClusterError as error:
    ...     print(error)
    The job 'nightly' was cancelled or released. Submit it again.
    >>> client.close()
    >>> cluster.close()
    """


class DataWarning(UserWarning):
    """The fit succeeded, but something in the data may make its result misleading.

    Examples
    --------
    >>> import dtrees
    >>> import warnings
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = dtrees.RandomForestRegressor(n_estimators=1, random_state=0).fit(X, y)
    >>> any(one.category is dtrees.DataWarning for one in caught)  # some rows are in every bag
    True
    """


class Wording(str):
    """Advice that the command puts in other words. Join it to the rest of a message with `+`."""

    in_command: str

    def __new__(cls, in_python: str, in_command: str = "") -> "Wording":
        wording = super().__new__(cls, in_python)
        wording.in_command = in_command
        return wording

    def __add__(self, other: str) -> "Wording":
        return Wording(f"{self}{other}", self.in_command + for_command(other))

    def __radd__(self, other: str) -> "Wording":
        return Wording(f"{other}{self}", other + self.in_command)


def for_command(message: object) -> str:
    """A message, or that of an error or a warning, in the words of the command."""
    text = message.args[0] if isinstance(message, Exception) and message.args else message
    return without_secrets(getattr(text, "in_command", str(message)))


def without_secrets(text: str) -> str:
    if isinstance(text, Wording):
        return Wording(redacted(str(text)), redacted(text.in_command))
    return redacted(text)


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
    message = without_secrets(message)
    _NOTED.get([]).append(str(message))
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


def quantity(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def suggestion(name: object, choices: Iterable[object], hint: str = "") -> str:
    """A sentence that names the nearest choice, or else the choices and a hint."""
    by_text = {str(choice).lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_text, n=1, cutoff=0.65)
    if nearest:
        return f"Did you mean {by_text[nearest[0]]!r}?"
    return f"There are: {listing(by_text.values())}. {hint}".strip() if by_text else ""

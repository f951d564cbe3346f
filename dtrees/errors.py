"""What dtrees raises and warns with."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from dtrees.messages import without_secrets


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

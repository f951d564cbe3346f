"""Optional dependencies."""

import importlib
from typing import Any

from dtrees.errors import MissingExtraError


def import_extra(module: str, extra: str) -> Any:
    """A module of an optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which comes with the extra {extra!r}. "
            f'In a clone of dask-dtrees, run: pip install ".[{extra}]"'
        ) from error

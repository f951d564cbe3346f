"""End the writes of a call that was interrupted.

Neither Dask nor a pool of threads can stop a task that has started, so it would write later, when
the user may have given its folder to another fit.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_POLL_SECONDS = 0.05
_LOCK = threading.Lock()
_CLOSED: set[str] = set()
_WRITING: list[str] = []  # the gate of each write that is under way in this process


@dataclass(frozen=True)
class WriteGate:
    """Tasks write only inside `passing`. Its copies in all processes are one gate."""

    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @contextlib.contextmanager
    def passing(self) -> Iterator[bool]:
        """Whether the block may write. An error would only fill the workers' logs."""
        with _LOCK:
            is_open = self.name not in _CLOSED
            _WRITING.append(self.name)
        try:
            yield is_open
        finally:
            with _LOCK:
                _WRITING.remove(self.name)

    def close(self, client: Any = None) -> None:
        """Refuse new writes, here and on the client's workers, and wait for those under way."""
        while _close_here(self.name) | _close_on_workers(self.name, client):
            time.sleep(_POLL_SECONDS)


def _close_here(name: str) -> bool:
    """Whether a write is still under way."""
    with _LOCK:
        _CLOSED.add(name)
        return name in _WRITING


def _close_on_workers(name: str, client: Any) -> bool:
    if client is not None and client.status == "running":
        with contextlib.suppress(Exception):  # a lost cluster must not hide why the fit ended
            return any(client.run(_close_here, name, on_error="ignore").values())
    return False

"""Stop the file writes of a call that was interrupted.

Neither Dask nor a thread pool can stop a running task. It could otherwise write later, when the
user may have given its folder to another fit.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from dtrees.runtime.aliases import Client

_POLL_SECONDS = 0.05
_LOCK = threading.Lock()
_CLOSED: set[str] = set()
_WRITING: list[str] = []  # the gate of each write that is under way in this process


@dataclass(frozen=True)
class WriteGate:
    """Tasks write only inside `passing`. Closing the gate closes its copies in all processes."""

    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @contextlib.contextmanager
    def passing(self) -> Iterator[bool]:
        """Yield whether the block may write. Raising instead would only fill the workers' logs."""
        with _LOCK:
            is_open = self.name not in _CLOSED
            _WRITING.append(self.name)
        try:
            yield is_open
        finally:
            with _LOCK:
                _WRITING.remove(self.name)

    def close(self, client: Client | None) -> None:
        """Refuse new writes, here and on the client's workers, and wait for those under way."""
        while _close_here(self.name) | _close_on_workers(self.name, client):
            time.sleep(_POLL_SECONDS)


def _close_here(name: str) -> bool:
    """Close the gate in this process, and return whether a write is still under way."""
    with _LOCK:
        _CLOSED.add(name)
        return name in _WRITING


def _close_on_workers(name: str, client: Client | None) -> bool:
    if client is not None and client.status == "running":
        with contextlib.suppress(Exception):  # a lost cluster must not hide why the fit ended
            return any(client.run(_close_here, name, on_error="ignore").values())
    return False

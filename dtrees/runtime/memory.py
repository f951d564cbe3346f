"""How much memory this process may take, which in a container is less than the host has."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil
from dask.utils import format_bytes

from dtrees.errors import InputError
from dtrees.runtime import config

_USABLE_SHARE = 0.8
_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")  # the last: cgroups v1


def memory_limit() -> int:
    """The lowest limit. `distributed`'s is slow to import and reads only the outermost cgroup."""
    limits = [psutil.virtual_memory().total]
    for group in _control_groups():
        for name in _LIMIT_FILES:
            with contextlib.suppress(OSError, ValueError):  # "max" means no limit
                limits.append(int((group / name).read_bytes()))
    if hasattr(psutil, "RLIMIT_RSS"):  # as batch systems set it
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_RSS)[1])
    return min(limit for limit in limits if limit > 0)


def free_memory() -> int:
    within_limit = memory_limit() - psutil.Process().memory_info().rss
    return max(0, min(psutil.virtual_memory().available, within_limit))


def _control_groups() -> Iterator[Path]:
    """This process's cgroups and their ancestors. A container may see its own as the root."""
    with contextlib.suppress(OSError, ValueError):
        for line in _MEMBERSHIPS.read_text("utf-8").splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (_GROUPS / controllers / one for one in (group, *group.parents))


def room_for_a_model() -> int:
    return config.client_memory() or int(free_memory() * _USABLE_SHARE)


def check_room(n_bytes: float, subject: str, advice: str, room: int | None = None) -> None:
    if n_bytes > (room := room or room_for_a_model()):
        raise InputError(
            f"{subject} would take about {format_bytes(int(n_bytes))}, but the client has "
            f"{format_bytes(room)} for it. " + advice + " If the client has more room than that, "
            "say so in Dask's setting dtrees.client-memory."
        )

"""Let a worker reuse the memory of small arrays for as long as one of our tasks runs.

Dask starts workers with MALLOC_TRIM_THRESHOLD_, so that glibc returns freed memory at once. Each
temporary array is then paged in anew, which would take a sixth of a fit.
"""

import contextlib
import ctypes
import os
import platform
import threading
from collections.abc import Iterator

import psutil

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # the options of `mallopt`
_OURS = {_TRIM_THRESHOLD: 2**25, _MMAP_THRESHOLD: 2**22}  # NumPy gives larger arrays huge pages
_DASKS = {_TRIM_THRESHOLD: 2**16, _MMAP_THRESHOLD: 2**17}
_LOCK = threading.Lock()
_n_running = 0


def _is_set_by_dask() -> bool:
    """Whether the process started with Dask's setting, and none of the user's own.

    `os.environ` would not tell, as Dask also sets that in the process that starts the workers.
    """
    if "MALLOC_TRIM_THRESHOLD_" not in os.environ or platform.libc_ver()[0] != "glibc":
        return False
    try:
        at_start = psutil.Process().environ()
    except (psutil.Error, OSError):
        return False
    given = {
        name: value for name, value in at_start.items() if name.startswith(("MALLOC_", "GLIBC_"))
    }
    return given == {"MALLOC_TRIM_THRESHOLD_": str(_DASKS[_TRIM_THRESHOLD])}


_LIBC = ctypes.CDLL(None) if _is_set_by_dask() else None


@contextlib.contextmanager
def reusing_memory() -> Iterator[None]:
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _n_running
    if _LIBC:
        with _LOCK:
            _n_running += change
            for option, value in (_OURS if _n_running else _DASKS).items():
                _LIBC.mallopt(option, value)

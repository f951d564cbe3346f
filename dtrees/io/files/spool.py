"""Any stretch of a text that can only be read from its start, as a compressed one can.

To unpack a file again up to each piece would take quadratic time. So a process that needs a later
piece unpacks the file once, into a temporary file of blocks that are compressed one by one.
"""

import bisect
import functools
import io
import tempfile
import threading
import weakref
from collections.abc import Generator, Iterable

import dask.config
import pyarrow as pa

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.io.files.header import explaining_bytes

BLOCK_CHARACTERS = 2**20
_MOST_SPOOLS = 32
_IDLE_SECONDS = 600  # a worker outlives the command, and must get its disk back


def utf8_blocks(file: File, encoding: str) -> Generator[bytes, None, None]:
    with explaining_bytes(file, encoding), file.open() as opened:
        text = io.TextIOWrapper(opened, encoding, newline="")
        while block := text.read(BLOCK_CHARACTERS):
            yield block.encode()


def read_stretch(file: File, encoding: str, token: str, start: int, size: int) -> bytes:
    """Of the text in UTF-8. Calls with one token share a spool."""
    with _LOCK:
        spool = _spool(file, encoding, token)
        _restart_timer()
    return spool.read(start, size)


class _Spool:
    def __init__(self, file: File, encoding: str) -> None:
        self._file, self._encoding, self._lock = file, encoding, threading.Lock()
        self._starts: list[int] = []  # of each block in the text, and then the text's end
        self._offsets: list[int] = []  # the same on disk

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            if not self._starts:
                self._fill(utf8_blocks(self._file, self._encoding))
            first = bisect.bisect_right(self._starts, start) - 1
            end = bisect.bisect_left(self._starts, min(start + size, self._starts[-1]))
            text = b"".join(map(self._block, range(first, end)))
        return text[start - self._starts[first] :][:size]

    def _fill(self, blocks: Iterable[bytes]) -> None:
        starts, offsets = [0], [0]
        folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        try:
            self._disk = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            weakref.finalize(self, self._disk.close)
            for block in blocks:
                starts.append(starts[-1] + len(block))
                offsets.append(offsets[-1] + self._disk.write(pa.compress(block, "zstd")))
            self._disk.flush()
        except OSError as error:
            raise InputError(
                f"Cannot unpack {self._file} into {folder}: {error.strerror}. Make room there, "
                "name another folder in DASK_TEMPORARY_DIRECTORY, or give the file as plain UTF-8."
            ) from error
        self._starts, self._offsets = starts, offsets

    def _block(self, index: int) -> bytes:
        self._disk.seek(self._offsets[index])
        packed = self._disk.read(self._offsets[index + 1] - self._offsets[index])
        size = self._starts[index + 1] - self._starts[index]
        return pa.decompress(packed, size, "zstd", asbytes=True)


@functools.lru_cache(_MOST_SPOOLS)
def _spool(file: File, encoding: str, token: str) -> _Spool:
    return _Spool(file, encoding)


_LOCK = threading.Lock()
_timer: threading.Timer | None = None


def _restart_timer() -> None:
    global _timer
    if _timer:
        _timer.cancel()
    _timer = threading.Timer(_IDLE_SECONDS, _spool.cache_clear)
    _timer.daemon = True
    _timer.start()

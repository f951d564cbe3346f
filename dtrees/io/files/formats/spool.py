"""Any stretch of a text that can be read only from its start, as a compressed one can.

To unpack a file again up to each piece would take quadratic time. So a process that needs a later
piece unpacks the file once, into a temporary Arrow file whose batches are compressed one by one.
"""

import contextlib
import functools
import io
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO

import dask.config
import pyarrow as pa

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.io.files.formats.dialect import explaining_bytes

BLOCK_BYTES = 2**20
_MOST_SPOOLS = 32
_IDLE_SECONDS = 600  # a worker outlives the command, and must get its disk back
_SCHEMA = pa.schema({"block": pa.binary()})
_WRITING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_LOCK = threading.Lock()
_timer: threading.Timer | None = None


@contextlib.contextmanager
def open_as_utf8(file: File, encoding: str) -> Iterator[IO[bytes]]:
    with explaining_bytes(file, encoding), file.open() as opened:
        if encoding == "utf-8":
            yield io.BufferedReader(opened)  # type: ignore[type-var]
        else:
            yield pa.transcoding_input_stream(pa.PythonFile(opened, "r"), encoding, "utf-8")


def read_spooled(file: File, encoding: str, token: str, start: int, size: int) -> bytes:
    """A stretch of the text in UTF-8. Calls with one token share a spool."""
    global _timer
    with _LOCK:
        spool = _spool(file, encoding, token)
        if _timer:
            _timer.cancel()
        _timer = threading.Timer(_IDLE_SECONDS, _spool.cache_clear)
        _timer.daemon = True
        _timer.start()
    return spool.read(start, size)


class _Spool:
    def __init__(self, file: File, encoding: str) -> None:
        self._file, self._encoding, self._lock = file, encoding, threading.Lock()

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            end = min(-(-(start + size) // BLOCK_BYTES), self._stored.num_record_batches)
            batches = map(self._stored.get_batch, range(start // BLOCK_BYTES, end))
            text = b"".join(batch["block"][0].as_py() for batch in batches)
        return text[start % BLOCK_BYTES :][:size]

    @functools.cached_property
    def _stored(self) -> pa.RecordBatchFileReader:
        folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        try:
            disk = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            weakref.finalize(self, disk.close)
            with pa.ipc.new_file(disk, _SCHEMA, options=_WRITING) as writer:
                for block in self._blocks():
                    writer.write(pa.record_batch([[block]], schema=_SCHEMA))
            return pa.ipc.open_file(disk)
        except OSError as error:
            raise InputError(
                f"Cannot unpack {self._file} into {folder}: {error.strerror}. Make room there, "
                "name another folder in DASK_TEMPORARY_DIRECTORY, or give the file as plain UTF-8."
            ) from error

    def _blocks(self) -> Iterator[bytes]:
        with open_as_utf8(self._file, self._encoding) as stream:
            yield from iter(functools.partial(stream.read, BLOCK_BYTES), b"")


@functools.lru_cache(_MOST_SPOOLS)
def _spool(file: File, encoding: str, token: str) -> _Spool:
    return _Spool(file, encoding)

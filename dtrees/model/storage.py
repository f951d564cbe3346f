"""Files at a path or an fsspec URL. A file is replaced whole or not at all."""

import contextlib
import os
import re
import uuid
from collections.abc import Iterator
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dtrees.errors import InputError

Location = str | os.PathLike[str]


def shown(location: Location) -> str:
    """The location for a message, without the credentials that a URL may hold."""
    return repr(re.sub(r"(?<=://)[^/]*@|(?<=\w)\?\w+=.*", "", os.fspath(location)))


def locate(location: Location) -> tuple[Any, str]:
    """The file system, and the path in it."""
    try:
        return fsspec.url_to_fs(os.fspath(location))
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot use {shown(location)}: {error}") from error


def read_bytes(location: Location) -> bytes:
    files, path = locate(location)
    return files.cat_file(path)


@contextlib.contextmanager
def replacing(location: Location) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `location` only if the block ends well."""
    with _draft_beside(location) as (files, draft, path):
        with files.open(draft, "wb") as file:
            yield file
            if isinstance(files, LocalFileSystem):
                file.flush()
                os.fsync(file.fileno())
        files.mv(draft, path)


def check_writable(location: Location) -> None:
    with _draft_beside(location) as (files, draft, _):
        files.pipe_file(draft, b"")


@contextlib.contextmanager
def _draft_beside(location: Location) -> Iterator[tuple[Any, str, str]]:
    files, path = locate(location)
    if files.isdir(path):
        raise InputError(f"{shown(location)} is a folder. Give the name of a file.")
    folder, separator, _ = path.rpartition("/")
    draft = f"{folder}{separator}.{uuid.uuid4().hex}.part"
    try:
        yield files, draft, path
    except OSError as error:
        if str(error.filename).endswith(draft):
            error.filename = os.fspath(location)
        raise
    finally:
        with contextlib.suppress(OSError):
            files.rm_file(draft)

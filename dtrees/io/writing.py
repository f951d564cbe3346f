"""Write files safely: each is replaced whole or not at all, and never by another kind of file."""

import contextlib
import errno
import os
import re
import stat
import time
import uuid
from collections.abc import Iterator
from typing import IO, NamedTuple

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

from dtrees.errors import InputError
from dtrees.io.storage import (
    INDEX,
    PIECE,
    Location,
    StoreError,
    absolute,
    names_in,
    reaching,
    shown,
)
from dtrees.messages import without_secrets

_DRAFT = re.compile(r"\.[0-9a-f]{32}\.part$")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SIGNATURE_BYTES = 1024
_FIRST_BYTES = 2**20  # a small file is read whole, as some servers fail the checksum of a part
_FILL_WAIT_SECONDS = 5.0  # for a file that another process has made and not yet filled


class FileKind(NamedTuple):
    """A kind of output. It may only overwrite an empty file or one with its signature."""

    name: str
    signature: bytes | None  # a regular expression; None to overwrite any file


MODEL = FileKind("a dtrees model", rb'.{8}\{"__metadata__":\{"dtrees":')
PAGE = FileKind("a dtrees report", rb"<!doctype html>.*default-src 'none'; img-src data:")
# ONNX names its producer. Treelite starts with its version's three numbers and two type codes.
EXPORT = FileKind("an exported model", rb"\x08.\x12\x06dtrees|(.\0\0\0){3}[\2\3]{2}|WITH dtrees_")
PREDICTIONS = FileKind("predictions", None)
OF_A_STORE = FileKind("a store's file", None)


@contextlib.contextmanager
def replacing(location: Location, kind: FileKind = PREDICTIONS) -> Iterator[IO[bytes]]:
    """Open a file that replaces `location` when the block ends without an error.

    A link is followed, and the old file's permissions are kept. A pipe is written to directly.
    """
    with _destination(location, kind) as (files, path):
        if _is_stream(files, path):
            writing: contextlib.AbstractContextManager[IO[bytes]] = open(path, "wb")  # noqa: SIM115
        elif isinstance(files, LocalFileSystem):
            writing = _renaming_on_disk(files, path)
        elif files.async_impl:
            writing = _uploading(files, path)
        else:
            writing = _renaming(files, path)
        with writing as file:
            yield file


def check_writable(location: Location, kind: FileKind = PREDICTIONS) -> None:
    """Raise now the error that `replacing` would raise later, and change nothing."""
    with _destination(location, kind) as (files, path), _draft_beside(files, path) as draft:
        if files.async_impl:
            # An abandoned upload leaves nothing behind, even if we may not delete objects.
            file = files.open(draft, "wb", autocommit=False)
            try:
                file.flush(force=True)
            finally:
                _abandon(file)
        elif not _is_stream(files, path):
            files.pipe_file(draft, b"")


def write_once(location: Location, data: bytes) -> bytes:
    """Create the file unless it exists, and return its contents. In a race, one writer wins."""
    with reaching(location) as (files, path):
        files.invalidate_cache(path)
        with contextlib.suppress(FileNotFoundError):
            return _read_when_filled(files, path)
        with contextlib.suppress(FileExistsError):
            create = _create_on_disk if isinstance(files, LocalFileSystem) else _create
            create(files, path, data)
        return _read_when_filled(files, path)


def _read_when_filled(files: AbstractFileSystem, path: str) -> bytes:
    deadline = time.monotonic() + _FILL_WAIT_SECONDS
    while not (data := files.cat_file(path)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return data


def _create_on_disk(files: AbstractFileSystem, path: str, data: bytes) -> None:
    with _draft_beside(files, path) as draft:
        with open(draft, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(draft, path)  # which, unlike a rename, replaces nothing
        except OSError:  # the file is there, or the disk has no hard links
            with open(path, "xb") as file:
                file.write(data)


def _create(files: AbstractFileSystem, path: str, data: bytes) -> None:
    try:
        files.pipe_file(path, data, mode="create")
    except Exception:  # the file is there, or the server has no conditional writes
        files.invalidate_cache(path)
        if not files.exists(path):
            files.pipe_file(path, data)


@contextlib.contextmanager
def _destination(location: Location, kind: FileKind) -> Iterator[tuple[AbstractFileSystem, str]]:
    """The file system and the path to write, following links. It refuses to destroy other data."""
    with reaching(location) as (files, path):
        is_local = isinstance(files, LocalFileSystem)
        if not _is_stream(files, path):
            path = os.path.realpath(path) if is_local else path
            _check_replaceable(files, path, shown(location), kind)
        if kind is not OF_A_STORE and _belongs_to_a_store(path if is_local else location):
            raise InputError(f"{shown(location)} is part of a stored forest. Choose another name.")
        try:
            yield files, path
        except OSError as error:
            is_unnamed = error.errno in _NO_ROOM and error.filename is None
            if is_unnamed or _DRAFT.search(str(error.filename)):
                error.filename = without_secrets(os.fspath(location))
            raise


def _is_stream(files: AbstractFileSystem, path: str) -> bool:
    """Whether the path is a pipe or a device such as /dev/null, which cannot be replaced."""
    if not (isinstance(files, LocalFileSystem) and os.path.exists(path)):
        return False
    return stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR)


def _check_replaceable(files: AbstractFileSystem, path: str, subject: str, kind: FileKind) -> None:
    try:
        files.invalidate_cache(path)
        old = files.info(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    if old["type"] != "file":
        what = "a folder" if old["type"] == "directory" else "no ordinary file"
        raise InputError(f"{subject} is {what}. Give the name of a file.")
    if kind.signature and old["size"]:
        start = files.cat_file(path, start=0, end=min(old["size"], _FIRST_BYTES))
        if not re.match(kind.signature, start[:_SIGNATURE_BYTES], re.DOTALL):
            raise InputError(
                f"{subject} exists and is not {kind.name}, so it is left as it is. "
                "Choose another name, or delete that file first."
            )
    # A rename would replace a read-only file, and `os.access` always lets the superuser write.
    is_local = isinstance(files, LocalFileSystem)
    if is_local and not (old["mode"] & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"{subject} is read-only. Choose another name, or make it writable.")


def _belongs_to_a_store(location: Location) -> bool:
    folder, _, name = absolute(location).rpartition("/")
    if name != INDEX:
        return bool(PIECE.fullmatch(name))
    with contextlib.suppress(OSError, StoreError):  # we may be allowed to write but not to list
        return any(map(PIECE.fullmatch, names_in(folder or "/")))
    return False


@contextlib.contextmanager
def _uploading(files: AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
    """An object appears only when its upload ends, so it needs no draft."""
    file = files.open(path, "wb")
    try:
        yield file
        file.close()
    except BaseException:
        _abandon(file)
        raise


def _abandon(upload: AbstractBufferedFile) -> None:
    with contextlib.suppress(Exception):
        upload.discard()
    upload.closed = True  # so that nothing calls `close`, which would complete the upload


@contextlib.contextmanager
def _renaming_on_disk(files: AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
    old = os.stat(path) if os.path.exists(path) else None
    mode = 0o600 if old else 0o666  # the draft of a private file is never open to others
    with _draft_beside(files, path) as draft:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_permissions(old, draft)
        os.replace(draft, path)


def _copy_permissions(old: os.stat_result, path: str) -> None:
    if hasattr(os, "chown"):
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with contextlib.suppress(OSError):  # only the superuser may give a file away
                os.chown(path, owner, group)
    with contextlib.suppress(PermissionError):  # some disks have no modes
        os.chmod(path, stat.S_IMODE(old.st_mode))


@contextlib.contextmanager
def _renaming(files: AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
    with _draft_beside(files, path) as draft:
        with files.open(draft, "wb") as file:
            yield file
        if type(files).mv is AbstractFileSystem.mv:
            files.cp_file(draft, path)  # the default `mv` copies too, but expands wildcards
        else:
            files.mv(draft, path)


@contextlib.contextmanager
def _draft_beside(files: AbstractFileSystem, path: str) -> Iterator[str]:
    folder, separator, _ = path.rpartition("/")
    draft = f"{folder}{separator}.{uuid.uuid4().hex}.part"
    try:
        yield draft
    finally:
        with contextlib.suppress(OSError):
            if files.exists(draft):
                files.rm_file(draft)

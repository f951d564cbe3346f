"""Files at a path or an fsspec URL. A file is replaced whole or not at all."""

import contextlib
import errno
import os
import re
import stat
import time
import uuid
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.messages import without_secrets
from dtrees.redaction import has_password, quoted

Location = str | os.PathLike[str]
_REMOTE_ERRORS = ("botocore", "aiobotocore", "aiohttp")
# The files of a store. A piece is named by its fit, its seed, its first tree and their count.
INDEX, PIECE = "model.dtrees", re.compile(r"([0-9a-f]{20})-(\d+)-(\d+)-(\d+)\.trees")
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.part$")
_S3_USER = re.compile(r"(s3a?://).*@")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SIGNATURE_BYTES = 1024
_FIRST_BYTES = 2**20  # a small file is read whole, as some servers fail the checksum of a part
_PATIENCE_SECONDS = 5.0  # for a file that another process has made and not yet filled


class FileKind(NamedTuple):
    """What is written. It replaces only an empty file, or one that starts with its signature."""

    name: str
    signature: bytes | None  # a pattern; None if any file may go


MODEL = FileKind("a dtrees model", rb'.{8}\{"__metadata__":\{"dtrees":')
PAGE = FileKind("a dtrees report", rb"<!doctype html>.*default-src 'none'; img-src data:")
# ONNX names its producer. Treelite starts with its version's three numbers and two type codes.
EXPORT = FileKind("an exported model", rb"\x08.\x12\x06dtrees|(.\0\0\0){3}[\2\3]{2}")
PREDICTIONS = FileKind("predictions", None)
OF_A_STORE = FileKind("a store's file", None)


class StoreError(InputError):
    """A remote store has failed or refused. That says nothing of what a file holds."""


def shown(location: Location) -> str:
    """The location for a message, without the credentials that a URL may hold."""
    # Unlike in other text, the query is known to last to the end, through spaces and quotes.
    return repr(without_secrets(re.sub(r"(://.*?)\?[\w-]+=.*", r"\1", os.fspath(location))))


def as_url(location: object) -> str:
    """Its text, with the second slash that `pathlib` takes from a URL."""
    text = os.fspath(location) if isinstance(location, os.PathLike) else str(location)
    return re.sub(r"^(\w{2,}):/(?!/)", r"\1://", text)


def credentials_error(url: str, subject: str) -> InputError:
    protocol = re.findall(r"(\w+)://", url.partition("?")[0].partition("@")[0])[-1].lower()
    if protocol in ("s3", "s3a"):
        place = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    elif protocol in ("http", "https"):
        place = "the headers of fsspec's configuration, in FSSPEC_HTTP,"
    else:
        place = f"fsspec's configuration, such as FSSPEC_{protocol.upper()}_PASSWORD,"
    return InputError(
        f"The URL of {subject} holds credentials, which could reach logs and pickles. "
        f"Put them in {place} instead."
    )


def locate(location: Location) -> tuple[Any, str]:
    """The file system, and the path in it."""
    if has_password(url := as_url(location)):
        raise credentials_error(url, shown(_S3_USER.sub(r"\1", url)))
    try:
        return fsspec.url_to_fs(os.fspath(location))
    except (ImportError, ValueError) as error:
        if re.search(r"(^|::)s3a?://", os.fspath(location)):
            import_extra("s3fs", "s3")
        raise InputError(f"Cannot use {shown(location)}: {quoted(error)}") from None


@contextlib.contextmanager
def reaching(location: Location) -> Iterator[tuple[Any, str]]:
    """As `locate`. A remote store's failures get a message that holds no secret."""
    files, path = locate(location)
    try:
        yield files, path
    except Exception as error:
        is_remote = files.async_impl and type(error).__module__.startswith(_REMOTE_ERRORS)
        if not (is_remote or (files.async_impl and isinstance(error, OSError))):
            raise
        raise StoreError(f"Cannot use {shown(location)}: {_diagnosis(error)}") from None


def _diagnosis(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such bucket or object exists. Check its spelling, or create the bucket."
    cause = type(error).__name__
    if isinstance(error, PermissionError) or re.search(
        "Credential|AccessKey|Signature|Forbidden", f"{cause} {error}"
    ):
        return (
            "the store refused the credentials, or there are none. Check them and their rights; "
            "for S3, in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return (
        f"the store did not answer as it should ({cause}). Check the network and the store's "
        "address; for S3, in AWS_ENDPOINT_URL."
    )


def read_bytes(location: Location) -> bytes:
    with reaching(location) as (files, path):
        return files.cat_file(path)


def read_start(location: Location, n_bytes: int) -> tuple[bytes, int | None]:
    """So many bytes, unless the file ends sooner, and its size if the store tells it."""
    with reaching(location) as (files, path):
        files.invalidate_cache(path)
        with files.open(path, "rb", block_size=n_bytes) as file:
            start = b""
            while len(start) < n_bytes and (more := file.read(n_bytes - len(start))):
                start += more
            return start, getattr(file, "size", None)


@contextlib.contextmanager
def replacing(location: Location, kind: FileKind = PREDICTIONS) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `location` only if the block ends well.

    A link is followed, and the old file's permissions are kept. A pipe is written to directly.
    """
    with _destination(location, kind) as (files, path):
        if _is_stream(files, path):
            writing: Any = open(path, "wb")  # noqa: SIM115
        elif isinstance(files, LocalFileSystem):
            writing = _renaming_on_disk(files, path)
        else:
            writing = (_uploading if files.async_impl else _renaming)(files, path)
        with writing as file:
            yield file


def check_writable(location: Location, kind: FileKind = PREDICTIONS) -> None:
    """Raises now what `replacing` would raise later, and changes nothing."""
    with _destination(location, kind) as (files, path), _draft_beside(files, path) as draft:
        if files.async_impl:
            # An upload that is begun and given up leaves nothing, even with no right to delete.
            file = files.open(draft, "wb", autocommit=False)
            try:
                file.flush(force=True)
            finally:
                _abandon(file)
        elif not _is_stream(files, path):
            files.pipe_file(draft, b"")


def write_once(location: Location, data: bytes) -> bytes:
    """What the file holds. Of several processes that find none, only one gets to write it."""
    with reaching(location) as (files, path):
        files.invalidate_cache(path)
        with contextlib.suppress(FileNotFoundError):
            return _once_filled(files, path)
        with contextlib.suppress(FileExistsError):
            (_create_on_disk if isinstance(files, LocalFileSystem) else _create)(files, path, data)
        return _once_filled(files, path)


def _once_filled(files: Any, path: str) -> bytes:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (data := files.cat_file(path)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return data


def _create_on_disk(files: Any, path: str, data: bytes) -> None:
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


def _create(files: Any, path: str, data: bytes) -> None:
    try:
        files.pipe_file(path, data, mode="create")
    except Exception:  # the file is there, or the server has no conditional writes
        files.invalidate_cache(path)
        if not files.exists(path):
            files.pipe_file(path, data)


def is_same_file(one: Location, other: Location) -> bool:
    """Through any links, and whether or not the file exists yet."""
    (files, path), (other_files, other_path) = locate(one), locate(other)
    if not (isinstance(files, LocalFileSystem) and isinstance(other_files, LocalFileSystem)):
        return (files, path) == (other_files, other_path)
    if os.path.exists(path) and os.path.exists(other_path):
        return os.path.samefile(path, other_path)
    return os.path.realpath(path) == os.path.realpath(other_path)


@contextlib.contextmanager
def _destination(location: Location, kind: FileKind) -> Iterator[tuple[Any, str]]:
    """The file system and the path to write, past any links, unless that would destroy data."""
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


def _is_stream(files: Any, path: str) -> bool:
    """Whether it is a pipe or the like of /dev/null, which has nothing to replace."""
    if not (isinstance(files, LocalFileSystem) and os.path.exists(path)):
        return False
    return stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR)


def _check_replaceable(files: Any, path: str, subject: str, kind: FileKind) -> None:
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
    # A rename needs no right to the file, and the superuser has every right.
    if isinstance(files, LocalFileSystem) and not (
        old["mode"] & 0o222 and os.access(path, os.W_OK)
    ):
        raise InputError(f"{subject} is read-only. Choose another name, or make it writable.")


def _belongs_to_a_store(location: Location) -> bool:
    folder, _, name = absolute(location).rpartition("/")
    if name != INDEX:
        return bool(PIECE.fullmatch(name))
    with contextlib.suppress(OSError, StoreError):  # the right to write does not bring that to list
        return any(map(PIECE.fullmatch, names_in(folder or "/")))
    return False


@contextlib.contextmanager
def _uploading(files: Any, path: str) -> Iterator[IO[bytes]]:
    """An object appears only when its upload ends, so it needs no draft."""
    file = files.open(path, "wb")
    try:
        yield file
        file.close()
    except BaseException:
        _abandon(file)
        raise


def _abandon(upload: Any) -> None:
    with contextlib.suppress(Exception):
        upload.discard()
    upload.closed = True  # to close it would be to end the upload


@contextlib.contextmanager
def _renaming_on_disk(files: Any, path: str) -> Iterator[IO[bytes]]:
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
def _renaming(files: Any, path: str) -> Iterator[IO[bytes]]:
    with _draft_beside(files, path) as draft:
        with files.open(draft, "wb") as file:
            yield file
        if type(files).mv is fsspec.AbstractFileSystem.mv:
            files.cp_file(draft, path)  # that move is a copy too, but takes names for patterns
        else:
            files.mv(draft, path)


@contextlib.contextmanager
def _draft_beside(files: Any, path: str) -> Iterator[str]:
    folder, separator, _ = path.rpartition("/")
    draft = f"{folder}{separator}.{uuid.uuid4().hex}.part"
    try:
        yield draft
    finally:
        with contextlib.suppress(OSError):
            if files.exists(draft):
                files.rm_file(draft)


def is_folder(files: Any, path: str) -> bool:
    """Unlike `isdir`, this hides no refusal."""
    try:
        return files.info(path)["type"] == "directory"
    except (FileNotFoundError, NotADirectoryError):
        return False


def names_in(folder: Location) -> set[str]:
    with reaching(folder) as (files, path), contextlib.suppress(FileNotFoundError):
        files.invalidate_cache(path)
        return {name.rstrip("/").rpartition("/")[2] for name in files.ls(path, detail=False)}
    return set()


def make_folder(folder: Location) -> bool:
    """Whether it had to be made."""
    files, path = locate(folder)
    # An object store has no folders, and would make a misspelt bucket.
    if is_missing := not (files.async_impl or files.isdir(path)):
        files.makedirs(path, exist_ok=True)
    return is_missing


def within(folder: Location, name: str) -> str:
    return f"{os.fspath(folder).rstrip('/')}/{name}"


def absolute(location: Location) -> str:
    """As it holds for a process in any working folder."""
    files, path = locate(location)
    return path if isinstance(files, LocalFileSystem) else os.fspath(location).rstrip("/")

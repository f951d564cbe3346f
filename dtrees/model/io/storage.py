"""Files at a path or an fsspec URL. A file is replaced whole or not at all."""

import contextlib
import os
import re
import uuid
from collections.abc import Iterator
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dtrees.errors import InputError, import_extra

Location = str | os.PathLike[str]
_REMOTE_ERRORS = ("botocore", "aiobotocore", "aiohttp")


def shown(location: Location) -> str:
    """The location for a message, without the credentials that a URL may hold."""
    secrets = r"(?<=://)([^/@]*:.*|[^/]*)@|(?<=\w)\?\w+=.*"
    return repr(re.sub(secrets, "", os.fspath(location)))


def locate(location: Location) -> tuple[Any, str]:
    """The file system, and the path in it."""
    if re.search(r"s3a?://[^/@]*:.*@", os.fspath(location)):
        raise InputError(
            f"The URL of {shown(location)} holds credentials, which could reach logs. "
            "Put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
        )
    try:
        return fsspec.url_to_fs(os.fspath(location))
    except (ImportError, ValueError) as error:
        if re.search(r"(^|::)s3a?://", os.fspath(location)):
            import_extra("s3fs", "s3")
        raise InputError(f"Cannot use {shown(location)}: {error}") from None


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
        raise InputError(f"Cannot use {shown(location)}: {_diagnosis(error)}") from None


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
    with reaching(location) as (files, path):
        if is_folder(files, path):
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


def is_folder(files: Any, path: str) -> bool:
    """Unlike `isdir`, this hides no refusal."""
    try:
        return files.info(path)["type"] == "directory"
    except (FileNotFoundError, NotADirectoryError):
        return False

"""Find and read files at a path or an fsspec URL, with no secret in any error."""

import contextlib
import os
import re
from collections.abc import Iterator

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.messages import without_secrets
from dtrees.redaction import has_password, quoted

Location = str | os.PathLike[str]
_NETWORK_PACKAGES = ("botocore", "aiobotocore", "aiohttp")
# The files of a stored forest. A piece's name holds its fit, seed, first tree and number of trees.
INDEX, PIECE = "model.dtrees", re.compile(r"([0-9a-f]{20})-(\d+)-(\d+)-(\d+)\.trees")
_S3_USER = re.compile(r"(s3a?://).*@")


class StoreError(InputError):
    """A remote file system failed or refused a request. The file itself may be sound."""


def shown(location: Location) -> str:
    """The location for a message, without the credentials that a URL may hold."""
    # A URL's query runs to its end, so all of it is cut, even past spaces and quotes.
    return repr(without_secrets(re.sub(r"(://.*?)\?[\w-]+=.*", r"\1", os.fspath(location))))


def as_url(location: object) -> str:
    """The location as text, with the `//` of a URL restored if `pathlib` made it `/`."""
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


def locate(location: Location) -> tuple[AbstractFileSystem, str]:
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
def reaching(location: Location) -> Iterator[tuple[AbstractFileSystem, str]]:
    """Like `locate`, but a remote failure in the block becomes a `StoreError` without secrets."""
    files, path = locate(location)
    try:
        yield files, path
    except Exception as error:
        is_from_network = type(error).__module__.startswith(_NETWORK_PACKAGES)
        if not (files.async_impl and (is_from_network or isinstance(error, OSError))):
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
    """Up to `n_bytes` from the start of a file, and its size if the file system reports one."""
    with reaching(location) as (files, path):
        files.invalidate_cache(path)
        with files.open(path, "rb", block_size=n_bytes) as file:
            start = b""
            while len(start) < n_bytes and (more := file.read(n_bytes - len(start))):
                start += more
            return start, getattr(file, "size", None)


def is_same_file(one: Location, other: Location) -> bool:
    """Whether both lead to one file, following links. The file need not exist yet."""
    (files, path), (other_files, other_path) = locate(one), locate(other)
    if not (isinstance(files, LocalFileSystem) and isinstance(other_files, LocalFileSystem)):
        return (files, path) == (other_files, other_path)
    if os.path.exists(path) and os.path.exists(other_path):
        return os.path.samefile(path, other_path)
    return os.path.realpath(path) == os.path.realpath(other_path)


def is_folder(files: AbstractFileSystem, path: str) -> bool:
    """Like `files.isdir`, but a refused request raises instead of giving False."""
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
    """Make the folder if it is missing, and return whether it was."""
    files, path = locate(folder)
    # An object store has no folders, and `makedirs` would create a misspelt bucket.
    if is_missing := not (files.async_impl or files.isdir(path)):
        files.makedirs(path, exist_ok=True)
    return is_missing


def within(folder: Location, name: str) -> str:
    return f"{os.fspath(folder).rstrip('/')}/{name}"


def absolute(location: Location) -> str:
    """The location in a form that does not depend on the working directory."""
    files, path = locate(location)
    return path if isinstance(files, LocalFileSystem) else os.fspath(location).rstrip("/")

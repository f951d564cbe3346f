"""From the arguments of a command to a list of files."""

import contextlib
import errno
import fnmatch
import gzip
import hashlib
import io
import lzma
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from dtrees.errors import InputError
from dtrees.io.files.disk import FollowingLinks, identity_of
from dtrees.io.files.recognising import STANDARD_INPUT
from dtrees.io.storage import is_folder, reaching, shown

MAX_WHOLE_BYTES = 2**28  # of a file that must be unpacked in memory
MAX_ARCHIVE_BYTES, MAX_ARCHIVE_RATIO = 2**30, 100  # an archive may pass one of these, not both
MAX_MEMBERS = 1000  # each is opened through the archive's whole directory
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
_NOTES = re.compile(
    r"(.*/)?(read_?me|licen[cs]e|citation)(\.txt)?|.*\.(md|rst|pdf|docx?|html?|names|png|jpe?g)",
    re.I,
)
# Of a copy that an editor or a packer leaves beside a file.
_COPY_ENDING = re.compile(r"(~|\.(bak|orig|old|gz|bz2|xz|zst|zip))$", re.I)
_COPY_MARK = re.compile(r"( ?\(\d+\)|[ _-]+copy( ?\(?\d+\)?)?)(?=\.[^/]+$)", re.I)  # a (1).csv


@dataclass(frozen=True)
class File:
    url: str  # absolute, since a worker has a working folder of its own
    size: int
    subfolders: tuple[str, ...] = ()  # between the folder that the user named and the file
    member: str | None = None  # its name, if `url` is an archive
    may_be_a_note: bool = False  # in an archive whose first table has another extension

    @property
    def is_standard_input(self) -> bool:
        return posixpath.basename(self.url) == STANDARD_INPUT

    def __str__(self) -> str:
        if self.is_standard_input:
            return "standard input"
        place = shown(self.url.removeprefix("file://"))
        return place if self.member is None else f"{self.member!r} in {place}"

    @property
    def is_compressed(self) -> bool:
        return infer_compression(self.url) is not None

    @property
    def extension(self) -> str:
        """In lower case, without that of a compression: ".csv" for "a.CSV.gz"."""
        name = (self.member or self.url).lower()
        stem, extension = posixpath.splitext(name)
        return posixpath.splitext(stem)[1] if infer_compression(name) else extension

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes, decompressed."""
        with self._stored() as file, contextlib.ExitStack() as layers:
            if self.member is not None:
                archive = layers.enter_context(zipfile.ZipFile(file))
                file = layers.enter_context(archive.open(self.member))
            if compression := infer_compression(self.member or self.url):
                file = layers.enter_context(compr[compression](file, mode="rb"))
            yield file

    @contextlib.contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """As `open`, for a reader that seeks."""
        if self.is_compressed:
            yield io.BytesIO(self.read_whole(MAX_WHOLE_BYTES, "Unpack it first."))
        else:
            with self.open() as file:
                yield file

    def read_whole(self, limit: int, advice: str) -> bytes:
        with self.open() as file:
            if len(content := file.read(limit + 1)) > limit:
                raise too_large(self, limit, advice)
        return content

    @contextlib.contextmanager
    def _stored(self) -> Iterator[IO[bytes]]:
        # Unlike `fsspec.open`, this takes no [ or * in a name for a pattern.
        with reaching(self.url) as (files, path), files.open(path, "rb") as file:
            try:
                yield file
            except Exception as error:
                if not (self.is_compressed and _is_damage(error)):
                    raise
                raise InputError(
                    f"Cannot unpack {self}: it is damaged, cut short, or not packed as its name "
                    f"says ({error}). Copy it again, or mend its name."
                ) from error


def _is_damage(error: Exception) -> bool:
    if isinstance(error, OSError):  # a decompressor's, and not one of the disk or the network
        is_plain = type(error) in (OSError, gzip.BadGzipFile)
        return is_plain and error.errno in (None, errno.EINVAL)
    # These come from optional packages.
    is_optional = type(error).__name__ in ("ZstdError", "IsalError") or str(error).startswith(
        "LZ4F_"
    )
    return is_optional or isinstance(error, _DAMAGE)


def too_large(file: File, limit: int, advice: str) -> InputError:
    return InputError(f"{file} holds more than the limit of {limit >> 20:,} MiB. {advice}")


def find_files(arguments: Sequence[str | File]) -> list[File]:
    """In the order of the arguments. Within a folder or a glob, `part2` comes before `part10`."""
    found = [
        file for one in arguments for file in (_expand(one) if isinstance(one, str) else [one])
    ]
    refuse_repeats(found, "so its rows would count twice")
    return [member for file in found for member in _members(file)]


def refuse_repeats(files: Sequence[File], harm: str) -> None:
    """Refuses one file under two names, or beside its own backup or packed copy."""
    seen: dict[object, File] = {}
    by_url = {file.url: file for file in files}
    for file in files:
        key = identity_of(file.url), file.member
        if key in seen:
            other = "" if seen[key].url == file.url else f", also as {seen[key]}"
            raise InputError(f"{file} is given twice{other}, {harm}. Give each file once.")
        seen[key] = file
        if original := _original_of(file, by_url):
            raise InputError(
                f"{file} seems to be a copy of {original}, {harm}. Leave one out, for "
                "example with a glob, or rename it."
            )


def _original_of(file: File, by_url: dict[str, File]) -> File | None:
    if (url := _COPY_ENDING.sub("", file.url)) != file.url and url in by_url:
        return by_url[url]
    # A browser numbers other downloads of one name too, so here the bytes must be the same.
    original = by_url.get(_COPY_MARK.sub("", file.url), file)
    is_alike = original.url != file.url and original.size == file.size
    return original if is_alike and _digest(original) == _digest(file) else None


def _digest(file: File) -> bytes:
    with file._stored() as stored:
        return hashlib.file_digest(stored, "sha256").digest()  # type: ignore[call-overload]


def _members(file: File) -> list[File]:
    """The data files in a zip archive, or else the file itself."""
    if infer_compression(file.url) != "zip" or file.member is not None:
        return [file]
    with file._stored() as stored, zipfile.ZipFile(stored) as archive:
        entries = [one for one in archive.infolist() if not one.is_dir()]
    if len(entries) > 1:
        entries = [one for one in entries if not _is_hidden(one.filename.split("/"))]
        entries = [one for one in entries if not _NOTES.fullmatch(one.filename)]
    names = [one.filename for one in entries]
    limit = max(MAX_ARCHIVE_BYTES, MAX_ARCHIVE_RATIO * file.size)
    if sum(one.file_size for one in entries) > limit:
        raise too_large(file, limit, "If you trust it, unpack it first.")
    for is_so, cause in (
        (not entries, "holds no file of data. Check what was packed."),
        (len(names) > MAX_MEMBERS, f"holds more than the limit of {MAX_MEMBERS:,} files."),
        (len(set(names)) < len(names), "holds two files of one name."),
        (any(one.flag_bits & 1 for one in entries), "needs a password."),
        (any(infer_compression(name) == "zip" for name in names), "holds another archive."),
    ):
        if is_so:
            raise InputError(f"{file} {cause}{' Unpack it first.' if entries else ''}")
    first = replace(file, member=names[0]).extension
    is_table = first in (".csv", ".tsv", ".parquet")
    return [
        replace(
            file,
            size=one.file_size,
            subfolders=(*file.subfolders, *one.filename.split("/")[:-1]),
            member=one.filename,
            may_be_a_note=is_table and replace(file, member=one.filename).extension != first,
        )
        for one in sorted(entries, key=lambda one: _natural_order(one.filename))
    ]


def _expand(argument: str) -> list[File]:
    with reaching(argument) as (files, path):
        files = FollowingLinks() if isinstance(files, LocalFileSystem) else files
        if is_folder(files, path):
            found, root = files.find(path, detail=True), path
        elif files.isfile(path):
            return [File(files.unstrip_protocol(path), files.size(path))]
        else:
            found, root = files.glob(path, detail=True), re.sub(r"/[^/]*[*?[].*", "", path)
    depth = root.rstrip("/").count("/") + 1
    named = [pattern for pattern in path.split("/")[depth:] if pattern.startswith((".", "_"))]
    names = [
        name
        for name, details in found.items()
        if details["type"] != "directory" and not _is_hidden(name.split("/")[depth:], named)
    ]
    if not names:
        raise InputError(
            f"No file is at {shown(argument)}. Check the spelling of the path or bucket."
        )
    return [
        File(files.unstrip_protocol(name), found[name]["size"], tuple(name.split("/")[depth:-1]))
        for name in sorted(names, key=_natural_order)
    ]


def _is_hidden(steps: Sequence[str], named: Sequence[str] = ()) -> bool:
    """Such as `.DS_Store`, `_SUCCESS`, `a/_temporary/part-0` or Excel's lock `~$a.xlsx`.

    A folder such as `_year=2024` is a column. `named` are a glob's patterns for hidden names.
    """
    return any(
        re.match(r"\.(?!\.?$)|_[^=]*$|~\$", step)
        and not any(fnmatch.fnmatchcase(step, pattern) for pattern in named)
        for step in steps
    )


def _natural_order(name: str) -> list[int | str]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]

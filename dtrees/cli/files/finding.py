"""From the arguments of a command to a list of files."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fsspec.utils import infer_compression

from dtrees.errors import InputError
from dtrees.model.io.storage import is_folder, reaching, shown


@dataclass(frozen=True)
class File:
    url: str  # absolute, since a worker has a working folder of its own
    size: int
    subfolders: tuple[str, ...] = ()  # between the folder that the user named and the file

    def __str__(self) -> str:
        return shown(self.url.removeprefix("file://"))

    @property
    def is_compressed(self) -> bool:
        return infer_compression(self.url) is not None

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        # Unlike `fsspec.open`, this takes no [ or * in a name for a pattern.
        with (
            reaching(self.url) as (files, path),
            files.open(path, "rb", compression="infer") as file,
        ):
            yield file

    def is_parquet(self) -> bool:
        if self.is_compressed:
            return False
        with self.open() as file:
            return file.read(4) == b"PAR1" or self.url.lower().endswith(".parquet")


def find_files(arguments: Sequence[str]) -> list[File]:
    """In the order of the arguments. Within a folder or a glob, `part2` comes before `part10`."""
    return [file for argument in arguments for file in _expand(argument)]


def _expand(argument: str) -> list[File]:
    with reaching(argument) as (files, path):
        if is_folder(files, path):
            found = files.find(path, detail=True)
        elif files.isfile(path):
            return [File(files.unstrip_protocol(path), files.size(path))]
        else:
            found = files.glob(path, detail=True)
    names = [
        name
        for name, details in found.items()
        if details["type"] != "directory" and not _is_hidden(name.removeprefix(path))
    ]
    if not names:
        raise InputError(
            f"No file is at {shown(argument)}. Check the spelling of the path or bucket."
        )
    depth = re.sub(r"/[^/]*[*?[].*", "", path).rstrip("/").count("/") + 1
    return [
        File(files.unstrip_protocol(name), found[name]["size"], tuple(name.split("/")[depth:-1]))
        for name in sorted(names, key=_natural_order)
    ]


def _is_hidden(path: str) -> bool:
    """Such as `.DS_Store`, `_SUCCESS` or `_temporary/part-0`."""
    return path.rpartition("/")[2].startswith((".", "_")) or path.startswith(("/.", "/_"))


def _natural_order(name: str) -> list[Any]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def check_same_columns(
    names_by_file: dict[File, list[str]], among: Collection[str] | None = None
) -> None:
    """With `among`, the files may differ in all other columns."""
    (first, names), *others = names_by_file.items()
    for file, other_names in others:
        unshared = set(names) ^ set(other_names)
        if differing := sorted(unshared if among is None else unshared.intersection(among)):
            has, lacks = (first, file) if differing[0] in names else (file, first)
            raise InputError(
                f"{has} has the column {differing[0]!r}, but {lacks} does not. "
                "Give all files the same columns, in any order, or leave one out."
            )

"""Folders on this machine, listed through their symbolic links."""

import os
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem


class FollowingLinks(LocalFileSystem):
    """fsspec takes a linked folder for a file, and a glob passes over what is in it."""

    def ls(self, path: str, detail: bool = False, **kwargs: Any) -> list[Any]:
        entries = []
        for entry in super().ls(path, detail=True, **kwargs):
            if entry["islink"] and os.path.isdir(entry["name"]):
                if _leads_back(entry["name"]):
                    continue
                entry["type"] = "directory"
            entries.append(entry)
        return entries if detail else [entry["name"] for entry in entries]


def _leads_back(link: str) -> bool:
    return any(os.path.samefile(link, folder) for folder in Path(link).parents)


def identity_of(url: str) -> str | tuple[int, int]:
    """A key that all names of one file share."""
    if not url.startswith("file://"):
        return url
    status = os.stat(path := url.removeprefix("file://"))
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)

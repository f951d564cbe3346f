"""Batches of finished trees as files in a folder, for checkpoints and stores alike.

A file is named `<prefix>-<first tree>-<count>.trees`. The prefix ends in the fit's seed.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dtrees.io import container
from dtrees.io.storage import names_in, within
from dtrees.io.tree_arrays import pack_batch, unpack_batch
from dtrees.io.writing import OF_A_STORE
from dtrees.targets.target import Target
from dtrees.tree import Layout, Trees

Span = tuple[int, int]  # the first tree, and how many
_NAME = re.compile(r"((?:[0-9a-f]{20}-)?\d+)-(\d+)-(\d+)\.trees")


def spans_by_prefix(names: Iterable[str]) -> dict[str, list[Span]]:
    """What the files of these names hold, in order."""
    found: dict[str, list[Span]] = {}
    for match in filter(None, map(_NAME.fullmatch, names)):
        found.setdefault(match[1], []).append((int(match[2]), int(match[3])))
    return {prefix: sorted(found[prefix]) for prefix in sorted(found)}


def seed_in(prefix: str) -> int:
    return int(prefix.rpartition("-")[2])


@dataclass(frozen=True)
class TreeFiles:
    """Those of one fit."""

    folder: str
    prefix: str

    def name_of(self, first: int, n_trees: int) -> str:
        return f"{self.prefix}-{first}-{n_trees}.trees"

    def path_of(self, first: int, n_trees: int) -> str:
        return within(self.folder, self.name_of(first, n_trees))

    def spans(self) -> list[Span]:
        """Of the files that are there now. They may overlap."""
        return spans_by_prefix(names_in(self.folder)).get(self.prefix, [])

    def predate(self, version: int) -> bool:
        """Whether any is of an earlier format version."""
        found = (container.version_of(self.path_of(*span)) for span in self.spans())
        return any(one is not None and one < version for one in found)

    def write(self, first: int, trees: Trees) -> None:
        contents = pack_batch(trees)
        contents.metadata["name"] = self.name_of(first, trees.n_trees)
        container.write(self.path_of(first, trees.n_trees), contents, OF_A_STORE)

    def read_file(self, span: Span, layout: Layout, leaves: Target) -> tuple[Trees, int, int]:
        """Also the versions of its bags and kernel. Raises ValueError or LookupError if damaged."""
        contents, name = container.read(self.path_of(*span)), self.name_of(*span)
        if contents.metadata.get("name", name) != name:  # a checkpoint of version 2 has none
            raise ValueError("it holds other trees")
        return unpack_batch(contents, layout, leaves)

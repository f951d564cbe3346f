"""The tree store: finished trees as files in a folder, for checkpoints and stored forests alike.

Each file holds a piece, which is a run of trees, and is named `<prefix>-<first>-<count>.trees`. The
prefix ends in the fit's seed.
"""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dtrees.errors import InputError
from dtrees.io import container
from dtrees.io.migrations import migrated
from dtrees.io.storage import StoreError, names_in, shown, within
from dtrees.io.tree_arrays import pack_trees, unpack_trees
from dtrees.io.writing import OF_A_STORE
from dtrees.model.contents import Contents, require
from dtrees.redaction import safe_cause
from dtrees.targets.target import Target
from dtrees.tree import BAG_VERSION, KERNEL_VERSION, Layout, Trees

Span = tuple[int, int]  # the first tree, and how many
_NAME = re.compile(r"((?:[0-9a-f]{20}-)?\d+)-(\d+)-(\d+)\.trees")
_REMEDY = "Restore it, or run the same fit with this store again, which grows only what is lost."


class PieceError(InputError):
    """A piece is missing or damaged."""


def spans_by_prefix(names: Iterable[str]) -> dict[str, list[Span]]:
    """The trees that the files of these names hold, in order."""
    found: dict[str, list[Span]] = {}
    for match in filter(None, map(_NAME.fullmatch, names)):
        found.setdefault(match[1], []).append((int(match[2]), int(match[3])))
    return {prefix: sorted(found[prefix]) for prefix in sorted(found)}


def seed_in(prefix: str) -> int:
    return int(prefix.rpartition("-")[2])


@dataclass(frozen=True)
class TreeFiles:
    """The pieces of one fit, and what it takes to check them."""

    folder: str
    prefix: str
    layout: Layout
    leaf_target: Target

    def name_of(self, first: int, n_trees: int) -> str:
        return f"{self.prefix}-{first}-{n_trees}.trees"

    def path_of(self, first: int, n_trees: int) -> str:
        return within(self.folder, self.name_of(first, n_trees))

    def spans(self) -> list[Span]:
        """The spans of the files that are there now. They may overlap."""
        return spans_by_prefix(names_in(self.folder)).get(self.prefix, [])

    def write(self, first: int, trees: Trees) -> None:
        metadata = {
            "format_version": container.FORMAT_VERSION,
            "bag_version": BAG_VERSION,
            "kernel_version": KERNEL_VERSION,
            "name": self.name_of(first, trees.n_trees),
        }
        contents = Contents(metadata, pack_trees(trees).arrays)
        container.write(self.path_of(first, trees.n_trees), contents, OF_A_STORE)

    def read_piece(self, first: int, n_trees: int) -> tuple[Trees, dict[str, Any]]:
        """The trees of one file, and its metadata."""
        path, name = self.path_of(first, n_trees), self.name_of(first, n_trees)
        try:
            contents = container.read(path)
            # The migrations need these, which the file may not hold.
            known = {"name": name, "target_kind": self.leaf_target.name}
            stored = migrated(Contents(known | contents.metadata, contents.arrays), shown(path))
            require(stored.metadata["name"] == name)
            return unpack_trees(stored, self.layout, self.leaf_target), stored.metadata
        except (container.NewerFormatError, StoreError):
            raise
        except FileNotFoundError:
            raise self.missing_error(first, n_trees) from None
        except (ValueError, LookupError) as error:
            message = f"The piece {shown(path)} is damaged. {_REMEDY}"
            raise PieceError(message) from safe_cause(error)

    def read(self, first: int, n_trees: int) -> Trees:
        """These trees from any pieces that hold them, as lost ones may return in other batches."""
        try:
            return self.read_piece(first, n_trees)[0]
        except PieceError:
            parts, stop = [], first + n_trees
            for start, count in self.spans():
                if start <= first < (end := min(start + count, stop)):
                    with contextlib.suppress(PieceError):
                        trees, _ = self.read_piece(start, count)
                        parts.append(trees.cut(first - start, end - start))
                        first = end
            if first < stop:
                raise
            return Trees.join(parts)

    def missing_error(self, first: int, n_trees: int, n_more: int = 0) -> PieceError:
        more = f", and so are {n_more:,} more" if n_more else ""
        return PieceError(
            f"The piece {shown(self.path_of(first, n_trees))} is missing{more}. {_REMEDY} The "
            "client and all workers must see one folder, as on a shared disk or at a URL."
        )

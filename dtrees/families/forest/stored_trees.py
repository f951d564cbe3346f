"""A forest's trees as files in a folder, of which one at a time is in memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from dtrees.io.tree_files import TreeFiles
from dtrees.kernels import Array
from dtrees.model.contents import Contents, require
from dtrees.runtime.memory import check_room
from dtrees.targets.target import Target
from dtrees.tree import Layout, Trees


class Piece(NamedTuple):
    first: int
    n_trees: int
    n_leaves: int
    nbytes: int  # in memory


@dataclass(frozen=True)
class StoredTrees:
    """A stand-in for `Trees` that reads pieces as they are needed."""

    files: TreeFiles
    pieces: list[Piece]
    shares: Array  # each column's importance
    used_cells: Array | None = None  # see usage.py; None once it is loaded

    @property
    def n_trees(self) -> int:
        return sum(piece.n_trees for piece in self.pieces)

    @property
    def n_leaves(self) -> int:
        return sum(piece.n_leaves for piece in self.pieces)

    nbytes = 0  # in memory

    def batches(self) -> Iterator[Trees]:
        return (self.files.read(piece.first, piece.n_trees) for piece in self.pieces)

    def one(self, index: int) -> Trees:
        piece = next(one for one in self.pieces if index < one.first + one.n_trees)
        return self.files.read(piece.first, piece.n_trees).one(index - piece.first)

    def cut(self, first: int, stop: int) -> Trees:
        """Only an empty range is supported, which gives trees of the right layout."""
        assert first == stop
        return Trees.skeleton(
            np.empty(0, np.int64), np.empty((0, 0), np.int64), self.files.layout.unchanged_ranks()
        ).cut(0, 0)

    def importances(self, n_columns: int) -> Array:
        return self.shares.copy()

    def whole(self, purpose: str, n_copies: int) -> Trees:
        self.check_room(purpose, n_copies)
        return Trees.join(list(self.batches()))

    def check_room(self, purpose: str, n_copies: int) -> None:
        n_bytes = sum(piece.nbytes for piece in self.pieces)
        subject = f"{purpose} needs the whole forest of {format_bytes(n_bytes)} in memory, and"
        check_room(n_copies * n_bytes, subject, "Leave it in its store, which load opens.")

    def check_complete(self) -> None:
        is_there = np.zeros(self.n_trees, bool)
        for first, count in self.files.spans():
            is_there[first : first + count] = True
        if lost := [one for one in self.pieces if not is_there[one.first :][: one.n_trees].all()]:
            raise self.files.missing_error(lost[0].first, lost[0].n_trees, len(lost) - 1)

    def pack(self) -> Contents:
        store = {"folder": self.files.folder, "prefix": self.files.prefix}
        arrays = {"pieces": np.array(self.pieces, np.int64), "importances": self.shares}
        return Contents({"store": store}, arrays)

    @staticmethod
    def unpack(stored: Contents, layout: Layout, target: Target) -> "StoredTrees":
        """An index names no folder, as it lies beside its pieces. The loader gives its `folder`."""
        (prefix, pieces), shares = pieces_in(stored), stored.array("importances", np.float64)
        firsts = np.cumsum([0, *(piece.n_trees for piece in pieces)])
        require(
            re.fullmatch(r"[0-9a-f]{20}-\d+", str(prefix)) and len(shares) == len(layout.n_codes)
        )
        require(firsts[-1] > 0 and [piece.first for piece in pieces] == firsts[:-1].tolist())
        folder = stored.metadata["store"]["folder"] or stored.metadata["folder"]
        return StoredTrees(TreeFiles(folder, str(prefix), layout, target), pieces, shares)


def pieces_in(index: Contents) -> tuple[str | None, list[Piece]]:
    """The prefix of a store's file names, and the pieces that its index lists."""
    if "store" not in index.metadata:
        return None, []
    pieces = index.array("pieces", np.int64, 2).tolist()
    return index.metadata["store"]["prefix"], list(map(Piece._make, pieces))

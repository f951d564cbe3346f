"""A forest's trees as files in a folder, of which one at a time is in memory."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.model.io import container
from dtrees.model.io.container import NewerFormatError
from dtrees.model.io.storage import OF_A_STORE, StoreError, names_in, shown, within
from dtrees.redaction import safe_cause
from dtrees.runtime.memory import check_room
from dtrees.targets.target import Target
from dtrees.tree import Layout, Trees

_REMEDY = "Restore it, or run the same fit with this store again, which grows only what is lost."


class Piece(NamedTuple):
    first: int
    n_trees: int
    n_leaves: int
    nbytes: int  # in memory


@dataclass(frozen=True)
class Shelf:
    """Where the pieces of one fit are, and what it takes to read them."""

    folder: str
    prefix: str  # of their names, which no other fit has
    layout: Layout
    target: Target

    def name_of(self, first: int, n_trees: int) -> str:
        return f"{self.prefix}-{first}-{n_trees}.trees"

    def write(self, first: int, trees: Trees) -> None:
        from dtrees.model.io.format import pack_batch  # which imports this module

        name, contents = self.name_of(first, trees.n_trees), pack_batch(trees)
        contents.metadata["name"] = name
        container.write(within(self.folder, name), contents, OF_A_STORE)

    def read(self, first: int, n_trees: int) -> Trees:
        from dtrees.model.io.format import unpack_batch

        path = within(self.folder, name := self.name_of(first, n_trees))
        try:
            contents = container.read(path)
            if contents.metadata["name"] != name:
                raise ValueError("it holds other trees")
            return unpack_batch(contents, self.layout, self.target)[0]
        except (NewerFormatError, StoreError):
            raise
        except FileNotFoundError:
            raise _missing(path) from None
        except (ValueError, LookupError) as error:
            raise InputError(f"The piece {shown(path)} is damaged. {_REMEDY}") from safe_cause(
                error
            )


def _missing(path: str, n_more: int = 0) -> InputError:
    more = f", and so are {n_more:,} more" if n_more else ""
    return InputError(
        f"The piece {shown(path)} is missing{more}. {_REMEDY} The client and all workers must see "
        "one folder, as on a shared disk or at a URL."
    )


@dataclass(frozen=True)
class StoredTrees:
    """It stands in for `Trees`, but has none of their arrays."""

    shelf: Shelf
    pieces: list[Piece]
    shares: Array  # the importances

    @property
    def n_trees(self) -> int:
        return sum(piece.n_trees for piece in self.pieces)

    @property
    def n_leaves(self) -> int:
        return sum(piece.n_leaves for piece in self.pieces)

    nbytes = 0  # that it holds

    def batches(self) -> Iterator[Trees]:
        return (self.shelf.read(piece.first, piece.n_trees) for piece in self.pieces)

    def one(self, index: int) -> Trees:
        piece = next(one for one in self.pieces if index < one.first + one.n_trees)
        return self.shelf.read(piece.first, piece.n_trees).one(index - piece.first)

    def cut(self, first: int, stop: int) -> Trees:
        """Only to none of them."""
        assert first == stop
        return Trees.skeleton(
            np.empty(0, np.int64), np.empty((0, 0), np.int64), self.shelf.layout.unchanged_ranks()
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
        present = names_in(self.shelf.folder)
        names = (self.shelf.name_of(piece.first, piece.n_trees) for piece in self.pieces)
        if lost := list(itertools.filterfalse(present.__contains__, names)):
            raise _missing(within(self.shelf.folder, lost[0]), len(lost) - 1)

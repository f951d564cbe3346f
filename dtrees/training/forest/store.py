"""A fit whose workers write the trees to a folder. The client keeps only a list of the pieces.

The folder is a checkpoint too. The names of its pieces tell which fit they are of.
"""

import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError, Wording, warn
from dtrees.kernels import Array
from dtrees.model.fitted import Fit
from dtrees.model.io import container, format
from dtrees.model.io.container import NewerFormatError
from dtrees.model.io.storage import INDEX, OF_A_STORE, PIECE, StoreError, names_in, shown, within
from dtrees.model.stored_trees import Piece, Shelf, StoredTrees
from dtrees.redaction import safe_cause
from dtrees.runtime.progress import Advance
from dtrees.runtime.runner import Call, Handle, Runner
from dtrees.training.checkpoint import digest_of
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.forest.building import CollectionSettings
from dtrees.tree import BAG_VERSION, KERNEL_VERSION, Trees

_Index = tuple[str | None, list[Piece]]
_PIECE_ROWS, _PIECE_TREES = 2**21, 4  # few, as writing a piece takes several copies of it


class _Written(NamedTuple):
    piece: Piece
    split_columns: Array
    column_shares: Array

    @staticmethod
    def of(first: int, trees: Trees) -> "_Written":
        piece = Piece(first, trees.n_trees, trees.n_leaves, trees.nbytes)
        return _Written(piece, trees.split_columns, trees.column_shares)


class Store(FinishedTrees):
    def __init__(
        self,
        settings: CollectionSettings,
        table: EncodedTable,
        identity: dict[str, Any],
        advance: Advance,
    ) -> None:
        super().__init__(settings.n_estimators, advance)
        folder, digest = settings.store, _digest(settings, table, identity)
        names = names_in(folder)
        found = [match for match in map(PIECE.fullmatch, names) if match]
        index = _read_index(folder) if INDEX in names else None
        seeds = [match[2] for match in found] + re.findall(r"-(\d+)", str(index and index[0]))
        self.seed = int(seeds[0]) if seeds and settings.seed_is_drawn else settings.seed
        self._shelf = Shelf(folder, f"{digest}-{self.seed}", table.schema.layout, table.target)
        self._found = sorted((int(match[3]), int(match[4])) for match in found)
        self._written: list[_Written] = []
        _check_replaceable(index, self._shelf, self.n_trees)
        if any(not match[0].startswith(self._shelf.prefix + "-") for match in found):
            raise _taken(folder)
        for piece in index[1] if index else ():
            if (name := self._shelf.name_of(piece.first, piece.n_trees)) not in names:
                warn(f"The piece {shown(within(folder, name))} is missing, so it is grown again.")

    def resume(self, runner: Runner) -> None:
        """Workers check the pieces that are there."""
        wanted = [(first, count) for first, count in self._found if first + count <= self.n_trees]
        shelf = runner.share(self._shelf) if wanted else None
        for found in runner.gather([(_check, shelf, *piece) for piece in wanted], "Checking trees"):
            if isinstance(found, str):
                warn(f"The piece {shown(found)} cannot be read, so its trees are grown again.")
            elif not self._is_held[found.piece.first :][: found.piece.n_trees].any():
                self.add(found.piece.first, found)

    def batch_size(self, n_rows: int, n_threads: int) -> int:
        """Alike on any cluster, so that a lost piece comes back under its name."""
        return max(1, min(_PIECE_ROWS // n_rows, _PIECE_TREES))

    def keeping(self, first: int, call: Call) -> Call:
        return _Writing(self._shelf, first, call[0]), *call[1:]

    def add(self, first: int, trees: Any, handle: Handle | None = None) -> None:
        self._written.append(trees)
        self._is_held[first : first + trees.piece.n_trees] = True
        self._advance(trees.piece.n_trees)

    def bundles(self, runner: Runner) -> list[Handle]:
        return [runner.share(self.take())]

    def take(self) -> Any:
        pieces, columns, shares = zip(
            *sorted(self._written, key=lambda one: one.piece), strict=True
        )
        n_columns = len(self._shelf.layout.n_codes)
        sums = np.bincount(np.concatenate(columns), np.concatenate(shares), n_columns)
        trees = StoredTrees(self._shelf, list(pieces), sums / (math.fsum(sums) or 1.0))
        trees.check_complete()
        return trees


def write_index(fit: Fit, estimator: str) -> None:
    trees: Any = fit.model.trees  # type: ignore[attr-defined]
    if INDEX in names_in(trees.shelf.folder):  # another fit may have ended meanwhile
        _check_replaceable(_read_index(trees.shelf.folder), trees.shelf, trees.n_trees)
    container.write(within(trees.shelf.folder, INDEX), format.pack(fit, estimator), OF_A_STORE)


def _digest(settings: CollectionSettings, table: EncodedTable, identity: dict[str, Any]) -> str:
    """Of all that makes the model, but for its seed and its number of trees."""
    schema = table.schema
    return digest_of(
        identity
        | {
            "checksum": table.totals.checksum,
            "names": schema.names,
            "edges": hashlib.sha256(schema.edges.tobytes()).hexdigest(),
            "levels": {column: levels.codes for column, levels in schema.levels.items()},
            "labels": [part.labels.tolist() for part in table.target.parts],
            "targets": list(table.target.names),
            "voting": settings.voting,
            "versions": [BAG_VERSION, KERNEL_VERSION],
        }
    )


def _read_index(folder: str) -> _Index | None:
    try:
        return format.pieces_in(container.read(within(folder, INDEX)))
    except (NewerFormatError, StoreError):
        raise
    except InputError:
        if not any(map(PIECE.fullmatch, names_in(folder))):  # so it may be any file
            raise _taken(folder) from None
        warn(f"{shown(within(folder, INDEX))} is damaged, so it is written again.")
        return None


def _check_replaceable(index: _Index | None, shelf: Shelf, n_trees: int) -> None:
    """Only by the same fit, with at least as many trees."""
    if index and (index[0] != shelf.prefix or sum(one.n_trees for one in index[1]) > n_trees):
        raise _taken(shelf.folder)


def _taken(folder: str) -> InputError:
    return InputError(
        f"{shown(folder)} holds another forest: of other rows, parameters or seed, or with more "
        "trees. Give " + Wording("store", "--store") + " a new folder, or delete this one. "
        "dtrees.tune and dtrees.cross_validate give each fit a subfolder."
    )


def _check(shelf: Shelf, first: int, n_trees: int) -> _Written | str:
    """The piece, or else its path."""
    try:
        return _Written.of(first, shelf.read(first, n_trees))
    except (NewerFormatError, StoreError):
        raise
    except InputError:
        return within(shelf.folder, shelf.name_of(first, n_trees))


@dataclass(frozen=True)
class _Writing:
    shelf: Shelf
    first: int
    grow: Callable[..., Trees]

    @property
    def __name__(self) -> str:
        return self.grow.__name__

    def __call__(self, *arguments: Any) -> _Written:
        trees = self.grow(*arguments)
        try:
            self.shelf.write(self.first, trees)
        except OSError as error:
            raise InputError(
                f"Cannot write trees to {shown(self.shelf.folder)}: {error.strerror or error}. "
                "Every worker needs that folder, with room in it. The same fit then goes on."
            ) from safe_cause(error)
        return _Written.of(self.first, trees)

"""A fit whose workers write the trees to a folder. The client keeps only a list of the pieces.

The folder is a checkpoint too. The names of its pieces tell which fit they are of. Before its first
piece a fit claims the folder, so of two that start together only one ever writes there.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from dtrees.errors import ClusterError, InputError, warn
from dtrees.families.forest.building import CollectionSettings
from dtrees.families.forest.stored_trees import Piece, StoredTrees, pieces_in
from dtrees.io import container, format
from dtrees.io.container import NewerFormatError, digest_of
from dtrees.io.migrations.finished_trees import is_store_of
from dtrees.io.migrations.survival_leaves import has_old_leaves
from dtrees.io.storage import INDEX, PIECE, StoreError, names_in, read_bytes, shown, within
from dtrees.io.tree_files import PieceError, Span, TreeFiles, seed_in, spans_by_prefix
from dtrees.io.writing import OF_A_STORE, write_once
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.model.usage import used_cells
from dtrees.redaction import safe_cause
from dtrees.runtime.progress import Advance
from dtrees.runtime.runner import Call, Handle, Runner
from dtrees.runtime.write_gate import WriteGate
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.identity import Identity, identity_of
from dtrees.tree import Trees

_Index = tuple[str | None, list[Piece]]
_CLAIM = "claim.txt"  # it holds the prefix of the one fit that may write
_PIECE_ROWS, _PIECE_TREES = 2**21, 4  # few, as writing a piece takes several copies of it


class _Written(NamedTuple):
    """What the client keeps of a piece."""

    piece: Piece
    split_columns: Array
    column_shares: Array
    used_cells: Array
    needs_migration: bool

    @staticmethod
    def of(first: int, trees: Trees, files: TreeFiles) -> "_Written":
        piece = Piece(first, trees.n_trees, trees.n_leaves, trees.nbytes)
        cells = used_cells(trees, files.layout)
        return _Written(
            piece, trees.split_columns, trees.column_shares, cells, has_old_leaves(trees)
        )


class Store(FinishedTrees):
    def __init__(
        self,
        settings: CollectionSettings,
        table: EncodedTable,
        parameters: Identity,
        earlier: Ensemble | None,
        advance: Advance,
        runner: Runner,
    ) -> None:
        super().__init__(settings.n_estimators, advance)
        folder, self._runner = cast(str, settings.store), runner
        names = names_in(folder)
        found = spans_by_prefix(filter(PIECE.fullmatch, names))
        index = _read_index(folder) if INDEX in names else None
        owner = _owner(folder, names, index, list(found))
        if earlier is not None:
            _check_still_there(earlier, owner)
        self.seed = seed_in(owner) if owner and settings.seed_is_drawn else settings.seed
        identity, claimed = identity_of(parameters, table), (owner or "").partition("-")[0]
        digest = digest_of(identity)
        if claimed not in ("", digest) and is_store_of(folder, claimed, identity, table, settings):
            digest = claimed
        self._files = TreeFiles(folder, f"{digest}-{self.seed}", table.schema.layout, table.target)
        if owner not in (None, self._files.prefix):
            raise _taken(folder)
        _check_replaceable(index, self._files, self.n_trees)
        self._listed = {(piece.first, piece.n_trees) for piece in index[1]} if index else set()
        self._found = found.get(self._files.prefix, [])
        self._written: list[_Written] = []

    def resume(self, migrate: Callable[[Trees], Trees]) -> None:
        """Workers check the pieces that are there. Where some overlap, the index's go first."""
        spans = sorted(self._found, key=lambda span: span not in self._listed)
        spans = [span for span in spans if sum(span) <= self.n_trees]
        faults = dict.fromkeys(sorted(self._listed - {*spans}), "is missing, so it is")
        files = self._runner.share(self._files) if spans else None
        checked = self._runner.gather([(_check, files, span) for span in spans], "Checking trees")
        for (first, count), found in zip(spans, checked, strict=True):
            if found is None:
                faults[first, count] = "cannot be read, so its trees are"
                continue
            if found.needs_migration:  # under its own name, so the store is whole at any moment
                write, trees = self.saving(first, (migrate, self._files.read(first, count)))
                found = write(trees)
            if not self._is_held[first : first + count].any():
                self.add(first, found)
        for (first, count), fault in faults.items():
            if self.missing(first, first + count):
                warn(f"The piece {shown(self._files.path_of(first, count))} {fault} grown again.")

    def batch_size(self, n_rows: int, n_threads: int) -> int:
        """The same on any cluster, so that a store always has the same pieces."""
        return max(1, min(_PIECE_ROWS // n_rows, _PIECE_TREES))

    def saving(self, first: int, call: Call) -> Call:
        return _Writing(self._files, self._runner.write_gate(), first, call[0]), *call[1:]

    def add(self, first: int, trees: Any, handle: Handle | None = None) -> None:
        if trees is None:  # a client has closed the gate of this job
            raise ClusterError("The job was cancelled.")
        self._written.append(trees)
        self._is_held[first : first + trees.piece.n_trees] = True
        self._advance(trees.piece.n_trees)

    def bundles(self, runner: Runner) -> list[Handle]:
        return [runner.share(self.take())]

    def take(self, n_threads: int = 1) -> Any:
        pieces, columns, shares, cells, _ = zip(
            *sorted(self._written, key=lambda one: one.piece), strict=True
        )
        n_columns = len(self._files.layout.n_codes)
        sums = np.bincount(np.concatenate(columns), np.concatenate(shares), n_columns)
        importances, used = sums / (math.fsum(sums) or 1.0), functools.reduce(np.union1d, cells)
        trees = StoredTrees(self._files, list(pieces), importances, used)
        trees.check_complete()
        return trees


def write_index(estimator: str, parameters: dict[str, Any], fit: Fit) -> None:
    trees = cast(StoredTrees, cast(Ensemble, fit.model).trees)
    _claim(trees.files)
    if INDEX in names_in(trees.files.folder):  # a fit of more trees may have ended meanwhile
        _check_replaceable(_read_index(trees.files.folder), trees.files, trees.n_trees)
    index = format.pack(replace(fit, parameters=parameters), estimator)
    index.metadata["store"]["folder"] = None  # so that the folder can be moved
    container.write(within(trees.files.folder, INDEX), index, OF_A_STORE)


def _owner(folder: str, names: set[str], index: _Index | None, prefixes: list[str]) -> str | None:
    """The prefix of the fit whose folder this is, if any has written there."""
    if index and index[0]:
        return index[0]
    if _CLAIM in names:
        prefixes = [read_bytes(within(folder, _CLAIM)).decode(errors="replace")]
    if prefixes[1:] or not all(PIECE.fullmatch(f"{one}-0-1.trees") for one in prefixes):
        raise _taken(folder)
    return prefixes[0] if prefixes else None


def _claim(files: TreeFiles) -> None:
    folder, prefix = files.folder, files.prefix
    if write_once(within(folder, _CLAIM), prefix.encode()) != prefix.encode():
        # A server without conditional writes lets a late claim in, but an index outranks it.
        index = _read_index(folder) if INDEX in names_in(folder) else None
        if not index or index[0] != prefix:
            raise _taken(folder)


def _check_still_there(earlier: Ensemble, owner: str | None) -> None:
    files = cast(StoredTrees, earlier.trees).files
    if owner != files.prefix:
        raise InputError(
            f"warm_start adds to the trees in {shown(files.folder)}, and that store was deleted "
            "or replaced. Restore it, or set warm_start=False to start again."
        )


def _read_index(folder: str) -> _Index | None:
    try:
        return pieces_in(container.read(within(folder, INDEX)))
    except (NewerFormatError, StoreError):
        raise
    except InputError:
        if not any(map(PIECE.fullmatch, names_in(folder))):  # so it may be any file
            raise _taken(folder) from None
        warn(f"{shown(within(folder, INDEX))} is damaged, so it is written again.")
        return None


def _check_replaceable(index: _Index | None, files: TreeFiles, n_trees: int) -> None:
    """Only the same fit, with at least as many trees, may replace an index."""
    if index and (index[0] != files.prefix or sum(one.n_trees for one in index[1]) > n_trees):
        raise _taken(files.folder)


def _taken(folder: str) -> InputError:
    return InputError(
        f"{shown(folder)} holds another forest: of other rows, parameters or seed, or with more "
        "trees. Give " + Wording("store", "--store") + " a new folder, or delete this one. "
        "dtrees.tune and dtrees.cross_validate give each fit a subfolder."
    )


def _check(files: TreeFiles, span: Span) -> _Written | None:
    """The summary of a piece, or None if it is damaged."""
    try:
        return _Written.of(span[0], files.read_piece(*span)[0], files)
    except PieceError:
        return None


@dataclass(frozen=True)
class _Writing:
    files: TreeFiles
    gate: WriteGate
    first: int
    grow: Callable[..., Trees]

    @property
    def __name__(self) -> str:
        return self.grow.__name__

    def __call__(self, *arguments: Any) -> _Written | None:
        """Grow the trees and write them. Returns None if the fit was stopped meanwhile."""
        trees = self.grow(*arguments)
        try:
            with self.gate.passing() as is_open:
                if not is_open:
                    return None
                _claim(self.files)
                self.files.write(self.first, trees)
        except OSError as error:
            raise InputError(
                f"Cannot write trees to {shown(self.files.folder)}: {error.strerror or error}. "
                "Every worker needs that folder, with room in it. The same fit then goes on."
            ) from safe_cause(error)
        return _Written.of(self.first, trees, self.files)

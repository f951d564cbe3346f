"""Collect a fit's finished trees in memory, in whatever order they arrive."""

from collections.abc import Callable

import numpy as np

from dtrees.messages import Wording
from dtrees.runtime.memory import check_room, room_for_a_model
from dtrees.runtime.progress import Advance
from dtrees.runtime.runner import Call, Handle, Many, Runner
from dtrees.training.checkpoint import Checkpoint
from dtrees.tree import Trees

_BUNDLE_BYTES = 2**26
_BATCHES_PER_THREAD = 16
_OR_A_STORE = " Or give a forest a " + Wording("store=.", "--store.")
_DRAFT_COPIES = 3  # the subtrees, the whole draft and the finished tree
_BATCH_ROWS = 2**23  # the most that a batch of trees visits, which takes a few seconds


class FinishedTrees:
    def __init__(
        self,
        n_trees: int,
        advance: Advance,
        checkpoint: Checkpoint | None = None,
        keeps_handles: bool = False,  # so that workers score from their own copies
        more_bytes: Callable[[Trees], int] | None = None,  # that the model will add to some trees
    ) -> None:
        self.n_trees, self._advance, self._checkpoint = n_trees, advance, checkpoint
        self._keeps_handles, self._more_bytes = keeps_handles, more_bytes
        self._batches: dict[int, Trees] = {}  # by the index of the first tree
        self._handles: dict[int, Handle] = {}  # the same batches on the cluster
        self._is_held = np.zeros(n_trees, bool)
        self._n_held = self._bytes_held = 0
        self._room = room_for_a_model()

    def missing(self, start: int = 0, stop: int | None = None) -> list[range]:
        """The runs of trees that are still to be grown."""
        bounds = np.flatnonzero(np.diff(self._is_held[start:stop], prepend=True, append=True))
        return [range(*pair) for pair in (start + bounds).reshape(-1, 2).tolist()]

    def missing_batches(self, size: int) -> list[range]:
        return [run[at : at + size] for run in self.missing() for at in range(0, len(run), size)]

    def batch_size(self, n_rows: int, n_threads: int) -> int:
        """How many trees of `n_rows` rows one task should grow."""
        n_missing = sum(map(len, self.missing()))
        return max(1, min(_BATCH_ROWS // n_rows, n_missing // (_BATCHES_PER_THREAD * n_threads)))

    def saving(self, first: int, call: Call) -> Call:
        """Wrap a call that grows trees, so that its result suits `add`."""
        return call

    def add(self, first: int, trees: Trees, handle: Handle | None = None) -> None:
        if self._checkpoint:
            self._checkpoint.add(first, trees)
        if self._keeps_handles and handle is not None:
            self._handles[first] = handle
        self._hold(first, trees)

    def restore(self, first: int, trees: Trees) -> None:
        """Take from an earlier fit those trees that are missing."""
        for run in self.missing(first, first + trees.n_trees):
            self._hold(run.start, trees.cut(run.start - first, run.stop - first))

    def check_room_for_draft(self, n_bytes: float) -> None:
        self._check_room(_DRAFT_COPIES * n_bytes, "Assembling one tree")

    def _hold(self, first: int, batch: Trees) -> None:
        self._batches[first] = batch
        self._is_held[first : first + batch.n_trees] = True
        self._n_held += batch.n_trees
        self._bytes_held += batch.nbytes
        if self._more_bytes:
            self._bytes_held += self._more_bytes(batch)
        self._advance(batch.n_trees)
        if self._n_held < self.n_trees:
            forest_bytes = self._bytes_held / self._n_held * self.n_trees
            self._check_room(forest_bytes, f"A model of {self.n_trees:,} trees", _OR_A_STORE)

    def _check_room(self, n_bytes: float, subject: str, more_advice: str = "") -> None:
        advice = "Raise min_samples_leaf, set max_depth or max_leaf_nodes, or lower n_estimators."
        check_room(n_bytes, subject, advice + more_advice, self._room)

    def bundles(self, runner: Runner) -> list[Handle]:
        """All trees on the cluster, in order, in pieces of a size that a task can take."""
        groups, size = [Many()], 0
        for first in sorted(self._batches):
            batch = self._batches[first]
            if groups[-1] and size + batch.nbytes > _BUNDLE_BYTES:
                groups.append(Many())
                size = 0
            groups[-1].append(self._handles.get(first, batch))
            size += batch.nbytes
        return runner.keep([(Trees.join, group) for group in groups])

    def take(self, n_threads: int = 1) -> Trees:
        """Hand over all trees, in order, and release them here."""
        self._handles.clear()
        return Trees.join([self._batches.pop(first) for first in sorted(self._batches)], n_threads)

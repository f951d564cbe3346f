"""The coordinator's collection of finished trees."""

from dataclasses import dataclass

from dtrees.training.progress import Advance
from dtrees.training.runner import Handle, Many, Runner
from dtrees.tree.trees import Trees

_BUNDLE_BYTES = 2**26


@dataclass(frozen=True)
class _Batch:
    trees: Trees
    handle: Handle | None  # the same trees on the cluster


class Harvest:
    def __init__(self, n_trees: int, advance: Advance) -> None:
        self.n_trees, self._advance = n_trees, advance
        self._batches: dict[int, _Batch] = {}  # by the index of the first tree

    def missing(self) -> list[range]:
        """The runs of trees that are still to be grown."""
        starts = [0, *(first + self._batches[first].trees.n_trees for first in self._order())]
        runs = map(range, starts, [*self._order(), self.n_trees])
        return [run for run in runs if run]

    def add(self, first: int, trees: Trees, handle: Handle | None = None) -> None:
        self._batches[first] = _Batch(trees, handle)
        self._advance(trees.n_trees)

    def bundles(self, runner: Runner) -> list[Handle]:
        """All trees on the cluster, in order, in pieces of a size that a task can take."""
        groups, size = [Many()], 0
        for first in self._order():
            batch = self._batches[first]
            if groups[-1] and size + batch.trees.nbytes > _BUNDLE_BYTES:
                groups.append(Many())
                size = 0
            groups[-1].append(batch.trees if batch.handle is None else batch.handle)
            size += batch.trees.nbytes
        return runner.keep([(Trees.join, group) for group in groups])

    def take(self) -> Trees:
        """All trees, in order, whichever came first. The harvest is then empty."""
        return Trees.join([self._batches.pop(first).trees for first in self._order()])

    def _order(self) -> list[int]:
        return sorted(self._batches)

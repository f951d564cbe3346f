"""One block's part in boosting.

Each answer depends only on the block and on the trees so far. A shard keeps the rows' raw scores
between requests, but only as a cache: a new or outdated shard catches up from the trees. So Dask
may copy, spill or lose it, and no chain of tasks builds up behind it.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dtrees.families.boosting.settings import Config
from dtrees.kernels import Array, named_key
from dtrees.kernels.exact import ExactSums, blank_coarse_sums
from dtrees.runtime.adding import Each
from dtrees.targets.losses.derivatives import (
    EXTENT,
    STRIP_ROWS,
    TRAINING,
    VALIDATION,
    Scales,
    Scored,
    add_squares,
)
from dtrees.targets.losses.loss import TargetSums
from dtrees.tree import Block, Predictor, Rules, Trees, add_outputs
from dtrees.tree.bag import choose_rows
from dtrees.tree.grow.bundles import BundledPartition, Bundles
from dtrees.tree.grow.by_level import NodeTable
from dtrees.tree.grow.leaf_quantiles import ResidualBins
from dtrees.tree.grow.sparse_cells import SparsePartition, Tallies
from dtrees.tree.grow.tiles import Growth, Partition
from dtrees.tree.grow.whole import WholeGrower
from dtrees.tree.nodes import left_child


class History(NamedTuple):
    """The trees so far, of which the first round holds the baseline."""

    n_trees: int
    recent: list[Trees]  # the last of them, one by one

    @property
    def first_known(self) -> int:
        return self.n_trees - len(self.recent)


class Start(NamedTuple):
    """What decides a tree's derivatives, besides the trees of earlier rounds."""

    number: int  # of the tree, in the round that has begun
    scales: Scales


class _Growing(NamedTuple):
    scales: Scales
    partition: Partition
    chosen: Array


class _OfAThread(threading.local):
    def __init__(self) -> None:
        self.strip = np.zeros((2, STRIP_ROWS))
        self.grower: WholeGrower | None = None


class Shard:
    def __init__(self, config: Config, block: Block, is_held_out: bool) -> None:
        self._config, self._block = config, block
        roles = config.roles(block, is_held_out)
        self._rows = config.loss.rows(block.targets, config.weights(block), roles)
        self._rows.raw[0, : len(block.offsets)] = block.offsets
        self._n_added, self._losses = 0, (-1, np.empty(0))  # with the trees that they are of
        self._make_scratch()

    def _make_scratch(self) -> None:
        self._lock, self._own = threading.RLock(), _OfAThread()
        self._trains = self._rows.roles == TRAINING
        self._growing: dict[int, _Growing] = {}  # by the number of the tree
        self._spare: list[Partition] = []
        self._tallies: Tallies | None = None

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy, since the next request may come while this is being sent."""
        with self._lock:
            raw, normalisers = self._rows.raw.copy(), self._rows.normalisers.copy()
            rows = self._rows._replace(raw=raw, normalisers=normalisers)
            return self._config, self._block, rows, self._n_added, self._losses

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._config, self._block, rows, self._n_added, self._losses = state
        arrays = (np.require(array, requirements="W") for array in rows[:-2])
        self._rows = Scored._make([*arrays, *rows[-2:]])
        self._make_scratch()

    def __sizeof__(self) -> int:
        own = sum(array.nbytes for array in self._tallies or ())
        return self._block.__sizeof__() + len(self._block) * self._config.state_per_row + own

    def answer(self, history: History, request: Callable[..., Any], *arguments: Any) -> Any:
        """The result of one of the methods below, or None if that needs more of the history."""
        with self._lock:
            if not history.first_known <= self._n_added <= history.n_trees:
                if history.first_known:
                    return None
                self._rows.raw[:] = 0
                self._rows.raw[0, : len(self._block.offsets)] = self._block.offsets
                self._n_added, self._growing, self._losses = 0, {}, (-1, np.empty(0))
            round_start = history.n_trees - history.n_trees % self._config.n_scores
            for tree in history.recent[self._n_added - history.first_known :]:
                if self._n_added == round_start:
                    self.losses()  # for its normalisers
                self._add(self._n_added, tree)
                self._n_added += 1
            return request(self, *arguments)

    def grow_round(self, grow: Callable[[int], Trees], map_: Callable[..., Any]) -> list[Trees]:
        """A round's trees, if this shard has all training rows. `map_` may use several threads.

        Each tree changes only its own raw scores, on which the round's others do not depend.
        """

        def grow_and_add(number: int) -> Trees:
            self._add(number, tree := grow(number))
            return tree

        _ = self.losses(), self._bundles  # fills both caches, for which the threads would race
        numbers = range(self._n_added, self._n_added + self._config.n_scores)
        try:
            trees = list(map_(grow_and_add, numbers))
        except BaseException:
            self._n_added = -1  # some trees may have been added, so `answer` must start afresh
            raise
        self._n_added = numbers.stop
        return trees

    def target_sums(self) -> TargetSums:
        return self._target_sums

    @functools.cached_property
    def _target_sums(self) -> TargetSums:
        rows = self._rows
        weights = rows.weights if len(rows.weights) else np.ones(len(rows.roles))
        trained, targets = weights[self._trains], rows.targets[self._trains]
        loss, offsets = self._config.loss, self._block.offsets
        offsets = offsets[self._trains] if len(offsets) else np.zeros(1)
        return TargetSums(
            loss.target.weights_by_output(targets, trained)[0],
            ExactSums.of(weights[rows.roles == VALIDATION]),
            ExactSums.of(*(trained * term for term in loss.terms(targets, offsets))),
            loss.count_refused(rows.targets[weights > 0]),
        )

    def scores(self, units: dict[int, float]) -> Each:
        """The metrics' sums for each role in `units`, which says what a weight of one counts as."""
        rows, loss, found = self._rows, self._config.loss, []
        for role, unit in units.items():
            own = np.flatnonzero(rows.roles == role)
            weights = np.ceil(rows.weights[own] * unit) if len(rows.weights) else None
            found.append(loss.scores(loss.outputs(rows.raw.T[own]), rows.targets[own], weights))
        return Each(found)

    def losses(self) -> Array:
        """Coarse sums of the rows' losses, by role."""
        if self._losses[0] != self._n_added:
            sums = blank_coarse_sums(EXTENT + 1)
            self._config.loss.kernels.add_losses(self._rows, self._own.strip, sums)
            self._losses = self._n_added, sums
        return self._losses[1]

    def derivatives(self, scales: Scales, outputs: tuple[int, ...]) -> Array:
        """[row, output, hessian or residual], for the trees so far."""
        pairs = np.zeros((len(outputs), len(self._block), 2), np.int64)
        self.losses()  # for its normalisers
        for output, own in zip(outputs, pairs, strict=True):
            self._config.loss.kernels.fill_derivatives(
                self._rows, output, scales, self._own.strip, own
            )
        return np.ascontiguousarray(pairs.swapaxes(0, 1))

    def each(self, requests: list[tuple[Any, ...]]) -> Each:
        return Each([request(self, *arguments) for request, *arguments in requests])

    def root(self, start: Start) -> Each:
        """The histograms of a tree's root, and a coarse sum of the squared residuals."""
        cells = self.histograms(start, Growth.root(self._config.rules), np.zeros(1, np.int64))
        squares, growing = (
            blank_coarse_sums(1 if self._config.smoothing else 0),
            self._started(start),
        )
        if len(squares):
            add_squares(self._rows, growing.partition.pairs, growing.chosen, squares)
        return Each([cells, squares])

    def histograms(self, start: Start, growth: Growth, nodes: Array) -> Any:
        return self._started(start).partition.histograms(growth, nodes, self._config.n_statistics)

    def whole_tree(
        self, start: Start, root: Array, rules: Rules, key: int
    ) -> tuple[NodeTable, int]:
        """The nodes below a root, and the number of splits, if this shard has all training rows."""
        own, config = self._own, self._config
        own.grower = own.grower or WholeGrower(
            config.new_search(), config.rules, config.n_statistics, self._bundles
        )
        return own.grower.table, own.grower.grow(self._started(start).partition, root, rules, key)

    def residual_bins(self, start: Start, growth: Growth, ranges: Array) -> ResidualBins:
        tiles = self._started(start).partition.caught_up(growth)
        return ResidualBins.of(tiles, self._rows.targets, self._rows.raw[0], ranges)

    def _started(self, start: Start) -> _Growing:
        """The trees of a round depend only on the scores at its start, so they may grow at once."""
        (number, scales), config, chosen = start, self._config, self._trains
        if (known := self._growing.get(number)) and known.scales == scales:
            return known
        round_, output = divmod(number, config.n_scores)
        if config.n_scores > 1 and not self._n_added % config.n_scores:
            self.losses()  # for its normalisers
        self._spare += [known.partition] if known else []
        partition = self._spare_partition()
        config.loss.kernels.fill_derivatives(
            self._rows, output, scales, self._own.strip, partition.pairs
        )
        if config.subsample < 1 and round_:
            key = named_key(config.seed, "subsample", round_)
            chosen = chosen & choose_rows(self._block, key, config.subsample)
        partition.start(chosen)
        self._growing[number] = _Growing(scales, partition, chosen)
        return self._growing[number]

    @functools.cached_property
    def _bundles(self) -> Bundles:
        if not self._trains.any():
            return Bundles.none(self._config.code_type)
        return Bundles.of(self._block.codes, self._config.layout)

    def _spare_partition(self) -> Partition:
        with contextlib.suppress(IndexError):  # a test before would race with other threads
            return self._spare.pop()
        codes, config = self._block.codes, self._config
        if config.is_sparse:
            self._tallies = self._tallies or Tallies.of(codes, config.layout, config.n_statistics)
            return SparsePartition(codes, config.layout, self._tallies)
        if len(self._bundles.homes):
            return BundledPartition(self._bundles, config.layout)
        return Partition(codes, config.layout)

    def _add(self, number: int, tree: Trees) -> None:
        raw = self._rows.raw[number % self._config.n_scores, : len(self._block)]
        if not (grown := self._growing.pop(number, None)):
            add_outputs(Predictor(tree, self._config.layout), self._block.codes, raw.reshape(-1, 1))
            return
        children, partition = left_child(tree.nodes), grown.partition
        growth = Growth(tree.nodes, tree.sets, children.argsort()[(len(children) + 1) // 2 :])
        partition.add_leaves(growth, tree.values, raw)
        if not grown.chosen.all():  # splitting the others too is faster than walking them
            partition.start(~grown.chosen)
            partition.add_leaves(growth, tree.values, raw)
        self._spare.append(partition)

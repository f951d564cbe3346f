"""One block's part in boosting.

Each answer depends only on the block and on the trees so far. A shard keeps the rows' raw scores
between questions, but only as a cache: a new or outdated shard catches up from the trees. So Dask
may copy, spill or lose it, and no chain of tasks builds up behind it.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.kernels.exact import ExactSums, blank_coarse_sums
from dtrees.kernels.hashing import named_key
from dtrees.kernels.vectors import LANES
from dtrees.runtime.adding import Additive
from dtrees.targets.losses import loss as losses
from dtrees.targets.losses.loss import STRIP_ROWS, TRAINING, VALIDATION, Scales, Scored
from dtrees.training.boosting.plan import Plan
from dtrees.tree.bag import choose_rows
from dtrees.tree.grow.by_level import first_cells
from dtrees.tree.grow.tiles import WEIGHT, Growth, Partition, Residuals
from dtrees.tree.nodes import left_child
from dtrees.tree.predict.traverse import add_outputs
from dtrees.tree.rules import Block
from dtrees.tree.trees import Trees


class History(NamedTuple):
    """The trees so far, of which the first round holds the baseline."""

    n_trees: int
    recent: list[Trees]  # the last of them, one by one

    @property
    def first_known(self) -> int:
        return self.n_trees - len(self.recent)


@dataclass(frozen=True)
class TargetSums(Additive):
    class_weights: ExactSums  # of the training rows; a regression has one
    sums: ExactSums  # the weight of the validation rows, and the weighted training targets
    n_negative: int  # targets


@dataclass(frozen=True)
class ResidualBins:
    bins: Array

    def __add__(self, other: "ResidualBins") -> "ResidualBins":
        bins = np.minimum(self.bins, other.bins)
        bins[:, WEIGHT] = self.bins[:, WEIGHT] + other.bins[:, WEIGHT]
        return ResidualBins(bins)


class Shard:
    def __init__(self, plan: Plan, block: Block, is_held_out: bool) -> None:
        self._plan, self._block = plan, block
        padded = len(block) + -len(block) % LANES
        raw = np.zeros((plan.n_outputs, padded))
        normalisers = np.zeros(padded * (plan.n_outputs > 1))
        roles = plan.roles(block, is_held_out)
        self._rows = Scored(block.targets, plan.weights(block), roles, raw, normalisers)
        self._n_added, self._losses = 0, (-1, np.empty(0))  # with the trees that they are of
        self._make_scratch()

    def _make_scratch(self) -> None:
        self._lock, self._strip = threading.Lock(), np.zeros((2, STRIP_ROWS))
        self._partition = Partition(self._block.codes)
        self._first_cells = first_cells(self._plan.layout)
        self._pairs = np.empty((len(self._block), 2), np.int64)
        self._trains = self._rows.roles == TRAINING
        self._growing, self._sees_all_rows = -1, False

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy, since the next question may come while this is on its way."""
        with self._lock:
            raw, normalisers = self._rows.raw.copy(), self._rows.normalisers.copy()
            rows = self._rows._replace(raw=raw, normalisers=normalisers)
            return self._plan, self._block, rows, self._n_added, self._losses

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._plan, self._block, rows, self._n_added, self._losses = state
        self._rows = Scored(*(np.require(array, requirements="W") for array in rows))
        self._make_scratch()

    def __sizeof__(self) -> int:
        return self._block.__sizeof__() + self._rows.raw.nbytes + 2 * self._pairs.nbytes

    def answer(self, history: History, question: Callable[..., Any], *arguments: Any) -> Any:
        """The result of one of the methods below, or None if that needs more of the history."""
        with self._lock:
            if not history.first_known <= self._n_added <= history.n_trees:
                if history.first_known:
                    return None
                self._rows.raw[:] = 0
                self._n_added, self._growing, self._losses = 0, -1, (-1, np.empty(0))
            round_start = history.n_trees - history.n_trees % self._plan.n_outputs
            for tree in history.recent[self._n_added - history.first_known :]:
                if self._n_added == round_start:
                    self.losses()  # for its normalisers
                self._add(tree)
            return question(self, *arguments)

    def target_sums(self) -> TargetSums:
        return self._target_sums

    @functools.cached_property
    def _target_sums(self) -> TargetSums:
        rows, n_classes = self._rows, self._plan.n_classes
        weights = rows.weights if len(rows.weights) else np.ones(len(rows.roles))
        trained, targets = weights[self._trains], rows.targets[self._trains]
        labels = targets if n_classes else np.zeros(len(targets))
        return TargetSums(
            ExactSums.by_label(labels, trained, max(n_classes, 1)),
            ExactSums.of(weights[rows.roles == VALIDATION], trained * targets),
            int(np.count_nonzero(rows.targets[weights > 0] < 0)),
        )

    def losses(self) -> Array:
        """Coarse sums, by role."""
        if self._losses[0] != self._n_added:
            sums = blank_coarse_sums(losses.EXTENT + 1)
            losses.add_losses(self._plan.objective, self._rows, self._strip, sums)
            self._losses = self._n_added, sums
        return self._losses[1]

    def histograms(self, scales: Scales, growth: Growth, nodes: Array) -> Array:
        self._start_tree(scales)
        n_planes = 1 + (self._plan.rules.min_leaf_rows > 1)
        return self._partition.histograms(growth, nodes, self._pairs, self._first_cells, n_planes)

    def residual_bins(self, scales: Scales, growth: Growth, ranges: Array) -> ResidualBins:
        self._start_tree(scales)
        rows = Residuals(self._rows.targets, self._rows.raw[0])
        return ResidualBins(self._partition.residual_bins(growth, rows, self._pairs, ranges))

    def _start_tree(self, scales: Scales) -> None:
        if self._growing == self._n_added:
            return
        plan, chosen = self._plan, self._trains
        round_, output = divmod(self._n_added, plan.n_outputs)
        if plan.n_outputs > 1 and not output:
            self.losses()
        losses.fill_derivatives(
            plan.objective, self._rows, output, scales, self._strip, self._pairs
        )
        if plan.subsample < 1 and round_:
            key = named_key(plan.seed, "subsample", round_)
            chosen = chosen & choose_rows(self._block, key, plan.subsample)
        self._partition.start(chosen)
        self._growing, self._sees_all_rows = self._n_added, bool(chosen.all())

    def _add(self, tree: Trees) -> None:
        raw = self._rows.raw[self._n_added % self._plan.n_outputs, : len(self._block)]
        if self._growing == self._n_added and self._sees_all_rows:
            children = left_child(tree.nodes)
            splits = np.argsort(children)[(len(children) + 1) // 2 :]
            self._partition.add_leaves(Growth(tree.nodes, tree.sets, splits), tree.values, raw)
        else:
            add_outputs(tree, self._plan.layout, self._block.codes, 0, False, raw.reshape(-1, 1))
        self._n_added += 1

"""The rounds of boosting, for any shards."""

import functools
import math
from typing import NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.kernels.exact import coarse_total
from dtrees.kernels.hashing import named_key
from dtrees.kernels.portable_math import logarithms
from dtrees.targets.losses import loss as losses
from dtrees.targets.losses.loss import EXTENT, TRAINING, VALIDATION, Scales
from dtrees.training.boosting.plan import Plan
from dtrees.training.boosting.shard import Shard, TargetSums
from dtrees.training.boosting.shards import Shards
from dtrees.training.forest.settings import ROOM_FOR_A_SUM, power_of_two_within
from dtrees.tree.grow.by_level import HESSIAN, RESIDUAL, Nursery, Sapling
from dtrees.tree.grow.tiles import LOWEST, NEGATED_HIGHEST, WEIGHT, Growth, key_of
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.trees import Trees

_RAREST_SHARE = 1e-15
_TINY, _UNDERFLOW = 1e-250, 1e-300
_LEAVES_AT_ONCE = 2048


class Round(NamedTuple):
    trees: list[Trees]
    train_loss: float  # the means, after these trees
    validation_loss: float | None


class Rounds:
    def __init__(self, plan: Plan, shards: Shards) -> None:
        self._plan, self._shards = plan, shards
        self._nursery = Nursery(plan.layout, plan.code_type)
        self._ranks = plan.layout.unchanged_ranks()
        self._target_sums: TargetSums = shards.ask(Shard.target_sums)
        self._weight = math.fsum(self._target_sums.class_weights.floats())
        self._validation_weight, self._amount = self._target_sums.sums.floats()
        self._sums: list[float] = []  # of the losses by role, for the trees so far
        self._check_targets()

    def next_round(self, given: list[Trees] | None = None) -> Round:
        """The first round finds the baseline. The trees of a `given` one are taken as they are."""
        trees, n_outputs = self._shards.trees, self._plan.n_outputs
        if given or not trees:
            trees += given or self._baseline()
        else:
            scales = self._scales(self._sums or self._measure())
            for _ in range(n_outputs):
                trees.append(self._grow(scales))
        sums, validation_weight = self._measure(), self._validation_weight
        validation_loss = sums[VALIDATION] / validation_weight if validation_weight else None
        return Round(trees[-n_outputs:], sums[TRAINING] / self._weight, validation_loss)

    def _measure(self) -> list[float]:
        self._sums = list(map(coarse_total, self._shards.ask(Shard.losses)))
        if not math.isfinite(sum(self._sums[TRAINING:])):
            raise diverged(len(self._shards.trees) // self._plan.n_outputs - 1)
        return self._sums

    def _check_targets(self) -> None:
        if not self._weight or (self._plan.validation_share and not self._validation_weight):
            raise InputError(
                f"validation_fraction={self._plan.validation_share} leaves no rows to "
                f"{'validate' if self._weight else 'train'} on, as there are few rows or groups. "
                "Change it, pass X_val, or set early_stopping=False."
            )
        is_poisson, n_negative = (
            self._plan.objective.loss == losses.POISSON,
            self._target_sums.n_negative,
        )
        if is_poisson and (n_negative or self._amount <= 0):
            found = f"{n_negative:,} are negative" if n_negative else "all are zero"
            raise InputError(
                f"loss='poisson' needs targets of at least 0, and some above it, but {found}. "
                "Drop those rows, or choose another loss."
            )

    def _baseline(self) -> list[Trees]:
        plan, loss = self._plan, self._plan.objective.loss
        values = np.array([self._amount / self._weight])
        if loss == losses.PINBALL:
            values = self._leaf_quantiles(
                self._scales([]), Growth.root(plan.rules), np.zeros(1, np.int64)
            )
        elif loss == losses.POISSON:
            values = logarithms(values)
        elif plan.n_classes:
            shares = self._target_sums.class_weights.floats() / self._weight
            logs = logarithms(np.maximum(shares, _RAREST_SHARE))
            values = logs if plan.n_classes > 2 else logs[-1:] - logs[0]
        return constant_trees(values, plan)

    def _scales(self, sums: list[float]) -> Scales:
        """The largest at which no sum can overflow."""
        residuals = hessians = self._weight
        if self._plan.objective.loss == losses.SQUARED:  # by Cauchy and Schwarz
            squares = 2 * sums[TRAINING] + _UNDERFLOW * max(self._weight, 1e10)
            residuals = math.sqrt(squares) * math.sqrt(self._weight)
        elif self._plan.objective.loss == losses.POISSON:
            residuals = hessians = sums[EXTENT]
        bounds = (max(bound, _TINY) for bound in (residuals, hessians))
        return Scales(*(power_of_two_within(ROOM_FOR_A_SUM / bound) for bound in bounds))

    def _grow(self, scales: Scales) -> Trees:
        plan, shards = self._plan, self._shards
        lightest = min(plan.min_child_weight * scales.hessian, 2 * ROOM_FOR_A_SUM)
        l2 = min(plan.l2 * scales.hessian, 1e100)
        rules = plan.rules._replace(min_leaf_weight=max(1, math.ceil(lightest)), l2=l2)
        key = named_key(plan.seed, "columns", len(shards.trees))
        sapling = self._nursery.grow(
            rules, key, functools.partial(shards.ask, Shard.histograms, scales)
        )
        leaves = np.flatnonzero(left_child(sapling.growth.nodes) == 0)
        sums = sapling.sums[leaves]
        steps = (
            sums[:, RESIDUAL]
            / scales.residual
            / (np.maximum(sums[:, HESSIAN] + l2, 1) / scales.hessian)
        )
        if plan.objective.loss == losses.PINBALL and sums[0, HESSIAN]:
            batches = np.array_split(leaves, 1 + len(leaves) // _LEAVES_AT_ONCE)
            steps = np.hstack(
                [self._leaf_quantiles(scales, sapling.growth, one) for one in batches]
            )
        elif plan.objective.loss == losses.POISSON:  # the exact step, where Newton's overshoots
            steps = np.where(steps > 0, logarithms(1 + np.abs(steps)), steps)
        return _finish(sapling, plan.learning_rate * steps, scales, self._ranks)

    def _leaf_quantiles(self, scales: Scales, growth: Growth, leaves: Array) -> Array:
        """Of the residuals. Each pass narrows a leaf's range to the bin that holds its quantile."""
        widest = np.iinfo(np.int64).max
        ranges = np.column_stack(np.broadcast_arrays(leaves, -widest, widest))
        wanted = np.empty(0)  # of each leaf's weight, from the start of its range
        while len(open_ := np.flatnonzero(ranges[:, 1] < ranges[:, 2])):
            bins = self._shards.ask(Shard.residual_bins, scales, growth, ranges[open_]).bins
            reached = bins[:, WEIGHT].cumsum(axis=1)
            if not len(wanted):
                wanted = np.ceil(self._plan.objective.quantile * reached[:, -1]).astype(np.int64)
                wanted = wanted.clip(1, reached[:, -1])
            chosen = np.arange(len(bins)), (reached >= wanted[open_, None]).argmax(axis=1)
            wanted[open_] -= (reached - bins[:, WEIGHT])[chosen]
            ranges[open_, 1] = bins[:, LOWEST][chosen]
            ranges[open_, 2] = -bins[:, NEGATED_HIGHEST][chosen]
        return key_of(ranges[:, 1]).view(np.float64)


def constant_trees(values: Array, plan: Plan) -> list[Trees]:
    stump = Sapling(Growth.root(plan.rules), np.empty(0), np.ones((1, 2), np.int64))
    ranks = plan.layout.unchanged_ranks()
    return [_finish(stump, np.array([value]), Scales(1.0, 1.0), ranks) for value in values]


def _finish(sapling: Sapling, values: Array, scales: Scales, ranks: Array) -> Trees:
    nodes, sets, splits = sapling.growth
    nodes, is_leaf = nodes.copy(), left_child(nodes) == 0
    nodes[is_leaf] = np.arange(len(values))
    gains = sapling.gains / scales.residual * (scales.hessian / scales.residual)
    by_column = np.bincount(column_of(nodes[splits]), gains).astype(np.float64)
    columns = np.flatnonzero(by_column).astype(np.uint32)
    hessians = (sapling.sums[is_leaf, HESSIAN] / scales.hessian).clip(1e-30, 1e30)
    return Trees.skeleton(nodes, sets.copy(), ranks)._replace(
        starts=np.array([[0, 0, 0, 0], [len(nodes), len(values), len(values), len(columns)]]),
        values=values.reshape(-1, 1),
        leaf_weights=hessians.astype(np.float32),
        split_columns=columns,
        column_shares=by_column[columns],
    )


def diverged(round_: int) -> InputError:
    return InputError(
        f"Boosting diverged: the loss had grown out of bounds by round {round_:,}. "
        "Lower learning_rate, or raise l2_regularization or min_child_weight."
    )

"""The rounds of boosting, wherever the shards are."""

import functools
import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.families.boosting.settings import Config
from dtrees.families.boosting.shard import Shard, Start
from dtrees.families.boosting.shards import Shards
from dtrees.kernels import Array, named_key
from dtrees.kernels.exact import coarse_total
from dtrees.targets.losses.derivatives import TRAINING, VALIDATION, Scales
from dtrees.targets.losses.loss import TargetSums
from dtrees.training.settings import ROOM_FOR_A_SUM, power_of_two_within, unit_of_weight
from dtrees.tree import Trees
from dtrees.tree.grow.by_level import LevelGrower
from dtrees.tree.grow.gradient_rule import GradientRule, growth_of
from dtrees.tree.grow.leaf_quantiles import find_quantiles
from dtrees.tree.grow.sparse_rule import SparseGradientRule
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL, Growth
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.split.monotonic import in_order

_TINY = 1e-250
_GrowingTree = Generator[tuple[Any, ...], Any, Trees]  # yields requests, is sent answers


class Round(NamedTuple):
    trees: list[Trees]
    train_loss: float  # the means, after these trees
    validation_loss: float | None
    metrics: list[float]  # `config.scoring` on those rows, if it is set


class Rounds:
    def __init__(self, config: Config, shards: Shards) -> None:
        self._config, self._shards = config, shards
        arguments = config.layout, config.rules, config.code_type, config.groups
        kind = SparseGradientRule if config.is_sparse else GradientRule
        self._rules = [kind(*arguments) for _ in range(config.n_together)]
        self._ranks = config.layout.unchanged_ranks()
        self._targets: TargetSums = shards.ask(Shard.target_sums)
        self._weight = self._targets.weight
        self._validation_weight = self._targets.validation.floats()[0]
        self._prefetched: dict[tuple[Any, ...], Any] = {}  # the next round's root histograms
        self._sums: list[float] = []  # of the losses by role, for the trees so far
        if not self._weight or (config.validation_share and not self._validation_weight):
            raise InputError(
                f"validation_fraction={config.validation_share} leaves no rows to "
                f"{'validate' if self._weight else 'train'} on, as there are few rows or groups. "
                "Change it, pass X_val, or set early_stopping=False."
            )
        config.loss.check(self._targets)

    def next_round(self, kept: list[Trees] | None = None) -> Round:
        """The first round finds the baseline. One with `kept` trees only measures them."""
        trees, n_scores, scales = self._shards.trees, self._config.n_scores, None
        if kept or not trees:
            trees += kept or self._baseline()
        else:
            scales, stop = self._scales(), len(trees) + n_scores
            while len(trees) < stop:
                pairs = zip(range(len(trees), stop), self._rules, strict=False)
                trees += self._grow_together(
                    [self._grow(Start(n, scales), rule) for n, rule in pairs]
                )
        sums, validation_weight = self._measure(scales), self._validation_weight
        validation_loss = sums[VALIDATION] / validation_weight if validation_weight else None
        return Round(
            trees[-n_scores:], sums[TRAINING] / self._weight, validation_loss, self._metrics()
        )

    def _metrics(self) -> list[float]:
        if not (name := self._config.scoring):
            return []
        weights = {TRAINING: self._weight, VALIDATION: self._validation_weight}
        units = {role: unit_of_weight(weight) for role, weight in weights.items() if weight}
        metrics = [one.metrics()[name] for one in self._shards.ask(Shard.scores, units).items]
        if None in metrics:
            raise InputError(
                f"The {'training' if metrics[0] is None else 'validation'} rows define no {name}, "
                "as when they hold one class. Choose another scoring, or other rows."
            )
        return metrics

    def _measure(self, scales: Scales | None = None) -> list[float]:
        """The sums of the losses, by role.

        The next round's scales follow from them, but rarely change. So remote shards are also asked
        for that round's root histograms at the present scales, which saves a round trip.
        """
        first, roots = len(self._shards.trees), []
        if scales and self._shards.are_remote and self._config.loss.has_value:
            roots = [(Shard.root, Start(first + n, scales)) for n in range(len(self._rules))]
        losses, *answers = self._shards.ask(Shard.each, [(Shard.losses,), *roots]).items
        self._prefetched = dict(zip(roots, answers, strict=True))
        self._sums = [coarse_total(one) if one.any() else 0.0 for one in losses]
        if not math.isfinite(sum(self._sums[TRAINING:])):
            raise diverged(len(self._shards.trees) // self._config.n_scores - 1)
        return self._sums

    def _baseline(self) -> list[Trees]:
        root = Growth.root(self._config.rules)
        quantiles = functools.partial(self._quantiles, None, root, np.zeros(1, np.int64))
        return constant_trees(self._config.loss.baseline(self._targets, quantiles), self._config)

    def _scales(self) -> Scales:
        """The largest scales of the derivatives at which no sum can overflow."""
        bounds = self._config.loss.bounds(self._weight, self._sums or self._measure())
        return Scales(*(power_of_two_within(ROOM_FOR_A_SUM / max(one, _TINY)) for one in bounds))

    def _grow_together(self, growing: list[_GrowingTree]) -> list[Trees]:
        """Grow these trees side by side, so that one call to the shards serves all of them."""
        requests, grown = dict(enumerate(map(next, growing))), {}
        while requests:
            asked, prefetched, self._prefetched = list(requests.values()), self._prefetched, {}
            if prefetched and asked == list(prefetched):
                answers = list(prefetched.values())
            else:
                answers = self._shards.ask(Shard.each, asked).items
            for index, answer in zip(list(requests), answers, strict=True):
                try:
                    requests[index] = growing[index].send(answer)
                except StopIteration as end:
                    grown[index] = end.value
                    del requests[index]
        return [grown[index] for index in range(len(growing))]

    def _grow(self, start: Start, rule: GradientRule) -> _GrowingTree:
        config, scales = self._config, start.scales
        lightest = min(config.min_child_weight * scales.hessian, 2 * ROOM_FOR_A_SUM)
        l1, l2 = min(config.l1 * scales.residual, 1e100), min(config.l2 * scales.hessian, 1e100)
        rules = config.rules._replace(min_leaf_weight=max(1, math.ceil(lightest)), l1=l1, l2=l2)
        cells, squares = (yield Shard.root, start).items
        if len(squares):
            hessian = int(cells[0, : config.layout.n_codes[0], HESSIAN].sum())
            noise = coarse_total(squares[0]) / max(hessian, 1)
            rules = rules._replace(level_noise=config.smoothing * noise)
        key = named_key(config.seed, "columns", start.number)
        grower = LevelGrower(rule, rules, key, np.zeros(config.n_statistics, np.int64))
        grower.learn(cells)
        while grower.request is not None:
            grower.learn((yield (Shard.histograms, start, *grower.request)))

        growth = growth_of(grower)
        leaves = np.flatnonzero(left_child(growth.nodes) == 0)
        hessians, residuals = grower.table.sums[leaves][:, [HESSIAN, RESIDUAL]].T
        residuals = residuals - residuals.clip(-l1, l1) if l1 else residuals
        steps = residuals / scales.residual / (np.maximum(hessians + l2, 1) / scales.hessian)
        if hessians[0]:  # else the subsample is empty
            quantiles = functools.partial(self._quantiles, start, growth, leaves)
            steps = config.loss.leaf_steps(steps, quantiles)
        if len(rules.directions):
            steps = in_order(growth.nodes, steps, rules.directions)
        gains = grower.table.gains[growth.splits] / scales.residual
        gains *= scales.hessian / scales.residual
        by_leaf = config.learning_rate * steps, hessians / scales.hessian
        return _finish(growth, gains, *by_leaf, self._ranks)

    def _quantiles(self, start: Start | None, growth: Growth, leaves: Array, level: float) -> Array:
        start = start or Start(0, self._scales())
        ask = functools.partial(self._shards.ask, Shard.residual_bins, start)
        return find_quantiles(leaves, level, functools.partial(ask, growth))


def constant_trees(values: Array, config: Config) -> list[Trees]:
    root, ranks = Growth.root(config.rules), config.layout.unchanged_ranks()
    return [_finish(root, np.empty(0), np.array([value]), np.ones(1), ranks) for value in values]


def _finish(growth: Growth, gains: Array, values: Array, hessians: Array, ranks: Array) -> Trees:
    nodes = growth.nodes.copy()
    nodes[left_child(nodes) == 0] = np.arange(len(values))
    by_column = np.bincount(column_of(nodes[growth.splits]), gains).astype(np.float64)
    columns = np.flatnonzero(by_column).astype(np.uint32)
    return Trees.skeleton(nodes, growth.sets.copy(), ranks)._replace(
        starts=np.array([[0] * 5, [len(nodes), len(values), len(values), len(columns), 0]]),
        values=values.reshape(-1, 1),
        leaf_weights=hessians.clip(1e-30, 1e30).astype(np.float32),
        split_columns=columns,
        column_shares=by_column[columns],
    )


def diverged(round_: int) -> InputError:
    if not round_:
        return InputError(
            "The loss is out of bounds before the first round. Check the scale of the target, and "
            "that any offset is on that of the raw score, such as the logarithm of an exposure."
        )
    return InputError(
        f"Boosting diverged: the loss had grown out of bounds by round {round_:,}. "
        "Lower learning_rate, or raise l2_regularization or min_child_weight."
    )

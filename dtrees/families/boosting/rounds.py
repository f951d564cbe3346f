"""The rounds of boosting, wherever the shards are."""

import functools
import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.families.boosting.leaves import Leaves
from dtrees.families.boosting.settings import Config
from dtrees.families.boosting.shard import Shard, Start
from dtrees.families.boosting.shards import Shards
from dtrees.kernels import Array, named_key
from dtrees.kernels.exact import coarse_total, coarse_totals
from dtrees.targets.losses.derivatives import TRAINING, VALIDATION, Scales
from dtrees.targets.losses.loss import TargetSums
from dtrees.training.settings import ROOM_FOR_A_SUM, power_of_two_within, unit_of_weight
from dtrees.tree import Rules, Trees
from dtrees.tree.grow.by_level import LevelGrower, NodeTable
from dtrees.tree.grow.gradient_rule import GradientRule, growth_of
from dtrees.tree.grow.leaf_quantiles import find_quantiles
from dtrees.tree.grow.sparse_rule import SparseGradientRule
from dtrees.tree.grow.tiles import HESSIAN, Growth
from dtrees.tree.split.monotonic import in_order

_TINY = 1e-250
_GrowingTree = Generator[tuple[Any, ...], Any, Trees]  # yields requests, is sent answers


class Round(NamedTuple):
    trees: list[Trees]
    train_loss: float  # the means, after these trees
    validation_loss: float | None
    metrics: list[float]  # `config.scoring` on those rows, if it is set
    scales: Scales  # of the next round's derivatives


class Rounds:
    def __init__(self, config: Config, shards: Shards) -> None:
        self._config, self._shards = config, shards
        kind = SparseGradientRule if config.is_sparse else GradientRule
        self._rules = [kind(config.new_search()) for _ in range(config.n_together)]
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
        elif self._shards.grow_whole:
            trees += self._shards.grow_round(functools.partial(self._grow_whole, self._scales()))
        else:
            scales, stop = self._scales(), len(trees) + n_scores
            while len(trees) < stop:
                pairs = zip(range(len(trees), stop), self._rules, strict=False)
                trees += self._grow_together(
                    [self._grow(Start(n, scales), rule) for n, rule in pairs]
                )
        sums, validation_weight = self._measure(scales), self._validation_weight
        validation_loss = sums[VALIDATION] / validation_weight if validation_weight else None
        losses = sums[TRAINING] / self._weight, validation_loss
        return Round(trees[-n_scores:], *losses, self._metrics(), self._scales())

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
        self._sums = coarse_totals(losses)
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
        cells, squares = (yield Shard.root, start).items
        rules, key = self._rules_for(start, cells, squares)
        grower = LevelGrower(rule, rules, key, np.zeros(self._config.n_statistics, np.int64))
        grower.learn(cells)
        while grower.request is not None:
            grower.learn((yield (Shard.histograms, start, *grower.request)))
        return self._with_leaves(start, rules, grower.table, grower.n_splits)

    def _grow_whole(self, scales: Scales, shard: Shard, number: int) -> Trees:
        cells, squares = shard.root(start := Start(number, scales)).items
        rules, key = self._rules_for(start, cells, squares)
        return self._with_leaves(start, rules, *shard.whole_tree(start, cells, rules, key))

    def _rules_for(self, start: Start, root: Any, squares: Array) -> tuple[Rules, int]:
        """A tree's rules in the units of its derivatives, and its key."""
        config, scales, noise = self._config, start.scales, 0.0
        lightest = min(config.min_child_weight * scales.hessian, 2 * ROOM_FOR_A_SUM)
        l1, l2 = min(config.l1 * scales.residual, 1e100), min(config.l2 * scales.hessian, 1e100)
        if len(squares):
            hessian = int(root[0, : config.layout.n_codes[0], HESSIAN].sum())
            noise = config.smoothing * (coarse_total(squares[0]) / max(hessian, 1))
        lightest = max(1, math.ceil(lightest))
        key = named_key(config.seed, "columns", start.number)
        return config.rules._replace(min_leaf_weight=lightest, l1=l1, l2=l2, level_noise=noise), key

    def _with_leaves(self, start: Start, rules: Rules, table: NodeTable, n_splits: int) -> Trees:
        config, growth = self._config, growth_of(table, n_splits)
        leaves = Leaves.of(growth, table, rules, start.scales, len(config.layout.n_codes))
        steps = leaves.steps
        if table.sums[0, HESSIAN]:  # else the subsample is empty
            quantiles = functools.partial(self._quantiles, start, growth, leaves.places)
            steps = config.loss.leaf_steps(steps, quantiles)
        if len(rules.directions):
            steps = in_order(growth.nodes, steps, rules.directions)
        return leaves.tree(config.learning_rate * steps, growth.sets, self._ranks)

    def _quantiles(self, start: Start | None, growth: Growth, leaves: Array, level: float) -> Array:
        start = start or Start(0, self._scales())
        ask = functools.partial(self._shards.ask, Shard.residual_bins, start)
        return find_quantiles(leaves, level, functools.partial(ask, growth))


def constant_trees(values: Array, config: Config) -> list[Trees]:
    sets, ranks = Growth.root(config.rules).sets, config.layout.unchanged_ranks()
    return [Leaves.of_a_root().tree(np.array([value]), sets, ranks) for value in values]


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

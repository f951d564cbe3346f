"""The `per_partition` strategy: each tree is grown from one partition, and rows never move."""

import heapq
import math

import numpy as np

from dtrees.errors import warn
from dtrees.kernels import Array
from dtrees.runtime.runner import Runner
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.tree import Builder

_FEWEST_ROWS = 32
_TOLERATED_DIFFERENCE = 0.1


def grow_per_partition(
    builder: Builder, table: EncodedTable, finished: FinishedTrees, runner: Runner
) -> None:
    mean_length = table.n_rows // len(table.blocks)
    table = table.joined(max(_FEWEST_ROWS, mean_length // 2)).on(runner)
    totals = runner.gather([(Totals.of, block, table.target) for block in table.blocks])
    factors = builder.sampling.class_weights if len(builder.sampling.class_weights) else 1.0
    weights = [math.fsum(partition.weights.floats() * factors) for partition in totals]
    homes = _allot(weights, finished.n_trees)
    _warn_of_losses(table.totals, totals, n_unused=sum(map(bool, weights)) - len(set(homes)))

    shared, indices = runner.share(builder), [index for run in finished.missing() for index in run]
    calls = [
        finished.saving(index, (Builder.build, shared, table.blocks[homes[index]], index))
        for index in indices
    ]
    runner.run(calls, lambda position, trees: finished.add(indices[position], trees))


def _allot(weights: list[float], n_trees: int) -> list[int]:
    """Each tree's partition, in proportion to their weights, by Sainte-Laguë's method."""
    queue = [(1 / weight, index, 1) for index, weight in enumerate(weights) if weight]
    heapq.heapify(queue)
    homes = []
    for _ in range(n_trees):
        _, index, divisor = queue[0]
        heapq.heapreplace(queue, ((divisor + 2) / weights[index], index, divisor + 2))
        homes.append(index)
    return homes


def _warn_of_losses(whole: Totals, partitions: list[Totals], n_unused: int) -> None:
    if n_unused:
        warn(
            f"{n_unused:,} of {len(partitions):,} partitions get no tree, so their rows are not "
            "learned from. Grow more trees, make fewer partitions, or use strategy='auto'."
        )
    if any(_differs(partition, whole) for partition in partitions if partition.n_rows):
        warn(
            "The partitions differ in their target, and with strategy='per_partition' each tree "
            "sees only one of them, which costs accuracy. Shuffle the rows, or use strategy='auto'."
        )


def _differs(partition: Totals, whole: Totals) -> bool:
    """Whether a partition's targets differ from the table's by more than chance explains."""
    chance = math.sqrt((len(whole.heaviest) + 4) / partition.n_rows)
    distance = np.abs(_profile(partition, whole) - _profile(whole, whole)).sum() / 2
    return bool(distance > _TOLERATED_DIFFERENCE + chance)


def _profile(totals: Totals, whole: Totals) -> Array:
    """The shares of the classes, and the mean target in units of the typical deviation."""
    weights = totals.weights.floats()
    typical = whole.deviations.floats()[1] / whole.weights.floats().sum()
    return np.append(weights, totals.deviations.floats()[2] / (typical or 1)) / weights.sum()

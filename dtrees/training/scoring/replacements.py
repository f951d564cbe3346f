"""Which rows get other outputs when a column is replaced, and what those are.

No rows are shuffled: a replacement comes from a sample of the table, by a hash of the column, the
repeat and the row. So the result does not depend on the partitioning.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, named_key
from dtrees.model.base import Model
from dtrees.tree import Block
from dtrees.tree.predict.replacing import Trials


class Rows(NamedTuple):
    """The arguments of `Model.scores`."""

    outputs: Array
    targets: Array
    weights: Array

    def take(self, places: Array) -> "Rows":
        return Rows(*(one.take(places, axis=0) for one in self))


class Changes(NamedTuple):
    """The scored rows of one run, and what the trials make of their outputs."""

    intact: Rows
    n_trials: int
    # For each row and trial in which the outputs may differ:
    rows: Array
    trials: Array
    outputs: Array


def trials_of(model: Model, donors: Array, columns: Array, n_repeats: int) -> Trials:
    places = np.full(len(model.schema.names), -1, np.int64)
    places[columns] = np.arange(len(columns))
    pairs = itertools.product(columns.tolist(), range(n_repeats))
    keys = np.array([named_key(model.origin.seed, "permutation", *pair) for pair in pairs])
    return Trials(places, keys.reshape(-1, n_repeats), np.ascontiguousarray(donors.T[columns]))


@dataclass(frozen=True)
class Predicting:
    """How rows are predicted and weighted. Those with no weight or prediction are left out."""

    is_out_of_bag: bool
    unit: float | None  # the factor that makes weights whole, or None if each row counts once

    def intact(self, model: Model, block: Block) -> Rows:
        if self.is_out_of_bag:
            return self.scored(model.out_of_bag_outputs(block), block)
        return self.scored(model.outputs(block.codes), block)

    def scored(self, outputs: Array, block: Block) -> Rows:
        weights = self._weights(block)
        if self.is_out_of_bag:
            weights = weights * ~np.isnan(outputs[:, 0])
        return Rows(outputs, block.targets, weights).take(np.flatnonzero(weights))

    def changes(self, model: Model, block: Block, trials: Trials) -> Iterator[Changes]:
        """The changes in runs of rows, of which there is at least one."""
        for run, found in model.when_replaced(block, trials, self.is_out_of_bag):
            intact = Rows(found.intact, run.targets, self._weights(run) * (found.n_votes > 0))
            rows, numbers, outputs = found.rows, found.trials, found.sums
            if not (is_scored := intact.weights > 0).all():
                kept, places = is_scored[rows], is_scored.cumsum() - 1
                intact = intact.take(np.flatnonzero(is_scored))
                rows, numbers, outputs = places[rows[kept]], numbers[kept], outputs[kept]
            yield Changes(intact, trials.keys.size, rows, numbers, outputs)

    def _weights(self, block: Block) -> Array:
        weights = block.all_weights()
        return 1.0 * (weights > 0) if self.unit is None else np.ceil(weights * self.unit)

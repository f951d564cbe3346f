"""Which rows get other outputs when a column is replaced, and what those are.

No rows are shuffled: a replacement comes from a sample of the table, by a hash of the column, the
repeat and the row. So the result does not depend on the partitioning.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, named_key, row_uniforms
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.model.scorer import Scorer
from dtrees.tree import Block
from dtrees.tree.predict.replacing import Replaced, Trials, Versions, sums_when_replaced

_TILE_ROWS, _TILE_CELLS = 2**11, 2**22
_STORED_TILE_CELLS = 2**24  # as each tile reads the whole store
_RUN_CELLS = 2**21  # of changed outputs, after which they are scored
_FEWEST_ROWS = 2**8  # that are worth a prediction


class Rows(NamedTuple):
    """As `Model.scores` takes them."""

    outputs: Array
    targets: Array
    weights: Array

    def take(self, places: Array) -> "Rows":
        return Rows(*(one.take(places, axis=0) for one in self))


class Changes(NamedTuple):
    """Of a run of rows, those that are scored."""

    intact: Rows
    n_trials: int
    # For each row and trial in which the outputs may differ:
    rows: Array
    trials: Array
    outputs: Array

    def before_and_after(self) -> tuple[Rows, Rows]:
        before = self.intact.take(self.rows)
        return before, before._replace(outputs=self.outputs)


def trials_of(model: Model, donors: Array, columns: Array, n_repeats: int) -> Trials:
    places = np.full(len(model.schema.names), -1, np.int64)
    places[columns] = np.arange(len(columns))
    pairs = itertools.product(columns.tolist(), range(n_repeats))
    keys = np.array([named_key(model.origin.seed, "permutation", *pair) for pair in pairs])
    return Trials(places, keys.reshape(-1, n_repeats), np.ascontiguousarray(donors.T[columns]))


@dataclass(frozen=True)
class Predicting:
    """How rows are predicted and weighed."""

    is_out_of_bag: bool  # and then each row counts once
    unit: float = 1.0  # of the weights

    def intact(self, model: Model, block: Block) -> Rows:
        if self.is_out_of_bag:
            outputs = model.out_of_bag_outputs(block)
            weights = self._weights(block) * ~np.isnan(outputs[:, 0])
        else:
            outputs, weights = model.outputs(block.codes), self._weights(block)
        return Rows(outputs, block.targets, weights).take(np.flatnonzero(weights))

    def changes(self, model: Model, block: Block, trials: Trials) -> Iterator[Changes]:
        """In runs of rows, of which there is at least one."""
        if not isinstance(model, Ensemble):
            step = max(_FEWEST_ROWS, _RUN_CELLS // (trials.keys.size * model.target.n_outputs))
            for own in block.runs(step) or [block]:
                yield self._by_predicting_again(model, own, trials)
            return
        cells = _STORED_TILE_CELLS if model.is_stored else _TILE_CELLS
        starts, n_trials = model.starting_scores(len(block)), trials.keys.size
        most_rows = len(block) if model.is_stored else min(len(block), _TILE_ROWS)
        step = max(1, min(most_rows, cells // (n_trials * starts.shape[1])))
        room = Versions.allocate(step, n_trials, starts.shape[1])
        sampling = model.origin.sampling if self.is_out_of_bag else None
        scorer = Scorer(model.predictor, model.target, sampling)
        tiles, first, n_cells = [], 0, 0
        for start in range(0, max(len(block), 1), step):
            stop = start + step
            rows = scorer.rows_of(block.cut(start, stop))._replace(multi_output=None)
            tile = sums_when_replaced(model.predictors(), rows, starts[start:stop], trials, room)
            tiles.append(tile._replace(rows=tile.rows + start - first))
            n_cells += tile.sums.size
            if n_cells > _RUN_CELLS or stop >= len(block):
                run = Replaced(*map(np.concatenate, zip(*tiles, strict=True)))
                yield self._from_sums(model, block.cut(first, stop), run, n_trials)
                tiles, first, n_cells = [], stop, 0

    def _weights(self, block: Block) -> Array:
        weights = block.all_weights()
        return 1.0 * (weights > 0) if self.is_out_of_bag else np.ceil(weights * self.unit)

    def _from_sums(self, model: Ensemble, block: Block, run: Replaced, n_trials: int) -> Changes:
        def outputs_of(sums: Array, n_votes: Array) -> Array:
            if self.is_out_of_bag:
                return sums / np.maximum(n_votes, 1)[:, None]
            return model.through_link(sums / model.divisor)

        weights = self._weights(block) * (run.n_votes > 0)
        intact = Rows(outputs_of(run.intact, run.n_votes), block.targets, weights)
        outputs = outputs_of(run.sums, run.n_votes[run.rows])
        return _of_scored_rows(Changes(intact, n_trials, run.rows, run.trials, outputs))

    def _by_predicting_again(self, model: Model, block: Block, trials: Trials) -> Changes:
        """For a model that has no trees."""
        block = replace(block, codes=np.asarray(block.codes))
        intact = Rows(model.outputs(block.codes), block.targets, self._weights(block))
        inputs, found = block.codes.copy(), list[Any]()
        for place, column in enumerate(np.flatnonzero(trials.places >= 0)):
            for key in trials.keys[place].tolist():
                draws = row_uniforms(key, block.first_row, len(block)) * trials.donors.shape[1]
                inputs[:, column] = trials.donors[place, draws.astype(np.intp)]
                outputs = model.outputs(inputs)
                rows = np.flatnonzero((outputs != intact.outputs).any(axis=1))
                found.append((rows, np.full(len(rows), len(found)), outputs[rows]))
            inputs[:, column] = block.codes[:, column]
        joined = map(np.concatenate, zip(*found, strict=True))
        return _of_scored_rows(Changes(intact, len(found), *joined))


def _of_scored_rows(changes: Changes) -> Changes:
    intact, n_trials, rows, trials, outputs = changes
    if (is_scored := intact.weights > 0).all():
        return changes
    kept, places = is_scored[rows], is_scored.cumsum() - 1
    intact = intact.take(np.flatnonzero(is_scored))
    return Changes(intact, n_trials, places[rows[kept]], trials[kept], outputs[kept])

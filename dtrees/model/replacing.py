"""How a model's outputs change in trials, each of which replaces one column's values.

Both functions yield runs of a block's rows, at least one, each with its `Replaced`.
"""

from collections.abc import Callable, Iterator

import numpy as np

from dtrees.kernels import Array, row_uniforms
from dtrees.model.scorer import Scorer
from dtrees.tree import Block, Predictor
from dtrees.tree.predict.replacing import Replaced, Trials, Versions, sums_when_replaced

_TILE_ROWS, _TILE_CELLS = 2**11, 2**22
_STORED_TILE_CELLS = 2**24  # as each tile reads the whole store
_RUN_CELLS = 2**21  # of changed outputs, after which they are scored
_FEWEST_ROWS = 2**8  # that are worth a prediction

Runs = Iterator[tuple[Block, Replaced]]


def by_predicting_again(
    predict: Callable[[Array, slice], Array], n_outputs: int, block: Block, trials: Trials
) -> Runs:
    """For any model: predict all rows in each trial. `predict` is also told which rows they are."""
    step = max(_FEWEST_ROWS, _RUN_CELLS // (trials.keys.size * n_outputs))
    for run in block.runs(step) or [block]:
        original = np.asarray(run.codes)
        own = slice(start := run.first_row - block.first_row, start + len(run))
        inputs, intact, found = original.copy(), predict(original, own), list[tuple[Array, ...]]()
        for place, column in enumerate(np.flatnonzero(trials.places >= 0)):
            for key in trials.keys[place].tolist():
                draws = row_uniforms(key, run.first_row, len(run)) * trials.donors.shape[1]
                inputs[:, column] = trials.donors[place, draws.astype(np.intp)]
                outputs = predict(inputs, own)
                rows = np.flatnonzero((outputs != intact).any(axis=1))
                found.append((rows, np.full(len(rows), len(found)), outputs[rows]))
            inputs[:, column] = original[:, column]
        changes = map(np.concatenate, zip(*found, strict=True))
        yield run, Replaced(intact, np.ones(len(run), np.int64), *changes)


def by_walking_trees(
    predictors: Callable[[], Iterator[Predictor]],
    scorer: Scorer,
    starts: Array,
    is_stored: bool,
    block: Block,
    trials: Trials,
) -> Runs:
    """For trees: add their leaves to `starts`, and follow a trial only where its path differs."""
    cells, n_trials = _STORED_TILE_CELLS if is_stored else _TILE_CELLS, trials.keys.size
    most_rows = len(block) if is_stored else min(len(block), _TILE_ROWS)
    step = max(1, min(most_rows, cells // (n_trials * starts.shape[1])))
    room = Versions.allocate(step, n_trials, starts.shape[1])
    tiles, first, n_cells = [], 0, 0
    for start in range(0, max(len(block), 1), step):
        stop = start + step
        rows = scorer.rows_of(block.cut(start, stop))._replace(multi_output=None)
        tile = sums_when_replaced(predictors(), rows, starts[start:stop], trials, room)
        tiles.append(tile._replace(rows=tile.rows + start - first))
        n_cells += tile.sums.size
        if n_cells > _RUN_CELLS or stop >= len(block):
            yield block.cut(first, stop), Replaced(*map(np.concatenate, zip(*tiles, strict=True)))
            tiles, first, n_cells = [], stop, 0

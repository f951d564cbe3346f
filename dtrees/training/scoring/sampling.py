"""Some rows of a table, for pictures. Which ones does not depend on the partitioning."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import warn
from dtrees.kernels import Array, named_key, row_uniforms
from dtrees.model.base import Model
from dtrees.runtime.runner import Runner
from dtrees.table.container_types import is_sparse
from dtrees.table.parts import Part
from dtrees.table.roles import read_offsets, read_weights
from dtrees.table.source import Source
from dtrees.training.encoded import EncodedTable
from dtrees.training.measuring import align
from dtrees.training.scoring.oob_prediction import oob_outputs
from dtrees.training.weights import count_weighted
from dtrees.tree import Block
from dtrees.tree.sparse import joined

_MOST_DENSE_CELLS, _FEWEST_ROWS = 2**25, 100


@dataclass(frozen=True)
class Sample:
    codes: Any  # sparse, if the rows are; and so the inputs
    values: pd.DataFrame  # of the features that were asked for, by their numbers
    weights: Array
    inputs: Any  # of the model
    offsets: Array  # or none

    def __add__(self, other: "Sample") -> "Sample":
        if not (len(self.codes) and len(other.codes)):  # whose columns may have other types
            return self if len(self.codes) else other
        codes, values = joined([self.codes, other.codes]), pd.concat([self.values, other.values])
        inputs = joined([self.inputs, other.inputs])
        weights = np.append(self.weights, other.weights)
        return Sample(codes, values, weights, inputs, np.append(self.offsets, other.offsets))


def dense_pieces(rows: Any) -> Iterator[tuple[slice, Array]]:
    """Copies of a sample's codes or inputs, each small enough to be dense, with their places."""
    step = max(_FEWEST_ROWS, _MOST_DENSE_CELLS // rows.shape[1])
    for start in range(0, max(len(rows), 1), step):
        yield (place := slice(start, start + step)), np.array(rows[place])


def sample_rows(
    model: Model, source: Source, columns: list[int], n_rows: int, runner: Runner
) -> Sample:
    """About `n_rows` of them, or all."""
    return _sampled(_features, source, n_rows, runner, model.without_bulk(), columns)


def sample_inputs(model: Model, rows: Source | EncodedTable, n_rows: int, runner: Runner) -> Array:
    """The model's inputs for about `n_rows` of them, or all. They are dense."""
    if isinstance(rows, EncodedTable):
        return np.vstack(rows.total(_inputs_in, n_rows / rows.totals.n_rows, model.without_bulk()))
    return np.asarray(sample_rows(model, rows, [], n_rows, runner).inputs)


def sample_table(source: Source, n_rows: int, runner: Runner) -> tuple[pd.DataFrame, Array]:
    """All of the user's own columns, and the weights."""
    most_rows = max(_FEWEST_ROWS, _MOST_DENSE_CELLS // len(source.features))
    if is_sparse(source.table) and min(n_rows, source.table.shape[0]) > most_rows:
        warn(f"A pipeline's sparse rows are made dense, so only about {most_rows:,} are taken.")
        n_rows = most_rows
    frames, weights = zip(*_sampled(_pieces, source, n_rows, runner), strict=True)
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(filled, ignore_index=True), np.concatenate(weights)


def sample_predictions(
    model: Model, source: Source | EncodedTable, n_rows: int, out_of_bag: bool, runner: Runner
) -> Array:
    """[row]: a regression's weight, target and prediction."""
    if isinstance(source, EncodedTable):
        return np.vstack(source.total(_predictions_in, n_rows / source.totals.n_rows, model))
    return np.vstack(_sampled(_predictions, source, n_rows, runner, model, out_of_bag))


def _sampled(function: Any, source: Source, n_rows: int, runner: Runner, *arguments: Any) -> Any:
    runner = runner.beside(source)
    source = source if source.lengths else align(source, runner)
    n_weighted = source.n_rows
    if "weights" in source.columns:
        n_weighted = max(1, runner.total(source.calls(count_weighted)))
    calls = source.calls(function, n_rows / n_weighted, *map(runner.share, arguments))
    return runner.total(calls, "Sampling")


def _weights(part: Part) -> Array:
    return np.ones(len(part)) if part.weights is None else read_weights(part)


def _choose(part: Part, share: float) -> Array:
    uniforms = row_uniforms(named_key("sample"), part.first_row, len(part))
    return np.flatnonzero((uniforms < share) & (_weights(part) > 0))


def _features(part: Part, share: float, model: Model, columns: list[int]) -> Sample:
    rows = _rows_of(part, chosen := _choose(part, share))
    if rows.stays_sparse:
        values = pd.DataFrame(rows.stored()[:, columns].toarray(), columns=columns)
    else:
        values = pd.DataFrame(rows.cells()).iloc[:, columns].set_axis(columns, axis=1)
    codes, inputs = model.schema.encode_new_rows(rows), model.inputs(rows)
    return Sample(codes, values, _weights(part)[chosen], inputs, read_offsets(rows))


def _pieces(part: Part, share: float) -> list[Any]:
    table = _rows_of(part, chosen := _choose(part, share)).table
    return [(pd.DataFrame(table.toarray() if is_sparse(table) else table), _weights(part)[chosen])]


def _predictions(part: Part, share: float, model: Any, out_of_bag: bool) -> list[Array]:
    chosen = _choose(part, share)
    if out_of_bag:
        outputs = oob_outputs(model, part)[chosen]
    else:
        rows = _rows_of(part, chosen)
        outputs = model.with_offsets(read_offsets(rows)).outputs(model.inputs(rows))
    return [
        np.column_stack([_weights(part)[chosen], model.target.encode(part)[0][chosen], outputs])
    ]


def _predictions_in(block: Block, share: float, model: Model) -> list[Array]:
    rows = block.take(drawn_rows(block, share), 0)
    outputs = model.with_offsets(rows.offsets).outputs(model.inputs_in(rows))
    return [np.column_stack([rows.all_weights(), rows.targets, outputs])]


def _inputs_in(block: Block, share: float, model: Model) -> list[Array]:
    return [np.asarray(model.inputs_in(block.take(drawn_rows(block, share), 0)))]


def drawn_rows(block: Block, share: float) -> Array:
    is_drawn = row_uniforms(named_key("sample"), block.first_row, len(block)) < share
    return is_drawn & (block.all_weights() > 0)


def _rows_of(part: Part, chosen: Array) -> Part:
    offset = None if part.offset is None else read_offsets(part)[chosen]
    return Part(0, getattr(part.table, "iloc", part.table)[chosen], part.features, offset=offset)

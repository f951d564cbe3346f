"""Random samples of a table's rows. Which rows are drawn does not depend on the partitioning."""

from collections.abc import Callable, Iterator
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
from dtrees.table.roles import read_groups, read_offsets, read_weights
from dtrees.table.source import Source
from dtrees.training.bad_rows import naming_bad_rows
from dtrees.training.encoded import EncodedTable
from dtrees.training.measuring import align
from dtrees.training.scoring.oob_prediction import oob_outputs
from dtrees.training.scoring.passes import Scorable
from dtrees.training.weights import count_weighted
from dtrees.tree import Block
from dtrees.tree.sparse import joined

_MOST_DENSE_CELLS, _FEWEST_ROWS = 2**25, 100


@dataclass(frozen=True)
class Sample:
    codes: Any  # an array, or `SparseCodes` if the rows are sparse, and likewise the inputs
    values: pd.DataFrame  # of the features that were asked for, by their numbers
    weights: Array
    inputs: Any  # of the model
    offsets: Array  # empty if the rows have none

    def __add__(self, other: "Sample") -> "Sample":
        if not (len(self.codes) and len(other.codes)):  # whose columns may have other types
            return self if len(self.codes) else other
        codes, values = joined([self.codes, other.codes]), pd.concat([self.values, other.values])
        inputs = joined([self.inputs, other.inputs])
        weights = np.append(self.weights, other.weights)
        return Sample(codes, values, weights, inputs, np.append(self.offsets, other.offsets))


@dataclass(frozen=True)
class Errors:
    """A regressor's predictions for some rows, with what else is known of those."""

    weights: Array
    targets: Array
    predictions: Array
    groups: Array  # empty if the rows have none
    values: Array  # of some features

    def __add__(self, other: "Errors") -> "Errors":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Errors(*map(np.concatenate, pairs))


def dense_pieces(rows: Any) -> Iterator[tuple[slice, Array]]:
    """Copies of a sample's codes or inputs, each small enough to be dense, with their places."""
    step = max(_FEWEST_ROWS, _MOST_DENSE_CELLS // rows.shape[1])
    for start in range(0, max(len(rows), 1), step):
        yield (place := slice(start, start + step)), np.array(rows[place])


def sample_rows(
    model: Model, source: Source, columns: list[int], n_rows: int, runner: Runner
) -> Sample:
    """About `n_rows` rows, or all if there are fewer, with the values of these columns."""
    return _sampled(_features, source, n_rows, runner, model.without_bulk(), columns)


def sample_inputs(model: Model, rows: Scorable, n_rows: int, runner: Runner) -> Array:
    """The model's inputs for about `n_rows` rows, as a dense array."""
    return np.vstack(_sampled(_inputs, rows, n_rows, runner, model.without_bulk()))


def sample_table(source: Source, n_rows: int, runner: Runner) -> tuple[pd.DataFrame, Array]:
    """All of the user's columns for about `n_rows` rows, and those rows' weights."""
    most_rows = max(_FEWEST_ROWS, _MOST_DENSE_CELLS // len(source.features))
    if is_sparse(source.table) and min(n_rows, source.table.shape[0]) > most_rows:
        warn(f"A pipeline's sparse rows are made dense, so only about {most_rows:,} are taken.")
        n_rows = most_rows
    frames, weights = zip(*_sampled(_pieces, source, n_rows, runner), strict=True)
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(filled, ignore_index=True), np.concatenate(weights)


def sample_predictions(
    model: Model, rows: Scorable, n_rows: int, out_of_bag: bool, runner: Runner
) -> Array:
    """The weight, target and prediction of about `n_rows` rows of a regression, as columns."""
    return np.vstack(_sampled(_predictions, rows, n_rows, runner, model, out_of_bag))


def sample_errors(
    model: Model,
    rows: Source,
    n_rows: int,
    out_of_bag: bool,
    values: Callable[[Part], Array],
    then: Callable[[Errors], Any],
    runner: Runner,
) -> Any:
    """What `then` makes of about `n_rows` rows. It runs on a worker, which the rows never leave."""
    with naming_bad_rows(rows, model.target.encode, runner.beside(rows)):
        return _sampled(_errors, rows, n_rows, runner, model, out_of_bag, values, then=then)


def drawn_rows(rows: Part | Block, share: float | Array) -> Array:
    """Whether each row is in the sample. One whose weight is 0 never is."""
    is_drawn = row_uniforms(named_key("sample"), rows.first_row, len(rows)) < share
    return is_drawn & (_weights(rows) > 0)


def _sampled(
    function: Callable[..., Any],
    rows: Scorable,
    n_rows: int,
    runner: Runner,
    *arguments: Any,
    then: Callable[[Any], Any] | None = None,
) -> Any:
    """The sum of `function(part or block, share to draw, *arguments)`."""
    if isinstance(rows, EncodedTable):
        return rows.total(function, n_rows / rows.totals.n_rows, *arguments)
    runner = runner.beside(rows)
    source = rows if rows.lengths else align(rows, runner)
    n_weighted = source.n_rows
    if "weights" in source.columns:
        n_weighted = max(1, runner.total(source.calls(count_weighted)))
    calls = source.calls(function, n_rows / n_weighted, *map(runner.share, arguments))
    return runner.total(calls, "Sampling", then=then)


def _weights(rows: Part | Block) -> Array:
    if isinstance(rows, Block):
        return rows.all_weights()
    return np.ones(len(rows)) if rows.weights is None else read_weights(rows)


def _take(part: Part, is_drawn: Array) -> Part:
    offset = None if part.offset is None else read_offsets(part)
    return Part(0, part.table, part.features, offset=offset).take(np.flatnonzero(is_drawn))


def _inputs_and_offsets(rows: Part | Block, is_drawn: Array, model: Model) -> tuple[Array, Array]:
    if isinstance(rows, Block):
        block = rows.take(is_drawn, 0)
        return model.inputs_in(block), block.offsets
    part = _take(rows, is_drawn)
    return model.inputs(part), read_offsets(part)


def _features(part: Part, share: float, model: Model, columns: list[int]) -> Sample:
    rows = _take(part, is_drawn := drawn_rows(part, share))
    if rows.stays_sparse:
        values = pd.DataFrame(rows.stored()[:, columns].toarray(), columns=columns)
    else:
        values = pd.DataFrame(rows.cells()).iloc[:, columns].set_axis(columns, axis=1)
    codes, inputs = model.schema.encode_new_rows(rows), model.inputs(rows)
    return Sample(codes, values, _weights(part)[is_drawn], inputs, read_offsets(rows))


def _pieces(part: Part, share: float) -> list[tuple[pd.DataFrame, Array]]:
    table = _take(part, is_drawn := drawn_rows(part, share)).table
    frame = pd.DataFrame(table.toarray() if is_sparse(table) else table)
    return [(frame, _weights(part)[is_drawn])]


def _inputs(rows: Part | Block, share: float, model: Model) -> list[Array]:
    return [np.asarray(_inputs_and_offsets(rows, drawn_rows(rows, share), model)[0])]


def _predictions(rows: Part | Block, share: float, model: Model, out_of_bag: bool) -> list[Array]:
    is_drawn = drawn_rows(rows, share)
    if out_of_bag and isinstance(rows, Part):
        outputs = oob_outputs(model, rows)[is_drawn]
    else:
        inputs, offsets = _inputs_and_offsets(rows, is_drawn, model)
        outputs = model.with_offsets(offsets).outputs(inputs)
    targets = rows.targets if isinstance(rows, Block) else model.target.encode(rows)[0]
    return [np.column_stack([_weights(rows)[is_drawn], targets[is_drawn], outputs])]


def _errors(
    part: Part, share: float, model: Model, out_of_bag: bool, values: Callable[[Part], Array]
) -> Errors:
    model.check_batch(part)
    [columns], is_drawn = _predictions(part, share, model, out_of_bag), drawn_rows(part, share)
    is_drawn[is_drawn] = is_scored = ~np.isnan(columns[:, 2])
    (weights, targets, predictions), groups = columns[is_scored].T, read_groups(part)
    groups = groups[is_drawn] if len(groups) else groups
    return Errors(weights, targets, predictions, groups, values(_take(part, is_drawn)))

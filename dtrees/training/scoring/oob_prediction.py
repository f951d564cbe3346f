"""Out-of-bag results for each training row, after the fit. The bags are drawn again."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np

from dtrees.errors import InputError
from dtrees.families.forest.model import Averaged
from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.prediction import (
    Output,
    as_pandas,
    compute,
    empty_like,
    in_graph_once,
    predict_part,
    with_missing,
)
from dtrees.runtime.runner import Runner
from dtrees.table.container_types import has_labels
from dtrees.table.encode import block_checksum, encode_part
from dtrees.table.partitions import Position, has_value
from dtrees.table.parts import Part
from dtrees.table.source import Source, source_changed
from dtrees.training.reading import Request, align, possible_schemas
from dtrees.training.scoring.by_row import as_collection
from dtrees.tree import BAG_VERSION


def oob_outputs(model: Averaged, part: Part) -> Array:
    """[row, output], with NaN for a row that was in every bag."""
    if not len(part):
        return np.empty((0, model.target.n_outputs))
    return (
        model.scorer().vote_all(encode_part(part, model.schema, model.target), model.trees).means()
    )


def oob_predictions(model: Averaged, part: Part, may_be_missing: bool) -> Array:
    return model.target.decide(oob_outputs(model, part), may_be_missing)


def predict_out_of_bag(model: Model, source: Source, output: Output, runner: Runner) -> Any:
    source, checksums = recognise(model, source, runner)
    whole = source.undropped or source  # a row that was dropped gets a gap
    targets = whole.columns["target"]
    if not source.is_lazy:
        values = compute(model, source.whole(), output, runner.local.n_threads)
        values = _beside_dropped(values, targets.partitions[0], targets.position)
        return values if output.kept is None else as_pandas(values, whole.table, output, model)
    shared, pieces = (in_graph_once(model), in_graph_once(output)), []
    for index, (reading, *arguments) in enumerate(source.calls(_predict_checked, *shared)):
        values = dask.delayed(reading, traverse=False)(*arguments, checksums[index])
        values = dask.delayed(_beside_dropped)(values, targets.partitions[index], targets.position)
        pieces.append(dask.delayed(_like_partition)(values, whole.partitions[index], *shared))
    meta = predict_part(Part(0, empty_like(source.table), source.features), model, output)
    return as_collection(pieces, meta, whole, output)


def _beside_dropped(values: Array, partition: Any, position: Position) -> Array:
    is_whole = len(values) == partition.shape[0]
    return values if is_whole else with_missing(values, has_value(partition, position))


def _like_partition(values: Array, table: Any, model: Model, output: Output) -> Any:
    return as_pandas(values, table, output, model) if has_labels(table) else values


def recognise(model: Model, source: Source, runner: Runner) -> tuple[Source, list[int]]:
    """The measured source and its parts' checksums, if it holds the rows of the fit."""
    origin, runner = model.origin, runner.beside(source)
    if not origin.sampling.bootstrap:
        raise InputError("No row is out of bag without bootstrapping. Fit with bootstrap=True.")
    if origin.bag_version != BAG_VERSION:
        raise InputError("Another release of dtrees drew this model's bags. Fit it again.")
    source = align(source, runner)
    if source.n_rows != origin.n_rows:
        raise _other_data(f"it has {source.n_rows:,} rows, and the fit had {origin.n_rows:,}")
    checksums = _checksums(model, source, runner)
    if not _are_known(model, checksums):
        raise _other_data("its values, order, targets, weights or groups differ")
    return source, checksums


def is_training_data(model: Model, source: Source, runner: Runner) -> bool:
    """Of a source that is aligned."""
    runner = runner.beside(source)
    return source.n_rows == model.origin.n_rows and _are_known(
        model, _checksums(model, source, runner)
    )


def with_whole_schema(model: Any, request: Request, runner: Runner) -> Any:
    """A model is stored without unused edges and names. Its own rows give them again."""
    source = align(request.source, runner.beside(request.source))
    if source.n_rows != model.origin.n_rows:
        return model
    for schema in possible_schemas(request._replace(source=source), runner):
        if np.array_equal(schema.edge_starts, model.schema.edge_starts):
            whole = replace(model, schema=model.schema.restored_from(schema))
            if model.schema.equals(whole.schema) and is_training_data(whole, source, runner):
                return whole
    return model


def _checksums(model: Model, source: Source, runner: Runner) -> list[int]:
    calls = source.calls(_checksum, runner.share(model.without_bulk()))
    return runner.gather(calls, "Checking the rows")


def _are_known(model: Model, checksums: list[int]) -> bool:
    return bool(np.bitwise_xor.reduce(checksums) == model.origin.checksum)


def _other_data(reason: str) -> InputError:
    return InputError(
        f"Out-of-bag results exist only for the training data, and this is other data: {reason}. "
        "Pass the arguments that fit took, or use predict for new rows."
    )


def _checksum(part: Part, model: Model) -> int:
    return block_checksum(encode_part(part, model.schema, model.target))


def _predict_checked(part: Part, model: Model, output: Output, checksum: int) -> Any:
    if _checksum(part, model) != checksum:
        raise source_changed(part.first_row)
    return compute(model, part, output, threads=1)

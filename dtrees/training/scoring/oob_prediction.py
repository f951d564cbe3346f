"""Out-of-bag results for each training row, after the fit. The bags are drawn again."""

import functools
import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.prediction import Output
from dtrees.model.shaping import predict_source
from dtrees.runtime.runner import Runner
from dtrees.table.encode import block_checksum, encode_part
from dtrees.table.parts import Part
from dtrees.table.source import Source, source_changed
from dtrees.training.measuring import align
from dtrees.training.request import Request
from dtrees.training.surveying import possible_schemas
from dtrees.tree import BAG_VERSION


def oob_outputs(model: Model, part: Part) -> Array:
    """[row, output], with NaN for a row that was in every bag."""
    if not len(part):
        return np.empty((0, model.target.n_outputs))
    return model.out_of_bag_outputs(encode_part(part, model.schema, model.target))


def oob_predictions(model: Model, part: Part, may_be_missing: bool) -> Array:
    return model.target.decide(oob_outputs(model, part), may_be_missing)


def predict_out_of_bag(model: Model, source: Source, output: Output, runner: Runner) -> Any:
    source, checksums = recognise(model, source, runner)
    by_first_row = dict(zip(itertools.accumulate([0, *source.lengths]), checksums, strict=False))
    check = functools.partial(_check_unchanged, by_first_row)
    return predict_source(model, source, output, runner.local.n_threads, check)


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


def _check_unchanged(checksums: dict[int, int], part: Part, model: Model) -> None:
    if len(part) and _checksum(part, model) != checksums[part.first_row]:
        raise source_changed(part.first_row)

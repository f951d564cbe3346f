"""Out-of-bag results for each training row, after the fit. The bags are drawn again."""

import functools
import itertools
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.prediction import Output
from dtrees.model.shaping import predict_source
from dtrees.runtime.runner import Runner
from dtrees.table.encode import encode_part
from dtrees.table.parts import Part
from dtrees.table.source import Source
from dtrees.training.scoring.training_rows import checked_block, recognise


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
    check = functools.partial(_check_unchanged, by_first_row) if source.is_lazy else None
    return predict_source(model, source, output, runner.local.n_threads, check)


def _check_unchanged(checksums: dict[int, int], part: Part, model: Model) -> Part:
    checked_block(part, model, checksums[part.first_row])
    return part

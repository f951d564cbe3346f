"""Results for each row as frames in order, with the columns that --keep names."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dtrees.model.base import Model
from dtrees.model.prediction import Output, compute
from dtrees.model.shaping import Prepare, as_pandas
from dtrees.runtime.runner import Call, Runner
from dtrees.table.container_types import Table, has_labels, is_named_sparse
from dtrees.table.parts import Part
from dtrees.table.selection import positions_of
from dtrees.table.source import Source

_Kept = Callable[[Part], pd.DataFrame]


def frames_of(
    of_part: Callable[..., pd.DataFrame],
    model: Model,
    source: Source,
    result: Output,
    table: Table,
    keep: Sequence[str],
    runner: Runner,
) -> Iterator[pd.DataFrame]:
    """`table` is the one from which the source was made."""
    positions = dict(zip(keep, positions_of(keep, table, "--keep names"), strict=True))
    types = table.column_types if is_named_sparse(table) else {}
    kept = functools.partial(_kept_in, positions=positions, types=types)
    result = result.keeping(keep, pd.DataFrame(columns=list(positions)))
    return _in_order(source.calls(of_part, runner.share(model), runner.share(result), kept), runner)


def _in_order(calls: list[Call], runner: Runner) -> Iterator[pd.DataFrame]:
    """The partitions of the result, of which only a few are in memory at a time."""
    step = 2 * runner.n_threads
    with runner.progress.stage("Predicting", len(calls)) as advance:
        for start in range(0, len(calls), step):
            frames = runner.gather(calls[start : start + step])
            yield from frames
            advance(len(frames))


def _kept_in(part: Part, positions: dict[str, int], types: Mapping[str, type]) -> pd.DataFrame:
    """The columns to copy to the output. `types` are those of a sparse table's columns."""
    places = list(positions.values())
    if has_labels(part.table):
        return part.table.iloc[:, places]
    frame = pd.DataFrame(part.table[:, places].toarray(), columns=list(positions))
    return frame.astype({name: types.get(name, float) for name in positions})


def explained(part: Part, model: Model, output: Output, kept: _Kept) -> pd.DataFrame:
    return as_pandas(compute(model, part, output, threads=1), kept(part), output, model)


def predicted(
    more: list[Output], part: Part, model: Model, output: Output, kept: _Kept
) -> pd.DataFrame:
    """The prediction columns, and then any of probabilities, or of `more` such as intervals."""
    outputs, names = compute(model, part, output, threads=1), model.target.prediction_columns
    frame = as_pandas(
        model.target.decide(outputs, may_be_missing=part.folds is not None),
        kept(part),
        replace(output, columns=names),
        model if names else None,
    )
    rest = np.hstack([compute(model, part, one, threads=1) for one in more] or [outputs])
    added = dict(zip((output.columns or [])[len(model.target.parts) :], rest.T, strict=False))
    return pd.concat([frame.reset_index(drop=True), pd.DataFrame(added, range(len(frame)))], axis=1)


def predicted_out_of_fold(
    prepare: Prepare, part: Part, model: Model, output: Output, kept: _Kept
) -> pd.DataFrame:
    part = prepare(part, model) if len(part) else replace(part, folds=np.empty(0))
    return predicted([], part, model, output, kept)

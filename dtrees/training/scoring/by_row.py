"""Results for each row of a source, which may have columns beside its features."""

from typing import Any

import dask

from dtrees.model.base import Model
from dtrees.model.prediction import (
    Output,
    as_pandas,
    compute,
    empty_like,
    in_graph_once,
    predict_part,
)
from dtrees.runtime.runner import Runner
from dtrees.table.container_types import has_labels
from dtrees.table.parts import Part
from dtrees.table.source import Source
from dtrees.training.reading import align


def predict_source(model: Model, source: Source, output: Output, runner: Runner) -> Any:
    source = align(source, runner.beside(source))
    if not source.is_lazy:
        values = compute(model, source.whole(), output, runner.local.n_threads)
        return values if output.kept is None else as_pandas(values, source.table, output, model)
    calls = source.calls(predict_part, in_graph_once(model), in_graph_once(output))
    pieces = [dask.delayed(reading, traverse=False)(*arguments) for reading, *arguments in calls]
    meta = predict_part(Part(0, empty_like(source.table), source.features), model, output)
    return as_collection(pieces, meta, source, output)


def as_collection(pieces: list[Any], meta: Any, source: Source, output: Output) -> Any:
    # Imported here because they are slow to load, and the user has loaded the one that is needed.
    if has_labels(source.table):
        import dask.dataframe as dd

        divisions = source.table.divisions if source.table.known_divisions else None
        # Unverified, Dask cannot make it an array. But only it knows the types of kept columns.
        return dd.from_delayed(pieces, meta, divisions, verify_meta=output.kept is None)
    import dask.array as da

    shapes = [(length, *meta.shape[1:]) for length in source.lengths]
    return da.concatenate(
        [da.from_delayed(*pair, meta=meta) for pair in zip(pieces, shapes, strict=True)]
    )

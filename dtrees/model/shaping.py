"""Results for each row of a table, in the table's own kind of container: in memory or lazy."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.prediction import Output, compute
from dtrees.runtime.dask_lineage import Lineage
from dtrees.table.container_types import empty_like, has_labels, is_lazy
from dtrees.table.containers import conform
from dtrees.table.parts import Part
from dtrees.table.source import Position, Source, has_value, narrowed
from dtrees.targets.target import Target

Prepare = Callable[[Part, Model], Part]


def predict(model: Model, table: Any, features: list[int], output: Output, threads: int) -> Any:
    """For a table that holds all that a prediction reads. A lazy one is not read yet."""
    if not is_lazy(table):
        values = compute(model, Part(0, table, features), output, threads)
        return values if output.kept is None else as_pandas(values, table, output, model)
    if has_labels(table) and Lineage.of(table).shuffles:
        # Narrowed, it is shuffled once for the result and for its other columns. Otherwise
        # `model.predict(frame) == frame["y"]` would compare the rows of two different shuffles.
        table, features, kept = narrowed(table, features, output.kept or ())
        output = replace(output, kept=output.kept and tuple(kept))
    shared = in_graph_once(model)
    meta = _predict_partition(empty_like(table), model, features, output)
    if has_labels(table):
        arguments = shared, features, output, list(table.columns)
        return table.map_partitions(
            _predict_partition, *arguments, meta=meta, enforce_metadata=False
        )
    shape: Any = {
        "chunks": (table.chunks[0], *meta.shape[1:]),
        "new_axis": list(range(2, meta.ndim)),
    }
    shape = shape if meta.ndim > 1 else {"drop_axis": 1}
    return table.map_blocks(
        _predict_partition, shared, features, output, meta=meta, dtype=meta.dtype, **shape
    )


def predict_part(part: Part, model: Model, output: Output) -> Any:
    """The result for one partition of a Dask collection."""
    return _like_partition(compute(model, part, output, threads=1), part.table, model, output)


def in_graph_once(value: Any) -> Any:
    """Wrap a value in a task, which each worker fetches once however many tasks need it."""
    return dask.delayed(value, name=f"dtrees-model-{uuid.uuid4().hex}", traverse=False)


def _predict_partition(
    table: Any, model: Model, features: list[int], output: Output, labels: Sequence[Any] = ()
) -> Any:
    table = conform(table, list(labels), [*features, *(output.kept or ())])
    return predict_part(Part(0, table, features), model, output)


def predict_source(
    model: Model, source: Source, output: Output, threads: int, prepare: Prepare | None = None
) -> Any:
    """For an aligned source, whose other columns are read too. A dropped row gets NaN.

    `prepare` gets each whole part before it is predicted, to check it or to add a column.
    """
    whole = source.undropped or source
    targets = whole.columns["target"] if source.undropped else None
    if not source.is_lazy:
        values = _prepare_and_compute(source.whole(), model, output, prepare, threads)
        if targets:
            values = _beside_dropped(values, targets.partitions[0], targets.position)
        return values if output.kept is None else as_pandas(values, whole.table, output, model)
    shared, pieces = (in_graph_once(model), in_graph_once(output)), []
    calls = source.calls(_prepare_and_compute, *shared, in_graph_once(prepare))
    for index, (reading, *arguments) in enumerate(calls):
        piece = dask.delayed(reading, traverse=False)(*arguments)
        if targets:
            piece = dask.delayed(_beside_dropped)(
                piece, targets.partitions[index], targets.position
            )
        pieces.append(dask.delayed(_like_partition)(piece, whole.partitions[index], *shared))
    meta = predict_part(Part(0, empty_like(source.table), source.features), model, output)
    return _as_collection(pieces, meta, whole, output)


def _prepare_and_compute(
    part: Part, model: Model, output: Output, prepare: Prepare | None, threads: int = 1
) -> Array:
    return compute(model, prepare(part, model) if prepare and len(part) else part, output, threads)


def _beside_dropped(values: Array, partition: Any, position: Position) -> Array:
    is_whole = len(values) == partition.shape[0]
    return values if is_whole else with_missing(values, has_value(partition, position))


def _like_partition(values: Array, table: Any, model: Model, output: Output) -> Any:
    return as_pandas(values, table, output, model) if has_labels(table) else values


def _as_collection(pieces: list[Any], meta: Any, source: Source, output: Output) -> Any:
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


def as_pandas(
    values: Array, table: pd.DataFrame, output: Output, model: Model | None = None
) -> pd.Series | pd.DataFrame:
    result: Any
    if output.columns is None:
        result = pd.Series(values, table.index, _column_type(values, model), output.name)
    elif values.dtype.kind in "OU":
        result = pd.DataFrame(values, table.index, output.columns, object)
        result = result.astype(_column_type(values, model))
    else:
        result = pd.DataFrame(by_column(values), table.index, output.columns, copy=False)
    return result if output.kept is None else _beside(table, output.kept, result)


def listed_by_target(result: Any, target: Target) -> Any:
    """Multi-output probabilities as a list by target, unless their columns have names."""
    if len(target.parts) == 1 or hasattr(result, "columns") or hasattr(result, "dims"):
        return result
    ends = np.cumsum([0, *(part.n_outputs for part in target.parts)]).tolist()
    return [result[:, start:stop] for start, stop in itertools.pairwise(ends)]


def by_column(values: Array) -> Array:
    """Flatten [row, feature, class] to two dimensions, with each class's columns together."""
    if values.ndim < 3:
        return values
    return values.transpose(0, 2, 1).reshape(len(values), values.shape[1] * values.shape[2])


def with_missing(values: Array, has_result: Array) -> Array:
    """Spread the values over all rows, with NaN between. Their type alone decides the result's."""
    dtype: Any = {"f": values.dtype, "i": float, "u": float}.get(values.dtype.kind, object)
    results = np.full((len(has_result), *values.shape[1:]), np.nan, dtype)
    results[has_result] = values
    return results


def _column_type(values: Array, model: Model | None) -> Any:
    """The pandas type. To infer it from the values would give an empty partition another."""
    if values.dtype.kind not in "OU":
        return values.dtype
    return model.target.label_type if model else pd.StringDtype()


def _beside(table: pd.DataFrame, kept: Sequence[int], result: Any) -> pd.DataFrame:
    # By position, since an index may repeat.
    pieces = [piece.reset_index(drop=True) for piece in (table.iloc[:, list(kept)], result)]
    return pd.concat(pieces, axis=1).set_axis(table.index)

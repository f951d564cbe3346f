"""Results for each row of a table, in the table's own kind: in memory or lazy."""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import listing
from dtrees.model.base import Model
from dtrees.runtime.dask_lineage import Lineage
from dtrees.table.container_types import has_labels, is_lazy
from dtrees.table.containers import conform
from dtrees.table.parts import Part
from dtrees.table.roles import read_offsets
from dtrees.table.selection import positions_of

# A tree that is in cache serves all rows of a run, so runs are long. Their codes fit in cache too.
_RUN_CELLS = 2**22
_FEWEST_STEPS_FOR_A_THREAD = 2**14  # rows times trees


@dataclass(frozen=True)
class Output:
    """A result for each row."""

    compute: Callable[[Any, Part], Array]
    columns: list[str] | None = None  # None for a single value
    kept: tuple[int, ...] | None = None  # the positions of the table's columns that come first
    name: str = "prediction"  # of a single value
    axis: tuple[str, Any] | None = None  # on a map, the dimension of the columns, and its labels

    @staticmethod
    def of_codes(
        compute: Callable[[Any, Array], Array], columns: list[str] | None = None
    ) -> "Output":
        """Or other inputs. They may serve only this model: see `Model.quick_inputs`."""
        return Output(_FromCodes(compute), columns)

    def with_offset_last(self) -> "Output":
        """For rows whose last feature is really their offset."""
        return replace(self, compute=_OffsetLast(self.compute))

    def keeping(self, keep: Any, table: Any) -> "Output":
        if keep is None:
            return self
        if not has_labels(table):
            raise InputError("keep names columns, but X has no column names. Pass a DataFrame.")
        names = list(dict.fromkeys([keep] if np.isscalar(keep) else keep))
        if taken := [name for name in names if name in (self.columns or [self.name])]:
            raise InputError(f"keep has {listing(taken)}, the name of a result. Rename it in X.")
        return replace(self, kept=tuple(positions_of(names, table, "keep names")))


@dataclass(frozen=True)
class _FromCodes:
    compute: Callable[[Any, Array], Array]

    def __call__(self, model: Model, part: Part) -> Array:
        return self.compute(model.with_offsets(read_offsets(part)), model.quick_inputs(part))


@dataclass(frozen=True)
class _OffsetLast:
    compute: Callable[[Any, Part], Array]

    def __call__(self, model: Model, part: Part) -> Array:
        *features, position = part.features
        offset = part.table.iloc[:, position]
        return self.compute(model, replace(part, features=features, offset=offset))


def predict(model: Model, table: Any, features: list[int], output: Output, threads: int) -> Any:
    if not is_lazy(table):
        values = compute(model, Part(0, table, features), output, threads)
        return values if output.kept is None else as_pandas(values, table, output, model)
    if has_labels(table) and Lineage.of(table).shuffles:
        table, features, output = _narrowed(table, features, output)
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


def _narrowed(table: Any, features: list[int], output: Output) -> tuple[Any, list[int], Output]:
    """Only the columns in use. Dask then shuffles once for the result and for other columns.

    Else `model.predict(frame) == frame["y"]` would compare the rows of two different shuffles.
    """
    needed = sorted({*features, *(output.kept or ())})
    places = {old: new for new, old in enumerate(needed)}
    kept = output.kept and tuple(places[position] for position in output.kept)
    narrow = table[list(table.columns[needed])]
    return narrow, [places[position] for position in features], replace(output, kept=kept)


def predict_part(part: Part, model: Model, output: Output) -> Any:
    """The result for one partition of a Dask collection."""
    values = compute(model, part, output, threads=1)
    return as_pandas(values, part.table, output, model) if has_labels(part.table) else values


def empty_like(table: Any) -> Any:
    """A partition of a Dask collection, without rows."""
    if has_labels(table):
        from dask.dataframe.utils import make_meta  # slow to import, and loaded by now

        return make_meta(table)
    return np.empty((0, table.shape[1]))


def in_graph_once(value: Any) -> Any:
    """A task of its own, which each worker fetches once however many tasks need it."""
    return dask.delayed(value, name=f"dtrees-model-{uuid.uuid4().hex}", traverse=False)


def run_rows(n_rows: int, n_columns: int, threads: int) -> int:
    """How many rows go down the trees together, so that all threads get as many runs."""
    n_rounds = max(1, -(-n_rows * max(n_columns, 16) // (_RUN_CELLS * threads)))
    return max(1, -(-n_rows // (n_rounds * threads)))


def _predict_partition(
    table: Any, model: Model, features: list[int], output: Output, labels: Sequence[Any] = ()
) -> Any:
    table = conform(table, list(labels), [*features, *(output.kept or ())])
    return predict_part(Part(0, table, features), model, output)


def compute(model: Model, part: Part, output: Output, threads: int) -> Array:
    model.check_batch(part)
    threads = max(1, min(threads, len(part) * model.steps_per_row // _FEWEST_STEPS_FOR_A_THREAD))
    width = part.stored_per_row if model.reads_sparsely(part) else len(part.features)
    step = run_rows(len(part), width, threads)
    if model.rows_per_pass:
        step = min(model.rows_per_pass, max(1, -(-len(part) // threads)))
    if len(runs := list(part.chunks(step))) == 1:
        return output.compute(model, part)
    pool = ThreadPoolExecutor(threads)
    try:
        return np.concatenate(list(pool.map(lambda run: output.compute(model, run), runs)))
    finally:
        pool.shutdown(cancel_futures=True)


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


def by_column(values: Array) -> Array:
    """With at most two dimensions, and the columns of each class together."""
    if values.ndim < 3:
        return values
    return values.transpose(0, 2, 1).reshape(len(values), values.shape[1] * values.shape[2])


def with_missing(values: Array, has_result: Array) -> Array:
    """With NaN for the rows between, in a type that depends on that of the values alone."""
    dtype: Any = {"f": values.dtype, "i": float, "u": float}.get(values.dtype.kind, object)
    results = np.full((len(has_result), *values.shape[1:]), np.nan, dtype)
    results[has_result] = values
    return results


def _column_type(values: Array, model: Model | None) -> Any:
    """Not inferred from the values, which would give an empty partition another type."""
    if values.dtype.kind not in "OU":
        return values.dtype
    return model.target.label_type if model else pd.StringDtype()


def _beside(table: pd.DataFrame, kept: Sequence[int], result: Any) -> pd.DataFrame:
    # By position, since an index may repeat.
    pieces = [piece.reset_index(drop=True) for piece in (table.iloc[:, list(kept)], result)]
    return pd.concat(pieces, axis=1).set_axis(table.index)

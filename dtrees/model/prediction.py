"""Results for each row of a table, in the table's own kind: in memory or lazy."""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from dtrees.errors import InputError, listing
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.table.parts import Part
from dtrees.table.selection import has_labels, positions_of
from dtrees.table.source import is_lazy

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

    @staticmethod
    def of_codes(
        compute: Callable[[Any, Array], Array], columns: list[str] | None = None
    ) -> "Output":
        """The codes may serve only to walk this model's trees: see `Ensemble.few_cuts`."""
        return Output(_FromCodes(compute), columns)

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

    def __call__(self, model: Ensemble, part: Part) -> Array:
        return self.compute(model, model.schema.encode_new_rows(part, model.few_cuts))


def predict(model: Ensemble, table: Any, features: list[int], output: Output, threads: int) -> Any:
    if not is_lazy(table):
        return predict_in_memory(model, Part(0, table, features), output, threads)
    shared = in_graph_once(model)
    meta = _predict_partition(empty_like(table), model, features, output)
    if has_labels(table):
        return table.map_partitions(
            _predict_partition, shared, features, output, meta=meta, enforce_metadata=False
        )
    shape: Any = {
        "chunks": (table.chunks[0], *meta.shape[1:]),
        "new_axis": list(range(2, meta.ndim)),
    }
    shape = shape if meta.ndim > 1 else {"drop_axis": 1}
    return table.map_blocks(
        _predict_partition, shared, features, output, meta=meta, dtype=meta.dtype, **shape
    )


def predict_in_memory(model: Ensemble, part: Part, output: Output, threads: int) -> Any:
    values = _compute(model, part, output, threads)
    return values if output.kept is None else as_pandas(values, part.table, output)


def predict_part(part: Part, model: Ensemble, output: Output) -> Any:
    """The result for one partition of a Dask collection."""
    values = _compute(model, part, output, threads=1)
    return as_pandas(values, part.table, output) if has_labels(part.table) else values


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


def _predict_partition(table: Any, model: Ensemble, features: list[int], output: Output) -> Any:
    return predict_part(Part(0, table, features), model, output)


def _compute(model: Ensemble, part: Part, output: Output, threads: int) -> Array:
    threads = max(1, min(threads, len(part) * model.trees.n_trees // _FEWEST_STEPS_FOR_A_THREAD))
    runs = list(part.chunks(run_rows(len(part), len(part.features), threads)))
    if len(runs) == 1:
        return output.compute(model, part)
    pool = ThreadPoolExecutor(threads)
    try:
        return np.concatenate(list(pool.map(lambda run: output.compute(model, run), runs)))
    finally:
        pool.shutdown(cancel_futures=True)


def as_pandas(values: Array, table: pd.DataFrame, output: Output) -> pd.Series | pd.DataFrame:
    result: Any
    if output.columns is None:
        result = pd.Series(values, table.index, _column_type(values), output.name)
    else:
        if values.ndim == 3:  # the columns of each class together
            values = values.transpose(0, 2, 1).reshape(len(values), len(output.columns))
        result = pd.DataFrame(values, table.index, output.columns, copy=False)
    return result if output.kept is None else _beside(table, output.kept, result)


def _column_type(values: Array) -> Any:
    """Not inferred from the values, which would give an empty partition another type."""
    return pd.StringDtype() if values.dtype.kind in "OU" else values.dtype


def _beside(table: pd.DataFrame, kept: Sequence[int], result: Any) -> pd.DataFrame:
    # By position, since an index may repeat.
    pieces = [piece.reset_index(drop=True) for piece in (table.iloc[:, list(kept)], result)]
    return pd.concat(pieces, axis=1).set_axis(table.index)

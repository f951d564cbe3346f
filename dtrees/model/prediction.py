"""The one route of prediction: `compute` gives an `Output` for the rows of a part.

`shaping.py` and `maps.py` then put the results in the user's kind of container.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import listing
from dtrees.model.base import Model
from dtrees.table.container_types import has_labels, is_sparse
from dtrees.table.few_records import MOST_FEATURES, records_in
from dtrees.table.parts import Part
from dtrees.table.roles import LARGEST, read_offsets
from dtrees.table.selection import positions_of

# A tree that is in cache serves all rows of a run, so runs are long. Their codes fit in cache too.
_RUN_CELLS = 2**22
_FEWEST_STEPS_FOR_A_THREAD = 2**14  # rows times trees


@dataclass(frozen=True)
class Output:
    """What to compute for each row, and how to name it."""

    compute: Callable[[Any, Part], Array]
    columns: list[str] | None = None  # None for a single value
    kept: tuple[int, ...] | None = None  # the positions of the table's columns that come first
    name: str = "prediction"  # of a single value
    axis: tuple[str, Any] | None = None  # on a map, the dimension of the columns, and its labels

    @staticmethod
    def of_codes(
        compute: Callable[[Any, Array], Array], columns: list[str] | None = None
    ) -> "Output":
        """An output that is a function of a model and its `quick_inputs`."""
        return Output(_FromCodes(compute), columns)

    def with_offset_last(self) -> "Output":
        """This output for rows whose last feature is really their offset."""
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
        if is_sparse(part.table):  # a chunk of a frame of sparse columns
            offset = part.table[:, [position]].toarray().ravel()
        else:
            offset = part.table.iloc[:, position]
        return self.compute(model, replace(part, features=features, offset=offset))


def compute_for_records(model: Model, X: Any, output: Output, offset: str | None) -> Array | None:
    """The result for a few plain records, without pandas. None leaves X to the usual way."""
    is_served = model.schema.selection.by_name and len(model.schema.names) <= MOST_FEATURES
    if not (is_served and isinstance(output.compute, _FromCodes) and (records := records_in(X))):
        return None
    if (inputs := model.inputs_of_records(records)) is None:
        return None
    if offset is not None:
        offsets: list[Any] = [record.get(offset) for record in records]
        if not all(
            type(one) in (float, int, np.float64) and abs(one) <= LARGEST for one in offsets
        ):
            return None
        model = model.with_offsets(np.array(offsets, float))
    return output.compute.compute(model, inputs)


def run_rows(n_rows: int, n_columns: int, threads: int) -> int:
    """How many rows go down the trees together. All threads get equally many such runs."""
    n_rounds = max(1, -(-n_rows * max(n_columns, 16) // (_RUN_CELLS * threads)))
    return max(1, -(-n_rows // (n_rounds * threads)))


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

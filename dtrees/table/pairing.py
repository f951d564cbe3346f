"""Makes sure that X and the columns that come apart from it have their rows in one order.

Rows pair by position. Dask collections must share each step that reorders them, and an index
serves as a check.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.runtime.dask_lineage import Lineage, really_shuffles, with_shuffles_pinned
from dtrees.table import rasters
from dtrees.table.containers import is_lazy

ROLES = {  # the argument behind each field of `Part`
    "target": "y",
    "weights": "sample_weight",
    "groups": "groups",
    "offset": "offset",
    "order": "order",
}


class Paired(NamedTuple):
    table: Any
    columns: dict[str, Any]
    needs_same_index: set[str]  # columns that only their index can show to be in order
    is_shuffled: bool


def paired(table: Any, columns: dict[str, Any]) -> Paired:
    """The same values, with one plan for their shuffles. Refuses those that do not share them."""
    lineage, needs_same_index = Lineage.of(table), set()
    for name, values in columns.items():
        own = Lineage.of(values)
        if own.shuffles.keys() != lineage.shuffles.keys():
            raise _not_shown(name, "were not sorted, indexed or merged as one frame")
        are_apart = own.persisted and lineage.persisted and own.persisted != lineage.persisted
        if are_apart and (own.may_hide_shuffle or lineage.may_hide_shuffle):
            raise _not_shown(name, "were persisted apart")
        if own.moves != lineage.moves:
            if not (has_index(table) and has_index(values)):
                raise _not_shown(name, "were not sampled, or sorted by dd.from_pandas, together")
            needs_same_index.add(name)
    table, *values = with_shuffles_pinned([table, *columns.values()], lineage.shuffles)
    columns = dict(zip(columns, values, strict=True))
    return Paired(
        table, columns, needs_same_index, bool(lineage.shuffles) and really_shuffles(table)
    )


def _not_shown(name: str, cause: str) -> InputError:
    return InputError(
        f"X and {ROLES[name]} {cause}, so their rows may be in different orders. Keep "
        f"{ROLES[name]} as a column of X's frame through those steps, and pass its name."
    )


def has_index(values: Any) -> bool:
    return hasattr(values, "iloc") or hasattr(values, "map_partitions")


class IndexDigest(NamedTuple):
    """Of consecutive rows. `+` appends rows, so no cutting of a table changes the result."""

    n_rows: int
    labels: int  # the same in any order
    sequence: int

    @staticmethod
    def of(values: Any) -> "IndexDigest":
        index = values if isinstance(values, pd.Index) else getattr(values, "index", pd.Index([]))
        hashes = pd.util.hash_pandas_object(index).to_numpy()
        weighted = hashes * np.arange(len(hashes), dtype=np.uint64)
        return IndexDigest(len(hashes), int(hashes.sum()), int(weighted.sum()))

    def __add__(self, later: "IndexDigest") -> "IndexDigest":  # type: ignore[override]
        labels = self.labels + later.labels
        sequence = self.sequence + later.sequence + self.n_rows * later.labels
        return IndexDigest(self.n_rows + later.n_rows, labels % 2**64, sequence % 2**64)


def check_index(name: str, own: IndexDigest, of_table: IndexDigest, must_equal: bool) -> None:
    """Other labels than X's say nothing of the order, but X's own in another order do."""
    if own == of_table or own.n_rows != of_table.n_rows:
        return
    if own.labels == of_table.labels:
        role = ROLES[name]
        raise InputError(
            f"{role} has the index of X in another order. To pair rows by index, pass "
            f"{role}.loc[X.index]. To pair them by position, pass {role}.to_numpy(). "
            f"On Dask, keep {role} as a column of X's frame, and pass its name."
        )
    if must_equal:
        raise _not_shown(name, "were sampled or sorted apart, and differ in their index")


def check_indexes_in_memory(X: Any, columns: Mapping[str, Any]) -> None:
    """Of the user's own containers, since a conversion may make an index up."""
    if (index := _index_in_memory(X)) is None or X.ndim != 2:
        return
    for name, values in columns.items():
        own = _index_in_memory(values)
        if own is not None and not own.equals(index):
            check_index(name, IndexDigest.of(own), IndexDigest.of(index), must_equal=False)
            _check_same_rows(name, own, index)


def _check_same_rows(name: str, own: pd.Index, index: pd.Index) -> None:
    """Labels that both have may all be shifted alike, in value or place, as for a forecast."""
    if len(own) != len(index) or not all(map(_names_rows, (own, index))):
        return
    if own.dtype == index.dtype and own.dtype.kind in "iM" and (own - index).nunique() == 1:
        return
    places = index.get_indexer(own)
    shifts = (places - np.arange(len(own)))[places >= 0]
    if len(shifts) and shifts.min() != shifts.max():
        role = ROLES[name]
        raise InputError(
            f"X and {role} hold different rows: their indexes share labels, but in other places. "
            f"Select the same rows of both, or to pair them by position, pass {role}.to_numpy()."
        )


def _names_rows(index: pd.Index) -> bool:
    """Not if it repeats, or only counts them."""
    return index.nlevels == 1 and index.is_unique and not index.equals(pd.RangeIndex(len(index)))


def _index_in_memory(values: Any) -> pd.Index | None:
    if rasters.is_layer(values):
        return values.indexes.get(values.dims[0]) if values.ndim else None
    return values.index if has_index(values) and not is_lazy(values) else None

"""Check that X and columns passed separately, such as y, have their rows in the same order.

Rows are paired by position. Dask collections must share every step that reorders rows, and where
there is an index, it serves as a further check.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.runtime.dask_lineage import Lineage, really_shuffles, with_shuffles_pinned
from dtrees.table import rasters
from dtrees.table.container_types import Partition, Table, UserData, Values, has_index, is_lazy

ROLES = {  # the argument behind each field of `Part`
    "target": "y",
    "weights": "sample_weight",
    "groups": "groups",
    "offset": "offset",
    "order": "order",
    "treatment": "treatment",
    "propensity": "propensity",
    "by": "by",
}


class Paired(NamedTuple):
    table: Table
    columns: dict[str, Values]
    needs_same_index: set[str]  # columns whose order only an equal index can confirm
    is_shuffled: bool


def paired(table: Table, columns: dict[str, Values]) -> Paired:
    """Make the table and the columns share one plan for each shuffle, or raise if they cannot."""
    lineage = Lineage.of(table)
    needs_same_index = set()
    for name, values in columns.items():
        own = Lineage.of(values)
        if own.shuffles.keys() != lineage.shuffles.keys():
            raise _order_error(name, "were not sorted, indexed or merged as one frame")
        are_apart = own.persisted and lineage.persisted and own.persisted != lineage.persisted
        if are_apart and (own.may_hide_shuffle or lineage.may_hide_shuffle):
            raise _order_error(name, "were persisted apart")
        if own.moves != lineage.moves:
            if not (has_index(table) and has_index(values)):
                raise _order_error(name, "were not sampled, or sorted by dd.from_pandas, together")
            needs_same_index.add(name)
    table, *values = with_shuffles_pinned([table, *columns.values()], lineage.shuffles)
    columns = dict(zip(columns, values, strict=True))
    is_shuffled = bool(lineage.shuffles) and really_shuffles(table)
    return Paired(table, columns, needs_same_index, is_shuffled)


def _order_error(name: str, cause: str) -> InputError:
    return InputError(
        f"X and {ROLES[name]} {cause}, so their rows may be in different orders. Keep "
        f"{ROLES[name]} as a column of X's frame through those steps, and pass its name."
    )


class IndexDigest(NamedTuple):
    """A hash of an index. `+` appends rows, so the total does not depend on the partitions."""

    n_rows: int
    labels: int  # ignores the order of the rows
    sequence: int  # depends on their order

    @staticmethod
    def of(values: Partition | pd.Index) -> "IndexDigest":
        index = values if isinstance(values, pd.Index) else getattr(values, "index", pd.Index([]))
        hashes = pd.util.hash_pandas_object(index).to_numpy()
        weighted = hashes * np.arange(len(hashes), dtype=np.uint64)
        return IndexDigest(len(hashes), int(hashes.sum()), int(weighted.sum()))

    def __add__(self, later: "IndexDigest") -> "IndexDigest":  # type: ignore[override]
        labels = self.labels + later.labels
        sequence = self.sequence + later.sequence + self.n_rows * later.labels
        return IndexDigest(self.n_rows + later.n_rows, labels % 2**64, sequence % 2**64)


def check_index(name: str, own: IndexDigest, of_table: IndexDigest, must_equal: bool) -> None:
    """Refuse X's labels in another order. Other labels pass, unless `must_equal` is set."""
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
        raise _order_error(name, "were sampled or sorted apart, and differ in their index")


def check_indexes_in_memory(X: UserData, columns: Mapping[str, UserData]) -> None:
    """Compare the indexes of the user's own containers, before a conversion invents new ones."""
    if (index := _index_in_memory(X)) is None or X.ndim != 2:
        return
    for name, values in columns.items():
        own = _index_in_memory(values)
        if own is not None and not own.equals(index):
            check_index(name, IndexDigest.of(own), IndexDigest.of(index), must_equal=False)
            _check_same_rows(name, own, index)


def _check_same_rows(name: str, own: pd.Index, index: pd.Index) -> None:
    """Refuse shared labels in other positions, unless all are shifted alike, as in a forecast."""
    if len(own) != len(index) or not all(map(_identifies_rows, (own, index))):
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


def _identifies_rows(index: pd.Index) -> bool:
    """Whether the labels are unique and more than row numbers."""
    return index.nlevels == 1 and index.is_unique and not index.equals(pd.RangeIndex(len(index)))


def _index_in_memory(values: UserData) -> pd.Index | None:
    if rasters.is_layer(values):
        return values.indexes.get(values.dims[0]) if values.ndim else None
    return values.index if has_index(values) and not is_lazy(values) else None

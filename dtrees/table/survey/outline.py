"""The first reading of a table: the kind of each column, and the order of ordered levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dtrees.errors import InputError
from dtrees.runtime.adding import total
from dtrees.table.columns import (
    Chunk,
    Kind,
    column_at,
    is_plain,
    kind_of_dtype,
    kinds_of,
    level_names,
)
from dtrees.table.parts import Part, chunk_rows


@dataclass(frozen=True)
class Outline:
    names: list[str]
    kinds: np.ndarray
    is_categorical: np.ndarray  # by dtype
    orders: dict[int, list[str]]  # the levels of each ordered categorical

    @staticmethod
    def of(table: Any, features: list[int], names: list[str]) -> "Outline":
        if is_plain_array(table):
            kinds = np.full(len(names), kind_of_dtype(table.dtype), np.int8)
            return Outline(names, kinds, np.zeros(len(names), bool), {})
        chunks = Part(0, table, features).chunks(16 * chunk_rows(len(names)))
        return total(Outline._of_cells(chunk.cells(), names) for chunk in chunks)

    @staticmethod
    def _of_cells(cells: Chunk, names: list[str]) -> "Outline":
        is_categorical, orders = np.zeros(len(names), bool), {}
        kinds = kinds_of(cells, names)
        for column, dtype in enumerate(cells.dtypes if isinstance(cells, pd.DataFrame) else []):
            if kinds[column] != Kind.EMPTY and _is_dictionary(dtype):
                is_categorical[column] = True
                if (order := _order_of(column_at(cells, column))) is not None:
                    orders[column] = level_names(order, Kind(kinds[column]))
        return Outline(names, kinds, is_categorical, orders)

    def __add__(self, other: "Outline") -> "Outline":
        kinds = np.where(self.kinds == Kind.EMPTY, other.kinds, self.kinds)
        for column in np.flatnonzero((kinds != other.kinds) & (other.kinds != Kind.EMPTY)).tolist():
            first, second = Kind(kinds[column]), Kind(other.kinds[column])
            if not first.fits(second):
                raise InputError(
                    f"Column {self.names[column]!r} holds {first.plural} in some rows and "
                    f"{second.plural} in others. Give it one type, for example with astype."
                )
            kinds[column] = Kind.NUMBER
        for column in self.orders.keys() & other.orders.keys():
            if self.orders[column] != other.orders[column]:
                raise _conflicting_orders(self.names[column])
        is_categorical = self.is_categorical | other.is_categorical
        return Outline(self.names, kinds, is_categorical, self.orders | other.orders)


def is_plain_array(table: Any) -> bool:
    """Whether it is a numeric array, whose outline follows from its dtype without a reading."""
    return not hasattr(table, "columns") and is_plain(table.dtype)


def _order_of(column: pd.Series) -> pd.Series | None:
    """The levels of a categorical or an Arrow dictionary, if they are ordered."""
    if not getattr(column.dtype, "pyarrow_dtype", column.dtype).ordered:
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Series(column.dtype.categories)
    values = pa.array(column.array)
    chunks = getattr(values, "chunks", [values])
    first, *others = (chunk.dictionary for chunk in chunks if len(chunk))
    if not all(map(first.equals, others)):
        raise _conflicting_orders(column.name)
    return first.drop_null().to_pandas()


def _conflicting_orders(name: object) -> InputError:
    return InputError(
        f"The ordered column {name!r} has other categories in each "
        "partition. Give it one list, with astype(pandas.CategoricalDtype(...))."
    )


def _is_dictionary(dtype: object) -> bool:
    is_arrow = isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type")
    return is_arrow or isinstance(dtype, pd.CategoricalDtype)

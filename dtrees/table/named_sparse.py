"""A lazy sparse table whose columns have names, as those of a libsvm file do.

A Dask DataFrame of sparse columns would serve, but each step on it takes seconds when it is wide.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from scipy.sparse import csr_array

from dtrees.kernels import Array


class NamedSparse(da.Array):
    """A Dask array of CSR chunks. What is made from it is a plain Dask array."""

    column_names: list[str]
    column_types: Mapping[str, type]  # of the columns that do not hold floats

    @staticmethod
    def of(rows: da.Array, names: list[str], types: Mapping[str, type]) -> "NamedSparse":
        table = NamedSparse(rows.dask, rows.name, rows.chunks, meta=csr_array((0, 0)))
        table.column_names, table.column_types = names, types
        return table

    def __getitem__(self, index: Any) -> Any:
        """A name gives a Dask Series."""
        if isinstance(index, str):
            return self.dense(index).to_dask_dataframe(index)
        return super().__getitem__(index)

    def dense(self, names: str | Sequence[str]) -> da.Array:
        """One column, or a table of several."""
        if isinstance(names, str):
            return self.dense([names])[:, 0]
        positions = [self.column_names.index(name) for name in names]
        dtype = np.result_type(*(self.column_types.get(name, float) for name in names))
        shape = {"chunks": (self.chunks[0], len(names)), "meta": np.empty((0, 0), dtype)}
        return self.map_blocks(_dense, positions, dtype, **shape)


def _dense(rows: csr_array, positions: list[int], dtype: np.dtype) -> Array:
    return rows[:, positions].toarray().astype(dtype)

"""An xarray Dataset as a table: each variable is a column, and each cell of their grid a row."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import dask
import numpy as np
import pandas as pd

from dtrees.errors import InputError

_STRIP_CELLS = 2**21


def is_raster(values: Any) -> bool:
    return isinstance(values, getattr(sys.modules.get("xarray"), "Dataset", ()))


def is_layer(values: Any) -> bool:
    return isinstance(values, getattr(sys.modules.get("xarray"), "DataArray", ()))


def bare(values: Any) -> Any:
    """A DataArray's own array."""
    if is_layer(values) and values.ndim > 2:
        raise InputError(
            f"The DataArray has the dimensions {values.dims}. Make the one that lists the features "
            f"into variables, as with to_dataset({values.dims[0]!r})."
        )
    return values.data if is_layer(values) else values


def header_of(raster: Any) -> pd.DataFrame:
    return pd.DataFrame(columns=list(raster.data_vars))


def only(raster: Any, names: Iterable[Any]) -> Any:
    """With only those variables that have these names, as others may lie on another grid."""
    wanted = set(map(str, names))
    return raster[[name for name in raster.data_vars if str(name) in wanted]]


def with_columns(raster: Any, columns: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Columns that lie on the grid become variables, so that they pair with it by coordinates."""
    named = dict(columns)
    for role, values in columns.items():
        if not is_layer(values) and getattr(values, "ndim", 0) > 1:
            grid = bands_of(raster)[0]
            if values.shape != grid.shape:
                raise InputError(
                    f"The array of {role} has the shape {values.shape}, but X has {grid.shape}. "
                    "Pass a DataArray, or the name of a variable."
                )
            values = sys.modules["xarray"].DataArray(values, dims=grid.dims)
        if is_layer(values):
            if not set(values.dims) <= set(raster.dims):
                raise InputError(
                    f"The {role} has the dimensions {values.dims}, but X has {tuple(raster.dims)}. "
                    "Name them alike."
                )
            _check_cells_match(values, raster, role)
            named[role] = f"<{role}>"
            raster = raster.assign({named[role]: values})
    return raster, named


def _check_cells_match(layer: Any, raster: Any, role: str) -> None:
    """xarray would drop a value in silence whose coordinate is off by rounding."""
    for dim in layer.indexes.keys() & raster.indexes.keys():
        own, cells = layer.indexes[dim], raster.indexes[dim]
        if own.dtype.kind in "fiu" and cells.dtype.kind in "fiu" and len(cells):
            own = own.astype(float)
            stray = own[(own > cells.min()) & (own < cells.max()) & ~own.isin(cells.astype(float))]
            if len(stray):
                raise InputError(
                    f"The {role} has {dim}={stray[0]}, which lies between the cells of X. Put it "
                    "on their grid, as with reindex_like(X, method='nearest', tolerance=...)."
                )


def bands_of(raster: Any) -> list[Any]:
    """Each variable on the whole grid. If one is chunked, all are, and alike."""
    xarray, layers = sys.modules["xarray"], list(raster.data_vars.values())
    if not any(layer.ndim for layer in layers):
        raise InputError("The Dataset has no variable with a dimension. Pass one with features.")
    if any(layer.chunks for layer in layers):
        layers = [layer.chunk() for layer in layers]
    widest_first = sorted(layers, key=lambda layer: -layer.ndim)
    dims = dict.fromkeys(dim for layer in widest_first for dim in layer.dims)
    return list(xarray.unify_chunks(*(one.transpose(*dims) for one in xarray.broadcast(*layers))))


def as_frame(names: list[Any], *arrays: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(dict(zip(names, map(np.ravel, arrays), strict=True)), copy=False)


def as_rows(raster: Any) -> Any:
    """In the order of the grid, however it is chunked."""
    names, layers = list(raster.data_vars), bands_of(raster)
    if not layers[0].chunks:
        return as_frame(names, *(layer.data for layer in layers))
    import dask.dataframe as dd  # slow to import

    strips = [_in_strips(layer.data).to_delayed().ravel() for layer in layers]
    meta = as_frame(names, *(np.empty(0, layer.dtype) for layer in layers))
    frames = [dask.delayed(_like)(meta, *arrays) for arrays in zip(*strips, strict=True)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(frames, meta)


def _like(meta: pd.DataFrame, *arrays: np.ndarray) -> pd.DataFrame:
    return as_frame(list(meta.columns), *arrays).astype(meta.dtypes)


def to_grid(results: Any, grid: Any) -> Any:
    """From results for the rows of `as_rows` to an array in the shape of the grid."""
    if grid.chunks:
        width = math.prod(grid.shape[1:])
        results = results.to_dask_array([size * width for size in _in_strips(grid.data).chunks[0]])
    return results.reshape(*grid.shape, *results.shape[1:])


def _in_strips(array: Any) -> Any:
    """Chunked along the first dimension alone, and within the chunks that it has there."""
    step = max(1, _STRIP_CELLS // max(1, math.prod(array.shape[1:])))
    sizes = [min(step, size - start) for size in array.chunks[0] for start in range(0, size, step)]
    return array.rechunk((tuple(sizes) or (0,), *array.shape[1:]))

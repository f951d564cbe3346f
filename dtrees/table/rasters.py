"""An xarray Dataset as a table: each variable is a column, and each cell of the grid is a row."""

import math
import sys
from collections.abc import Hashable, Iterable
from typing import Any

import dask
import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.table.container_types import Layer, Raster, Table, UserData, Values

_STRIP_CELLS = 2**21  # about this many cells go into one partition


def is_raster(values: UserData) -> bool:
    return isinstance(values, getattr(sys.modules.get("xarray"), "Dataset", ()))


def is_layer(values: UserData) -> bool:
    return isinstance(values, getattr(sys.modules.get("xarray"), "DataArray", ()))


def bare(values: UserData) -> UserData:
    """The array inside a DataArray. Anything else is returned as it is."""
    if is_layer(values) and values.ndim > 2:
        raise InputError(
            f"The DataArray has the dimensions {values.dims}. Make the one that lists the features "
            f"into variables, as with to_dataset({values.dims[0]!r})."
        )
    return values.data if is_layer(values) else values


def with_band_names(values: UserData) -> UserData:
    """Like `bare`, but a DataArray of rows by named bands becomes a DataFrame."""
    if not (is_layer(values) and values.ndim == 2 and values.dims[1] in values.indexes):
        return bare(values)
    bands = values.indexes[values.dims[1]].rename(None)
    if not values.chunks:
        return pd.DataFrame(values.data, columns=bands, copy=False)
    import dask.dataframe as dd  # slow to import

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_dask_array(values.data.rechunk({1: -1}), columns=list(bands))


def header_of(raster: Raster) -> pd.DataFrame:
    """An empty DataFrame with a column for each variable."""
    return pd.DataFrame(columns=list(raster.data_vars))


def only(raster: Raster, names: Iterable[Hashable]) -> Raster:
    """Keep only the variables with these names, since the others may lie on another grid."""
    wanted = set(map(str, names))
    return raster[[name for name in raster.data_vars if str(name) in wanted]]


def with_columns(
    raster: Raster, columns: dict[str, UserData]
) -> tuple[Raster, dict[str, UserData]]:
    """Make gridded columns into variables, so that coordinates pair them with the features.

    In the returned columns, each is replaced by the name of its variable.
    """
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
            _check_on_grid(values, raster, role)
            named[role] = f"<{role}>"
            raster = raster.assign({named[role]: values})
    return raster, named


def with_targets(raster: Raster, targets: Raster) -> Raster:
    """Add the variables of another Dataset, replacing any that have the same names."""
    for layer in targets.data_vars.values():
        _check_on_grid(layer, raster, "target")
    return raster.assign(targets.data_vars)


def _check_on_grid(layer: Layer, raster: Raster, role: str) -> None:
    """Refuse coordinates that are off by rounding, whose values xarray would silently drop."""
    if not set(layer.dims) <= set(raster.dims):
        raise InputError(
            f"The {role} has the dimensions {layer.dims}, but X has {tuple(raster.dims)}. "
            "Name them alike."
        )
    for dim in layer.indexes.keys() & raster.indexes.keys():
        if len(stray := _stray_coordinates(layer.indexes[dim], raster.indexes[dim])):
            raise InputError(
                f"The {role} has {dim}={stray[0]}, which lies between the cells of X. Put it "
                "on their grid, as with reindex_like(X, method='nearest', tolerance=...)."
            )


def _stray_coordinates(own: pd.Index, cells: pd.Index) -> pd.Index:
    """The coordinates that match no cell and are not clearly outside the grid either."""
    are_numbers = own.dtype.kind in "fiu" and cells.dtype.kind in "fiu"
    if are_numbers:
        own, cells = own.astype(float), cells.astype(float)
    unmatched = own[~own.isin(cells)]
    are_times = cells.dtype.kind in "mM" and own.dtype.kind == cells.dtype.kind
    if (are_numbers or are_times) and len(ordered := cells.unique().sort_values()) > 1:
        first, last = ordered[0], ordered[-1]
        low, high = first - (ordered[1] - first) / 2, last + (last - ordered[-2]) / 2
        return unmatched[(unmatched >= low) & (unmatched <= high)]
    # The grid has no spacing, so any of them may be meant for a cell that got no value.
    return unmatched[:0] if cells.isin(own).all() else unmatched


def bands_of(raster: Raster) -> list[Layer]:
    """Each variable broadcast to the whole grid. If any is chunked, all get the same chunks."""
    xarray, layers = sys.modules["xarray"], list(raster.data_vars.values())
    if not any(layer.ndim for layer in layers):
        raise InputError("The Dataset has no variable with a dimension. Pass one with features.")
    if any(layer.chunks for layer in layers):
        layers = [layer.chunk() for layer in layers]
    widest_first = sorted(layers, key=lambda layer: -layer.ndim)
    dims = dict.fromkeys(dim for layer in widest_first for dim in layer.dims)
    return list(xarray.unify_chunks(*(one.transpose(*dims) for one in xarray.broadcast(*layers))))


def as_frame(names: Iterable[Hashable], *arrays: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(dict(zip(names, map(np.ravel, arrays), strict=True)), copy=False)


def as_rows(raster: Raster) -> Table:
    """A DataFrame with a row for each cell, in the grid's order however it is chunked."""
    names, layers = list(raster.data_vars), bands_of(raster)
    if not layers[0].chunks:
        return as_frame(names, *(layer.data for layer in layers))
    import dask.dataframe as dd  # slow to import

    strips = [_in_strips(layer.data).to_delayed().ravel() for layer in layers]
    meta = as_frame(names, *(np.empty(0, layer.dtype) for layer in layers))
    frames = [dask.delayed(_frame_like)(meta, *arrays) for arrays in zip(*strips, strict=True)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(frames, meta)


def _frame_like(meta: pd.DataFrame, *arrays: np.ndarray) -> pd.DataFrame:
    return as_frame(list(meta.columns), *arrays).astype(meta.dtypes)


def to_grid(results: Values, grid: Layer) -> Any:
    """Reshape results for the rows of `as_rows` to the shape of the grid."""
    if grid.chunks:
        width = math.prod(grid.shape[1:])
        results = results.to_dask_array([size * width for size in _in_strips(grid.data).chunks[0]])
    return results.reshape(*grid.shape, *results.shape[1:])


def _in_strips(array: Any) -> Any:
    """Rechunk into strips along the first dimension, which do not cross its present chunks."""
    step = max(1, _STRIP_CELLS // max(1, math.prod(array.shape[1:])))
    sizes = [min(step, size - start) for size in array.chunks[0] for start in range(0, size, step)]
    return array.rechunk((tuple(sizes) or (0,), *array.shape[1:]))

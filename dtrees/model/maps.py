"""Results for each cell of a raster, on its own coordinates, and lazy if it is chunked."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.prediction import Output, compute
from dtrees.model.shaping import by_column, in_graph_once, with_missing
from dtrees.table import rasters
from dtrees.table.containers import conform
from dtrees.table.parts import Part


def predict_map(
    model: Model, raster: Any, features: list[int], output: Output, threads: int
) -> Any:
    """Predict each cell of a raster, keeping its chunks."""
    names = list(raster.data_vars)
    layers = rasters.bands_of(raster[[names[position] for position in features]])
    grid, arrays, bare = layers[0], [layer.data for layer in layers], replace(output, kept=None)
    if not grid.chunks:
        return as_map(_predict_cells(model, bare, threads, *arrays), grid, raster, output)
    import dask.array as da

    meta = _predict_cells(
        model, bare, 1, *(np.empty((0,) * grid.ndim, one.dtype) for one in arrays)
    )
    shape: Any = {"chunks": (*grid.chunks, *meta.shape[grid.ndim :])}
    shape |= {"new_axis": list(range(grid.ndim, meta.ndim)), "dtype": meta.dtype, "meta": meta}
    shared = in_graph_once(model), in_graph_once(bare)
    return as_map(da.map_blocks(_predict_cells, *shared, 1, *arrays, **shape), grid, raster, output)


def as_map(values: Any, grid: Any, raster: Any, output: Output) -> Any:
    """A DataArray, or with kept variables a Dataset."""
    axis = dict([output.axis or ("output", output.columns)] if output.columns else [])
    coordinates, dims = {**grid.coords, **axis}, (*grid.dims, *axis)
    result = sys.modules["xarray"].DataArray(values, coordinates, dims, output.name)
    if output.kept is None:
        return result
    names = list(raster.data_vars)
    return raster[[names[position] for position in output.kept]].assign({output.name: result})


def _predict_cells(model: Model, output: Output, threads: int, *arrays: Array) -> Array:
    """A cell in which every feature is missing has no result."""
    features = list(range(len(arrays)))
    cells = conform(rasters.as_frame(features, *arrays), [])
    is_empty = np.ones(len(cells), bool)
    for array in arrays:
        is_empty &= pd.isna(array).ravel()
    part = Part(0, cells[~is_empty] if is_empty.any() else cells, features)
    values = by_column(compute(model, part, output, threads))
    if values.dtype.kind in "iu" and model.target.labels.dtype.kind in "iu":
        values = values.astype(object) if np.abs(model.target.labels).max() > 2**53 else values
    values = with_missing(values, ~is_empty)
    return values.reshape(*arrays[0].shape, *values.shape[1:])

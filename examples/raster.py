"""Land cover from six bands, with labels on few cells. It needs xarray and zarr.

The scene is made up. For a real one, open it with `chunks=`, and make each band a variable.
"""

import tempfile

import dask.array as da
import numpy as np
import xarray as xr

import dtrees

BANDS = ["blue", "green", "red", "near_infrared", "short_infrared", "heat"]
WATER, FIELD, WOOD = 1, 2, 3


def make_scene(size):
    """A square of so many cells a side, of which one in a hundred has its `cover`."""
    metres = xr.DataArray(da.arange(size, chunks=1000, dtype="f4") * 10, dims="x")
    lie = np.sin(metres.rename(x="y") / 700) + np.cos(metres / 1100)
    random = da.random.default_rng(0)

    def noise():
        return lie.copy(data=random.random(lie.shape, np.float32, chunks=lie.chunks))

    bands = {name: lie * np.float32(np.cos(at)) + noise() for at, name in enumerate(BANDS)}
    cover = xr.where(lie < -0.8, WATER, xr.where(lie < 0.6, FIELD, WOOD))
    coordinates = {"y": np.arange(size) * 10, "x": np.arange(size) * 10}
    return xr.Dataset(bands | {"cover": cover.where(noise() < 0.01)}, coordinates)


if __name__ == "__main__":
    scene = make_scene(2000)
    forest = dtrees.RandomForestClassifier(
        30, min_samples_leaf=5, missing_target="drop", random_state=0
    ).fit(scene, "cover")
    print(f"{forest.oob_report_['rows_scored']:,} labelled cells, accuracy {forest.oob_score_:.3f}")

    cover = forest.predict(scene)  # lazy, on the scene's own chunks and coordinates
    with tempfile.TemporaryDirectory() as folder:
        cover.to_zarr(folder, mode="w", consolidated=False)
        written = xr.open_zarr(folder, consolidated=False)["prediction"]
        print(f"{float((written == WOOD).mean()):.0%} of {written.size:,} cells are wood")

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import dtrees
from dtrees import InputError
from dtrees.table import rasters
from tests.support import assert_same_model, booster_for, forest_for, ignoring_advice

pytestmark = ignoring_advice
RANDOM, SHAPE, BANDS = np.random.default_rng(0), (30, 40), ["red", "green", "height"]
SCENE = xr.Dataset(
    {
        "red": (("y", "x"), RANDOM.random(SHAPE, np.float32)),
        "green": (("x", "y"), RANDOM.random(SHAPE[::-1])),
        "height": ("y", RANDOM.random(SHAPE[0])),
    },
    {"y": np.arange(30, 0, -1) * 10, "x": np.arange(40) / 2, "crs": 4326},
)
COVER = (SCENE["red"] > SCENE["green"]).astype(float).where(RANDOM.random(SHAPE) < 0.4)
ROWS = SCENE.assign(cover=COVER).to_dataframe(["y", "x"]).drop(columns="crs")
CHUNKINGS = [lambda scene: scene, lambda scene: scene.chunk(y=7, x=15)]


@pytest.fixture(autouse=True)
def narrow_strips(monkeypatch):
    monkeypatch.setattr(rasters, "_STRIP_CELLS", 200)


@pytest.fixture(scope="module")
def forest():
    return forest_for("two", missing_target="drop").fit(ROWS.dropna(), "cover")


@pytest.mark.parametrize("chunked", CHUNKINGS)
def test_the_model_is_that_of_the_labelled_cells(forest, chunked):
    scene = chunked(SCENE)
    labels = [COVER, COVER.T, COVER.to_numpy(), COVER.to_numpy().ravel(), COVER.sortby("y")]
    for X, y in [(chunked(SCENE.assign(cover=COVER)), "cover"), *((scene, one) for one in labels)]:
        model = forest_for("two", missing_target="drop").fit(X, y)
        assert_same_model(model, forest)
    assert forest.score(scene, COVER) == forest.score(ROWS, "cover")
    with pytest.raises(InputError, match="missing_target='drop'"):
        forest_for("two").fit(scene, COVER)


def test_an_ignored_variable_on_another_grid_repeats_no_cell(forest):
    scene = SCENE.assign(bounds=(("y", "side"), np.zeros((30, 2))))
    model = forest_for("two", missing_target="drop", ignore="bounds").fit(scene, COVER)
    assert_same_model(model, forest)
    assert model.predict(scene).shape == SHAPE


@pytest.mark.parametrize("chunked", CHUNKINGS)
def test_results_lie_on_the_grid(forest, chunked):
    scene = chunked(SCENE)
    labels, shares = forest.predict(scene), forest.predict_proba(scene)
    assert (labels.name, labels.dims, labels.chunks) == ("prediction", ("y", "x"), scene.red.chunks)
    assert labels.coords.equals(SCENE.coords)
    np.testing.assert_array_equal(labels, forest.predict(ROWS).reshape(SHAPE))
    np.testing.assert_array_equal(
        shares.sel({"class": 1}), forest.predict_proba(ROWS)[:, 1].reshape(SHAPE)
    )
    assert set(forest.predict(scene, keep="red")) == {"red", "prediction"}
    values = dtrees.shap_values(forest, scene).sel(output="1.0_red")
    np.testing.assert_array_equal(values, dtrees.shap_values(forest, ROWS)[:, 0, 1].reshape(SHAPE))
    out_of_bag = forest.oob_predict_proba(scene, COVER)
    assert out_of_bag.dims == ("y", "x", "class")
    np.testing.assert_array_equal(
        out_of_bag.to_numpy()[COVER.notnull()], forest.oob_decision_function_
    )
    assert out_of_bag.isnull().all("class").equals(COVER.isnull())
    assert len(dtrees.partial_dependence(forest, scene, "red")) > 9


@pytest.mark.parametrize("chunked", CHUNKINGS)
@pytest.mark.parametrize("labels", [[3, 7], ["wood", "field"]])
def test_a_cell_without_any_feature_has_no_result(chunked, labels):
    scene = SCENE[["red", "green"]]
    booster = booster_for("two", 2).fit(scene, np.where(scene["red"] > 0.5, *labels))
    holes = scene.where(scene["x"] > 8).assign(red=scene["red"].where(scene["x"] > 9))
    for result in (booster.predict(chunked(holes)), *booster.staged_predict(chunked(holes))):
        assert result.isnull().equals((scene["x"] <= 8).broadcast_like(result))
        assert set(result.to_numpy()[:, -1]) == set(labels)


def test_a_map_is_lazy_and_computed_on_a_cluster(forest, on_cluster):
    def fail(block):
        raise AssertionError("computed")

    scene = SCENE.chunk(y=7)
    forest.predict(
        scene.assign(red=scene["red"].copy(data=scene["red"].data.map_blocks(fail, dtype="f4")))
    )
    assert_same_model(forest_for("two", missing_target="drop").fit(scene, COVER), forest)
    assert forest.predict(scene).compute().equals(forest.predict(SCENE))


@pytest.mark.parametrize(
    ("y", "message"),
    [(np.zeros(SHAPE[::-1]), r"shape \(40, 30\)"), (COVER.rename(x="lon"), "Name them alike")],
)
def test_labels_on_another_grid_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        forest_for("two").fit(SCENE, y)


_LARGE_MAP = """
import re, sys
import numpy as np, xarray as xr
import dtrees
from examples.raster import make_scene

scene = make_scene(10_000)
bands = scene.drop_vars("cover")
forest = dtrees.RandomForestClassifier(4, max_depth=6, missing_target="drop", oob_score=False)
forest.fit(scene.isel(x=slice(1000), y=slice(1000)), "cover")
forest.predict(bands).to_zarr(sys.argv[1], consolidated=False)
corner = {"x": slice(-50, None), "y": slice(-50, None)}
written = xr.open_zarr(sys.argv[1], consolidated=False)["prediction"]
assert written.shape == (10_000, 10_000) and len(bands) == 6
np.testing.assert_array_equal(written[corner], forest.predict(bands[corner].compute()))
# Not ru_maxrss, which starts from the peak of the process that started this one.
print(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from Linux's /proc")
def test_a_large_map_goes_to_disk_in_under_a_gibibyte(tmp_path):
    command = [sys.executable, "-c", _LARGE_MAP, str(tmp_path / "map.zarr")]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < 2**20


def test_labels_between_the_cells_are_refused():
    scene = SCENE.assign_coords(x=SCENE["x"] / 10)
    labels = COVER.assign_coords(x=scene["x"].to_numpy().astype("f4"))
    with pytest.raises(dtrees.InputError, match=r"between the cells.*reindex_like"):
        forest_for("two", missing_target="drop").fit(scene, labels)


@pytest.mark.parametrize("chunks", [None, {"cell": 100, "band": 2}])
def test_the_bands_of_a_table_are_matched_by_name(chunks):
    values = RANDOM.random((400, 3))
    X = xr.DataArray(values, {"band": BANDS}, ("cell", "band"))
    X = X.chunk(chunks) if chunks else X
    model, turned = forest_for("value").fit(X, values[:, 0] * 3), X.sel(band=BANDS[::-1])
    assert list(model.feature_names_in_) == BANDS
    predictions = model.predict(turned)
    assert type(predictions) is type(X.data)
    np.testing.assert_array_equal(predictions, model.predict(values))
    assert model.score(turned, values[:, 0] * 3) > 0.9
    with pytest.raises(InputError, match="needs the column 'red'"):
        model.predict(X.assign_coords(band=["blue", *BANDS[1:]]))


TIMES = np.arange("2024-01-01", "2024-01-05", dtype="datetime64[D]").astype("datetime64[ns]")


@pytest.mark.parametrize(
    ("cells", "own"),
    [
        (TIMES, TIMES + np.array([0, 1, 1, 0], "timedelta64[s]")),
        (TIMES, TIMES + np.array([-1, 0, 0, 1], "timedelta64[s]")),
        (np.arange(4.0), np.arange(4.0) + np.array([-1e-9, 0, 0, 1e-9])),
        (["north", "south", "east", "west"], ["north", "South", "east", "West"]),
        ([5.0], [5 + 1e-9]),
    ],
)
def test_labels_just_off_the_grid_are_refused(cells, own):
    values = RANDOM.random((len(cells), 40))
    scene = xr.Dataset({"red": (("t", "x"), values)}, {"t": cells})
    labels = xr.DataArray(values > 0.5, {"t": own}, ("t", "x"))
    with pytest.raises(InputError, match=r"has t=.*between the cells of X"):
        forest_for("two", missing_target="drop").fit(scene, labels)


def test_labels_that_reach_beyond_the_grid_serve_its_cells():
    scene, model = SCENE.isel(x=slice(5, 30)), forest_for("two", missing_target="drop")
    expected = forest_for("two", missing_target="drop").fit(scene, COVER.isel(x=slice(5, 30)))
    assert_same_model(model.fit(scene, COVER), expected)


@pytest.mark.parametrize("chunked", CHUNKINGS)
def test_a_dataset_holds_several_targets(chunked):
    targets = xr.Dataset({"sum": SCENE["red"] + SCENE["green"], "twice": SCENE["green"] * 2})
    expected = forest_for("value").fit(SCENE.assign(targets), ["sum", "twice"])
    model = forest_for("value").fit(chunked(SCENE), targets)
    assert_same_model(model, expected)
    assert model.score(chunked(SCENE), targets) == expected.score(SCENE, targets) > 0.8
    by_row = targets.stack(cell=["y", "x"]).reset_index("cell", drop=True)
    assert_same_model(forest_for("value").fit(ROWS[BANDS], by_row), expected)

"""A target that X holds too."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

from dtrees import DataWarning
from tests.support import assert_same_model, cut_at, forest_for

NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abyz"])
CONTAINERS = {
    "pandas": lambda table: table,
    "dask": lambda table: cut_at(table, [100]),
    "polars": pl.from_pandas,
    "raster": xr.Dataset.from_dataframe,
    "lazy raster": lambda table: xr.Dataset.from_dataframe(table).chunk(100),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", ["y", ["y", "z"]])
def test_a_column_of_x_means_its_name(container, name):
    table = CONTAINERS[container](NOISE)
    model = forest_for("value", 30).fit(table, table[name])
    assert_same_model(model, forest_for("value", 30).fit(NOISE, name))
    assert model.oob_score_ < 0.1


@pytest.mark.parametrize(
    ("X", "y", "name"),
    [
        (NOISE, NOISE["y"].to_numpy(), "y"),
        (NOISE, NOISE["y"].rename("other"), "y"),
        (NOISE.assign(copy=NOISE["y"]), "y", "copy"),
        (NOISE.to_numpy(), NOISE["y"].to_numpy(), "x2"),
        (cut_at(NOISE, [10, 100]), NOISE["y"].to_numpy(), "y"),
        (da.from_array(NOISE.to_numpy(), 100), NOISE[["y"]].assign(own=NOISE["a"] * 2), "x2"),
    ],
)
def test_an_equal_array_draws_a_warning(X, y, name):
    with pytest.warns(DataWarning, match=f"equals the feature '{name}', which gives the answer"):
        forest_for("value", 30).fit(X, y)


def test_text_labels_that_equal_a_feature_draw_a_warning():
    table = NOISE.assign(y=np.where(NOISE["y"] > 0, "yes", "no"))
    with pytest.warns(DataWarning, match="equals the feature 'y'"):
        forest_for("two", 30).fit(table, table["y"].to_numpy())


def test_a_target_that_is_made_from_a_feature_keeps_it_and_draws_a_warning():
    with pytest.warns(DataWarning, match="y is named 'y', and so is a feature"):
        model = forest_for("value", 30).fit(NOISE, NOISE["y"].shift(-1, fill_value=0))
    assert "y" in model.feature_names_in_


def test_a_feature_that_equals_the_target_in_the_first_rows_alone_draws_none():
    rare = (np.arange(300) > 280).astype(int)
    assert forest_for("two", 30).fit(NOISE.assign(flag=np.roll(rare, -30)), rare).oob_score_ < 1

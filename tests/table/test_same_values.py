"""A column gives one model, whichever type has carried its values."""

import datetime
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dtrees
from tests.support import HAS_OLD_DASK, assert_same_model, ignoring_advice

NUMBERS = np.random.default_rng(0).integers(1, 500, 200).tolist()
OBJECTS = {
    "decimal": lambda n: Decimal(n) / 8,
    "whole decimal": Decimal,
    "integer": int,
    "boolean": lambda n: n > 250,
    "date": lambda n: datetime.date(2024, 1, 1) + datetime.timedelta(n),
    "time": lambda n: datetime.time(n // 60, n % 60),
    "duration": lambda n: datetime.timedelta(hours=n - 100),
    "text": lambda n: f"{n % 9}.5",
}


def tree():
    return dtrees.DecisionTreeRegressor(max_depth=3, random_state=0)


def table_of(kind):
    column = pd.Series([None, *map(OBJECTS[kind], NUMBERS[1:])], dtype=object)
    return pd.DataFrame({"x": column, "key": np.arange(200) % 2, "y": NUMBERS})


@ignoring_advice
@pytest.mark.parametrize("kind", OBJECTS)
def test_objects_that_dask_made_text_are_objects_again(kind):
    lazy = dd.from_pandas(table := table_of(kind), npartitions=3)
    model = tree().fit(lazy, "y")
    assert_same_model(model, tree().fit(table, "y"))
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(table))


STEPS = {
    "filter": lambda rows: rows[rows["y"] > 9].drop(columns="key"),
    "rename": lambda rows: rows.rename(columns={"x": "price"}).astype({"key": float}),
    "assign": lambda rows: rows.assign(copy=rows["x"], key=1).dropna(),
    "merge": lambda rows: rows.merge(pd.DataFrame({"key": [0, 1], "more": [3, 4]}), on="key"),
    "sort": lambda rows: (
        rows.sort_values("y", shuffle_method="tasks")
        .repartition(npartitions=2)
        .reset_index(drop=True)
    ),
    "concat": lambda rows: dd.concat([rows, rows]),
}


@pytest.mark.parametrize("step", STEPS)
def test_they_are_followed_through_steps_that_keep_their_values(step):
    lazy = STEPS[step](dd.from_pandas(table_of("decimal"), npartitions=3))
    model = tree().fit(lazy, "y")
    assert not model._model.schema.levels
    assert model.score(lazy, "y") > 0.9


@ignoring_advice
def test_text_that_a_program_made_of_them_stays_text():
    lazy = dd.from_pandas(table_of("date"), npartitions=3)
    model = tree().fit(lazy.assign(x=lazy["x"].str[:7]), "y")
    assert "2024-03" in model._model.schema.levels[0].codes


def test_a_target_and_weights_may_be_decimals():
    table = pd.DataFrame({"x": NUMBERS, "y": [Decimal(n) / 8 for n in NUMBERS], "w": Decimal(2)})
    lazy, expected = dd.from_pandas(table, npartitions=3), tree().fit(table, "y", "w")
    assert_same_model(tree().fit(lazy, "y", "w"), expected)
    assert_same_model(tree().fit(lazy[["x"]], lazy["y"], lazy["w"]), expected)


@ignoring_advice
@pytest.mark.parametrize("kind", ["decimal", "boolean", "date", "time"])
def test_a_model_that_took_them_for_text_still_finds_its_levels(kind):
    lazy = dd.from_pandas(table_of(kind), npartitions=3)
    model = tree().fit(texts := lazy.compute(), "y")
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(texts))


@pytest.mark.parametrize("levels", [["low", "unused", "middle", "high"], [30, 5, 10, 20]])
def test_an_ordered_arrow_dictionary_is_an_ordered_categorical(levels):
    codes = np.array([-1, 0, 2, 3])[np.array(NUMBERS) % 4]
    ordered = pd.Categorical.from_codes(codes, levels, ordered=True)
    table = pd.DataFrame({"x": ordered, "y": codes == 2})
    arrow = table.assign(x=pd.arrays.ArrowExtensionArray(pa.array(ordered)))
    lazy = [] if HAS_OLD_DASK else [dd.from_pandas(arrow, 3)]  # which fails on such a column
    for rows in (arrow, *lazy):
        assert_same_model(model := tree().fit(rows, "y"), tree().fit(table, "y"))
        assert model._model.schema.levels[0].is_ordered


def test_folds_by_time_draw_no_advice_to_test_on_a_later_period():
    table = pd.DataFrame({"day": pd.date_range("2024", periods=200), "y": np.arange(200.0)})
    assert len(dtrees.cross_validate(tree(), table, "y", cv=3, order="day")) == 3
    with pytest.warns(dtrees.DataWarning, match="later period"):
        dtrees.cross_validate(tree(), table, "y", cv=3)

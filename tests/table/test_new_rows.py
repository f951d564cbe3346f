"""New rows may spell their values otherwise than the fit's did, or may lack them."""

import datetime
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees import DataWarning, InputError
from tests.support import ignoring_advice


def learnt(values, **parameters):
    """A tree that gives each value its place in the list."""
    rows, y = pd.DataFrame({"x": list(values) * 9}), list(range(len(values))) * 9
    return dtrees.DecisionTreeRegressor(**parameters).fit(rows, y)


def predicted(model, values):
    return model.predict([{"x": value} for value in values]).tolist()


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        (["yes", "no", "maybe"], ["YES", " No ", "maybe."]),
        (["1", "2", "x"], ["1.0", "2.00", "X"]),
        (["1.0", "2.0", "x"], [1, "2", "x"]),
        (["1", "2", "x"], [1.0, 2.0]),
        (["01", "02", "10", "00", "-03"], ["1", "2.0", "010", "0", "-3"]),
        (["007", "2.50", "x"], [7, 2.5]),
        (["False", "True", "unknown"], [False, True]),
        ([-1.0, 2.5, 30.0], ["-1", " 2.5", "3e1"]),
        ([-1.0, 2.5, 30.0], [-1, "2.5", 30.0]),
        ([False, True], ["false", "True"]),
        ([datetime.time(8), datetime.time(9, 30)], ["08:00:00", "09:30:00"]),
        ([pd.Timedelta("1h"), pd.Timedelta("2D")], ["01:00:00", "2 days 00:00:00"]),
        ([pd.Timedelta("1h"), pd.Timedelta("2D")], ["PT1H", "P2D"]),
        ([pd.Timedelta("-1.5s"), pd.Timedelta("-1s")], ["P-1DT23H59M58.500S", "-PT1S"]),
    ],
)
def test_a_spelling_that_can_mean_only_one_value_is_that_value(fitted, later):
    assert predicted(learnt(fitted), later) == list(range(len(later)))


@ignoring_advice
def test_a_spelling_that_fits_two_levels_is_neither():
    model = learnt(["Ely", "ELY", "Rye", "Rye", "Rye", "01", "1"])
    assert predicted(model, ["Ely", "ELY", "ely", "unheard of", "01", "1"]) == [0, 1, 3, 3, 5, 6]
    with pytest.raises(InputError, match="'x' holds numbers, but it held text"):
        predicted(model, [1])


def test_validation_rows_may_be_spelt_otherwise():
    rows, y = pd.DataFrame({"x": ["yes", "no"] * 40}), [0.0, 1.0] * 40
    booster = dtrees.GradientBoostingRegressor(3, early_stopping=True)
    curves = [
        booster.fit(rows, y, X_val=later, y_val=y).validation_score_.tolist()
        for later in (rows, rows.map(str.upper))
    ]
    assert curves[0] == curves[1]


@ignoring_advice
@pytest.mark.parametrize("date_parts", [False, True])
def test_a_zone_that_the_fit_lacked_is_named(date_parts):
    model = learnt(pd.date_range("2024-03-01", periods=2), date_parts=date_parts)
    assert predicted(model, ["2024-03-02T00:00:00"]) == [1]
    for later in (["2024-03-04T10:00:00Z"], ["2024-03-04T10:00:00", "2024-03-04T10:00:00+01:00"]):
        with pytest.raises(InputError, match=r"holds dates with a time zone, but.* without"):
            predicted(model, later)


RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": RANDOM.normal(size=900),
        "patchy": np.where(RANDOM.random(900) < 0.3, np.nan, RANDOM.normal(size=900)),
        "town": RANDOM.choice(["Ely", "Rye", "Wye"], 900),
        "shop": [f"shop {number}" for number in RANDOM.integers(200, size=900)],
        "unused": "same",
    }
)
Y = RANDOM.normal(size=900)


@pytest.fixture(scope="module", params=["fitted", "loaded"])
def tree(request):
    model = dtrees.DecisionTreeRegressor(max_bins=20, random_state=0).fit(TABLE, Y)
    return model if request.param == "fitted" else pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": np.nan}, "'size': every value is missing"),
        ({"town": None}, "'town': every value is missing"),
        ({"town": "T-" + TABLE["town"]}, "'town': a batch of rows has none of the levels"),
        ({"shop": "S-" + TABLE["shop"]}, "'shop': a batch of rows has none of the levels"),
    ],
)
def test_a_batch_with_a_blank_column_draws_a_warning(tree, change, message):
    rows = TABLE.assign(**change)[:100]
    with pytest.warns(DataWarning, match=message):
        tree.predict(rows)
    with pytest.warns(DataWarning, match=message):
        tree.predict(dd.from_pandas(rows, npartitions=2)).compute()
    with pytest.warns(DataWarning, match=message):
        dtrees.evaluate(tree, rows, Y[:100])
    assert len(tree.predict(rows[:1])) == 1  # and no warning


def test_an_ordinary_batch_draws_none(tree):
    counts = TABLE["shop"].value_counts()
    of_rare_shops = TABLE[TABLE["shop"].map(counts) < 4]
    batches = of_rare_shops, TABLE.assign(patchy=np.nan), TABLE.assign(unused="other")
    for rows in (*batches, TABLE.assign(town=TABLE["town"].mask(TABLE.index < 890, "Hay"))):
        assert np.isfinite(tree.predict(rows)).all()


def test_a_workers_warning_reaches_the_client(on_cluster):
    model = learnt([1.0, 2.0])
    with pytest.warns(DataWarning, match="'x': every value is missing"):
        model.predict(dd.from_pandas(pd.DataFrame({"x": [np.nan] * 20}), npartitions=1)).compute()


@pytest.mark.parametrize("text", ["P1M", "P1Y", "PT1.5H", "P", "PT"])
def test_a_duration_that_pandas_would_misread_is_refused(text):
    model = dtrees.DecisionTreeRegressor().fit(
        pd.DataFrame({"x": pd.to_timedelta([1, 2], "h")}), [0, 1]
    )
    with pytest.raises(dtrees.InputError, match=f"such as '{text}'"):
        model.predict(pd.DataFrame({"x": [text]}))

"""A few records take a quick way, which gives what the usual one does."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import dtrees
from tests.support import booster_for, forest_for, ignoring_advice, labelled_table, table_of_ids

pytestmark = ignoring_advice
RANDOM = np.random.default_rng(0)
WHEN = pd.Series(pd.Timestamp("2024-03-30") + pd.to_timedelta(RANDOM.integers(3e8, size=600), "ms"))
TABLE = labelled_table("many").assign(
    day=WHEN.mask(RANDOM.random(600) < 0.1),
    zoned=WHEN.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
    code=RANDOM.integers(300, size=600),
    single=RANDOM.random(600, np.float32),
    blank=None,
)
OPTIONS = {"date_parts": True, "categorical_features": ["code", "zoned.hour"]}
FOREST = forest_for("many", 9, **OPTIONS)


@pytest.mark.parametrize(
    ("model", "rows", "how"),
    [
        (FOREST, TABLE, {}),
        (dtrees.MARSClassifier(**OPTIONS), TABLE, {}),
        (booster_for("poisson", **OPTIONS), TABLE, {"offset": "noise"}),
        (
            booster_for("two", category_statistics=True),
            table_of_ids(3000).rename(columns={"two": "y"}),
            {},
        ),
    ],
)
def test_each_form_gives_the_rows_of_a_batch(model, rows, how, monkeypatch):
    model.fit(rows, "y", **how)
    rows = rows[:60].assign(town=TABLE["town"].str.upper().where(TABLE["count"] > 1, "new"))
    predict = getattr(model, "predict_proba", model.predict)
    expected, records = predict(rows), rows.to_dict("records")
    as_json = [
        {x: y.isoformat() if type(y) is pd.Timestamp else y for x, y in one.items()}
        for one in records
    ]
    monkeypatch.delattr("dtrees.estimators.fitted.Fitted._predict_table")
    for at in range(len(rows)):
        for form in records[at], as_json[at], rows[at : at + 1]:
            assert_array_equal(predict(form), expected[at : at + 1])
    assert_array_equal(predict(records[:9]), expected[:9])
    sent = pickle.loads(pickle.dumps(model._model))  # as to a worker
    assert_array_equal(
        sent.inputs_of_records(records[:1]), model._model.inputs_of_records(records[:1])
    )


def outcome(model, rows):
    try:
        return model.predict_proba(rows).tolist()
    except dtrees.InputError as error:
        return str(error)


VALUES = [
    None,
    np.nan,
    pd.NA,
    True,
    7,
    7.0,
    np.float32(0.1),
    2**70,
    np.inf,
    "7",
    "",
    "town 3",
    b"a",
]
VALUES += ["2024-03-31", "2024-03-31T02:30:00+02:00", "2024-02-31", datetime.date(2024, 3, 31)]
VALUES += [datetime.datetime(2024, 3, 31, 2), pd.Timestamp("2024-03-31 01:00", tz="Asia/Tokyo")]


@pytest.mark.parametrize(
    "column", ["size", "town", "grade", "member", "day", "zoned", "code", "blank"]
)
def test_any_value_has_the_same_outcome_either_way(column, monkeypatch):
    model, record = FOREST.fit(TABLE, "y"), TABLE.iloc[1].to_dict()
    records = [record | {column: value} for value in VALUES]
    quick = [outcome(model, one) for one in records]
    monkeypatch.setattr("dtrees.model.prediction.MOST_FEATURES", 0)
    assert quick == [outcome(model, one) for one in records]


def test_a_missing_id_does_not_round_the_others():
    ids = pd.DataFrame({"id": 2**60 + np.arange(4)})
    model = dtrees.DecisionTreeRegressor(categorical_features="id").fit(ids, np.arange(4.0))
    assert model.predict([*ids.to_dict("records"), {"id": None}])[:4].tolist() == [0, 1, 2, 3]


def test_an_hour_that_the_clocks_skip_is_read_alike_in_a_batch():
    times = pd.DataFrame(
        {"x": pd.date_range("2024-03-01", periods=480, freq="h", tz="Europe/Oslo")}
    )
    model = dtrees.DecisionTreeRegressor(date_parts=True).fit(times, times["x"].dt.hour)
    record = {"x": datetime.datetime(2024, 3, 31, 2, 30, tzinfo=times["x"].dt.tz)}
    assert model.predict(record)[0] == model.predict([record] * 12)[0]

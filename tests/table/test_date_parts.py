import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dtrees
from dtrees import InputError
from tests.support import assert_same_model, booster_for, cut_at, ignoring_advice

pytestmark = ignoring_advice
RANDOM = np.random.default_rng(0)
TIMES = pd.Series(
    pd.Timestamp("1969-06-01") + pd.to_timedelta(RANDOM.integers(2**26, size=600), "s")
)
TIMES = TIMES.mask(TIMES.index % 50 == 0)
Y = (TIMES.dt.hour > 15) + 2.0 * (TIMES.dt.day_of_week == 2) + (TIMES.dt.month == 3)
ZONED = TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
PARTS = {"hour": "hour", "weekday": "day_of_week", "day": "day", "month": "month"}


def fit(times, **parameters):
    model = booster_for("squared_error", **{"date_parts": True} | parameters)
    return model.fit(times if hasattr(times, "columns") else pd.DataFrame({"at": times}), Y)


@pytest.mark.parametrize("times", [TIMES, ZONED], ids=["plain", "zoned"])
def test_parts_are_the_hand_made_columns(times, tmp_path):
    table = pd.DataFrame({"at": times})
    by_hand = table.assign(**{f"at.{part}": getattr(times.dt, PARTS[part]) for part in PARTS})
    model, twin = fit(times), fit(by_hand, date_parts=False)
    assert model.feature_names_in_.tolist() == by_hand.columns.tolist()
    for other in (
        twin,
        fit(cut_at(table, [0, 77])),
        fit(times.astype(object)),
        fit(table.convert_dtypes(dtype_backend="pyarrow")),
    ):
        assert_same_model(model, other)
    model.save(tmp_path / "model")
    loaded, texts = dtrees.load(tmp_path / "model"), table.map(pd.Timestamp.isoformat, "ignore")
    for rows in (table, cut_at(table, [1, 77]), texts):
        np.testing.assert_array_equal(loaded.predict(rows), twin.predict(by_hand))


def test_the_hour_is_that_of_the_fits_zone():
    model, in_utc = fit(ZONED), pd.DataFrame({"at": ZONED.dt.tz_convert("UTC")})
    np.testing.assert_array_equal(model.predict(in_utc), model.predict({"at": ZONED}))
    [entry] = dtrees.to_onnx(model).metadata_props
    assert json.loads(entry.value)["features"][1]["zone"] == "Asia/Tokyo"
    with pytest.raises(InputError, match="needs dates with a time zone"):
        model.predict({"at": TIMES})


def test_parts_are_chosen_like_other_features():
    model = fit(TIMES, date_parts="at", ignore=["at", "at.day"], categorical_features="at.weekday")
    assert model.feature_names_in_.tolist() == ["at.hour", "at.weekday", "at.month"]
    assert list(model._model.schema.levels) == [1]
    scene = xr.Dataset({"at": (("i", "j"), TIMES.to_numpy().reshape(20, 30))}).chunk(i=7)
    expected = model.predict({"at": TIMES})
    np.testing.assert_array_equal(model.predict(scene).values.ravel()[1:50], expected[1:50])


def test_what_holds_no_dates_is_named():
    with pytest.raises(InputError, match="names 'at', which holds no dates"):
        fit(TIMES.astype(str), date_parts=["at"])
    with pytest.warns(dtrees.DataWarning, match="no feature holds dates"):
        fit(Y)
    with pytest.raises(InputError, match="already has"):
        fit(pd.DataFrame({"at": TIMES, "at.day": 1}))


def test_partial_dependence_moves_the_parts_with_their_date():
    means = dtrees.partial_dependence(model := fit(TIMES), {"at": TIMES}, "at")
    np.testing.assert_allclose(means["prediction"], model.predict({"at": means.index}))

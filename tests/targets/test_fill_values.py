import re

import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees import InputError
from tests.support import cut_at, ignoring_advice

pytestmark = ignoring_advice
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 2))
Y = np.exp(X[:, 0])
ROWS = np.arange(400)
REGRESSORS = [name for name in dtrees.__all__ if name.endswith("Regressor")]


def stump(y, weights=None):
    return dtrees.DecisionTreeRegressor(max_depth=1).fit(X, y, weights)


@pytest.mark.parametrize("name", REGRESSORS)
def test_every_regressor_names_a_fill_value(name):
    with pytest.raises(InputError, match=r"has the value 1e\+20.*missing_target='drop'"):
        getattr(dtrees, name)().fit(X, np.where(ROWS == 7, 1e20, Y))


@pytest.mark.parametrize(
    ("y", "value"),
    [
        (np.where(ROWS > 50, 9.96921e36, Y), "9.96921e+36"),
        (np.where(ROWS == 7, -3.4e38, ROWS % 2), "-3.4e+38"),
        (np.select([ROWS == 1, ROWS == 2, ROWS == 3], [1e20, -1e30, 1e15], Y), "-1e+30"),
        (np.where(ROWS == 7, 1e20, Y * 1e10), "1e+20"),
        (np.where(ROWS == 7, 1e20, 1e9 + ROWS % 3), "1e+20"),
        (np.where(ROWS == 7, -9999, Y * 1e-15), "-9999"),
        (pd.DataFrame({"a": Y, "b": np.where(ROWS == 7, 1e20, Y)}), "'b' has the value 1e+20"),
    ],
)
def test_fill_values_of_any_sign_number_and_share_are_found(y, value):
    with pytest.raises(InputError, match=re.escape(value + ",")):
        stump(y)


def test_a_fill_value_is_found_alone_in_its_partition():
    table = pd.DataFrame({"x": X[:, 0], "y": np.where(ROWS == 7, 1e20, Y)})
    with pytest.raises(InputError, match=r"1e\+20"):
        dtrees.RandomForestRegressor(1, criterion="poisson").fit(cut_at(table, [7, 8]), "y")


@pytest.mark.parametrize(
    "y",
    [
        np.exp(10 * X[:, 0]),
        np.exp(-100 * Y),
        Y * 1e20,
        np.where(ROWS < 9, 1e20, 0),
        np.where(ROWS < 9, 5000, ROWS * 0.1 - ROWS / 10),
    ],
    ids=["heavy tail", "tiny tail", "huge unit", "two values", "zeros with rounding"],
)
def test_wide_targets_are_fitted(y):
    assert stump(y).predict(X).mean() == pytest.approx(y.mean())


def test_a_fill_value_that_weighs_nothing_changes_nothing():
    filled, plain = (stump(y, ROWS != 7) for y in (np.where(ROWS == 7, 1e20, Y), Y))
    np.testing.assert_array_equal(filled.predict(X), plain.predict(X))


def test_a_fill_value_among_the_validation_rows_is_named():
    booster = dtrees.GradientBoostingRegressor(2, early_stopping=True)
    with pytest.raises(InputError, match=r"1e\+20"):
        booster.fit(X, Y, X_val=X, y_val=np.where(ROWS == 7, 1e20, Y))

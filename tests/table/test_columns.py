import datetime
import decimal

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from dtrees import DataWarning, InputError
from tests.support import assert_same_model, cut_at, forest_for, from_pieces, ignoring_advice

RANDOM = np.random.default_rng(0)
NUMBERS = pd.Series(RANDOM.integers(30, size=300)).mask(RANDOM.random(300) < 0.1)
Y = (NUMBERS.fillna(7) % 5 > 1).to_numpy()
TEXT = NUMBERS.map("level {:.0f}".format, na_action="ignore").astype(object)
DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(NUMBERS, "D")
FLAGS = (NUMBERS > 9).astype("boolean").mask(NUMBERS.isna())
DICTIONARY = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))


def fit(column, **parameters):
    return forest_for("two", **parameters).fit(pd.DataFrame({"x": column}), Y)


@ignoring_advice
@pytest.mark.parametrize(
    ("plain", "other"),
    [
        *((NUMBERS, NUMBERS.astype(kind)) for kind in ("float32", "Int8", "Float64", object)),
        *((NUMBERS, NUMBERS.astype(f"{kind}[pyarrow]")) for kind in ("int64", "double")),
        (NUMBERS, NUMBERS.map(decimal.Decimal, na_action="ignore")),
        (NUMBERS, NUMBERS.astype("Sparse[float]")),
        *((TEXT, TEXT.astype(kind)) for kind in ("string[python]", "string[pyarrow]", "category")),
        *((TEXT, TEXT.astype(kind)) for kind in (pd.ArrowDtype(pa.string()), DICTIONARY)),
        *((DATES, DATES.astype(f"datetime64[{unit}]")) for unit in ("s", "ns")),
        *((DATES, DATES.astype(f"{kind}[pyarrow]")) for kind in ("timestamp[ms]", "date32")),
        (DATES, DATES.dt.date),
        (DATES, DATES.dt.to_period("D")),
        (DATES.dt.tz_localize("UTC"), DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        (NUMBERS, pd.to_timedelta(NUMBERS, "s")),
        (NUMBERS, NUMBERS.map(lambda n: datetime.time(0, 0, int(n)), na_action="ignore")),
        *(
            (FLAGS.astype(float), FLAGS.astype(kind))
            for kind in ("boolean", "bool[pyarrow]", object)
        ),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_dtype_does_not_change_the_model(plain, other):
    first, second = fit(plain), fit(other)
    assert_same_model(first, second)
    predictions = [one.predict(x.to_frame("x")) for one, x in ((first, plain), (second, other))]
    np.testing.assert_array_equal(*predictions)


def test_a_container_does_not_change_the_model():
    X = np.random.default_rng(0).poisson(0.7, (300, 6)).astype(float)
    expected, lazy = forest_for("two").fit(X, Y), da.from_array(X, chunks=(70, 4))
    unknown_lengths = cut_at(pd.DataFrame(X), [10, 200]).to_dask_array()
    for table in (
        X.tolist(),
        np.asfortranarray(X),
        scipy.sparse.csc_array(X),
        lazy,
        unknown_lengths,
    ):
        forest = forest_for("two").fit(table, da.from_array(Y, chunks=111))
        assert_same_model(forest, expected)
        np.testing.assert_array_equal(forest.predict_proba(table), expected.predict_proba(X))


def test_an_ordered_categorical_splits_in_its_order():
    order = [f"level {number}" for number in range(30)]
    ordered = fit(TEXT.astype(pd.CategoricalDtype(order, ordered=True)))
    np.testing.assert_array_equal(ordered._model.trees.nodes, fit(NUMBERS)._model.trees.nodes)


@pytest.mark.parametrize("form", ["x", ["x"], [0], [True], np.array([True])], ids=repr)
def test_categorical_features_takes_every_form(form):
    assert_same_model(fit(NUMBERS, categorical_features=form), fit(NUMBERS.astype("category")))


def test_infinities_are_extremes():
    X = np.array([[-np.inf], [0], [1], [np.inf]] * 20)
    assert forest_for("many").fit(X, [0, 1, 2, 3] * 20).predict(X[:4]).tolist() == [0, 1, 2, 3]


def test_a_rare_class_in_a_tail_gets_bins_of_its_own():
    x = np.random.default_rng(0).lognormal(size=200_000)
    y = x > np.quantile(x, 0.9995)
    assert forest_for("two").fit(x[:, None], y).oob_report_["recall"][True] > 0.9


def test_past_max_bins_the_rarest_levels_share_a_code():
    column = pd.Series(list("aaaabbbccd") * 30)
    assert fit(column, max_bins=3)._model.schema.levels[0].codes == {"a": 1, "b": 2, "c": 3, "d": 3}


@pytest.mark.parametrize(
    ("column", "advice"),
    [
        (np.arange(300) + 1000, r"like an id.*ignore=\['x'\]"),
        ([f"customer {number}" for number in range(300)], "like an id"),
        ([f"{number % 70}.5" for number in range(300)], "mostly spells numbers"),
        (["male", "female", "Male"] * 100, "'Male', 'male' differ only in their spelling"),
        (DATES, "does not measure forecasting"),
    ],
)
def test_a_misleading_column_draws_a_warning(column, advice):
    with pytest.warns(DataWarning, match=advice):
        fit(column)


def test_a_column_may_not_change_its_kind_between_partitions():
    pieces = [pd.DataFrame({"x": values}) for values in (NUMBERS[:150], TEXT[150:])]
    with pytest.raises(InputError, match="'x' holds numbers in some rows and text in others"):
        forest_for("two").fit(from_pieces(pieces), Y)

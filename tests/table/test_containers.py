"""Every container gives the model and the predictions of a plain pandas frame."""

import datetime
import tempfile
from decimal import Decimal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import dtrees
from dtrees import DataWarning, InputError
from tests.support import (
    assert_same_model,
    cut_at,
    forest_for,
    from_pieces,
    ignoring_advice,
    labelled_table,
)

DAY = datetime.date(2024, 1, 1)
COLUMNS = {  # from whole numbers, of which the gaps are taken afterwards
    **{name: (lambda n, name=name: n.astype(name)) for name in ("int8", "uint64", "Int32")},
    **{name: (lambda n, name=name: (n / 8).astype(name)) for name in ("f4", "f8", "Float64")},
    "arrow float": lambda n: (n / 8).astype("float64[pyarrow]"),
    "bool": lambda n: n > 9,
    "boolean": lambda n: (n > 9).astype("boolean"),
    "decimal": lambda n: n.map(lambda one: Decimal(int(one)).scaleb(-1)),
    "text": lambda n: n.map("level {}".format).astype(object),
    "string": lambda n: n.map("level {}".format).astype("string[pyarrow]"),
    "bytes": lambda n: n.map(lambda one: b"level %d" % one),
    "category": lambda n: n.map("level {}".format).astype("category"),
    "ordered": lambda n: pd.Series(pd.Categorical.from_codes(n % 3, ["z", "a", "m"], ordered=True)),
    "date": lambda n: n.map(lambda one: DAY + datetime.timedelta(int(one))),
    "timestamp": lambda n: pd.Timestamp(DAY) + pd.to_timedelta(n * 1234567, "ms"),
    "zoned": lambda n: pd.Timestamp(DAY, tz="Asia/Tokyo") + pd.to_timedelta(n, "h"),
    "duration": lambda n: pd.to_timedelta(n, "min"),
    "time": lambda n: n.map(lambda one: datetime.time(int(one), 30)),
}
TABLE = labelled_table()
NUMBERS = TABLE[["size", "count", "noise"]].fillna(-9999).to_numpy()


@pytest.fixture
def objects_stay():
    with dask.config.set({"dataframe.convert-string": False}):
        yield


@st.composite
def tables(draw):
    random, n_rows = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(30, 200))
    columns, signal = {}, random.normal(size=n_rows)
    for name in draw(st.permutations(list(COLUMNS))):
        numbers = pd.Series(random.integers(20, size=n_rows))
        is_missing = random.random(n_rows) < draw(st.sampled_from([0, 0.2, 0.9]))
        is_missing[:3], column = False, COLUMNS[name](numbers)
        if is_missing.any():
            column = column.astype(object) if name == "bool" else column
            column = (
                column.mask(is_missing, None) if column.dtype == object else column.mask(is_missing)
            )
        columns[name], signal = column, signal + numbers / 10
    target = draw(st.sampled_from(["two", "value"]))
    y = signal if target == "value" else np.where(signal > signal.median(), "high", "low")
    return (
        pd.DataFrame(columns).assign(y=y),
        target,
        draw(st.lists(st.integers(0, n_rows), max_size=5)),
    )


@pytest.mark.slow
@ignoring_advice
@pytest.mark.usefixtures("objects_stay")
@settings(max_examples=8)
@given(tables())
def test_every_container_gives_one_model_and_one_prediction(case):
    table, target, cuts = case
    forest = forest_for(target, 4, max_features=None, verbose=0)
    expected = forest_for(target, 4, max_features=None).fit(table, "y")
    method = getattr(expected, "predict_proba", expected.predict)
    arrow = pa.Table.from_pandas(table).replace_schema_metadata()
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(Path(folder, "rows.parquet"), row_group_size=17)
        polars = pl.from_arrow(arrow).with_columns(pl.col("ordered").cast(pl.String))
        polars = polars.with_columns(pl.col("ordered").cast(pl.Enum(["z", "a", "m"])))
        containers = {
            "dask": cut_at(table, cuts),
            "arrow": arrow,
            "polars": polars,
            "lazy polars": polars.lazy(),
            "parquet": dd.read_parquet(folder, split_row_groups=3),
        }
        for name, X in containers.items():
            assert_same_model(forest.fit(X, "y"), expected)
            np.testing.assert_array_equal(np.asarray(method(X)), method(table), name)


def test_partitions_are_matched_by_the_names_of_their_columns():
    pieces = [TABLE[:300], TABLE[300:].iloc[:, ::-1].assign(more=1)]
    expected = forest_for("two").fit(TABLE, "y")
    lazy = from_pieces(pieces)
    assert_same_model(forest_for("two").fit(lazy, "y"), expected)
    assert expected.score(lazy, "y") == expected.score(TABLE, "y")
    np.testing.assert_array_equal(expected.predict(lazy).compute(), expected.predict(TABLE))
    by_row = expected.oob_predict(lazy, "y", keep="count").compute()
    assert by_row["count"].tolist() == TABLE["count"].tolist()
    with pytest.raises(InputError, match="Every partition needs the column 'town'"):
        forest_for("two").fit(from_pieces([TABLE[:300], TABLE[300:].drop(columns="town")]), "y")


@pytest.mark.parametrize("dtype", [float, np.float32, int])
def test_masked_cells_are_gaps_on_dask_too(dtype):
    masked = np.ma.masked_equal(NUMBERS.astype(dtype), -9999)
    plain = masked.astype(float).filled(np.nan)
    expected = forest_for("two").fit(plain, TABLE["y"])
    for X in (masked, da.from_array(masked, chunks=(250, 2))):
        assert_same_model(forest_for("two").fit(X, TABLE["y"]), expected)
        np.testing.assert_array_equal(expected.predict_proba(X), expected.predict_proba(plain))
    with pytest.raises(InputError, match="target has missing values"):
        forest_for("value").fit(da.from_array(plain), da.from_array(masked[:, 0], chunks=100))


@pytest.mark.parametrize("name", ["date", "decimal", "time"])
def test_text_of_unknown_origin_that_spells_another_kind_draws_advice(name):
    column = COLUMNS[name](TABLE["count"] + 7).astype(object).mask(TABLE.index % 9 == 0, None)
    lazy = dd.from_pandas(TABLE.assign(odd=column), npartitions=3).persist()
    with pytest.warns(DataWarning, match=r"'odd': text that mostly spells.*convert-string"):
        forest_for("two").fit(lazy, "y")


def test_bytes_are_the_text_that_dask_turns_them_into():
    table = TABLE.assign(town=COLUMNS["bytes"](TABLE["count"]))
    lazy = dd.from_pandas(table, npartitions=3)
    assert_same_model(forest_for("two").fit(lazy, "y"), forest_for("two").fit(table, "y"))


@pytest.mark.parametrize("start", [b"", b"caf\xe9", b"\xff\x01", "é".encode(), rb"\xff"])
def test_a_model_that_named_bytes_by_their_repr_still_knows_them(start):
    column = COLUMNS["bytes"](TABLE["count"]).map(start.__add__)
    forest = forest_for("two").fit(TABLE.assign(town=column.map(repr)), "y")
    expected = forest.predict_proba(TABLE.assign(town=column.map(repr)))
    np.testing.assert_array_equal(forest.predict_proba(TABLE.assign(town=column)), expected)


@pytest.mark.parametrize("chunks", [None, {"row": 250, "column": 1}])
def test_a_data_array_is_its_array(chunks):
    X = xr.DataArray(NUMBERS, dims=["row", "column"])
    X, y = X.chunk(chunks) if chunks else X, xr.DataArray(TABLE["count"].to_numpy() > 2, dims="row")
    expected = forest_for("two").fit(NUMBERS, y.values)
    assert_same_model(forest_for("two").fit(X, y), expected)
    assert isinstance(expected.predict(X), da.Array if chunks else np.ndarray)
    np.testing.assert_array_equal(expected.predict(X), expected.predict(NUMBERS))


@pytest.mark.parametrize("lazily", [lambda values: values, da.from_array])
def test_big_endian_arrays(lazily):
    y, weights = TABLE["count"].to_numpy() % 3, TABLE["noise"].to_numpy() / 4 + 1
    swapped = (lazily(one.astype(one.dtype.newbyteorder(">"))) for one in (NUMBERS, y, weights))
    assert_same_model(forest_for("many").fit(*swapped), forest_for("many").fit(NUMBERS, y, weights))


def in_a_partition(table):
    """Dask cannot describe a column of views, but a partition can hold one."""
    return dd.from_map(lambda _: table, [0], meta=TABLE[:0], enforce_metadata=False)


@pytest.mark.usefixtures("objects_stay")
@pytest.mark.parametrize("cut", [lambda table: table, in_a_partition])
def test_columns_that_pandas_cannot_work_on(cut):
    def as_views(column):
        return pd.arrays.ArrowExtensionArray(
            pa.array(column.astype(object).where(column.notna(), None), pa.string_view())
        )

    odd = TABLE.assign(town=as_views(TABLE["town"]), y=as_views(TABLE["y"]))
    odd = odd.astype({"count": ">i8"})
    expected = forest_for("two").fit(TABLE, "y")
    assert_same_model(forest_for("two").fit(cut(odd), "y"), expected)
    assert list(expected.predict(cut(odd))) == list(expected.predict(TABLE))


@pytest.mark.parametrize("contain", [pa.table, pl.DataFrame])
def test_whole_numbers_with_gaps_stay_whole(contain):
    columns = {"id": [2**60, 2**60 + 1, None, 2**60] * 9, "y": [0, 1, 0, None] * 9}
    forest = forest_for("two", categorical_features="id", missing_target="drop")
    assert forest.fit(contain(columns), "y").score(contain(columns), "y") == 1
    assert forest.classes_.dtype.kind == "i"


def test_a_partition_may_lack_a_column_that_is_not_used():
    lazy = from_pieces([TABLE[:300], TABLE[300:].drop(columns="noise")])
    forest = forest_for("two", ignore="noise").fit(lazy, "y")
    assert forest.predict(lazy).compute().tolist() == forest.predict(TABLE).tolist()
    with pytest.raises(InputError, match="Every partition needs the column 'noise'"):
        forest.predict(lazy, keep="noise").compute()


def test_records_at_prediction():
    forest = forest_for("two").fit(TABLE, "y")
    expected, records = forest.predict_proba(TABLE[:9]), TABLE[:9].to_dict("records")
    sparse = [{key: value for key, value in row.items() if pd.notna(value)} for row in records]
    for rows in (records, sparse, TABLE[:9].to_dict("list")):
        np.testing.assert_array_equal(forest.predict_proba(rows), expected)
    for row in range(9):
        for record in (records[row], TABLE.iloc[row]):
            np.testing.assert_array_equal(forest.predict_proba(record), expected[row : row + 1])
    with pytest.raises(InputError, match="lacks the key 'town', but has 'Town'"):
        forest.predict(TABLE.rename(columns={"town": "Town"}).iloc[0].to_dict())


@pytest.mark.parametrize(
    ("X", "advice"),
    [
        (np.zeros((4, 5, 3)), r"X.reshape\(-1, X.shape\[-1\]\)"),
        (xr.DataArray(np.zeros((3, 4, 5)), dims=["band", "y", "x"]), r"to_dataset\('band'\)"),
        ([{"a": 1}, [1]], "Make each a dict"),
        (np.array([[1], [10**400], [2], [3]]), "Column 'x0' has a whole number past"),
        (pd.DataFrame({"a": [1, 0.5, None, -(10**400)]}, dtype=object), "Column 'a' has a whole"),
    ],
)
def test_advice_fits_the_container(X, advice):
    with pytest.raises(InputError, match=advice):
        forest_for("two").fit(X, [0, 1, 0, 1])


@pytest.mark.parametrize(
    "parameters", [{"n_estimators": 10**400}, {"max_samples": 1e308}], ids=["trees", "draws"]
)
def test_a_huge_parameter_is_named(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        forest_for("two", **parameters).fit(TABLE, "y")


@pytest.mark.parametrize(("fitted", "given"), [(np.float32, float), (float, np.float32)])
def test_levels_match_in_either_precision(fitted, given):
    levels = np.array([[0.1], [0.2], [0.3]] * 30)
    forest = forest_for("two", categorical_features=[0]).fit(levels.astype(fitted), [0, 1, 2] * 30)
    assert forest.predict(levels[:3].astype(given)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_iso_text_draws_advice_in_a_fit_and_is_read_by_a_model_of_dates(zone):
    dates = pd.Series(pd.date_range("2024-03-01", periods=600, freq="7h", tz=zone))
    texts = dates.map(pd.Timestamp.isoformat).mask(TABLE.index == 5)
    with pytest.warns(DataWarning, match=r"spells dates.*pandas\.to_datetime") as warned:
        forest_for("two").fit(TABLE.assign(day=texts), "y")
    assert len(warned) == 1
    table = TABLE.assign(day=dates.mask(TABLE.index == 5), y=TABLE.index > 200)
    with pytest.warns(DataWarning, match="extrapolate"):
        forest = forest_for("two").fit(table, "y")
    expected = forest.predict_proba(table)
    np.testing.assert_array_equal(forest.predict_proba(table.assign(day=texts)), expected)
    other = "2024-03-01T10:00:00" + "Z" * (zone is None)
    for wrong in ("01/02/2024", "2024-13-45", other):
        with pytest.raises(
            InputError,
            match="'day' holds " + ("dates with.* zone, but" if wrong == other else "text"),
        ):
            forest.predict(table.assign(day=wrong))


def test_a_target_that_is_computed_from_an_array_shares_its_readings():
    def read(block):
        readings.append(1)
        return block

    readings, rows = [], np.random.default_rng(0).random((200, 3))
    X, tree = (
        da.from_array(rows, 100).map_blocks(read, meta=rows[:0]),
        dtrees.DecisionTreeClassifier(),
    )
    assert tree.fit(X, X[:, 0] > 0.5).score(rows, rows[:, 0] > 0.5) == 1
    assert len(readings) == 2 * X.npartitions


def test_polars_integers_of_128_bits_are_numbers():
    table = pd.DataFrame({"a": np.arange(100) // 3, "y": np.arange(100) // 10})
    wide = pl.from_pandas(table).cast(pl.Int128)
    model = forest_for("value", 30).fit(wide.drop("y"), wide["y"])
    np.testing.assert_array_equal(
        model.predict(wide), forest_for("value", 30).fit(table, "y").predict(table)
    )

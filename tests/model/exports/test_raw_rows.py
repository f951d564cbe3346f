"""ONNX and SQL take a table's own columns, and give what `predict` does."""

import functools

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from numpy.testing import assert_allclose, assert_array_equal
from sqlglot import expressions

import dtrees
from dtrees.model.exports.sql_dialects import DIALECTS
from tests.explain.models import MODELS, fitted
from tests.model.exports.engines import ENGINES, expected_of
from tests.support import (
    booster_for,
    forest_for,
    ignoring_advice,
    labelled_table,
    mixed_table,
    survival_table,
    table_of_ids,
)

pytestmark = ignoring_advice


@pytest.fixture(params=ENGINES)
def check(request):
    def assert_agrees(model, rows, **options):
        expected, found = (
            expected_of(model, rows, **options),
            ENGINES[request.param](model, rows, request),
        )
        for (name, column), own in zip(expected.items(), found, strict=True):
            if column.dtype.kind == "f":
                assert_allclose(own.astype(float), column, 1e-9, 1e-9, err_msg=name)
            else:
                assert_array_equal(own, column.to_numpy(), name)

    assert_agrees.engine = request.param
    return assert_agrees


def hard_rows(model, n_rows=900):
    """With values on and beside every threshold, new levels and other spellings."""
    rows, random = mixed_table(n_rows, seed=1)[0], np.random.default_rng(0)
    for feature in ("size", "count", "noise"):
        edges = model._model.schema.edges_of(list(rows).index(feature))
        values = [*edges, *np.nextafter(edges, np.inf), *[np.inf, -np.inf, np.nan] * 5]
        rows[feature] = random.choice(values, len(rows))
    rows.loc[::17, "town"] = "unheard of"
    rows.loc[1::17, "town"] = rows["town"].str.upper()
    rows.loc[2::17, "town"] = " " + rows["town"]
    return rows


def decided(model, target):
    model.fit(labelled_table(target), "y").calibrate(apart := labelled_table(target, seed=2), "y")
    return model.choose_threshold(apart, "y") if target == "two" else model


def model_of_claims():
    rows = labelled_table("value")
    rows["y"] = (rows["y"] - rows["y"].median()).clip(lower=0)
    model = forest_for("value", 12, max_depth=4).fit(rows, "y").calibrate(rows, "y")
    assert model._model.intervals.common.highest > 0
    return model


OTHERS = {
    "spline": lambda: dtrees.MARSRegressor(max_degree=2).fit(labelled_table("value"), "y"),
    "spline of many": lambda: dtrees.MARSClassifier().fit(labelled_table("many"), "y"),
    "constant": lambda: dtrees.MARSRegressor().fit(mixed_table()[0], np.ones(600)),
    "survival": lambda: dtrees.RandomSurvivalForest(3, max_depth=4).fit(
        survival_table(), ("event", "time")
    ),
    "isolation": lambda: dtrees.IsolationForest(5, random_state=0).fit(mixed_table()[0]),
    "two labels": lambda: forest_for("two", 3).fit(
        mixed_table()[0], mixed_table()[1][["two", "many"]]
    ),
    "two numbers": lambda: forest_for("value", 3).fit(
        mixed_table()[0], mixed_table()[1][["value", "many"]]
    ),
    "threshold at a tie": lambda: forest_for("two", 10, threshold=0.2, positive="no").fit(
        labelled_table(), "y"
    ),
    "calibrated forest": lambda: decided(forest_for("two", 3, max_depth=5, positive="no"), "two"),
    "calibrated booster": lambda: decided(booster_for("many", 3, max_depth=3), "many"),
    "intervals": lambda: decided(booster_for("poisson", 3, max_depth=3), "many"),
    "intervals from zero": model_of_claims,
}


@functools.cache
def model_for(name):
    return OTHERS[name]() if name in OTHERS else fitted(name)


@pytest.mark.parametrize("name", [*MODELS, *OTHERS])
def test_every_family(check, name):
    check(model := model_for(name), hard_rows(model, 400))


@functools.cache
def large_model(name):
    model = booster_for("two", 500) if name == "booster" else forest_for("two", 100, max_depth=8)
    return model.fit(labelled_table("two", 4000), "y")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["booster", "forest"])
def test_large_models(check, name):
    check(model := large_model(name), hard_rows(model, 3000))


def test_a_deep_tree(check):
    rows = pd.DataFrame({"x": np.arange(400.0)})
    model = dtrees.DecisionTreeClassifier().fit(rows, np.arange(400) % 2 == 0)
    assert model.get_depth() > 300
    check(model, rows)


@functools.cache
def model_of_times():
    random = np.random.default_rng(0)
    changes = pd.to_datetime(
        ["2024-03-31 01:00", "2024-10-27 01:00", "1969-12-31 23:00", "2024-02-29 22:00"]
    )
    near = changes[random.integers(4, size=600)] + pd.to_timedelta(
        random.integers(-8, 8, 600) * 900, "s"
    )
    far = pd.Timestamp("1950") + pd.to_timedelta(random.integers(4e12, size=600), "ms")
    when = pd.Series(near.append(far)).mask(random.random(1200) < 0.05)
    rows = pd.DataFrame(
        {
            "plain": when,
            "zoned": when.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
            "fixed": when.dt.tz_localize("UTC").dt.tz_convert("+05:30"),
            "time": when.dt.time.where(when.notna(), None),
        }
    )
    model = dtrees.ExtraTreesRegressor(
        4, max_features=1, date_parts=True, categorical_features=["zoned.weekday"], random_state=0
    )
    return model.fit(rows, random.random(1200)), rows


def test_dates_and_their_parts_across_changes_of_the_clocks(check):
    model, rows = model_of_times()
    assert model.feature_importances_.all()
    check(model, rows)


def test_durations(check):
    rows = pd.DataFrame({"span": pd.to_timedelta(np.arange(-20, 20) * 7e6, "ms")})
    model = dtrees.DecisionTreeRegressor().fit(rows, np.arange(40.0))
    if check.engine != "sqlite":
        return check(model, rows)
    with pytest.raises(dtrees.InputError, match="number of seconds"):
        return check(model, rows)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["two", "many"])
def test_target_statistics(check, task):
    model, rows = model_of_ids(task), table_of_ids(700, seed=1)[["size", "user", "shop", "item"]]
    rows.loc[::9, "user"], rows.loc[::11, "item"] = "someone new", "something new"
    assert max(map(len, model._model.statistics.sources)) == 2
    check(model, rows)


@functools.cache
def model_of_ids(task):
    rows = table_of_ids(6000)
    return booster_for(task, 6, category_statistics=True).fit(rows.iloc[:, :4], rows[task])


@pytest.mark.parametrize("is_named", [True, False])
def test_offsets(check, is_named):
    rows = labelled_table("many").assign(offset=np.linspace(-1, 1, 600))
    if is_named:
        return check(booster_for("poisson", 3).fit(rows, "y", offset="offset"), rows)
    model = booster_for("poisson", 3).fit(rows, "y", offset=np.linspace(0, 2, 600))
    return check(model, rows.assign(offset_=0.5), offset="offset_")


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"])
def test_a_missing_offset_gives_no_result(engine, request):
    rows = labelled_table().assign(offset=np.linspace(-1, 1, 600))
    model = booster_for("two", 3).fit(rows, "y", offset="offset")
    found = ENGINES[engine](model, rows[:1].assign(offset=np.nan), request)
    assert [column[0] for column in found] == [None] * 3


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"])
@pytest.mark.parametrize("words", [["no", "yes"], ["F", "T"]])
def test_yes_and_no_may_have_become_booleans(engine, words, request):
    model = dtrees.DecisionTreeRegressor().fit(pd.DataFrame({"x": [*words, None]}), [1, 2, 3])
    assert_allclose(ENGINES[engine](model, pd.DataFrame({"x": [False, True]}), request), [[1, 2]])


def test_duckdb_stops_at_text_that_became_numbers():
    model = dtrees.DecisionTreeRegressor().fit(pd.DataFrame({"x": ["1.10", "beta"]}), [1, 2])
    with pytest.raises(duckdb.Error, match="x was text in the fit"):
        ENGINES["duckdb"](model, pd.DataFrame({"x": [1.1]}), None)


def test_sqlite_reads_each_spelling_of_a_zone():
    times = pd.DataFrame({"x": pd.date_range("2024-03-10", periods=24, freq="h", tz="UTC")})
    model = dtrees.DecisionTreeRegressor().fit(times, np.arange(24.0))
    ends = ":00-04", ":00-0400", ":00.0-04:00", "-04:00"
    rows = pd.DataFrame({"x": [f"2024-03-10 09:00{end}" for end in ends]})
    assert_allclose(ENGINES["sqlite"](model, rows, None), [[13] * 4])


def test_a_blank_level_stays_one_in_onnx():
    rows = pd.DataFrame({"x": ["", "a", None]})
    model = dtrees.DecisionTreeRegressor().fit(rows, [1, 2, 3])
    with pytest.warns(dtrees.DataWarning, match="blank level"):
        assert_allclose(ENGINES["onnx"](model, rows[:2], None), [[1, 2]])


@pytest.mark.slow
def test_numbers_as_levels(check):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"code": random.integers(400, size=900), "size": random.choice([0.1, 2.5], 900)}
    )
    rows["flag"], rows["blank"] = (
        pd.array(random.choice([True, False, None], 900), "boolean"),
        np.nan,
    )
    model = forest_for("value", 3, categorical_features=[*rows]).fit(rows, random.random(900))
    check(model, rows.assign(code=rows["code"] + 7, size=rows["size"].astype("f").astype(float)))
    ids = pd.DataFrame({"id": 2**60 + np.arange(20)})
    model = dtrees.DecisionTreeRegressor(categorical_features="id").fit(ids, np.arange(20.0))
    if check.engine != "onnx":
        return check(model, ids)
    with pytest.raises(dtrees.InputError, match="Fit on it as text"):
        return check(model, ids)


TEXTS = [
    "it's",
    'a "b"',
    "x'); DROP TABLE t; --",
    "back\\",
    "\\'",
    "`a`",
    "東京",
    "Ωμέγα",
    "a\nb",
    "%s ? {0} $1 :a",
]
NAMES = [*TEXTS, "label", "probabilities", "step 0", "v1", "select"]


@functools.cache
def model_of_texts():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.choice(TEXTS, 300) for name in NAMES})
    return forest_for("many", 2, max_features=1).fit(rows, random.choice(TEXTS[:4], 300)), rows


def test_names_and_levels_stay_text(check):
    check(*model_of_texts())


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_as_one_query_with_the_same_text(dialect):
    [query] = sqlglot.parse(
        dtrees.to_sql(model_of_texts()[0], ("shop", TEXTS[2]), dialect), dialect
    )
    assert isinstance(query, expressions.Select)
    assert {one.this for one in query.find_all(expressions.Literal)} >= {*TEXTS}
    assert {one.this for one in query.find_all(expressions.Identifier)} >= {*NAMES}
    dates = forest_for("value", 1, date_parts=True).fit(
        model_of_times()[1].iloc[:99, :3], range(99)
    )
    for model in (
        dates,
        model_of_ids("two"),
        model_for("intervals"),
        model_for("calibrated booster"),
    ):
        assert len(sqlglot.parse(dtrees.to_sql(model, "shop.rows", dialect), dialect)) == 1


def test_a_large_model_is_refused_before_any_tree_is_written(monkeypatch):
    model = forest_for("value", 60).fit(labelled_table("value", 900), "y")
    monkeypatch.delattr("dtrees.model.exports.sql_writer.SqlTree")
    with pytest.raises(dtrees.InputError, match=r"bigquery is 20,000.*max_depth"):
        dtrees.to_sql(model, "rows", "bigquery")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["rows", "postgresql"], {}, "Did you mean 'postgres'"),
        (["shop..rows"], {}, "Give its name"),
        ([pd.DataFrame()], {}, "Give its name"),
        (["dtrees_0", "sqlite"], {}, "as in main.dtrees_0"),
        (["rows"], {"keep": "Prediction"}, "the name of a result"),
        (["rows"], {"keep": "Town"}, "for one column"),
        (["rows"], {"keep": ""}, "one has none"),
        (["rows"], {"coverage": 0.8}, "Only a calibrated regressor"),
        (["${env:HOME}", "spark"], {}, "cannot take as text"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises(dtrees.InputError, match=message):
        dtrees.to_sql(model_for("single tree"), *arguments, **options)


def test_a_dot_is_part_of_a_name_or_refused(check):
    rows = pd.DataFrame({"a.b": [0.0, 1.0]})
    check(model := dtrees.DecisionTreeRegressor().fit(rows, [3, 4]), rows)
    with pytest.raises(dtrees.InputError, match="cannot take as text"):
        dtrees.to_sql(model, "rows", "bigquery")


def test_the_command(run, tmp_path):
    (model := model_for("single tree")).save("model")
    query = dtrees.to_sql(model, "shop.rows", "sqlite", keep="id")
    flags = "--to", "sql", "--table", "shop.rows", "--dialect", "sqlite", "--keep", "id"
    assert run("export", "model", *flags).out == query
    for _ in range(2):  # an export replaces its own kind
        assert run("export", "model", *flags, "--output", "model.sql").status == 0
    assert (tmp_path / "model.sql").read_text() == query
    assert run("export", "model", "--to", "onnx", "--raw", "--output", "model.onnx").status == 0
    assert (tmp_path / "model.onnx").read_bytes() == dtrees.to_onnx(model, True).SerializeToString()
    assert "--table" in run("export", "model", "--to", "sql").err

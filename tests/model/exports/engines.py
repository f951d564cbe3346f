"""Run a model's exports on raw rows: in onnxruntime, DuckDB, SQLite and PostgreSQL."""

import contextlib
import datetime
import sqlite3

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
from psycopg import sql
from sklearn.base import is_classifier

import dtrees

TABLE = 'my "rows"; --'
_POSTGRES_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "m": "interval", "M": "timestamp"}


def expected_of(model, rows, **options):
    """The columns that a query should give."""
    frames = [model.predict(rows, keep=[], **options)]
    if is_classifier(model):
        frames.append(model.predict_proba(rows, keep=[], **options))
    elif isinstance(model, dtrees.IsolationForest):
        frames.append(pd.DataFrame({"anomaly_score": -model.score_samples(rows)}, rows.index))
    elif model._model.intervals:
        frames.append(model.predict_interval(rows, keep=[], **options))
    return pd.concat(frames, axis=1).reset_index(drop=True)


def _is_text(column):
    return pd.api.types.infer_dtype(column.astype(object)) == "string"


def _is_time(column):
    return pd.api.types.infer_dtype(column) == "time"


def _as_input(column):
    if _is_text(column):
        return column.astype(object).fillna("").to_numpy(object)
    if _is_time(column):
        column = pd.to_timedelta(column.map(str, na_action="ignore"))
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    return column.to_numpy(float, na_value=np.nan)


def in_onnx(model, rows, _):
    onnx.checker.check_model(exported := dtrees.to_onnx(model, raw=True), full_check=True)
    assert {node.domain for node in exported.graph.node} <= {"", "ai.onnx.ml"}
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    first, *rest = session.run(
        None, {x.name: _as_input(rows[x.name]) for x in session.get_inputs()}
    )
    has_labels = rest and session.get_outputs()[1].name.startswith("label")
    return [*rest, *first.T] if has_labels else [*first.T, *rest]


def _query(model, dialect):
    return f"SELECT * FROM ({dtrees.to_sql(model, TABLE, dialect, keep='row')}) AS q ORDER BY 1"


def _as_columns(results):
    return [np.array(column) for column in zip(*results, strict=True)][1:]


def _numbered(rows):
    plain = {name: object for name, one in rows.items() if one.dtype == "category"}
    return rows.astype(plain).assign(row=range(len(rows)))


def _records(rows):
    return _numbered(rows).astype(object).where(pd.notna, None).to_numpy().tolist()


def in_duckdb(model, rows, _):
    rows = _numbered(rows)  # with NaN as it is, and not as NULL
    columns = {x: pa.array(y, from_pandas=y.dtype != float) for x, y in rows.items()}
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")
        database.register(TABLE, pa.table(columns))
        return _as_columns(database.execute(_query(model, "duckdb")).fetchall())


def in_sqlite(model, rows, _):
    def stored(value):
        return str(value) if isinstance(value, datetime.datetime | datetime.time) else value

    query = _query(model, "sqlite")
    table, *names = ('"' + name.replace('"', '""') + '"' for name in (TABLE, *rows, "row"))
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {table} ({', '.join(names)})")
        records = ([*map(stored, record)] for record in _records(rows))
        database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})", records)
        return _as_columns(database.execute(query).fetchall())


def in_postgres(model, rows, request):
    def type_of(column):
        zone = "tz" * isinstance(column.dtype, pd.DatetimeTZDtype)
        return "time" if _is_time(column) else _POSTGRES_TYPES.get(column.dtype.kind, "text") + zone

    database, table = request.getfixturevalue("postgres"), sql.Identifier(TABLE)
    columns = [sql.Identifier(x) + sql.SQL(" " + type_of(y)) for x, y in _numbered(rows).items()]
    with database.transaction(force_rollback=True):
        database.execute(sql.SQL("CREATE TABLE {} ({})").format(table, sql.SQL(", ").join(columns)))
        with database.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(table)) as copy:
            for record in _records(rows):
                copy.write_row(record)
        return _as_columns(database.execute(_query(model, "postgres").encode()).fetchall())


ENGINES = {"onnx": in_onnx, "duckdb": in_duckdb, "sqlite": in_sqlite, "postgres": in_postgres}

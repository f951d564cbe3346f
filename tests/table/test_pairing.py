"""Each row meets its own target, weight, group, offset and time, whatever made the table."""

import contextlib

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline

import dtrees
from dtrees import GradientBoostingRegressor, RandomForestRegressor
from dtrees.errors import InputError
from dtrees.table.source import Source
from tests.support import HAS_OLD_DASK, assert_same_model, ignoring_advice

pytestmark = ignoring_advice
N_ROWS, FEATURES = 480, ["a", "b"]
ROLES = {"y": "y", "sample_weight": "w", "groups": "g", "offset": "o", "order": "t"}


def shop_table():
    """Each role is a function of `a`, and the columns of noise make Dask read X and y unlike."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(N_ROWS, 5)), columns=["b", *"pqrs"])
    a = random.integers(24, size=N_ROWS)
    roles = {"y": a * 2.0, "w": 1.0 + a % 3, "g": a % 12, "o": a % 5 / 2, "t": a * 7 % 24}
    return table.assign(a=a, shop=random.integers(9, size=N_ROWS), **roles)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shops")
    for number, rows in enumerate(np.split(np.arange(N_ROWS), 8)):
        shop_table().iloc[rows].to_parquet(folder / f"{number}.parquet", index=False)
    return folder


def merged(frame, n_partitions, how="inner"):
    shops = pd.DataFrame({"key": range(9)})
    return frame.merge(
        dd.from_pandas(shops, n_partitions), how, left_on="shop", right_on="key"
    ).drop(columns="key")


STEPS = {
    "projection": lambda frame: frame.drop(columns="s", errors="ignore"),
    "filter": lambda frame: frame[frame["b"] > -1],
    "assign": lambda frame: frame.assign(b=frame["b"] + frame["p"].mean().round(3)),
    "sort": lambda frame: frame.sort_values("shop"),
    "set_index": lambda frame: frame.assign(place=frame["shop"]).set_index("place"),
    "merge": lambda frame: merged(frame, 3),
    "small merge": lambda frame: merged(frame, 1, "right"),
    "repartition": lambda frame: frame.repartition(npartitions=3),
    "sample": lambda frame: frame.sample(frac=0.8, random_state=1),
}
FORMS = {
    "name": lambda frame, name: name,
    "series": lambda frame, name: frame[name],
    "expression": lambda frame, name: (frame[name] + 0 * frame["a"]).rename("value"),
}


def forest(**parameters):
    return RandomForestRegressor(12, max_features=None, random_state=0, **parameters)


def booster(**parameters):
    return GradientBoostingRegressor(n_estimators=3, random_state=0, **parameters)


def fitted(model):
    return model.predict(shop_table(), **({"offset": 0} if hasattr(model, "loss") else {}))


def computed(result):
    return np.asarray(result.compute() if dask.is_dask_collection(result) else result)


def out_of_bag(X, y, sample_weight, groups, **_):
    model, arguments = forest(ignore=unused(X)), (X, y, sample_weight)
    model.fit(*arguments, groups=groups)
    importance = model.oob_permutation_importance(*arguments, groups=groups, n_repeats=1)
    predictions = computed(model.oob_predict(*arguments, groups=groups))
    return [fitted(model), predictions, importance.to_numpy()]


def boosting(X, y, sample_weight, offset, **_):
    model = booster(ignore=unused(X), early_stopping=True)
    validation = {"X_val": X, "y_val": y, "sample_weight_val": sample_weight, "offset_val": offset}
    model.fit(X, y, sample_weight, offset=offset, **validation)
    [rows] = dask.compute(model.predict(X, offset=offset, keep=FEATURES))
    own = model.predict(rows, offset=rows["a"].to_numpy() % 5 / 2)
    np.testing.assert_array_equal(rows["prediction"], own)
    return [fitted(model), model.validation_score_]


def scoring(X, y, sample_weight, offset, **_):
    model, known = booster().fit(shop_table()[[*FEATURES, "y", "o"]], "y", offset="o"), shop_table()
    pipeline = make_pipeline(forest()).fit(known[FEATURES], known["y"])
    columns = {"sample_weight": sample_weight, "offset": offset}
    importance = dtrees.permutation_importance(model, X, y, **columns, n_repeats=1)
    return [
        model.score(X, y, **columns),
        dtrees.evaluate(model, X, y, **columns)["mae"],
        dtrees.evaluate(pipeline, X, y, sample_weight=sample_weight)["mae"],
        importance.to_numpy(),
    ]


def validating(X, y, sample_weight, groups, order, offset):
    model = booster(ignore=unused(X))
    columns = {"cv": 2, "sample_weight": sample_weight, "offset": offset}
    periods = dtrees.cross_validate(model, X, y, order=order, **columns)
    best = dtrees.tune(model, X, y, {"max_depth": [1, 3]}, groups=groups, **columns)
    return [periods["rmse"], best.best_score_]


def unused(X):
    return [name for name in X.columns if name not in FEATURES]


def check_pipeline(start, steps, forms, function):
    frame = start
    for step in steps:
        frame = STEPS[step](frame)
    given = {
        role: FORMS[form](frame, name)
        for (role, name), form in zip(ROLES.items(), forms, strict=True)
    }
    X = frame[[*FEATURES, *(one for one in given.values() if isinstance(one, str))]]
    # The order is Dask's to choose. So read it off a prediction, which carries whole rows along.
    rows = forest(ignore=unused(frame)).fit(frame, "y").oob_predict(frame, "y", keep=frame.columns)
    rows = pd.concat(dask.compute(*rows.to_delayed()), ignore_index=True)
    np.testing.assert_array_equal(rows["y"], rows["a"] * 2)
    in_memory = {
        role: one if isinstance(one, str) else rows[ROLES[role]].to_numpy()
        for role, one in given.items()
    }
    expected = function(rows[list(X.columns)], **in_memory)
    for found, wanted in zip(function(X, **given), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


FUNCTIONS = [out_of_bag, boosting, scoring, validating]


@pytest.mark.slow
@pytest.mark.parametrize("function", FUNCTIONS)
def test_rows_keep_their_values_past_a_shuffle(folder, function):
    forms = "series", "expression", "series", "expression", "series"
    check_pipeline(dd.read_parquet(folder), ["set_index", "filter"], forms, function)


def without_faults_of_dask(steps, is_on_cluster):
    """Dask 2026.11 fails on these by itself, before dtrees reads a row."""
    if "merge" in steps and "small merge" in steps[steps.index("merge") :]:  # which loses rows
        steps.remove("small merge")
    if is_on_cluster and {"sort", "set_index"} <= {*steps}:  # which deadlocks on Python 3.11
        steps.remove("sort")
    return steps


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("is_on_cluster", [False, True])
def test_rows_keep_their_values_in_any_pipeline(folder, cluster, is_on_cluster, seed):
    """Drawn without Hypothesis, which would take many minutes to shrink a failure."""
    random = np.random.default_rng([seed, is_on_cluster])
    start = dd.read_parquet(folder) if seed % 3 else dd.from_pandas(shop_table(), 5)
    steps = random.choice(list(STEPS), random.integers(2, 5), replace=False)
    steps = without_faults_of_dask(steps.tolist(), is_on_cluster)
    forms = random.choice(list(FORMS), len(ROLES))
    with cluster.as_current() if is_on_cluster else contextlib.nullcontext():
        check_pipeline(start, steps, forms, FUNCTIONS[seed % len(FUNCTIONS)])


SHUFFLES = {
    "set_index": lambda frame: frame.set_index("shop", shuffle_method="tasks"),
    "sort": lambda frame: frame.sort_values("shop"),
    "merge": lambda frame: merged(frame, 3),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_series_of_a_shuffled_frame_gives_the_model_of_its_name(folder, shuffle):
    frame = SHUFFLES[shuffle](dd.read_parquet(folder))
    by_series = forest().fit(frame[FEATURES], frame["y"])
    assert by_series.oob_score_ > 0.99
    assert_same_model(by_series, forest().fit(frame[[*FEATURES, "y"]], "y"))


def test_a_shuffled_frame_gives_one_model_on_threads_and_on_a_cluster(folder, cluster):
    frame = dd.read_parquet(folder).set_index("shop")
    on_threads = forest().fit(frame[FEATURES], frame["y"])
    with cluster.as_current():
        assert_same_model(forest().fit(frame[FEATURES], frame["y"]), on_threads)


@pytest.mark.parametrize("missing_target", ["error", "drop"])
def test_a_shuffle_that_never_repeats_its_order_is_read_once(folder, missing_target):
    readings = []
    frame = dd.read_parquet(folder)
    frame = frame.map_partitions(lambda rows: readings.append(1) or rows, meta=frame)
    frame = frame.shuffle("shop", shuffle_method="disk")
    model = forest(missing_target=missing_target).fit(frame[FEATURES], frame["y"])
    assert len(readings) == 8
    assert model.oob_score_ > 0.99
    assert model.score(frame[FEATURES], frame["y"]) > 0.99


def test_a_merge_with_a_small_table_is_not_held_in_memory(folder):
    small, large = (merged(dd.read_parquet(folder), n_partitions) for n_partitions in (1, 3))
    assert not Source.of(small[FEATURES], [0, 1], target=small["y"]).reads_once
    assert Source.of(large[FEATURES], [0, 1], target=large["y"]).reads_once
    array = large[FEATURES].values
    assert Source.of(array, [0, 1], target=array[:, 0]).reads_once


APART = {
    "sorted apart": lambda frame: (frame.sort_values("shop"), frame.sort_values("p")["y"]),
    "only X": lambda frame: (frame.set_index("shop"), frame["y"]),
    "only y": lambda frame: (frame.compute(), frame.set_index("shop")["y"]),
    "y in memory": lambda frame: (X := frame.set_index("shop"), X["y"].compute().to_numpy()),
    "arrays": lambda frame: ((X := merged(frame, 3))[FEATURES].values, X["y"].values),
    "persisted": lambda frame: ((X := merged(frame, 3))[FEATURES].persist(), X["y"].persist()),
    "persisted by index": lambda frame: (
        (X := frame.set_index("shop"))[FEATURES].repartition(npartitions=2).persist(),
        X["y"].repartition(npartitions=2).persist(),
    ),
    "sampled apart": lambda frame: (
        frame.sample(frac=0.5, random_state=0),
        frame["y"].sample(frac=0.5, random_state=1),
    ),
    "sorted on entry": lambda _: (
        dd.from_pandas(table := shop_table()[::-1], 3),
        table["y"].to_numpy(),
    ),
}


@pytest.mark.parametrize("case", APART)
def test_collections_that_may_differ_in_order_are_refused(folder, case):
    X, y = APART[case](dd.read_parquet(folder))
    with pytest.raises(InputError, match=r"different orders. Keep y as a column.*pass its name"):
        forest().fit(X[FEATURES] if hasattr(X, "columns") else X, y)


TOGETHER = {
    "persisted first": lambda frame: ((X := merged(frame, 3).persist())[FEATURES], X["y"]),
    "persisted at once": lambda _: dask.persist(
        (X := dd.from_pandas(shop_table(), 5).set_index("shop"))[FEATURES], X["y"]
    ),
    "persisted as read": lambda frame: (frame[FEATURES].persist(), frame["y"].persist()),
    "arrays of persisted": lambda frame: (
        (X := frame.set_index("shop").persist())[FEATURES].values,
        X["y"].values,
    ),
    "one array": lambda frame: ((X := merged(frame, 3)[["a", "y"]].values)[:, :1], X[:, 1]),
    "cut apart": lambda frame: (
        (X := frame.sort_values("shop"))[FEATURES].repartition(npartitions=2),
        X["y"],
    ),
    "centred": lambda frame: (
        (frame[FEATURES] - frame[FEATURES].mean()) / (2 * frame[FEATURES].std()),
        frame["y"],
    ),
    "looked up": lambda frame: (
        frame[FEATURES].assign(
            b=frame["shop"].map(frame.groupby("shop")["p"].mean(), meta=("b", float))
        ),
        frame["y"],
    ),
    "both sorted on entry": lambda _: (
        dd.from_pandas((table := shop_table()[::-1])[FEATURES], 3),
        dd.from_pandas(table["y"], 2),
    ),
    "from arrays": lambda _: (
        dd.from_dask_array(da.from_array(shop_table()[FEATURES].to_numpy(), 100), FEATURES),
        dd.from_dask_array(da.from_array(shop_table()["y"].to_numpy(), 70)),
    ),
}


@pytest.mark.parametrize("case", TOGETHER)
def test_collections_that_share_their_order_fit(folder, case):
    if case == "looked up" and HAS_OLD_DASK:
        pytest.skip("this Dask cannot compute that frame")
    assert forest().fit(*TOGETHER[case](dd.read_parquet(folder))).oob_score_ > 0.99


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_the_index_of_x_in_another_order_is_refused(role, is_lazy):
    table = shop_table()
    X = dd.from_pandas(table[FEATURES], 3) if is_lazy else table[FEATURES]
    columns = {"y": table["y"]} | {role: table[ROLES[role]].sort_values()}
    with pytest.raises(InputError, match=rf"{role}\.loc\[X\.index\].*{role}\.to_numpy\(\)"):
        dtrees.cross_validate(booster(), X, cv=2, **columns)


def test_scores_and_predictions_refuse_the_index_in_another_order():
    table = shop_table()
    X, y = table[FEATURES], table["y"]
    model, pipeline = booster().fit(X, y, offset=table["o"]), make_pipeline(forest()).fit(X, y)
    for call in (
        lambda: model.score(X, y.sort_values(), offset=0),
        lambda: model.predict(X, offset=table["o"].sort_values()),
        lambda: dtrees.evaluate(pipeline, X, y.sort_values()),
        lambda: forest().fit(X, table[["y", "w"]].sort_values("y")),
    ):
        with pytest.raises(InputError, match="index of X in another order"):
            call()


def test_an_index_that_says_nothing_of_the_order_is_let_pass():
    table = shop_table().sample(frac=1, random_state=0)
    X, y = table[FEATURES], table["y"]
    expected = forest().fit(X, y)
    assert_same_model(forest().fit(pl.from_pandas(X), y), expected)
    assert_same_model(forest().fit(X, pl.from_pandas(y)), expected)
    assert_same_model(forest().fit(X, y.set_axis(y.index + 1)), expected)
    pipeline = make_pipeline(forest()).fit(X.to_numpy(), y)
    assert dtrees.evaluate(pipeline, X.to_numpy(), y)["score"] > 0.99


def test_an_index_of_other_rows_is_refused_but_a_shifted_one_is_not():
    table = shop_table()
    X, y = table[FEATURES], table["y"]
    for rows, other in [
        (X.drop(index=3), y.drop(index=400)),
        (X.sample(300, random_state=0), y.sample(300, random_state=1)),
    ]:
        with pytest.raises(InputError, match=r"hold different rows.*y\.to_numpy\(\)"):
            forest().fit(rows, other)
    assert_same_model(forest().fit(X[1:-1], y[2:]), forest().fit(X[1:-1], y[2:].to_numpy()))
    sampled = table.sample(300, random_state=0)
    assert forest().fit(sampled[FEATURES].reset_index(drop=True), sampled["y"]).oob_score_ > 0.99


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_lazy_predictions_line_up_with_the_columns_of_a_shuffled_frame(folder, shuffle):
    model = forest().fit(shop_table()[[*FEATURES, "y"]], "y")
    frame = SHUFFLES[shuffle](dd.read_parquet(folder))
    assert (model.predict(frame) - frame["y"]).abs().mean().compute() < 0.1
    kept = model.predict(frame, keep="y").compute()
    assert (kept["prediction"] - kept["y"]).abs().mean() < 0.1

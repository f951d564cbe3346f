import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from tests.support import (
    assert_same_model,
    cut_at,
    forest_for,
    from_pieces,
    ignoring_advice,
    labelled_table,
    problems,
)


@ignoring_advice
@settings(max_examples=30)
@given(problems())
def test_threads_and_partitions_do_not_matter(problem):
    expected = problem.fit(problem.table, n_jobs=1)
    assert_same_model(problem.fit(problem.table, n_jobs=2), expected)
    assert_same_model(problem.fit(cut_at(problem.table, problem.cuts), n_jobs=2), expected)


@pytest.mark.slow
@ignoring_advice
@pytest.mark.parametrize("n_workers", [1, 2, 3])
@settings(max_examples=5)
@given(problem=problems())
def test_workers_and_partitions_do_not_matter(workers, n_workers, problem):
    workers.fill_to(n_workers)
    expected = problem.fit(problem.table, n_jobs=1)
    with workers.client.as_current():
        assert_same_model(problem.fit(cut_at(problem.table, problem.cuts)), expected)
        assert_same_model(problem.fit(problem.table), expected)


@pytest.mark.parametrize("n_partitions", [1, 2, 7, 200])
@pytest.mark.slow
def test_rows_sorted_by_label_in_any_number_of_partitions(on_cluster, n_partitions):
    table = labelled_table("many").sort_values("y", ignore_index=True)
    lazy = dd.from_pandas(table, npartitions=n_partitions)
    assert_same_model(forest_for("many").fit(lazy, "y"), forest_for("many").fit(table, "y"))


@ignoring_advice
def test_a_table_larger_than_the_surveys_sample():
    table = labelled_table("value", 300_000)
    table["code"] = "c" + (table["noise"] ** 4 * 900).astype(int).astype(str)
    table["rare"] = (table.index == 299_990) * 1.0
    forests = [
        forest_for("value", 2, max_depth=9).fit(X, "y") for X in (table, cut_at(table, [7, 99_999]))
    ]
    assert_same_model(*forests)
    assert forests[0]._model.schema.edges[-1] == 0.5


def test_other_levels_in_each_partition():
    table = labelled_table().sort_values("town", ignore_index=True)
    pieces = [
        table[start : start + 100].astype({"town": "category"}) for start in range(0, 600, 100)
    ]
    assert_same_model(
        forest_for("two").fit(from_pieces(pieces), "y"), forest_for("two").fit(table, "y")
    )


def test_x_and_y_are_aligned_by_position():
    X = labelled_table()
    y, weights = X.pop("y"), X["noise"] + 0.5
    lazy_y = cut_at(y.to_frame().set_axis(np.zeros(600)), [1, 400, 401])["y"]
    forest = forest_for("two", 60).fit(cut_at(X, [300]), lazy_y, weights.to_numpy())
    assert_same_model(forest, forest_for("two", 60).fit(X, y, weights))


def test_x_and_y_cut_from_one_parquet_read(on_cluster, tmp_path):
    table = labelled_table("value", 1200)
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    X, y = lazy.drop(columns="y"), lazy["y"]
    assert X.optimize().npartitions != y.optimize().npartitions
    assert_same_model(forest_for("value").fit(X, y), forest_for("value").fit(table, "y"))


def test_a_drawn_seed_is_recorded():
    table = labelled_table()
    first, second = (forest_for("two", 50, random_state=None).fit(table, "y") for _ in range(2))
    assert first.seed_ != second.seed_
    assert_same_model(first, forest_for("two", 50, random_state=first.seed_).fit(table, "y"))


def test_rows_of_zero_weight_have_no_say():
    table, weights = labelled_table("value"), np.arange(600) % 3 > 0
    spoiled = table.copy()
    spoiled.loc[~weights, ["size", "town", "y"]] = pd.Series([1e6, "nowhere", -1e9]).to_numpy()
    assert_same_model(*(forest_for("value").fit(X, "y", weights) for X in (table, spoiled)))

import pickle
import tracemalloc

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream

from dtrees import DataWarning, InputError
from tests.support import (
    assert_same_model,
    cut_at,
    forest_for,
    ignoring_advice,
    labelled_table,
    workers_that_ran,
)
from tests.workers import bare_cluster


@pytest.fixture
def workers():
    """Idle workers would rightly steal the short tasks of one that is slow to start them."""
    with dask.config.set({"distributed.scheduler.work-stealing": False}), bare_cluster() as workers:
        yield workers


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "task"), [("replicated", "build"), ("sharded", "subtrees")])
def test_six_workers_all_grow_trees_from_one_partition(workers, strategy, task):
    table = labelled_table()
    expected = forest_for("two", 40).fit(table, "y")
    workers.fill_to(6)
    with workers.client.as_current(), get_task_stream(workers.client) as stream:
        forest = forest_for("two", 40, strategy=strategy).fit(cut_at(table, []), "y")
    assert [process.exitcode for process in workers.processes] == [None] * 6
    assert workers.statuses() == dict.fromkeys(workers_that_ran(task, stream), "running")
    assert len(workers_that_ran(task, stream)) == 6
    assert_same_model(forest, expected)


@pytest.mark.slow
def test_a_model_travels_once_to_each_worker(on_cluster):
    table = labelled_table("value", 2000)[["size", "count", "y"]]
    forest = forest_for("value", 60).fit(table, "y")
    predictions = forest.predict(dd.from_pandas(table, npartitions=1000))
    assert predictions.npartitions == 1000
    graph = pickle.dumps(dict(predictions.optimize().dask))
    assert len(graph) < 2 * len(pickle.dumps(forest))

    def arrivals(dask_worker):
        transfers = dask_worker.transfer_incoming_log
        return sum("dtrees-model" in str(key) for one in transfers for key in one["keys"])

    before = on_cluster.run(arrivals)
    with get_task_stream(on_cluster) as stream:
        np.testing.assert_array_equal(predictions.compute(), forest.predict(table))
    assert len(workers_that_ran("predict", stream)) == 2
    assert all(count - before[one] <= 1 for one, count in on_cluster.run(arrivals).items())


def test_a_source_that_changes_between_readings_is_refused(on_cluster):
    shuffled = cut_at(labelled_table(), [300]).map_partitions(lambda rows: rows.sample(frac=1))
    with pytest.raises(InputError, match=r"other rows when it was read again.*Persist"):
        forest_for("two").fit(shuffled, "y")


def test_per_partition_scores_the_whole_forest(on_cluster):
    table = labelled_table("many", 2000)
    lazy = cut_at(table, [500, 1000, 1500])
    forest = forest_for("many", 40, strategy="per_partition").fit(lazy, "y")
    assert forest.strategy_ == "per_partition"
    assert np.bincount(forest._model.trees.bags[:, 1] // 500).tolist() == [10] * 4
    assert (forest.oob_predict(lazy, "y").compute() == table["y"]).mean() == forest.oob_score_
    held_out = forest.score(labelled_table("many", 4000, seed=1), "y")
    assert forest.oob_score_ == pytest.approx(held_out, abs=0.03)


def test_per_partition_warns_of_unlike_partitions_and_keeps_all_classes():
    table = labelled_table("many").sort_values("y")
    with pytest.warns(DataWarning, match="partitions differ in their target"):
        forest = forest_for("many", strategy="per_partition").fit(cut_at(table, [200, 400]), "y")
    assert forest.predict_proba(table).shape == (600, 5)


@pytest.mark.slow
@ignoring_advice
def test_many_trees_on_many_rows_take_no_trees_by_rows_mask(tmp_path):
    n_rows, n_trees = 100_000, 600
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=n_rows)})
    forest_for("two", 2).fit(X, X["x"] > 0)
    tracemalloc.start()
    forest = forest_for("two", n_trees, max_depth=2, n_jobs=2).fit(X, X["x"] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * n_trees / 2
    forest.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 500 * n_trees


def test_scoring_refuses_an_x_and_y_that_change_between_readings():
    table = labelled_table()
    forest = forest_for("two").fit(table, "y")
    shuffled = cut_at(table, [300]).map_partitions(lambda rows: rows.sample(frac=1))
    assert forest.score(shuffled, "y") == forest.score(table, "y")
    with pytest.raises(InputError, match=r"another order.*pass its name"):
        forest.score(shuffled.drop(columns="y"), shuffled["y"])
    shuffled = shuffled.reset_index(drop=True)
    with pytest.raises(InputError, match="other rows when it was read again"):
        forest.score(shuffled.drop(columns="y"), shuffled["y"])

import contextlib
import pickle

import dask
import pytest

from dtrees.families.boosting.shards import LocalShards
from tests.support import (
    LOSSES,
    assert_same_model,
    booster_for,
    cut_at,
    labelled_table,
    tasks_on,
    wait_until,
)
from tests.workers import KillOnce


def fit(name, strategy="auto", client=None, n_rounds=3):
    table, new = (labelled_table(LOSSES[name], seed=seed) for seed in (0, 1))
    booster = booster_for(name, n_rounds, max_depth=2, subsample=0.8, strategy=strategy)
    where = client.as_current() if client else contextlib.nullcontext()
    with where, dask.config.set({"dtrees.subtree-rows": 2}):
        return booster.fit(cut_at(table, [250]), "y", X_val=new, y_val="y")


@pytest.mark.slow
@pytest.mark.parametrize("name", LOSSES)
def test_every_place_gives_one_model(cluster, name):
    for strategy in ("replicated", "sharded"):
        assert_same_model(fit(name, strategy, cluster), fit(name))
    wait_until(lambda: not tasks_on(cluster))


@pytest.mark.parametrize(
    ("name", "n_workers", "after"),
    [("many", 1, 6), ("quantile", 1, 30), *((name, 2, 5) for name in LOSSES)],
)
@pytest.mark.slow
def test_a_worker_killed_amid_sharded_rounds(workers, tmp_path, name, n_workers, after):
    flag = tmp_path / "killed"
    workers.fill_to(n_workers)
    workers.client.register_plugin(KillOnce("answer", flag, after))
    with workers.starting_one_when(flag.exists):
        assert_same_model(fit(name, "sharded", workers.client), fit(name))


@pytest.mark.slow
def test_the_one_worker_is_killed(workers, tmp_path):
    flag = tmp_path / "killed"
    workers.fill_to(1)
    workers.client.run(
        exec, "import dtrees.families.boosting.running as p; p._TASK_SECONDS = 0", {}
    )
    workers.client.register_plugin(KillOnce("boost", flag, after=3))
    with workers.starting_one_when(flag.exists):
        booster = fit("many", "replicated", workers.client, n_rounds=5)
    assert_same_model(booster, fit("many", n_rounds=5))


def test_shards_may_be_moved_at_any_time(monkeypatch):
    expected, ask = fit("many"), LocalShards.ask

    def ask_a_copy(shards, *question):
        shards._shards = pickle.loads(pickle.dumps(shards))._shards
        return ask(shards, *question)

    monkeypatch.setattr(LocalShards, "ask", ask_a_copy)
    assert_same_model(fit("many"), expected)


@pytest.mark.slow
def test_sharded_rounds_leave_nothing_behind_on_the_scheduler(cluster):
    def count_groups(dask_scheduler):
        return sum(len(span.groups) for span in dask_scheduler.extensions["spans"].spans.values())

    before = cluster.run_on_scheduler(count_groups)
    fit("two", "sharded", cluster, n_rounds=100)
    assert cluster.run_on_scheduler(count_groups) - before < 150


@pytest.mark.parametrize("n_together", [1, 2])
def test_a_rounds_trees_may_grow_in_batches(monkeypatch, n_together):
    monkeypatch.setattr("dtrees.families.boosting.strategy._count_together", lambda *_: n_together)
    assert_same_model(fit("many", "sharded"), fit("many"))


def test_auto_takes_all_workers_where_that_is_faster(cluster, monkeypatch):
    assert fit("two", "auto", cluster).strategy_ == "replicated"
    monkeypatch.setattr("dtrees.families.boosting.strategy._ROW_SECONDS", 1.0)
    assert fit("two", "auto", cluster).strategy_ == "sharded"

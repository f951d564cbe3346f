import contextlib
import operator

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dtrees import InputError
from dtrees.runtime.runner import Runner, Step
from tests.support import (
    assert_same_model,
    cut_at,
    forest_for,
    ignoring_advice,
    labelled_table,
    problems,
)

pytestmark = [ignoring_advice, pytest.mark.usefixtures("early_shortcuts")]


def assert_sharded_is_the_same(problem, subtree_rows, client=None):
    expected = problem.fit(problem.table, n_jobs=1)
    where = client.as_current() if client else contextlib.nullcontext()
    with dask.config.set({"dtrees.subtree-rows": subtree_rows}), where:
        forest = problem.fit(cut_at(problem.table, problem.cuts), strategy="sharded")
    assert forest.strategy_ == "sharded"
    assert_same_model(forest, expected)


@pytest.mark.slow
@settings(max_examples=60)
@given(problem=problems(), subtree_rows=st.sampled_from([1, 5, 30, 200, None]))
def test_the_model_is_that_of_one_machine(problem, subtree_rows):
    assert_sharded_is_the_same(problem, subtree_rows)


@pytest.mark.slow
@settings(max_examples=6)
@given(problem=problems(), subtree_rows=st.sampled_from([20, 100]))
def test_the_model_is_the_same_on_a_cluster(cluster, problem, subtree_rows):
    assert_sharded_is_the_same(problem, subtree_rows, cluster)


@pytest.mark.parametrize(
    "parameters", [{"max_samples": 1}, {"bootstrap": False}, {"max_features": 40}]
)
def test_empty_bags_whole_bags_and_wide_tables_from_memory(parameters):
    X = np.random.default_rng(0).poisson(0.1, (300, 150))
    y = X[:, :30].sum(axis=1) % 3
    with dask.config.set({"dtrees.subtree-rows": 10}):
        forest = forest_for("many", 12, strategy="sharded", **parameters).fit(X, y)
    assert_same_model(forest, forest_for("many", 12, **parameters).fit(X, y))


def test_lazy_candidates_of_a_wide_table_are_those_of_a_full_pass():
    """Tops find the varying columns from all rows, and here they make nearly every split."""
    random = np.random.default_rng(0)
    X, y = random.integers(6, size=(120, 400)), random.normal(size=120)
    X[:, ::40] = 0
    with dask.config.set({"dtrees.subtree-rows": 2}):
        forest = forest_for("value", 4, strategy="sharded", max_features=10).fit(X, y)
    assert_same_model(forest, forest_for("value", 4, max_features=10).fit(X, y))


@pytest.mark.slow
def test_auto_follows_the_workers_memory_and_says_why(workers, capsys):
    X = da.random.default_rng(0).integers(9, size=(1_500_000, 60), chunks=(100_000, 60), dtype="u1")
    forest = forest_for("two", 1, max_depth=2, verbose=None)
    workers.fill_to(2, memory_limit="800MiB")
    with workers.client.as_current():
        assert forest.fit(X[:1000], X[:1000, 0] > 4).strategy_ == "replicated"
        assert forest.fit(X, X[:, 0] > 4).strategy_ == "sharded"
    assert "its limit is 800.00 MiB" in capsys.readouterr().err


@pytest.mark.slow
def test_replicating_what_cannot_fit_is_refused(workers):
    workers.fill_to(1, memory_limit="290MiB", config={"distributed.worker.memory.pause": False})
    with workers.client.as_current(), pytest.raises(InputError, match="Use strategy='auto'"):
        forest_for("two", strategy="replicated").fit(labelled_table(), "y")


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["replicated", "sharded"])
def test_a_forest_too_large_for_the_client_is_refused_early(strategy):
    refusal = pytest.raises(InputError, match=r"would take about.*Raise min_samples_leaf")
    with dask.config.set({"dtrees.client-memory": "10 MB"}), refusal:
        forest_for("value", 2**16, strategy=strategy).fit(labelled_table("value"), "y")


def test_a_wrong_setting_is_named():
    refusal = pytest.raises(InputError, match=r"dtrees\.subtree-rows is 'many'")
    with dask.config.set({"dtrees.subtree-rows": "many"}), refusal:
        forest_for("two", strategy="sharded").fit(labelled_table(), "y")


def test_runs_of_rows_change_nothing(monkeypatch):
    monkeypatch.setattr("dtrees.families.forest.sharded_tasks.RUN_ROWS", 70)
    table = labelled_table("value")
    with dask.config.set({"dtrees.subtree-rows": 20}):
        forest = forest_for("value", 3, strategy="sharded").fit(table, "y", "noise")
    assert_same_model(forest, forest_for("value", 3).fit(table, "y", "noise"))


@pytest.mark.slow
@pytest.mark.parametrize("grafting_share", [0.1, 3e-5, 0])
def test_small_blocks_rounds_and_bundles_change_nothing(on_cluster, monkeypatch, grafting_share):
    monkeypatch.setattr("dtrees.families.forest.sharded._GRAFTING_SHARE", grafting_share)
    monkeypatch.setattr("dtrees.training.encoded._GROUP_BYTES", 1)
    table = labelled_table("many")
    expected = forest_for("many", 3).fit(table, "y")
    monkeypatch.setattr("dtrees.training.sizing._BLOCK_BYTES", 1000)
    monkeypatch.setattr("dtrees.tree.grow.top.REQUEST_BYTES", 1)
    monkeypatch.setattr("dtrees.families.forest.sharded.REQUEST_BYTES", 1)
    monkeypatch.setattr("dtrees.training.finished._BUNDLE_BYTES", 1)
    monkeypatch.setattr("dtrees.runtime.shuffle._MOST_PAIRS_PER_TASK", 0)
    with dask.config.set({"dtrees.subtree-rows": 100}):
        forest = forest_for("many", 3, strategy="sharded").fit(cut_at(table, [400]), "y")
    assert_same_model(forest, expected)


def test_a_chain_of_steps_may_be_longer_than_the_stack():
    step = 0
    for _ in range(3000):
        step = Step(operator.add, step, 1)
    assert Runner(2).gather([(abs, step)]) == [3000]

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
from distributed import get_task_stream
from sklearn.base import clone

import dtrees
from dtrees import ClusterError, InputError
from tests.support import (
    assert_same_model,
    cut_at,
    forest_for,
    ignoring_advice,
    labelled_table,
    start_cluster,
    tasks_on,
    wait_until,
    workers_that_ran,
)
from tests.workers import KillOnce, bare_cluster, dying_once_stopped

pytestmark = [ignoring_advice, pytest.mark.slow]
TABLE = labelled_table(n_rows=900)
LAZY = cut_at(TABLE, [300, 600])
READING = ["count_and_outline", "survey", "encode"]
STAGES = {
    "replicated": [*READING, "join", "build", "score"],
    "per_partition": [*READING, "build", "score"],
    "sharded": [
        *READING,
        "sum_bags",
        "Workspace",
        "sum_histograms",
        "as_column",
        "barrier",
        "grow_subtrees",
        "graft",
        "score",
    ],
}


@pytest.fixture(autouse=True)
def small_subtrees(monkeypatch, request):
    """And the tops, the shuffle and the bundles of trees that a large fit would have."""
    if "job" not in request.node.name:  # a job plans its trees on a worker, which no patch reaches
        request.getfixturevalue("early_shortcuts")
    monkeypatch.setattr("dtrees.runtime.shuffle._MOST_PAIRS_PER_TASK", 0)
    monkeypatch.setattr("dtrees.training.finished._BUNDLE_BYTES", 5000)
    with dask.config.set({"dtrees.subtree-rows": 60}):
        yield


def fit(strategy, client=None, table=LAZY, n_trees=4):
    with client.as_current() if client else contextlib.nullcontext():
        return forest_for("two", n_trees, strategy=strategy).fit(table, "y")


def has_task(client, name):
    return any(name in str(key) for key in tasks_on(client))


@pytest.mark.parametrize("is_replaced", [False, True])
@pytest.mark.parametrize(
    ("strategy", "stage"), [(name, stage) for name, stages in STAGES.items() for stage in stages]
)
def test_a_killed_worker_changes_nothing(workers, tmp_path, strategy, stage, is_replaced):
    """With a replacement, the killed worker is the only one, so all that it held is lost."""
    client, flag = workers.client, tmp_path / "killed"
    workers.fill_to(1 if is_replaced else 2)
    client.register_plugin(KillOnce(stage, flag))
    with workers.starting_one_when(flag.exists) if is_replaced else contextlib.nullcontext():
        forest = fit(strategy, client)
    assert flag.exists()
    assert_same_model(forest, fit(strategy))
    wait_until(lambda: not tasks_on(client))


@pytest.mark.parametrize("n_rounds_before", [1, 2, 3, 4])  # on samples first, and then on all rows
def test_a_worker_may_die_in_any_round_of_the_tops(workers, tmp_path, n_rounds_before):
    flag = tmp_path / "killed"
    workers.fill_to(2)
    workers.client.register_plugin(KillOnce("sum_histograms", flag, after=n_rounds_before))
    assert_same_model(fit("sharded", workers.client), fit("replicated"))
    assert flag.exists()


@pytest.mark.parametrize(
    ("family", "stage"),
    [
        ("ID3", "grow_subtrees"),
        ("C45", "as_column"),
        ("CHAID", "sum_histograms"),
        ("ConditionalTree", "sum_histograms"),
    ],
)
def test_a_classic_tree_survives_a_killed_worker(workers, tmp_path, family, stage):
    kind, flag = getattr(dtrees, family + "Classifier"), tmp_path / "killed"
    expected = kind(random_state=0).fit(TABLE, "y")
    workers.fill_to(2)
    workers.client.register_plugin(KillOnce(stage, flag))
    with workers.client.as_current():
        assert_same_model(kind(random_state=0, strategy="sharded").fit(LAZY, "y"), expected)
    assert flag.exists()


@pytest.mark.parametrize(
    ("strategy", "stage"),
    [("replicated", "build"), *(("sharded", x) for x in ("means", "centred", "tally", "scored"))],
)
def test_a_causal_forest_survives_a_killed_worker(workers, tmp_path, strategy, stage, monkeypatch):
    monkeypatch.setattr("dtrees.families.causal.centring._MOST_TREES", 4)
    table, flag = labelled_table("value", 900).assign(w=np.arange(900) % 2), tmp_path / "killed"
    model = dtrees.CausalForest(4, random_state=0, strategy=strategy)
    expected = clone(model).fit(table, "y", treatment="w")
    workers.fill_to(2)
    workers.client.register_plugin(KillOnce(stage, flag))
    with workers.client.as_current():
        assert_same_model(model.fit(cut_at(table, [300, 600]), "y", treatment="w"), expected)
    assert flag.exists()


def check_call(call, client):
    expected = fit("auto")
    with client.as_current():
        if call == "predict":
            found = expected.predict_proba(LAZY).compute()
            np.testing.assert_array_equal(found, expected.predict_proba(TABLE))
        elif call == "job":
            job = dtrees.submit(forest_for("two", 4), LAZY, "y")
            assert_same_model(job.result(), expected)
            job.release()
        else:
            assert_same_model(fit("auto"), expected)


@pytest.mark.parametrize("call", ["predict", "job"])
def test_a_worker_hangs_and_dies_as_a_clusters_first_call_starts(call):
    with bare_cluster() as workers:
        workers.fill_to(2)
        with dying_once_stopped([pid := workers.processes[0].pid]):
            os.kill(pid, signal.SIGSTOP)
            check_call(call, workers.client)


def test_a_nannys_worker_hangs_and_dies_as_a_fit_starts():
    with start_cluster(1) as client:
        [pid] = client.run(os.getpid).values()
        with dying_once_stopped([pid]):
            os.kill(pid, signal.SIGSTOP)
            check_call("fit", client)


@pytest.mark.parametrize(
    ("call", "task"), [("fit", "build"), ("predict", "predict"), ("job", "survey")]
)
def test_a_worker_hangs_and_dies_as_a_call_runs(workers, tmp_path, call, task):
    workers.fill_to(2)
    workers.client.register_plugin(KillOnce(task, tmp_path / "stopped", signal=signal.SIGSTOP))
    with dying_once_stopped(process.pid for process in workers.processes):
        check_call(call, workers.client)


def test_a_later_call_waits_for_no_worker_to_be_equipped(workers):
    workers.fill_to(1)
    forest = fit("auto", workers.client)
    os.kill(workers.processes[0].pid, signal.SIGSTOP)
    with workers.client.as_current():
        assert dask.is_dask_collection(forest.predict(LAZY))


def test_rows_from_memory_outlive_their_worker(workers, tmp_path):
    workers.fill_to(1)
    workers.client.register_plugin(KillOnce("build", tmp_path / "killed", after=1))
    with workers.starting_one_when((tmp_path / "killed").exists):
        assert_same_model(fit("replicated", workers.client, TABLE), fit("replicated"))


@pytest.mark.parametrize(("strategy", "task"), [("replicated", "build"), ("sharded", "subtrees")])
def test_one_worker_joins_late_and_another_retires(workers, strategy, task):
    client, table = workers.client, labelled_table(n_rows=20_000)
    workers.fill_to(1)
    [first] = client.nthreads()
    n_trees = 600 if strategy == "replicated" else 48

    def fit_many():
        with dask.config.set({"dtrees.subtree-rows": 8000}):
            return fit(strategy, client, cut_at(table, [7000]), n_trees)

    with ThreadPoolExecutor(1) as pool, get_task_stream(client) as stream:
        running = pool.submit(fit_many)
        wait_until(lambda: has_task(client, task))
        workers.fill_to(2)
        client.retire_workers([first])
        forest = running.result()
    assert workers_that_ran(task, stream) - {first}
    assert_same_model(forest, fit("replicated", table=table, n_trees=n_trees))


def test_an_adaptive_cluster_may_start_empty():
    with start_cluster(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=30)
        assert_same_model(fit("auto", client, TABLE), fit("auto"))


def test_a_long_fit_asks_an_adaptive_cluster_to_grow(workers):
    workers.fill_to(1)
    with workers.client.as_current():
        forest = forest_for("two", 500_000, max_depth=1)
        job = dtrees.submit(forest, labelled_table(n_rows=100_000), "y")
    wait_until(lambda: workers.client.cluster.scheduler.adaptive_target() > 1, 60)
    job.release()
    wait_until(lambda: not tasks_on(workers.client))


def test_two_fits_share_a_cluster(cluster):
    with ThreadPoolExecutor(2) as pool:
        forests = list(pool.map(fit, ["replicated", "sharded"], [cluster] * 2))
    assert_same_model(*forests)


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize(("strategy", "task"), [("replicated", "build"), ("sharded", "as_column")])
def test_an_interrupt_frees_the_cluster(cluster, strategy, task):
    def interrupt():
        wait_until(lambda: has_task(cluster, task))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as held:
        fit(strategy, cluster, n_trees=50_000)
    wait_until(lambda: not tasks_on(cluster))
    del held  # only now, since a notebook keeps the traceback


def test_a_partition_that_cannot_be_read(cluster):
    def read(rows):
        raise OSError("part 2 is gone")

    with pytest.raises(InputError, match=r"(?s)part 2 is gone.*Mend or leave out its file"):
        fit("sharded", cluster, LAZY.map_partitions(read, meta=TABLE[:0]))
    wait_until(lambda: not tasks_on(cluster))


def test_a_partition_that_kills_every_worker(workers):
    def exhaust(rows):
        os.kill(os.getpid(), signal.SIGKILL)

    workers.fill_to(4)
    with pytest.raises(ClusterError, match=r"Workers died.*smaller partitions"):
        fit("auto", workers.client, cut_at(TABLE, []).map_partitions(exhaust, meta=TABLE[:0]))
    wait_until(lambda: not tasks_on(workers.client))


@pytest.mark.parametrize(("n_workers", "message"), [(0, "no worker for"), (1, "lack of memory")])
def test_a_cluster_that_cannot_work_is_no_hang(workers, n_workers, message):
    workers.fill_to(n_workers, memory_limit="50MiB")
    time.sleep(0.3 * n_workers)  # until it pauses
    with (
        dask.config.set({"dtrees.worker-timeout": "1s"}),
        pytest.raises(ClusterError, match=message),
    ):
        fit("auto", workers.client)
    wait_until(lambda: not tasks_on(workers.client))

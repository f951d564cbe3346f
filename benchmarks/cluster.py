"""dtrees on a `LocalCluster` with processes, beside other Dask forests: `make bench-cluster`."""

import argparse
import contextlib
import gc
import itertools
import math
import os
import signal
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import wait
from sklearn.base import clone

import dtrees
from benchmarks import measuring
from benchmarks.cluster_gauges import Gauges, gauging, local_cluster
from benchmarks.measuring import MIB, in_fresh_process, print_header, print_row
from benchmarks.workloads import WORKLOADS, as_floats
from dtrees.families.boosting.rounds import Rounds

STRATEGIES = ["replicated", "sharded", "per_partition"]
_PARTITIONS, _TREES = 8, {"covertype": 16, "flights": 8}
_GENERATED_COLUMNS = 28
_STORED_ROWS, _STORED_TREES, _PREDICTED_ROWS = 1_000_000, 250, 100_000
_COLUMNS = ["Fit (s)", "Worker peak (MiB)", "Client peak (MiB)", "Moved (MiB)"]
_COLUMNS += [
    "Through the scheduler (MiB)",
    "Tasks",
    "Waits",
    "Client and scheduler (s)",
    "Workers (s)",
]


def _cells(gauges: Gauges) -> list[str]:
    sizes = (gauges.worker_peak, gauges.client_peak, gauges.bytes_moved, gauges.waist_bytes)
    return [
        f"{gauges.seconds:.1f}",
        *(f"{size / MIB:,.0f}" for size in sizes),
        f"{gauges.n_tasks:,}",
        f"{gauges.n_waits:,}",
        f"{gauges.waist_seconds:.2f}, {gauges.own_waist_seconds:.2f}",
        f"{gauges.worker_seconds:.1f}",
    ]


def _stages(gauges: Gauges) -> str:
    stages = gauges.stages.copy()
    if "Growing tops" in stages:  # which, with its neighbours, makes up this one
        del stages["Growing trees"]
    return ", ".join(f"{name.lower()} {seconds:.1f}" for name, seconds in stages.items())


def _fit(library: str, X: Any, y: Any, n_trees: int, classes: np.ndarray) -> Any:
    """A function that predicts."""
    if library in STRATEGIES:
        forest = dtrees.RandomForestClassifier(n_trees, strategy=library, oob_score=False)
        return forest.set_params(random_state=0, verbose=0).fit(X, y).predict
    if library.startswith("boosting"):
        strategy = library.rpartition(" ")[2]
        booster = dtrees.GradientBoostingClassifier(n_trees, strategy=strategy, verbose=0)
        return booster.fit(X, y).predict
    if library == "dask-ml":
        from dask_ml.ensemble import BlockwiseVotingClassifier
        from sklearn.ensemble import RandomForestClassifier

        each = RandomForestClassifier(max(1, n_trees // X.numblocks[0]), random_state=0)
        voting = BlockwiseVotingClassifier(each, classes=classes)
        voting.fit(X, y)
        return voting.predict
    from xgboost.dask import DaskXGBClassifier, DaskXGBRFClassifier

    # As near to a fully grown random forest as its parameters go. Depth costs it memory.
    share = math.isqrt(X.shape[1]) / X.shape[1]
    model = DaskXGBRFClassifier(max_depth=20, subsample=0.632, colsample_bynode=share)
    if library == "xgboost boosting":
        model = DaskXGBClassifier(max_depth=6, learning_rate=0.1)
    model.set_params(n_estimators=n_trees, random_state=0).fit(X, y)
    return lambda rows: model.predict(da.from_array(rows)).compute()


def _compare(library: str, name: str, path: Path) -> None:
    warnings.simplefilter("ignore")
    X, y = (np.load(path / f"{part}.npy", mmap_mode="r") for part in "Xy")
    held, classes = WORKLOADS[name].held_out(len(y)), np.unique(y)
    with local_cluster(2, "8GiB") as client:
        for rows, n_trees in (
            (np.flatnonzero(~held)[::50], 2),
            (~held, _TREES[name]),
        ):  # to warm up
            chunk = -(-len(y[rows]) // _PARTITIONS)
            lazy = dask.persist(da.from_array(X[rows], (chunk, -1)), da.from_array(y[rows], chunk))
            wait(lazy)
            with gauging(client) as gauges:
                predict = _fit(library, *lazy, n_trees, classes)
        accuracy = np.mean(predict(X[held]) == y[held])
    print_row([name, library, f"{accuracy:.4f}", *_cells(gauges), _stages(gauges)])


def _side_by_side(*libraries: str) -> None:
    print_header("Data", "Model", "Accuracy", *_COLUMNS, "Stages (s)")
    for name in _TREES:
        table, target = WORKLOADS[name].read()
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "X"), as_floats(table))
            np.save(Path(folder, "y"), np.unique(target, return_inverse=True)[1])
            for library in libraries:
                in_fresh_process(_compare, library, name, Path(folder))


def peers() -> None:
    """Forests on 2 workers, with rows in file order."""
    _side_by_side(*STRATEGIES, "dask-ml", "xgboost")


def boosting() -> None:
    """Boosters on 2 workers."""
    _side_by_side("boosting, replicated", "boosting, sharded", "xgboost boosting")


def _resident_mib() -> int:
    return psutil.Process().memory_info().rss // MIB


def endurance() -> None:
    """1,000 sharded rounds on 2 workers, one of which is killed in the last."""
    print_header("Round", "Time (s)", "Scheduler and client (MiB)", "Workers (MiB)")
    next_round, rounds = Rounds.next_round, itertools.count()
    with local_cluster(2, "2GiB") as client:

        def watched(*arguments: Any) -> Any:
            if (number := next(rounds)) % 250 == 0:
                sizes = _resident_mib(), list(client.run(_resident_mib).values())
                print_row([number, f"{time.perf_counter() - start:.1f}", *sizes])
            if number == 1000:
                os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
            return next_round(*arguments)

        booster = dtrees.GradientBoostingClassifier(2, max_depth=4, strategy="sharded", verbose=0)
        booster.fit(*generated(500_000))
        start = time.perf_counter()
        with mock.patch.object(Rounds, "next_round", watched):
            booster.set_params(n_estimators=1000).fit(*generated(500_000))
        print_row(["end", f"{time.perf_counter() - start:.1f}", _resident_mib(), ""])


def _label(X: np.ndarray) -> np.ndarray:
    """The last column serves as noise on top of the first five."""
    return X[:, 0] * X[:, 1] + np.abs(X[:, 2] - X[:, 3]) + X[:, 4] / 2 + X[:, -1] * 997 % 1 > 1.3


def generated(n_rows: int, chunk_rows: int = 250_000) -> tuple[Any, Any]:
    shape, chunks = (n_rows, _GENERATED_COLUMNS), (chunk_rows, -1)
    X = da.random.default_rng(0).random(shape, np.float32, chunks=chunks)
    return X, X.map_blocks(_label, drop_axis=1, dtype=bool)


def _scale(n_rows: int, n_workers: int, memory: str, strategy: str, n_trees: int) -> None:
    warnings.simplefilter("ignore")
    forest = dtrees.RandomForestClassifier(
        n_trees, min_samples_leaf=100, strategy=strategy, random_state=0, n_jobs=2, verbose=0
    )
    with local_cluster(n_workers, memory) if n_workers else contextlib.nullcontext() as client:
        clone(forest).set_params(n_estimators=2, strategy="sharded").fit(*generated(3_000_000))
        if client is None:
            cells = [
                f"{measuring.seconds(forest.fit, *generated(n_rows)):.1f}",
                *[""] * (len(_COLUMNS) + 3),
            ]
        else:
            with gauging(client, measures_the_waist=True) as gauges:
                forest.fit(*generated(n_rows))
            graphs = [gauges.largest_graph(name) or "" for name in ("sum_histograms", "subtrees")]
            cells = [*_cells(gauges), *graphs, gauges.n_restarts, _stages(gauges)]
    where = f"{n_workers} workers of {memory}" if n_workers else "2 threads"
    print_row([f"{n_rows:,}", n_trees, where, forest.strategy_, f"{forest.oob_score_:.6f}", *cells])


def _scaling(*runs: tuple[int, int, str, str, int]) -> None:
    more = ["Tasks of a round", "Tasks of a shuffle", "Restarts", "Stages (s)"]
    print_header("Rows", "Trees", "On", "Strategy", "OOB score", *_COLUMNS, *more)
    for run in runs:
        in_fresh_process(_scale, *run)


def overhead() -> None:
    """What a cluster costs beside plain threads."""
    ways = [(0, "replicated"), (2, "replicated"), (2, "sharded")]
    _scaling(*((10_000_000, n_workers, "8GiB", strategy, 8) for n_workers, strategy in ways))


def large() -> None:
    """A table that fits no worker."""
    smaller = ((n_rows, 4, "2GiB", "sharded", 4) for n_rows in (10_000_000, 20_000_000))
    _scaling(*smaller, (100_000_000, 4, "2GiB", "auto", 4))


def _fit_stored(n_workers: int, folder: str) -> tuple[list[Any], np.ndarray]:
    X, _ = generated(_STORED_ROWS)
    y = X[:, 0] + X[:, -1] * 997 % 1  # so noisy that each row gets a leaf
    forest = dtrees.RandomForestRegressor(_STORED_TREES, max_features=1, random_state=0, verbose=0)
    with local_cluster(n_workers, "2GiB") if n_workers else contextlib.nullcontext() as client:
        seconds = measuring.seconds(forest.set_params(store=folder or None).fit, X, y)
        peaks = [
            max(client.run(measuring.peak_memory).values()) if client else 0,
            measuring.peak_memory(),
        ]
    rows = generated(_PREDICTED_ROWS)[0].compute()
    cells = [f"{seconds:.0f}", f"{forest.oob_score_:.6f}", *(peak // MIB for peak in peaks)]
    return cells, np.empty(0) if folder else forest.predict(rows)


def _predict_stored(n_workers: int, folder: str) -> tuple[list[Any], np.ndarray]:
    rows, start = generated(_PREDICTED_ROWS)[0], time.perf_counter()
    with local_cluster(n_workers, "2GiB") if n_workers else contextlib.nullcontext() as client:
        found = np.asarray(dtrees.load(folder).predict(rows if client else rows.compute()))
        peaks = [
            max(client.run(measuring.peak_memory).values()) if client else 0,
            measuring.peak_memory(),
        ]
    return [f"{time.perf_counter() - start:.0f}", *(peak // MIB for peak in peaks)], found


def store() -> None:
    """A forest that is larger than the client, beside the same one in memory."""
    peaks = ["Worker peak (MiB)", "Client peak (MiB)"]
    print_header("Workers", "Store (MiB)", "Fit (s)", "OOB", *peaks, "Predict (s)", *peaks, "Same")
    cells, expected = in_fresh_process(_fit_stored, 0, "")
    print_row([0, "none", *cells])
    for n_workers in (0, 2):
        with tempfile.TemporaryDirectory() as folder:
            cells, _ = in_fresh_process(_fit_stored, n_workers, folder)
            more, found = in_fresh_process(_predict_stored, n_workers, folder)
            size = sum(path.stat().st_size for path in Path(folder).iterdir()) // MIB
        print_row([n_workers, size, *cells, *more, np.array_equal(found, expected)])


def _thread_seconds(dask_worker: Any) -> float:
    return dask_worker.executor.submit(time.thread_time).result()


def _spread(n_workers: int, strategy: str) -> None:
    warnings.simplefilter("ignore")
    forest = dtrees.RandomForestClassifier(64, min_samples_leaf=100, max_samples=0.1, verbose=0)
    forest.set_params(strategy=strategy, random_state=0)
    X, y = generated(2**21, 2**15)
    with dask.config.set({"dtrees.subtree-rows": 1000}):
        clone(forest).set_params(n_estimators=1).fit(*generated(100_000))
    gc.disable()  # one collection walks all workers' objects, and would count as one worker's work
    with local_cluster(n_workers, "16GiB", processes=False, protocol="tcp://") as client:
        with gauging(client) as gauges:
            forest.fit(X, y)
        work = list(client.run(_thread_seconds).values())
    busiest, through = max(work) / np.mean(work), gauges.waist_bytes / MIB
    print_row(
        [strategy, n_workers, f"{busiest:.2f}", gauges.n_tasks, gauges.n_waits, f"{through:.0f}"]
    )


def spread() -> None:
    """One table on ever more workers, which are threads of one process."""
    print_header("Strategy", "Workers", "Busiest over mean", "Tasks", "Waits", "Scheduler (MiB)")
    for strategy, n_workers in itertools.product(STRATEGIES[:2], (4, 8, 16, 32)):
        in_fresh_process(_spread, n_workers, strategy)


def main() -> None:
    parts = {
        part.__name__: part for part in (peers, overhead, large, store, spread, boosting, endurance)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    chosen = parser.parse_args().parts
    measuring.print_machine("dask-dtrees", "distributed", "dask-ml", "xgboost-cpu")
    for name in chosen:
        print(f"\n{parts[name].__doc__}\n")
        parts[name]()


if __name__ == "__main__":
    main()

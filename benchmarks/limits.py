"""Where a forest's time goes, how it scales, and how far it is from the machine's limit."""

import statistics
import warnings
from typing import Any

import numba
import numpy as np

import dtrees
from benchmarks import measuring
from benchmarks.forests import Forests
from benchmarks.measuring import print_header, print_row, seconds
from benchmarks.workloads import WORKLOADS, Workload, as_floats
from dtrees.kernels import Array, at, int64
from dtrees.kernels.vectors import LANES
from dtrees.training.settings import count_candidates
from dtrees.tree.bag import SAMPLE
from dtrees.tree.layout import Layout
from dtrees.tree.rules import Rules
from dtrees.tree.split.criteria import GINI
from dtrees.tree.split.histogram import Histogram, clear, fill
from dtrees.tree.split.rows import Rows

_REPEATS = 3
_STAGES = ["Surveying", "Encoding", "Growing trees"]
_CACHED_ROWS, _WIDTH, _PASSES = 8192, 28, 500


def workloads() -> None:
    """A visit is one row of a node in one candidate column. They are counted without a bag."""
    print_header(
        *("Workload", "Survey", "Encoding", "Growing", "Two threads over one"),
        *("Time of ten times the rows", "Million visits a second"),
    )
    for name in Forests.headline:
        workload = WORKLOADS[name]
        table, target = workload.read()
        X, y = as_floats(table), target.to_numpy()
        X_tenth, y_tenth = X[::10].copy(), y[::10].copy()
        _forest(workload, n_estimators=2).fit(X, y)
        runs, shares = [], []
        for _ in range(_REPEATS):
            one = seconds(_forest(workload, n_jobs=1).fit, X, y)
            tenth = seconds(_forest(workload).fit, X_tenth, y_tenth)
            stages = measuring.clock_stages()
            two = seconds(_forest(workload).fit, X, y)
            shares.append([stages[stage] / two for stage in _STAGES])
            runs.append([one / two, two / tenth, _visits_a_second(workload, X, y) / 1e6])
        cells = [f"{share:.0%}" for share in np.median(shares, axis=0)]
        threads, rows, visits = np.median(runs, axis=0)
        print_row([name, *cells, f"{threads:.2f}", f"{rows:.1f}", f"{visits:.0f}"])


def loops() -> None:
    """Eight columns of every other row of a table in cache, on one thread."""
    random = np.random.default_rng(0)
    codes = random.integers(1, 256, _CACHED_ROWS * _WIDTH, np.uint8)
    samples = np.ones(_CACHED_ROWS // 2, SAMPLE)
    samples["row"], samples["target"] = (
        range(0, _CACHED_ROWS, 2),
        random.integers(2, size=len(samples)),
    )
    rows, columns = Rows(samples, codes, _WIDTH, 0), np.arange(0, 3 * LANES, 3, np.uint32)
    layout = Layout.of(np.full(_WIDTH, 256), np.zeros(_WIDTH, bool))
    histogram = Histogram.allocate(layout, 2, codes.dtype, len(samples))
    calls = {
        "A bare gather and add": (_gather_and_add, rows, columns, np.zeros(256 * LANES, np.int64)),
        "The histogram loop": (
            _fill,
            histogram,
            rows,
            columns,
            layout,
            Rules(GINI, 2, 0, 1, LANES),
        ),
    }
    runs = [[seconds(*call) for call in calls.values()] for _ in range(21)]
    print_header("Loop", "Million visits a second")
    for name, times in zip(calls, zip(*runs, strict=True), strict=True):
        print_row([name, f"{_PASSES * len(samples) * LANES / statistics.median(times) / 1e6:.0f}"])


def _forest(workload: Workload, **changes: Any) -> Any:
    family = dtrees.RandomForestClassifier if workload.has_classes else dtrees.RandomForestRegressor
    forest = family(workload.n_trees, oob_score=False, n_jobs=2, random_state=0, verbose=0)
    return forest.set_params(**changes)


def _visits_a_second(workload: Workload, X: np.ndarray, y: np.ndarray) -> float:
    stages = measuring.clock_stages()
    forest = _forest(workload, n_estimators=1, n_jobs=1, bootstrap=False).fit(X, y)
    tree = forest._model.view(0)
    n_rows = sum(tree.weights[splits].sum() for splits in tree.splits_by_depth)
    return n_rows * count_candidates(forest.max_features, X.shape[1]) / stages["Growing trees"]


@numba.njit
def _gather_and_add(rows: Rows, columns: Array, counts: Array) -> None:
    for _ in range(_PASSES):
        for position in range(len(rows.samples)):
            start = rows.samples[position].row * rows.width
            for lane in range(LANES):
                counts[at(256 * lane + rows.codes[at(start + columns[lane])])] += 1


@numba.njit(_nrt=False)
def _fill(histogram: Histogram, rows: Rows, columns: Array, layout: Layout, rules: Rules) -> None:
    for _ in range(_PASSES):
        clear(histogram, fill(histogram, rows, columns, int64(2), layout, rules))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    measuring.print_machine("dask-dtrees", "numba")
    for part in (loops, workloads):
        print(f"\n{part.__doc__}\n")
        part()

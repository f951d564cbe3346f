"""dtrees beside scikit-learn and scikit-learn-intelex, on threads: `make bench`."""

import argparse
import importlib
import logging
import logging.handlers
import pickle
import statistics
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import measuring
from benchmarks.measuring import MIB, print_row, seconds
from benchmarks.workloads import WORKLOADS, as_floats

THREADS = 2
OURS, RAW, INTEL, PLAIN = "dtrees", "dtrees, raw table", "scikit-learn-intelex", "scikit-learn"
_MODULES = {OURS: "dtrees", RAW: "dtrees", INTEL: "sklearnex.ensemble", PLAIN: "sklearn.ensemble"}
_FEWEST_ROWS_FOR_MEMORY = 250_000
_WARM_UP_ROWS = 300


class Result(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    peak_bytes: int
    score: float


def make_forest(library: str, has_classes: bool, n_trees: int, seed: int) -> Any:
    name = "RandomForestClassifier" if has_classes else "RandomForestRegressor"
    return getattr(importlib.import_module(_MODULES[library]), name)(
        n_estimators=n_trees,
        max_features="sqrt" if has_classes else 1 / 3,
        oob_score=False,
        n_jobs=THREADS,
        random_state=seed,
    )


def measure(library: str, name: str, path: Path, seed: int) -> Result:
    warnings.simplefilter("ignore", UserWarning)
    workload = WORKLOADS[name]
    with path.open("rb") as file:
        X, y, X_test, y_test = pickle.load(file)
    small = make_forest(library, workload.has_classes, 4, seed)
    small.fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS]).predict(X_test[:_WARM_UP_ROWS])
    log = _listen_to_intel()

    forest = make_forest(library, workload.has_classes, workload.n_trees, seed)
    before = measuring.reset_peak_memory()
    fit_seconds = seconds(forest.fit, X, y)
    peak_bytes = measuring.peak_memory() - before
    predict_seconds = min(seconds(forest.predict, X_test) for _ in range(2))
    if library == INTEL:
        _assert_accelerated([record.getMessage() for record in log.buffer])
    return Result(fit_seconds, predict_seconds, peak_bytes, forest.score(X_test, y_test))


def _listen_to_intel() -> logging.handlers.BufferingHandler:
    logger, log = logging.getLogger("sklearnex"), logging.handlers.BufferingHandler(1000)
    logger.handlers, logger.propagate = [log], False
    logger.setLevel(logging.INFO)
    return log


def _assert_accelerated(messages: list[str]) -> None:
    """The extension falls back to scikit-learn's code without a warning."""
    for method in ("fit", "predict"):
        said = [message for message in messages if f".{method}:" in message]
        assert said, f"Intel's extension did not log its {method}"
        assert all("running accelerated" in message for message in said), said


def run_workload(name: str, libraries: list[str], repeats: int) -> dict[str, Result]:
    """The median of each figure. Libraries take turns, so that a slow spell hits them alike."""
    table, target = WORKLOADS[name].read()
    held, y = WORKLOADS[name].held_out(len(table)), target.to_numpy()
    runs: dict[str, list[Result]] = {library: [] for library in libraries}
    with tempfile.TemporaryDirectory() as folder:
        floats, raw = Path(folder, "floats"), Path(folder, "raw")
        for path, X in ((floats, as_floats(table)), (raw, table)):
            path.write_bytes(pickle.dumps((X[~held], y[~held], X[held], y[held]), protocol=5))
        for seed in range(repeats):
            for library in libraries:
                path = raw if library == RAW else floats
                runs[library].append(measuring.in_fresh_process(measure, library, name, path, seed))
    results = {
        library: Result(*map(statistics.median, zip(*measured, strict=True)))
        for library, measured in runs.items()
    }
    for library, result in results.items():
        is_large = (~held).sum() >= _FEWEST_ROWS_FOR_MEMORY
        print_row(
            [
                name,
                library,
                f"{result.fit_seconds:.2f}",
                f"{result.fit_seconds / results[OURS].fit_seconds:.1f}",
                f"{result.predict_seconds:.3f}",
                f"{result.peak_bytes / MIB:.0f}" if is_large else "",
                f"{result.score:.4f}",
            ]
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--beside", nargs="*", choices=_MODULES, default=[RAW, INTEL, PLAIN])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    measuring.print_machine("dask-dtrees", "numba", PLAIN, *{INTEL} & set(options.beside))
    measuring.print_header(
        "Workload", "Library", "Fit (s)", "Times ours", "Predict (s)", "Peak (MiB)", "Score"
    )
    libraries = [OURS, *options.beside]
    results = {name: run_workload(name, libraries, options.repeats) for name in options.workloads}
    tall = [result for name, result in results.items() if WORKLOADS[name].is_tall]
    for peer in (INTEL, PLAIN):
        if tall and peer in libraries:
            ratios = [result[peer].fit_seconds / result[OURS].fit_seconds for result in tall]
            mean = statistics.geometric_mean(ratios)
            print(
                f"\nOver {len(tall)} tall workloads, fits are {mean:.1f} times as fast as {peer}'s."
            )


if __name__ == "__main__":
    main()

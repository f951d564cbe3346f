"""Libraries side by side on threads, each measured in a fresh process."""

import argparse
import faulthandler
import importlib
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import measuring
from benchmarks.measuring import MIB, print_row, seconds
from benchmarks.workloads import WORKLOADS, Workload, as_floats

THREADS = 2
OURS, RAW, EARLIER = "dtrees", "dtrees, raw table", "dtrees, earlier"
_FEWEST_ROWS_FOR_MEMORY = 250_000
_WARM_UP_ROWS, _WARM_UP_TREES = 3000, 4


class Result(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    one_row_seconds: float
    peak_bytes: int
    model_bytes: int
    score: float

    @staticmethod
    def of(runs: "list[Result]") -> "Result":
        """The best of each time, the median of each size, and the mean score."""
        *times, peaks, sizes, scores = zip(*runs, strict=True)
        return Result(*map(min, times), *map(statistics.median, (peaks, sizes)), np.mean(scores))


class Contest:
    """A family of models. Subclasses say how each library makes one, and how it is scored."""

    workloads: tuple[str, ...]
    headline: tuple[str, ...]  # those in the geometric mean
    peers: tuple[str, ...]
    score_name = "Score"

    def make(self, library: str, workload: Workload, n_trees: int | None, seed: int) -> Any:
        raise NotImplementedError

    def score(self, library: str, workload: Workload, model: Any, X: Any, y: Any) -> float:
        raise NotImplementedError

    def run(self) -> None:
        parser = argparse.ArgumentParser(description=self.__doc__)
        parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=self.workloads)
        choices = [RAW, *self.peers]
        parser.add_argument("--beside", nargs="*", choices=choices, default=choices)
        parser.add_argument("--repeats", type=int, default=3)
        parser.add_argument("--limit", type=int, default=120, help="seconds for a peer's fit")
        parser.add_argument("--earlier", metavar="COMMIT", help="adds dtrees as it was then")
        options = parser.parse_args()

        peers = [library for library in options.beside if library != RAW]
        measuring.print_machine("dask-dtrees", "numba", *peers)
        earlier = [EARLIER] if options.earlier else []
        measuring.print_header(
            *("Workload", "Library", "Fit (s)", "Times ours", "Predict (s)", "One row (ms)"),
            *("Peak (MiB)", "Model (MiB)", self.score_name),
        )
        results = [
            self._compare(name, [OURS, *earlier, *options.beside], options)
            for name in options.workloads
        ]
        counted = [
            one
            for name, one in zip(options.workloads, results, strict=True)
            if name in self.headline
        ]
        for peer in [*earlier, *peers] if counted else []:
            ratios = [
                one[peer].fit_seconds / one[OURS].fit_seconds for one in counted if peer in one
            ]
            if ratios:
                mean = statistics.geometric_mean(ratios)
                print(f"\nFit speed over {peer}: {mean:.2f}, the geometric mean of {len(ratios)}.")

    def _compare(
        self, name: str, libraries: list[str], options: argparse.Namespace
    ) -> dict[str, Result]:
        """Libraries take turns, so that a slow spell hits them alike. Each repeat has its seed."""
        workload, limit = WORKLOADS[name], options.limit
        table, target = workload.read()
        held = workload.held_out(len(table))
        y = np.unique(target, return_inverse=True)[1] if workload.has_classes else target.to_numpy()
        runs: dict[str, list[Result]] = {library: [] for library in libraries}
        with tempfile.TemporaryDirectory() as folder:
            floats, raw = Path(folder, "floats"), Path(folder, "raw")
            shared = table if workload.keeps_categories else as_floats(table)
            for path, X in ((floats, shared), (raw, table)):
                path.write_bytes(pickle.dumps((X[~held], y[~held], X[held], y[held]), protocol=5))
            if options.earlier:
                _check_out(options.earlier, folder)
            for seed in range(options.repeats):
                for library in list(runs):
                    is_ours = library in (OURS, RAW, EARLIER)
                    path = (
                        raw if library == RAW or (is_ours and workload.is_as_it_comes) else floats
                    )
                    arguments = library, name, path, seed, 0 if is_ours else limit
                    start = time.perf_counter()
                    try:
                        runs[library].append(measuring.in_fresh_process(self._measure, *arguments))
                    except BrokenProcessPool:
                        if is_ours or time.perf_counter() - start < limit:
                            raise
                        print_row([name, library, f"over {limit}"])
                        del runs[library]
        results = {library: Result.of(measured) for library, measured in runs.items()}
        for library, result in results.items():
            is_large = (~held).sum() >= _FEWEST_ROWS_FOR_MEMORY
            print_row(
                [
                    name,
                    library,
                    f"{result.fit_seconds:.2f}",
                    f"{result.fit_seconds / results[OURS].fit_seconds:.2f}",
                    f"{result.predict_seconds:.3f}",
                    f"{1000 * result.one_row_seconds:.2f}",
                    f"{result.peak_bytes / MIB:.0f}" if is_large else "",
                    f"{result.model_bytes / MIB:.1f}",
                    f"{result.score:.5g}",
                ]
            )
        return results

    def _measure(self, library: str, name: str, path: Path, seed: int, limit: int) -> Result:
        warnings.simplefilter("ignore", UserWarning)
        if library == EARLIER:
            sys.path.insert(0, str(path.parent))
            assert path.parent in Path(importlib.import_module("dtrees").__file__).parents
        workload = WORKLOADS[name]
        with path.open("rb") as file:
            X, y, X_test, y_test = pickle.load(file)
        some = np.append(
            np.arange(min(len(y), _WARM_UP_ROWS)), np.unique(y, return_index=True)[1][:99]
        )
        small = self.make(library, workload, _WARM_UP_TREES, seed)
        small.fit(getattr(X, "iloc", X)[some], y[some]).predict(X_test[:100])

        model = self.make(library, workload, None, seed)
        before = measuring.reset_peak_memory()
        with open(os.devnull, "w") as nowhere:
            if limit:  # it needs neither the GIL nor a signal, which a library may hold or catch
                faulthandler.dump_traceback_later(limit, file=nowhere, exit=True)
            fit_seconds = seconds(model.fit, X, y)
            faulthandler.cancel_dump_traceback_later()
        peak_bytes = measuring.peak_memory() - before
        batch = min(seconds(model.predict, X_test) for _ in range(2))
        one_row = statistics.median(seconds(model.predict, X_test[at : at + 1]) for at in range(21))
        score = self.score(library, workload, model, X_test, y_test)
        return Result(fit_seconds, batch, one_row, peak_bytes, len(pickle.dumps(model)), score)


def _check_out(commit: str, folder: str) -> None:
    package = subprocess.check_output(["git", "archive", commit, "dtrees"])
    subprocess.run(["tar", "-xC", folder], input=package, check=True)

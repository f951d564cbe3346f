"""Boosters at their defaults on real tables, beside CatBoost: `make bench-defaults`."""

import argparse
import statistics
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

import dtrees
from benchmarks import measuring
from benchmarks.comparing import THREADS
from benchmarks.real_tables import FOR_CHOOSING, FOR_THE_VERDICT, TABLES
from benchmarks.workloads import WORKLOADS

OURS, WITH_IDS, FIXED, CATBOOST = "dtrees", "dtrees, with ids", "dtrees, 100 rounds", "CatBoost"
LIBRARIES = CATBOOST, OURS, WITH_IDS, FIXED
_WARM_UP_ROWS = 400


class Result(NamedTuple):
    loss: float  # the log loss, or the mean squared error
    cpu_seconds: float


def make(library: str, has_classes: bool, X: pd.DataFrame) -> Any:
    task = "Classifier" if has_classes else "Regressor"
    if library == CATBOOST:
        import catboost

        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": THREADS}
        categories = list(X.select_dtypes("category"))
        return getattr(catboost, f"CatBoost{task}")(cat_features=categories, **quiet)
    kind = getattr(dtrees, f"GradientBoosting{task}")
    return kind(100 if library == FIXED else "auto", random_state=0, n_jobs=THREADS, verbose=0)


def with_ids(X: pd.DataFrame, X_new: pd.DataFrame, rows_per_id: int) -> list[pd.DataFrame]:
    n_rows = len(X) + len(X_new)
    ids = (np.random.default_rng(1).permutation(n_rows) // rows_per_id).astype(str)
    return [X.assign(id=ids[: len(X)]), X_new.assign(id=ids[len(X) :])]


def measure(library: str, has_classes: bool, split: int, *rows: Any) -> Result:
    """Ids are a row's own in even splits, and shared by five rows in odd ones."""
    X, y, X_new, y_new = rows
    if library == WITH_IDS:
        X, X_new = with_ids(X, X_new, 5 if split % 2 else 1)
    model, start = make(library, has_classes, X), time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    if not has_classes:
        return Result(metrics.mean_squared_error(y_new, model.predict(X_new)), seconds)
    return Result(metrics.log_loss(y_new, model.predict_proba(X_new), labels=np.unique(y)), seconds)


def compare(name: str, libraries: list[str]) -> dict[str, Result]:
    """Each library's means over the splits. They take turns, after a fit that loads the kernels."""
    table, runs = TABLES[name], {library: list[Result]() for library in libraries}
    for split, (X, y, *new) in enumerate(table.splits()):
        if not split:
            make(OURS, table.has_classes, X).fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])
        for library, own in runs.items():
            own.append(measure(library, table.has_classes, split, X, y, *new))
    return {library: Result(*np.mean(own, axis=0)) for library, own in runs.items()}


def compare_all(names: list[str], libraries: list[str]) -> None:
    first, *others = libraries
    titles = [f"{library}: {what}" for library in others for what in ("loss", "CPU")]
    measuring.print_header("Table", f"{first}'s loss", "CPU (s)", *titles)
    ratios = {}
    for name in names:
        base, *results = compare(name, libraries).values()
        ratios[name] = np.ravel(np.divide(results, base))
        cells = [f"{ratio:.3f}" for ratio in ratios[name]]
        measuring.print_row([name, f"{base.loss:.4g}", f"{base.cpu_seconds:.1f}", *cells])
    for title, tables in ("choosing", FOR_CHOOSING), ("verdict", FOR_THE_VERDICT), ("all", TABLES):
        if own := [ratios[name] for name in names if name in tables]:
            means = map(statistics.geometric_mean, np.transpose(own))
            measuring.print_row([f"Mean: {title}", "", "", *(f"{one:.3f}" for one in means)])


def compare_at_scale(workload: str, repeats: int = 2) -> None:
    """The time of the defaults over that of 100 rounds."""
    X, y = WORKLOADS[workload].read()
    held, has_classes = WORKLOADS[workload].held_out(len(X)), WORKLOADS[workload].has_classes
    X, y, X_new, y_new = X[~held], y[~held], X[held], y[held]
    make(OURS, has_classes, X).fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])
    models = {library: make(library, has_classes, X) for library in (FIXED, OURS)}
    runs = [[measuring.seconds(one.fit, X, y) for one in models.values()] for _ in range(repeats)]
    measuring.print_header("Rows", "Library", "Fit (s)", "Loss", "Chosen")
    for (library, model), seconds in zip(models.items(), np.min(runs, axis=0), strict=True):
        loss = dtrees.evaluate(model, X_new, y_new)["loss"]
        measuring.print_row(
            [len(X), library, f"{seconds:.1f}", f"{loss:.5g}", model.chosen_params_]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--at-scale", choices=WORKLOADS, help="times this workload instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dtrees.DataWarning)
    measuring.print_machine("dask-dtrees", "numba", "catboost")
    if options.at_scale:
        compare_at_scale(options.at_scale)
    else:
        compare_all(options.tables, options.libraries)


if __name__ == "__main__":
    main()

"""`dtrees.tune` beside scikit-learn's grid search over its own forest: `make bench-tuning`."""

import time
from typing import Any

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

import dtrees
from benchmarks import measuring
from benchmarks.comparing import THREADS
from benchmarks.workloads import as_floats, data_file

GRID = {"min_samples_leaf": [1, 5, 20, 50], "max_features": [1, 2, 4]}
SETTINGS = {"n_estimators": 50, "n_jobs": THREADS, "random_state": 0}


def ours(X: Any, y: Any) -> Any:
    return dtrees.tune(dtrees.RandomForestClassifier(**SETTINGS), X, y, GRID, scoring="roc_auc")


def theirs(X: Any, y: Any) -> Any:
    return GridSearchCV(RandomForestClassifier(**SETTINGS), GRID, scoring="roc_auc", cv=5).fit(X, y)


def main() -> None:
    table = pd.read_csv(data_file("airline-100k.csv.gz"))
    y, held = table.pop("dep_delayed_15min").to_numpy() == "Y", table.index % 6 == 5
    X = as_floats(table)
    dtrees.RandomForestClassifier(**SETTINGS).fit(X[:300], y[:300])
    measuring.print_machine("dask-dtrees", "scikit-learn")
    measuring.print_header("Search", "Time (s)", "Choice", "Held-out AUC")
    searches = {
        "dtrees.tune": (ours, X),
        "dtrees.tune, raw table": (ours, table),
        "GridSearchCV": (theirs, X),
    }
    for name, (search, rows) in searches.items():
        start = time.perf_counter()
        found = search(rows[~held], y[~held])
        seconds = time.perf_counter() - start
        auc = roc_auc_score(y[held], found.best_estimator_.predict_proba(rows[held])[:, 1])
        measuring.print_row([name, f"{seconds:.1f}", found.best_params_, f"{auc:.4f}"])


if __name__ == "__main__":
    main()

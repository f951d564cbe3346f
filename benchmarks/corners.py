"""A first fit, a single tree, a wide file and very many classes: `make bench-corners`."""

import argparse
import itertools
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import ensemble

import dtrees
from benchmarks import measuring
from benchmarks.measuring import MIB, in_fresh_process, print_header, print_row, seconds
from benchmarks.workloads import WORKLOADS, as_floats

_FIRST_FIT = """
import numpy as np, dtrees
X = np.random.default_rng(0).random((150, 4))
dtrees.{}Classifier(verbose=0).fit(X, (3 * X[:, 0]).astype(int)).predict(X)
"""
_OURS = {"oob_score": False, "verbose": 0, "random_state": 0}


def first_fit(folders: list[Path]) -> None:
    """Seconds to import, fit 150 rows and predict, with an empty cache."""
    print_header("dtrees in", "Forest", "Booster")
    for folder in folders:
        _run("from dtrees import RandomForestClassifier", folder)  # for Python's own cache
        codes = map(_FIRST_FIT.format, ("RandomForest", "GradientBoosting"))
        print_row([folder, *(f"{seconds(_run, code, folder):.1f}" for code in codes)])


def _run(code: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, check=True)


def one_tree() -> None:
    """Seconds for one tree on 10 million rows of 10 columns, in the median of three fits."""
    print_header("Model", "One thread", "Two threads", "Times as fast")
    random = np.random.default_rng(0)
    X = random.standard_normal((10_000_000, 10), np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] > random.normal(0, 0.3, len(X))
    trees = dtrees.RandomForestClassifier(1, **_OURS), dtrees.DecisionTreeClassifier(verbose=0)
    for model in trees:
        model.set_params(n_jobs=2).fit(X[:1_000_000], y[:1_000_000])
        runs = [[seconds(model.set_params(n_jobs=n).fit, X, y) for n in (1, 2)] for _ in range(3)]
        one, two = map(statistics.median, zip(*runs, strict=True))
        print_row([type(model).__name__, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"])


def wide_file() -> None:
    """MiB of the wide workload's forest."""
    print_header("dtrees' file", "scikit-learn's pickle")
    table, y = (workload := WORKLOADS["wide"]).read()
    rows = as_floats(table)[learnt := ~workload.held_out(len(y))], y[learnt].to_numpy()
    theirs = ensemble.RandomForestClassifier(workload.n_trees, n_jobs=2, random_state=0).fit(*rows)
    with tempfile.TemporaryDirectory() as folder:
        ours = dtrees.RandomForestClassifier(workload.n_trees, random_state=0).fit(*rows)
        ours.save(path := Path(folder, "wide.dtrees"))
        print_row(f"{size / MIB:.2f}" for size in (path.stat().st_size, len(pickle.dumps(theirs))))


def many_classes() -> None:
    """Two trees on 250,000 rows of 20 columns and 2,000 classes."""
    print_header("Least leaf", "Library", "Fit (s)", "Peak (MiB)", "Accuracy")
    for run in itertools.product((1, 20), ("dtrees", "scikit-learn")):
        print_row([*run, *in_fresh_process(_fit_many_classes, *run)])


def _fit_many_classes(leaf: int, library: str) -> list[Any]:
    warnings.simplefilter("ignore")
    random = np.random.default_rng(0)
    y = random.integers(2000, size=255_000)
    X = random.normal(random.normal(size=(2000, 20))[y], 0.5).astype(np.float32)
    forest = ensemble.RandomForestClassifier(random_state=0)
    forest = dtrees.RandomForestClassifier(**_OURS) if library == "dtrees" else forest
    forest.set_params(n_estimators=2, min_samples_leaf=leaf, n_jobs=2).fit(X[:500], y[:500])
    before = measuring.reset_peak_memory()
    cells = (
        f"{seconds(forest.fit, X[5000:], y[5000:]):.1f}",
        (measuring.peak_memory() - before) // MIB,
    )
    return [*cells, f"{forest.score(X[:5000], y[:5000]):.4f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    about = "folders with another dtrees in them, such as an unpacked wheel, for the first fit"
    parser.add_argument("--beside", nargs="*", type=Path, default=[], help=about)
    parts = {part.__name__: part for part in (first_fit, one_tree, wide_file, many_classes)}
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    measuring.print_machine("dask-dtrees", "numba", "scikit-learn")
    for part in map(parts.get, options.parts):
        print(f"\n{part.__doc__}\n")
        part(*[[Path(), *options.beside]] if part is first_fit else [])


if __name__ == "__main__":
    main()

"""Several targets, survival, anomalies and sparse text, beside peers: `make bench-targets`."""

import argparse
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import datasets, ensemble
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit

import dtrees
from benchmarks import measuring
from benchmarks.measuring import MIB, in_fresh_process, print_header, print_row, seconds
from benchmarks.workloads import WORKLOADS, as_floats

_ALIKE = {"n_jobs": 2, "random_state": 0}
_RANGER = """
rows <- read.csv("{path}")
cat(system.time(ranger::ranger(survival::Surv(time, event) ~ ., rows, num.trees = {n_trees},
    min.bucket = {leaf}, time.interest = 100, num.threads = 2, oob.error = FALSE,
    splitrule = "{rule}", verbose = FALSE))[3])
"""


def several() -> None:
    """Forests of 100 trees on several targets, scored on a second half of 10,000 rows."""
    print_header("Targets", "dtrees", "scikit-learn", "Times as fast")
    labels = datasets.make_multilabel_classification(20_000, 30, n_classes=5, random_state=0)
    numbers = datasets.make_regression(20_000, 20, n_targets=4, noise=20, random_state=0)
    for task, (X, y) in {"Classifier": labels, "Regressor": numbers}.items():
        scores, times = [], []
        for library, more in ((dtrees, {"oob_score": False}), (ensemble, {})):
            forest = getattr(library, "RandomForest" + task)(max_features=0.3, **_ALIKE, **more)
            forest.fit(X[:100], y[:100])
            times.append(seconds(forest.fit, X[::2], y[::2]))
            found = forest.predict(X[1::2])
            scores.append(
                r2_score(y[1::2], found)
                if task == "Regressor"
                else np.mean((found == y[1::2]).all(axis=1))
            )
        print_row([task, *(f"{score:.4f}" for score in scores), f"{times[1] / times[0]:.1f}"])


def survival() -> None:
    """100 trees with leaves of at least 3, in the mean of splits that hold out a quarter."""
    from sksurv import datasets as shipped
    from sksurv.column import encode_categorical
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.metrics import integrated_brier_score

    print_header("Data", "Concordance", "scikit-survival's", "Brier score", "scikit-survival's")
    for name, n_splits in {"gbsg2": 40, "whas500": 40, "flchain": 10}.items():
        table, y = getattr(shipped, f"load_{name}")()
        X = encode_categorical(table.drop(columns="chapter", errors="ignore")).to_numpy(float)
        events, times = (y[field] for field in y.dtype.names)
        grid, figures = np.linspace(*np.quantile(times, [0.1, 0.8]), 50), []
        splits = StratifiedShuffleSplit(n_splits, test_size=0.25, random_state=0).split(X, events)
        for seed, (learnt, held) in enumerate(splits):
            kinds = dtrees.RandomSurvivalForest, RandomSurvivalForest
            ours, theirs = (
                kind(100, n_jobs=2, random_state=seed).fit(X[learnt], y[learnt]) for kind in kinds
            )
            steps = theirs.predict_survival_function(X[held], return_array=True)
            curves = (
                ours.predict_survival(X[held], grid),
                steps[:, theirs.unique_times_.searchsorted(grid, "right") - 1],
            )
            figures.append(
                [one.score(X[held], y[held]) for one in (ours, theirs)]
                + [integrated_brier_score(y, y[held], one, grid) for one in curves]
            )
        print_row([name, *(f"{mean:.4f}" for mean in np.mean(figures, axis=0))])


def _patients(n_rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Times in whole days, which spares the peers a step for each row."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 10)).astype(np.float32)
    times = random.exponential(300 / np.exp(X[:, 0] * X[:, 1] / 2 + X[:, 2] / 2 + (X[:, 3] > 0)))
    ends = random.uniform(0, 730, n_rows)
    return X, np.rec.fromarrays(
        [times < ends, np.ceil(np.minimum(times, ends))], names="event,time"
    )


def _fit_survival(library: str, n_rows: int, n_trees: int, leaf: int) -> list[Any]:
    warnings.simplefilter("ignore")
    X, y = _patients(n_rows)
    if library.startswith("ranger"):
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame(X).assign(time=y["time"], event=1 * y["event"]).to_csv(
                path := Path(folder, "rows.csv"), index=False
            )
            code = _RANGER.format(path=path, n_trees=n_trees, leaf=leaf, rule=library.split()[1])
            return [subprocess.check_output(["Rscript", "-e", code], text=True), "", ""]
    if library == "dtrees":
        forest = dtrees.RandomSurvivalForest(n_trees, oob_score=n_rows > 100_000, verbose=0)
    else:
        from sksurv.ensemble import RandomSurvivalForest

        forest = RandomSurvivalForest(n_trees, low_memory=True)
    forest.set_params(min_samples_leaf=leaf, **_ALIKE).fit(X[:500], y[:500])
    measuring.reset_peak_memory()
    cells = [f"{seconds(forest.fit, X, y):.2f}", measuring.peak_memory() // MIB]
    return [*cells, f"{forest.score(*_patients(5000, seed=1)):.4f}"]


def survival_speed() -> None:
    """Generated rows of 10 columns. The peak is that of the whole process."""
    print_header("Library", "Rows", "Trees", "Leaf", "Fit (s)", "Peak (MiB)", "Concordance")
    peers = ["scikit-survival", *(["ranger logrank"] if shutil.which("Rscript") else [])]
    runs = [(library, 100_000, 2, 3) for library in ("dtrees", *peers)]
    for run in [*runs, ("dtrees", 100_000, 100, 3), ("dtrees", 1_000_000, 100, 3)]:
        print_row([*run, *in_fresh_process(_fit_survival, *run)])


def _tables_with_outliers() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    table, cover = WORKLOADS["covertype"].read()
    kept = np.isin(cover, [2, 4])  # as in Liu, Ting and Zhou (2008)
    yield (
        "Covertype, class 4 among class 2",
        as_floats(table)[kept, :10],
        np.asarray(cover)[kept] == 4,
    )
    X, y = datasets.load_breast_cancer(return_X_y=True)
    kept = (y == 1) | (np.cumsum(y == 0) % 7 == 0)
    yield "Breast cancer, a seventh of the malignant", X[kept], y[kept] == 0
    X, y = datasets.load_digits(return_X_y=True)
    kept = (y < 3) | (np.arange(len(y)) % 30 == 0)
    yield "Digits, a few others among 0 to 2", X[kept], y[kept] > 2


def isolation() -> None:
    """The AUC of 100 trees in the mean of 20 seeds, and the time to score 10 million rows."""
    print_header("Data", "dtrees", "scikit-learn")
    kinds = dtrees.IsolationForest, ensemble.IsolationForest
    for name, X, is_outlier in _tables_with_outliers():
        step = max(1, len(X) // 50_000)
        fits = ([kind(random_state=seed).fit(X) for seed in range(20)] for kind in kinds)
        areas = (
            [roc_auc_score(is_outlier[::step], -one.score_samples(X[::step])) for one in own]
            for own in fits
        )
        print_row([name, *(f"{np.mean(own):.4f} ± {np.std(own) / 20**0.5:.4f}" for own in areas)])
    X, times = np.random.default_rng(0).standard_normal((10_000_000, 10), np.float32), []
    for kind in kinds:
        forest = kind(**_ALIKE).fit(X[:1_000_000])
        with joblib.parallel_config("threading", n_jobs=2):  # or scikit-learn scores on one
            forest.score_samples(X[:100_000])
            times.append(f"{seconds(forest.score_samples, X):.2f}")
    print_row(["Seconds for 10 million rows of 10 columns", *times])


def documents(n_rows: int, n_words: int = 50_000) -> tuple[Any, np.ndarray]:
    """TF-IDF of 100 words each by Zipf's law. Each of two classes favours some of them."""
    random = np.random.default_rng(0)
    y, usual = random.random(n_rows) < 0.5, 1 / np.arange(3, n_words + 3)
    words = np.empty((n_rows, 100), np.int32)
    for label in (False, True):
        chances = usual * np.where(random.random(n_words) < 0.05, 3, 1)
        words[y == label] = random.choice(
            n_words, ((y == label).sum(), 100), p=chances / chances.sum()
        )
    starts = np.arange(0, words.size + 1, 100, np.int32)
    counts = scipy.sparse.csr_matrix(
        (np.ones(words.size), words.ravel(), starts), (n_rows, n_words)
    )
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts).astype(np.float32), y


def _fit_sparse(library: str, n_trees: int, path: Path) -> list[Any]:
    from lightgbm import LGBMClassifier

    warnings.simplefilter("ignore")
    X, y = scipy.sparse.load_npz(path / "X.npz"), np.load(path / "y.npy")
    boosting = {"max_depth": 6, "learning_rate": 0.1}
    model = {
        "dtrees' forest": dtrees.RandomForestClassifier(oob_score=False, verbose=0),
        "scikit-learn": ensemble.RandomForestClassifier(),
        "dtrees' booster": dtrees.GradientBoostingClassifier(**boosting, verbose=0),
        "LightGBM": LGBMClassifier(**boosting, num_leaves=64, verbose=-1),
    }[library]
    learnt, held = (X[5000:], y[5000:]), (X[:5000], y[:5000])
    model.set_params(n_estimators=2, **_ALIKE).fit(X[:1500], y[:1500]).predict(X[:10])
    before = measuring.reset_peak_memory()
    cells = [
        f"{seconds(model.set_params(n_estimators=n_trees).fit, *learnt):.2f}",
        (measuring.peak_memory() - before) // MIB,
    ]
    return [*cells, f"{seconds(model.predict, held[0]):.2f}", f"{model.score(*held):.4f}"]


def sparse() -> None:
    """TF-IDF values of 50,000 words. 5,000 more rows are held out."""
    print_header("Rows", "Library", "Trees", "Fit (s)", "Peak (MiB)", "Predict (s)", "Accuracy")
    forests, boosters = ("dtrees' forest", "scikit-learn"), ("dtrees' booster", "LightGBM")
    for n_rows, n_trees, libraries in (
        (2000, 10, forests),
        (100_000, 20, forests),
        (100_000, 100, boosters),
    ):
        with tempfile.TemporaryDirectory() as folder:
            X, y = documents(n_rows + 5000)
            scipy.sparse.save_npz(Path(folder, "X"), X, compressed=False)
            np.save(Path(folder, "y"), y)
            for library in libraries:
                print_row(
                    [
                        n_rows,
                        library,
                        n_trees,
                        *in_fresh_process(_fit_sparse, library, n_trees, Path(folder)),
                    ]
                )


def main() -> None:
    parts = {part.__name__: part for part in (several, survival, survival_speed, isolation, sparse)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    measuring.print_machine("dask-dtrees", "scikit-learn", "scikit-survival", "lightgbm")
    warnings.simplefilter("ignore")
    for name in parser.parse_args().parts:
        print(f"\n{parts[name].__doc__}\n")
        parts[name]()


if __name__ == "__main__":
    main()

"""Small fits of every kind, which fill the cache of kernels."""

import itertools
import multiprocessing
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import dask
import numpy as np
import pandas as pd
import scipy.sparse
from dask.system import CPU_COUNT
from tqdm import tqdm

import dtrees
from dtrees.targets.losses.catalogue import losses_by_name

_N_ROWS = 2000
_MOST_PROCESSES = 4  # more would only wait for each other's kernels
_TASKS, _WIDTHS = ("Classifier", "Regressor"), (255, 1000)  # of bins, for each type of code
_RANDOM = np.random.default_rng(0)
_TABLE = pd.DataFrame(
    {
        "double": _RANDOM.random(_N_ROWS),
        "single": _RANDOM.random(_N_ROWS, np.float32),
        "level": _RANDOM.choice(list("abcd"), _N_ROWS),
        **{f"flag {number}": _RANDOM.random(_N_ROWS) < 0.5 for number in range(3)},
    }
)
_NUMBERS = _TABLE[["double", "single"]]
_IDS = _TABLE.assign(id=_RANDOM.integers(300, size=_N_ROWS).astype(str))
_TWO, _THREE = ((_TABLE["double"].to_numpy() * count).astype(int) for count in (2, 3))


def run(fits: Sequence[Callable[[], None]]) -> None:
    """In processes, as Numba compiles one function at a time. A kernel's lock keeps them apart."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(CPU_COUNT, _MOST_PROCESSES, len(fits)), context) as pool:
        list(tqdm(pool.map(_quietly, fits), "Compiling", len(fits), disable=None))


def _quietly(fit: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"), dask.config.set({"dtrees.subtree-rows": 500}):
        fit()


def _with_defaults(family: str) -> None:
    tasks = [("Classifier", _TWO), ("Classifier", _THREE), ("Regressor", _THREE)]
    for rows, (task, target) in itertools.product([_NUMBERS.to_numpy(), _TABLE], tasks):
        for n_trees in (1, 20):  # a model with few cuts encodes new rows by those alone
            model = getattr(dtrees, family + task)(n_trees, max_depth=min(n_trees, 6), verbose=0)
            model.fit(rows, target).predict(rows)
            model.score(rows, target)
        dtrees.drift(model.calibrate(rows[1:], target[1:]), rows)
    for rows, target in [(_IDS, _TWO), (_IDS, _THREE)] if family == "GradientBoosting" else ():
        for kind in dtrees.GradientBoostingClassifier, dtrees.GradientBoostingRegressor:
            kind(learning_rate=1, category_statistics=True, verbose=0).fit(rows, target).predict(
                rows
            )


def _sharded(family: str, max_bins: int) -> None:
    for task in _TASKS:
        model = getattr(dtrees, family + task)(strategy="sharded", max_bins=max_bins, verbose=0)
        model.set_params(**{"ccp_alpha": "cv"} if family == "DecisionTree" else {"n_estimators": 2})
        if family == "GradientBoosting":
            model.set_params(
                subsample=0.9, **{"loss": "absolute_error"} if task == "Regressor" else {}
            )
        dtrees.evaluate(model.fit(_TABLE, _THREE), _TABLE, _THREE)
    for name in _NUMBERS if family == "DecisionTree" else ():
        stump = dtrees.DecisionTreeClassifier(max_depth=1, max_bins=max_bins, verbose=0)
        stump.fit(_TABLE[[name]], _TWO).predict(_TABLE[[name]])


def _losses() -> None:
    for loss in losses_by_name("regression"):
        booster = dtrees.GradientBoostingRegressor(2, loss=loss, verbose=0)
        booster.set_params(quantile=0.8 if loss == "quantile" else None).fit(_TABLE, _TWO + 1)
    booster.set_params(loss=lambda y, raw: (raw - y, 1.0), quantile=None)
    dtrees.cross_validate(booster, _TABLE, _TWO, 2)


def _classic(family: str) -> None:
    for task, max_bins in itertools.product(_TASKS, _WIDTHS):
        if kind := getattr(dtrees, family + task, None):
            model = kind(strategy="sharded", max_bins=max_bins, verbose=0)
            for target in (_TWO, _THREE):
                dtrees.evaluate(model.fit(_TABLE, target), _TABLE, target)
            # A sharded top may leave no subtree, and so not compile their kernel.
            model.set_params(strategy="replicated").fit(_TABLE, _THREE)


def _other_targets() -> None:
    pairs = np.column_stack([_TWO, _TABLE["single"]])
    forest = dtrees.RandomForestRegressor(2, strategy="sharded", verbose=0)
    forest.fit(_TABLE, pairs).score(_TABLE, pairs)
    forest.set_params(keep_quantiles=True).fit(_TABLE, _TWO).predict_quantiles(_TABLE, [0.5])
    dtrees.shap_values(forest, _TABLE[:9])
    forest.oob_permutation_importance(_TABLE, _TWO)
    dtrees.RandomSurvivalForest(2, verbose=0).fit(_TABLE, pairs).predict_survival(_TABLE)
    causal = dtrees.CausalForest(2, verbose=0).fit(_TABLE, _THREE, treatment=np.arange(_N_ROWS) % 2)
    causal.predict_interval(_TABLE)
    dtrees.IsolationForest(2, verbose=0).fit(_TABLE).predict(pd.concat([_TABLE] * 20))


def _sparse() -> None:
    words = scipy.sparse.csr_array(_RANDOM.random((_N_ROWS, 300)) > 0.9, dtype=float)
    for kind in (dtrees.RandomForestClassifier, dtrees.GradientBoostingClassifier):
        kind(2, strategy="sharded", verbose=0).fit(words, _TWO).predict(words)


def _long_table() -> None:
    """It is past the survey's sample, and its root is split from a sample."""
    long = pd.DataFrame({"double": np.arange(3e6) % 7}).assign(single=np.float32(1))
    dtrees.RandomForestClassifier(1, oob_score=False, verbose=0).fit(long, long["double"] > 3)


USUAL: list[Callable[[], None]] = [
    partial(_with_defaults, "RandomForest"),
    partial(_with_defaults, "GradientBoosting"),
    _long_table,
]
ALL: list[Callable[[], None]] = [
    *USUAL,
    *(
        partial(_sharded, family, max_bins)
        for max_bins in _WIDTHS
        for family in ("RandomForest", "GradientBoosting", "DecisionTree")
    ),
    _sparse,
    *(partial(_classic, family) for family in ("ID3", "C45", "CHAID", "ConditionalTree", "MARS")),
    _other_targets,
    _losses,
]

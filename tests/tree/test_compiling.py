"""Each test runs a new process, since Numba reads its settings once."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dtrees
from tests.support import (
    LOSSES,
    assert_same_model,
    booster_for,
    forest_for,
    labelled_table,
    shortcuts_for_small_tables,
    sparse_table,
    survival_table,
)

pytestmark = pytest.mark.slow
_FITS = """
import pickle, sys
from numba.core import event
from tests.tree.test_compiling import fit_all
with event.install_recorder("numba:compile") as recorder:
    models = fit_all()
pickle.dump((models, len(recorder.buffer)), sys.stdout.buffer)
"""


def fit_all():
    tasks = {"two": "gini", "many": "entropy", "value": "squared_error"}
    models = []
    for target, criterion in tasks.items():
        limits = {} if target == "value" else {"class_weight": "balanced", "max_leaf_nodes": 90}
        forest = forest_for(target, criterion=criterion, **limits)
        models.append(forest.fit(labelled_table(target), "y"))
    table = labelled_table("many")
    models.append(forest_for("value", criterion="poisson").fit(table, "y"))
    for width in (5, 20, 40, 70):  # each has its own way to pick a row's codes
        X = np.random.default_rng(0).integers(99, size=(4000, width))
        for target, y in {"many": X[:, -1] % 5, "value": X[:, -1] + X[:, 0] / 2}.items():
            models.append(forest_for(target, 2, oob_score=False).fit(X, y))
    with shortcuts_for_small_tables():
        models.append(forest_for("many").fit(table, "y"))
    with dask.config.set({"dtrees.subtree-rows": 100}), shortcuts_for_small_tables():
        models.append(forest_for("many", strategy="sharded").fit(table, "y"))
    with pytest.warns(UserWarning, match="match no class"):
        dtrees.evaluate(models[-1], table.assign(y=table["y"].mask(table.index < 9, 99)), "y")
    for name, target in LOSSES.items():
        for limits in ({}, {"min_samples_leaf": 5, "subsample": 0.8, "max_leaf_nodes": 80}):
            booster = booster_for(name, 3, max_depth=9, **limits)
            models.append(booster.fit(labelled_table(target, 17_001), "y"))  # past one tile
    multi_output = labelled_table("many").assign(z=table["y"] % 2)
    models.append(forest_for("many").fit(multi_output, ["y", "z"]))
    models.append(
        dtrees.RandomSurvivalForest(random_state=0).fit(survival_table(), ["event", "time"])
    )
    isolation = dtrees.IsolationForest(9, contamination=0.1, random_state=0, n_jobs=1)
    models.append(isolation.fit(labelled_table(n_rows=17_001)))
    models += [one.fit(*sparse_table()) for one in (forest_for("value"), booster_for("huber"))]
    return models


def fit_elsewhere(**environment):
    done = subprocess.run(
        [sys.executable, "-c", _FITS],
        env=os.environ | environment,
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return *pickle.loads(done.stdout), done.stderr.decode()


def test_another_processor_gives_the_same_model_within_bounds(tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    models, n_compiled, said = fit_elsewhere(NUMBA_CACHE_DIR=str(tmp_path), **plain)
    assert n_compiled
    assert "compiling" in said
    for theirs, ours in zip(models, fit_all(), strict=True):
        assert_same_model(theirs, ours)


def test_a_later_process_compiles_nothing():
    fit_all()
    assert fit_elsewhere()[1:] == (0, "")


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    """An environment whose cache has what an install brings, filled by several processes."""
    cache = str(tmp_path_factory.mktemp("cache"))
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    command = [Path(sys.executable).with_name("dtrees"), "compile", "--usual"]
    assert cache in subprocess.check_output(command, env=environment, text=True)
    return environment


def test_processes_that_fill_a_cache_together_leave_nothing_to_compile(usual):
    fitting = """
import dtrees, numpy as np
from dtrees.kernels.numba_internals import on_compiling
X = np.random.default_rng(0).random((150, 4))
with on_compiling(lambda: print("compiling")):
    for kind in (dtrees.RandomForestClassifier, dtrees.GradientBoostingRegressor):
        kind().fit(X, X[:, 0] > 0.5).predict(X)
"""
    assert not subprocess.check_output([sys.executable, "-c", fitting], env=usual)


_ON_A_CLUSTER = """
import dask.dataframe as dd
from dask.distributed import Client
from dtrees import RandomForestClassifier
if __name__ == "__main__":
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
        flights = dd.read_parquet("flights/")
        forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(flights, "late")
        forest.predict(flights).compute()
        forest.save("late.dtrees")
"""


@pytest.mark.parametrize("n_rows", [3000, 2_700_000])  # within every sample, and past them
def test_the_readmes_example_compiles_nothing_after_an_install(usual, n_rows, tmp_path):
    random = np.random.default_rng(0)
    flights = {
        "departure": np.datetime64("2024-01-01T00:00:00") + random.integers(0, 10**7, n_rows),
        "origin": random.integers(0, 400, n_rows).astype(str),
        "distance": random.integers(0, 3000, n_rows),
        "wind": np.where(random.random(n_rows) < 0.1, np.nan, random.random(n_rows)),
        "late": random.random(n_rows) < 0.2,
    }
    dd.from_pandas(pd.DataFrame(flights), npartitions=4).to_parquet(tmp_path / "flights")
    (tmp_path / "script.py").write_text(_ON_A_CLUSTER)
    cache = Path(usual["NUMBA_CACHE_DIR"])
    before = {*cache.rglob("*.nbc")}
    assert before
    subprocess.run([sys.executable, "script.py"], env=usual, cwd=tmp_path, check=True)
    assert {*cache.rglob("*.nbc")} == before

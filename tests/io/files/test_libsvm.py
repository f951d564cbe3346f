"""A wide libsvm file stays sparse, and gives the results of the same table in CSV."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import dtrees
from dtrees.io.files.formats import libsvm, lines
from tests.support import assert_same_model, forest_for, ignoring_advice

pytestmark = [ignoring_advice, pytest.mark.usefixtures("run")]
RANDOM = np.random.default_rng(0)
CELLS = RANDOM.integers(1, 9, (120, 300)) * (RANDOM.random((120, 300)) < 0.05) / 2
CELLS[:, 0], CELLS[:, 1] = RANDOM.integers(1, 9, 120) / 2, RANDOM.integers(0, 2, 120)
TABLE = pd.DataFrame(CELLS, columns=[f"x{index + 1}" for index in range(300)])
TABLE["label"] = np.where(CELLS[:, :20].sum(axis=1) > 4, 1, -1)


@pytest.fixture
def files(run, monkeypatch):
    for module in (lines, libsvm):
        monkeypatch.setattr(module, "PIECE_BYTES", 5000)
    for name, rows in (("rows", TABLE), ("new", TABLE[::2])):
        X, y = rows.drop(columns="label"), rows["label"]
        dump_svmlight_file(X, y, f"{name}.svm", zero_based=False)
        rows.to_csv(f"{name}.csv", index=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--target label --trees 3 --ignore x7 --weight x1 --holdout 0.3",
        "--target label --model boosting --trees 3 --offset x2 "
        "--set keep_best=true --validation {}",
        "--target x1 --target x3 --trees 2 --task regression",
        "--target x1 --event x2 --model survival --trees 2",
        "--target label --model c45",
        "--model isolation --trees 2 --ignore label",
    ],
)
def test_the_commands_give_what_they_give_for_csv(run, files, flags):
    printed = {}
    for kind in ("svm", "csv"):
        own = flags.format(f"new.{kind}").split()
        commands = [
            ["fit", f"rows.{kind}", *own, "--seed=0", "--output", kind],
            ["predict", kind, "new.svm", "--keep=label", "--keep=x1"],
            ["predict", kind, "new.csv", "--keep=label", "--keep=x1"],
        ]
        if "--target" in flags:
            commands.append(["evaluate", kind, f"new.{kind}", "--drop-missing-target"])
        outcomes = [run(*command) for command in commands]
        assert not any(one.status for one in outcomes), [one.err for one in outcomes]
        # An isolation forest's strategy only tells whether there was more than one partition.
        printed[kind] = [one.out.replace("sharded", "replicated") for one in outcomes]
    assert printed["svm"] == printed["csv"]
    assert printed["svm"][1] == printed["svm"][2]


@pytest.mark.slow
def test_workers_read_it(run, files, cluster):
    remote = "--scheduler", cluster.scheduler.address
    flags = "--target=label", "--trees=3", "--seed=0", "--output=model"
    assert not (outcome := run("fit", "rows.svm", *flags, *remote)).status, outcome.err
    assert_same_model(dtrees.load("model"), forest_for("two", 3).fit(TABLE, "label"))
    assert run("predict", "model", "new.svm", *remote).out == run("predict", "model", "new.csv").out


@pytest.mark.slow
def test_it_is_explained_and_reported(run, files):
    flags = "--target label --trees 2 --output model --report page.html"
    assert not (outcome := run("fit", "rows.svm", *flags.split())).status, outcome.err
    explained = [run("explain", "model", name, "--keep=label") for name in ("new.svm", "new.csv")]
    assert explained[0].out == explained[1].out != ""


def test_read_gives_sparse_columns_which_a_fit_keeps_sparse(files):
    table = dtrees.read("rows.svm")
    assert set(table.dtypes[:-1]) == {pd.SparseDtype(float, 0.0)}
    np.testing.assert_array_equal(table.compute(), TABLE)
    expected = forest_for("two", 3).fit(TABLE, "label")
    for rows in (table, table.compute()):
        model = forest_for("two", 3).fit(rows, "label")
        assert model._model.schema.is_sparse
        assert_same_model(model, expected)
        np.testing.assert_array_equal(model.predict_proba(rows), expected.predict_proba(TABLE))


def test_a_sparse_column_serves_as_the_offset(files, monkeypatch):
    monkeypatch.setattr("dtrees.model.prediction._RUN_CELLS", 500)
    booster = dtrees.GradientBoostingRegressor(3).fit(TABLE, "label", offset="x2")
    rows = dtrees.read("rows.svm").compute()
    np.testing.assert_array_equal(booster.predict(rows), booster.predict(TABLE))


@pytest.mark.slow
def test_the_command_needs_memory_only_for_the_stored_values(run):
    shape = 3000, 20_000
    X = scipy.sparse.csr_matrix(scipy.sparse.random_array(shape, density=0.001, random_state=0))
    dump_svmlight_file(X, np.arange(3000) % 2, "wide.svm")
    Path("few.svm").write_text("1 300:1\n0 1:1\n" * 5)
    flags = "--target", "label", "--trees=2", "--output=model"
    assert not run("fit", "few.svm", *flags).status  # which loads the kernels
    assert not run("predict", "model", "few.svm").status
    tracemalloc.start()
    try:
        assert not run("fit", "wide.svm", *flags).status
        assert run("predict", "model", "wide.svm").out.count("\n") == 3001
        assert tracemalloc.get_traced_memory()[1] < np.prod(shape)  # a byte for each cell
    finally:
        tracemalloc.stop()

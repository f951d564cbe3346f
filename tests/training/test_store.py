"""Forests whose trees lie in a folder."""

import contextlib
import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees import InputError
from dtrees.families.forest.store import Store
from dtrees.tree.builder import Builder
from tests.support import assert_same_model, cut_at, forest_for, ignoring_advice, labelled_table
from tests.workers import KillOnce

pytestmark = ignoring_advice
TABLE = labelled_table("many")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def grown(monkeypatch):
    trees, plan = [], Builder.plan
    monkeypatch.setattr(Builder, "plan", lambda *given: trees.append(1) or plan(*given))
    return trees


def fit(n_trees=6, table=TABLE, **parameters):
    return forest_for("many", n_trees, **parameters).fit(table, "y")


def pieces():
    return sorted(name for name in os.listdir("store") if name.endswith(".trees"))


def assert_is_the_forest(stored, expected):
    stored.save("whole")
    assert_same_model(dtrees.load("whole"), expected)
    np.testing.assert_array_equal(stored.feature_importances_, expected.feature_importances_)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["replicated", "sharded", "per_partition"])
@pytest.mark.parametrize("place", ["threads", "cluster"])
def test_a_stored_forest_is_the_one_in_memory(cluster, strategy, place, early_shortcuts):
    lazy = cut_at(TABLE, [200])
    expected = fit(table=lazy, strategy=strategy)
    where = cluster.as_current() if place == "cluster" else contextlib.nullcontext()
    with where, dask.config.set({"dtrees.subtree-rows": 80}):
        forest = fit(table=lazy, strategy=strategy, store="store")
        found = dtrees.load("store").predict_proba(lazy).compute()
    np.testing.assert_array_equal(found, expected.predict_proba(TABLE))
    assert forest.oob_report_ == dtrees.load("store").oob_report_ == expected.oob_report_
    assert_is_the_forest(forest, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.predict(TABLE),
        lambda model: model.apply(TABLE),
        lambda model: model.decision_path(TABLE)[0].toarray(),
        lambda model: model.oob_predict_proba(TABLE, "y"),
        lambda model: model.oob_permutation_importance(TABLE, "y").to_numpy(),
        lambda model: dtrees.evaluate(model, TABLE, "y"),
        lambda model: dtrees.shap_values(model, TABLE[:9]),
        lambda model: dtrees.partial_dependence(model, TABLE, "count").to_numpy(),
        lambda model: dtrees.export_text(model, 4),
        lambda model: dtrees.report(model, "page.html", TABLE, "y"),
    ],
)
def test_a_moved_store_serves_with_no_room_for_its_trees(use, monkeypatch):
    expected = use(fit())
    monkeypatch.setattr("dtrees.families.forest.model._PASS_CELLS", 10_000)
    with dask.config.set({"dtrees.client-memory": "1 kB"}):
        fit(store="first")
        os.rename("first", "store")
        np.testing.assert_equal(use(pickle.loads(pickle.dumps(dtrees.load("store")))), expected)


@pytest.mark.parametrize(
    "use", [dtrees.to_onnx, dtrees.to_treelite, dtrees.to_frame, lambda model: model.save("whole")]
)
def test_what_needs_all_trees_is_refused_with_their_size(use):
    use(forest := fit(store="store"))
    refusal = pytest.raises(InputError, match=r"whole forest of [\d.]+ kiB")
    with dask.config.set({"dtrees.client-memory": "1 kB"}), refusal:
        use(forest)


@pytest.mark.parametrize("harm", ["missing", "cut short", "swapped"])
def test_a_bad_piece_is_named_and_alone_grown_again(harm, grown):
    expected, forest = fit(), fit(store="store")
    other, name = pieces()
    if harm == "missing":
        os.remove(f"store/{name}")
    elif harm == "swapped":
        shutil.copy(f"store/{other}", f"store/{name}")
    else:
        os.truncate(f"store/{name}", 2000)
    for use in (forest.predict, lambda rows: dtrees.load("store").predict(rows)):
        with pytest.raises(InputError, match=name):
            use(TABLE)
    grown.clear()
    with pytest.warns(dtrees.DataWarning, match=name):
        again = fit(store="store", random_state=None)
    assert len(grown) == 2
    assert_is_the_forest(again, expected)


def test_a_store_goes_on_after_its_client_and_takes_more_trees(grown):
    fit(store="store")
    os.remove("store/model.dtrees")
    with pytest.raises(InputError, match="no finished model"):
        dtrees.load("store")
    fit(8, store="store").set_params(n_estimators=9, warm_start=True).fit(TABLE, "y")
    assert len(grown) == 9
    assert_is_the_forest(dtrees.load("store"), fit(9))


@pytest.mark.parametrize(
    "other",
    [
        {"random_state": 1},
        {"max_depth": 3},
        {"n_trees": 5},
        {"voting": "hard"},
        {"table": TABLE.assign(noise=TABLE["noise"] * 2)},
        {"table": TABLE.assign(y=TABLE["y"] + 1)},
    ],
)
def test_another_fit_is_refused(other):
    expected, before = fit(store="store").predict_proba(TABLE), pieces()
    with pytest.raises(InputError, match="holds another forest"):
        fit(store="store", **other)
    assert pieces() == before
    np.testing.assert_array_equal(dtrees.load("store").predict_proba(TABLE), expected)


def fit_together(monkeypatch, **place):
    """Two fits that have both seen the empty folder before either writes: each model or error."""
    barrier, plan, started = threading.Barrier(2, timeout=300), Builder.plan, set()

    def plan_after_the_other(*given):
        if threading.get_ident() not in started:
            started.add(threading.get_ident())
            barrier.wait()
        return plan(*given)

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(Builder, "plan", plan_after_the_other)
        fits = {depth: pool.submit(fit, max_depth=depth, n_jobs=1, **place) for depth in (2, 3)}
        return {depth: one.exception() or one.result() for depth, one in fits.items()}


@pytest.mark.parametrize("place", ["disk", "disk without links", "memory"])
def test_of_two_fits_that_start_together_one_is_refused(place, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    if place == "disk without links":
        monkeypatch.setattr(os, "link", refuse)
    store = f"memory://{tmp_path}" if place == "memory" else "store"
    ends = fit_together(monkeypatch, store=store)
    [depth] = [depth for depth, end in ends.items() if not isinstance(end, InputError)]
    assert "holds another forest" in str(ends[5 - depth])
    assert_is_the_forest(dtrees.load(store), fit(max_depth=depth))
    assert_is_the_forest(fit(7, max_depth=depth, store=store), fit(7, max_depth=depth))


def test_two_fits_that_start_together_share_a_checkpoint(monkeypatch, grown):
    ends = fit_together(monkeypatch, checkpoint="folder")
    for depth, forest in ends.items():
        assert_same_model(fit(max_depth=depth, checkpoint="folder"), forest)
    assert len(grown) == 12


def test_a_late_claim_takes_no_finished_store():
    fit(store="store")
    Path("store/claim.txt").write_text(f"{'0' * 20}-0")
    assert_is_the_forest(fit(7, store="store"), fit(7))


def test_a_fit_that_wrote_nothing_leaves_the_store_free(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Store, "saving", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fit(store="store", max_depth=2)
    assert_is_the_forest(fit(store="store"), fit())


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 2000)])
def test_old_pickles_predict_after_trees_are_regrown_in_other_pieces(harm, recwarn):
    pickles = {n_trees: pickle.dumps(fit(n_trees, store="store")) for n_trees in (5, 12)}
    for span in ("4-1", "5-4"):
        harm(*Path("store").glob(f"*-{span}.trees"))
    with pytest.raises(InputError, match=r"4-1\.trees"):
        pickle.loads(pickles[12]).predict(TABLE)
    fit(12, store="store")
    for n_trees, pickled in pickles.items():
        forest, expected = pickle.loads(pickled), fit(n_trees)
        assert_is_the_forest(forest, expected)
        np.testing.assert_array_equal(forest.predict_proba(TABLE), expected.predict_proba(TABLE))
    recwarn.clear()
    fit(12, store="store")
    assert not [one for one in recwarn if "grown again" in str(one.message)]


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_warm_start_needs_its_store(seed, is_replaced):
    forest = fit(store="store", random_state=seed, warm_start=True)
    shutil.rmtree("store")
    if is_replaced:
        fit(store="store", random_state=forest.seed_ ^ 1)
    with pytest.raises(InputError, match="was deleted or replaced"):
        forest.set_params(n_estimators=8).fit(TABLE, "y")


@pytest.mark.parametrize(
    "forest",
    [forest_for("many", 2), dtrees.GradientBoostingClassifier(2), dtrees.IsolationForest(2)],
    ids=["forest", "booster", "isolation"],
)
def test_a_jobs_relative_checkpoint_is_in_the_clients_folder(cluster, forest, tmp_path):
    target = None if isinstance(forest, dtrees.IsolationForest) else "y"
    with cluster.as_current():
        job = dtrees.submit(forest.set_params(checkpoint="folder"), TABLE, target)
        assert job.result().checkpoint == "folder"
        job.release()
    assert list(tmp_path.glob("folder/*/*.trees"))


def test_candidates_and_folds_get_subfolders():
    forest = forest_for("many", 4, store="store")
    search = dtrees.tune(forest, TABLE, "y", {"max_depth": [1, 5]})
    assert_is_the_forest(dtrees.load(search.best_estimator_.store), fit(4, max_depth=5))
    expected = dtrees.cross_validate(forest_for("many", 4), TABLE, "y", 3)
    pd.testing.assert_frame_equal(dtrees.cross_validate(forest, TABLE, "y", 3), expected)
    assert len(os.listdir("store")) == 5


def test_a_search_on_rescaled_features_gets_subfolders_of_its_own(grown):
    forest, grid = forest_for("many", 4, store="store"), {"max_depth": [5]}
    tables = TABLE, TABLE.assign(noise=TABLE["noise"] * 2), TABLE
    stores = [dtrees.tune(forest, one, "y", grid).best_estimator_.store for one in tables]
    assert stores[0] == stores[2] != stores[1]
    assert len(grown) == 8
    for store, table in zip(stores, tables, strict=True):
        assert_is_the_forest(dtrees.load(store), fit(4, table, max_depth=5))


def test_a_job_and_the_command_fill_a_store(cluster, run):
    with cluster.as_current():
        job = dtrees.submit(forest_for("many", 6, store="store"), cut_at(TABLE, [200]), "y")
        assert_is_the_forest(job.result(), fit())
        job.release()
    assert_is_the_forest(dtrees.load("store"), fit())
    TABLE.to_parquet("rows.parquet")
    flags = ["--target", "y", "--trees", 6, "--seed", 0, "--store", "other"]
    assert "saved 'other'" in run("fit", "rows.parquet", *flags).err
    assert run("evaluate", "other", "rows.parquet", "--json").json()["score"] == fit().score(
        TABLE, "y"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "stage"), [("replicated", "build"), ("sharded", "graft"), ("sharded", "score")]
)
def test_a_killed_worker_changes_nothing(workers, tmp_path, strategy, stage, early_shortcuts):
    workers.fill_to(2)
    workers.client.register_plugin(KillOnce(stage, tmp_path / "killed"))
    with workers.client.as_current(), dask.config.set({"dtrees.subtree-rows": 80}):
        forest = fit(table=cut_at(TABLE, [200]), strategy=strategy, store="store")
    assert (tmp_path / "killed").exists()
    assert_is_the_forest(forest, fit())


def test_no_output_replaces_a_stores_files_and_no_store_another_file(run):
    forest = fit(store="store")
    for name in ("model.dtrees", pieces()[0]):
        with pytest.raises(InputError, match="part of a stored forest"):
            forest.save(f"store/{name}")
    assert run("export", "store", "--to", "onnx", "--output", "store/model.dtrees").status == 2
    assert_is_the_forest(dtrees.load("store"), fit())
    with open("model.dtrees", "w") as file:
        file.write("notes")
    with pytest.raises(InputError, match="a new folder"):
        fit(store=".")

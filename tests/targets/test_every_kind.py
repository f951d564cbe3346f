"""What every kind of target and table must do: one model anywhere, resumed, stored and shown."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees.estimators.fitted import Fitted
from tests.support import (
    assert_same_model,
    cut_at,
    ignoring_advice,
    mixed_table,
    sparse_table,
    survival_table,
)

pytestmark = [pytest.mark.slow, ignoring_advice]
FEATURES, TARGETS = mixed_table()
SPARSE, VALUE = sparse_table()
KINDS = {
    "numbers": (
        dtrees.RandomForestRegressor,
        FEATURES.join(TARGETS[["value", "many"]]),
        ["value", "many"],
    ),
    "labels": (
        dtrees.RandomForestClassifier,
        FEATURES.join(TARGETS[["two", "many"]]),
        ["two", "many"],
    ),
    "survival": (dtrees.RandomSurvivalForest, survival_table(), ("event", "time")),
    "isolation": (dtrees.IsolationForest, FEATURES, None),
    "sparse": (dtrees.RandomForestRegressor, SPARSE, VALUE),
}
FLAGS = {
    "numbers": ["--target", "value", "--target", "many", "--task", "regression"],
    "labels": ["--target", "two", "--target", "many"],
    "survival": ["--model", "survival", "--target", "time", "--event", "event"],
    "isolation": ["--model", "isolation"],
}
WITH_TARGETS = [kind for kind in KINDS if kind != "isolation"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set({"dtrees.subtree-rows": 60}):
        yield


def forest(kind, n_trees=6, **parameters):
    more = {"contamination": 0.1} if kind == "isolation" else {}
    return KINDS[kind][0](n_trees, **{"random_state": 0} | more | parameters)


def fit(kind, n_trees=6, table=None, **parameters):
    _, X, y = KINDS[kind]
    return forest(kind, n_trees, **parameters).fit(X if table is None else table, y)


def lazy(kind):
    X = KINDS[kind][1]
    return (
        da.from_array(X, (170, -1), asarray=False) if kind == "sparse" else cut_at(X, [1, 250, 250])
    )


@pytest.mark.parametrize("strategy", ["replicated", "sharded"])
@pytest.mark.parametrize("kind", KINDS)
def test_one_model_on_threads_and_on_a_cluster(cluster, kind, strategy):
    expected = fit(kind)
    assert_same_model(fit(kind, strategy=strategy), expected)
    with cluster.as_current():
        model = fit(kind, table=lazy(kind), strategy=strategy)
        predictions = model.predict(lazy(kind)).compute()
    assert_same_model(model, expected)
    np.testing.assert_array_equal(np.asarray(predictions), expected.predict(KINDS[kind][1]))


@pytest.mark.parametrize("kind", KINDS)
def test_files_pickles_checkpoints_stores_and_warm_starts(kind):
    (_, X, y), expected = KINDS[kind], fit(kind)
    expected.save("model")
    fit(kind, 3, checkpoint="folder")
    fit(kind, store="store", strategy="sharded")
    dtrees.load("store").save("whole")
    for model in (
        dtrees.load("model"),
        dtrees.load("whole"),
        pickle.loads(pickle.dumps(expected)),
        fit(kind, checkpoint="folder", random_state=None),
        fit(kind, 3).set_params(n_estimators=6, warm_start=True).fit(X, y),
    ):
        assert_same_model(model, expected)
        np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    np.testing.assert_array_equal(dtrees.load("store").predict(X), expected.predict(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_job(on_cluster, kind):
    job = dtrees.submit(forest(kind), lazy(kind), KINDS[kind][2])
    assert_same_model(job.result(), fit(kind))
    job.release()


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("kind", WITH_TARGETS)
def test_tuning(kind, cv):
    search = dtrees.tune(forest(kind, 20), *KINDS[kind][1:], {"min_samples_leaf": [400, 3]}, cv=cv)
    assert search.best_params_ == {"min_samples_leaf": 3}
    assert_same_model(search.best_estimator_, fit(kind, 20, min_samples_leaf=3))


@pytest.mark.parametrize("kind", WITH_TARGETS)
def test_results_out_of_bag_do_not_depend_on_the_partitions(kind):
    (_, X, y), model = KINDS[kind], fit(kind, 40)
    here, there = (np.asarray(model.oob_predict(rows, y)) for rows in (X, lazy(kind)))
    pd.testing.assert_frame_equal(pd.DataFrame(here), pd.DataFrame(there), check_dtype=False)
    here, there = (model.oob_permutation_importance(rows, y) for rows in (X, lazy(kind)))
    pd.testing.assert_frame_equal(here, there)
    assert kind == "sparse" or set(here["mean"].nlargest(2).index) == {"size", "town"}
    assert dtrees.evaluate(model, X, y) == dtrees.evaluate(model, lazy(kind), y)


@pytest.mark.parametrize("kind", KINDS)
def test_the_report_views_and_shap_values(kind, tmp_path):
    (_, X, y), model = KINDS[kind], fit(kind)
    dtrees.report(model, "page.html", X, y)
    page = (tmp_path / "page.html").read_text()
    assert ("By target" in page) == (kind in ("numbers", "labels"))
    assert ("concordance" in page) == (kind == "survival")
    assert "rows" in dtrees.export_text(model)
    assert len(dtrees.to_frame(model, 0)) == len(model._model.view(0).children)
    for draw in (dtrees.plot.tree(model), dtrees.plot.shap(model, X)):
        draw.figure.savefig("picture.png")
    raw = model._model.raw_scores(model._model.inputs(Fitted(model).rows(X).whole()))
    np.testing.assert_allclose(
        dtrees.shap_values(model, X).sum(axis=1).reshape(raw.shape), raw, atol=1e-9
    )


@pytest.mark.parametrize("kind", FLAGS)
def test_the_command(run, kind):
    table = KINDS[kind][1].drop(columns="grade")
    table.to_csv("rows.csv", index=False)
    flags = [*FLAGS[kind], "--trees", 6, "--seed", 0, "--output", "model", "--report", "page.html"]
    assert run("fit", "rows.csv", *flags, "--json").json()["trees"] == 6
    model = dtrees.load("model")
    assert run("describe", "model").status == run("explain", "model", "rows.csv").status == 0
    more = {"labels": ["--proba"], "survival": ["--times", "5,20"]}.get(kind, [])
    assert run("predict", "model", "rows.csv", "--output", "out.csv", *more).status == 0
    written = pd.read_csv("out.csv")
    expected = {
        "numbers": lambda: model.predict(table),
        "labels": lambda: np.hstack(model.predict_proba(table)),
        "survival": lambda: model.predict_survival(table, [5, 20]),
        "isolation": lambda: -model.score_samples(table)[:, None],
    }[kind]()
    np.testing.assert_allclose(written.iloc[:, -expected.shape[1] :], expected)
    scored = run("evaluate", "model", "rows.csv", "--json")
    if kind == "isolation":
        assert (scored.status, "has no target" in scored.err) == (2, True)
        return
    assert scored.json()["score"] == pytest.approx(model.score(table, KINDS[kind][2]))
    table[::2].to_csv("other.csv", index=False)
    for rows in (["--holdout", 0.3], ["--validation", "other.csv"], ["--cv", 2]):
        assert "rows scored" in run("fit", "rows.csv", *flags, *rows).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Missing option '--target'"),
        (["--model", "survival", "--target", "time"], "and an --event"),
        (["--target", "time", "--event", "event"], "needs --model survival"),
        (["--model", "isolation", "--target", "time"], "has no target"),
        (["--model", "isolation", "--cv", 3], "nothing can score"),
        (["--target", "time", "--target", "town"], "A model has one task"),
        (["--model", "boosting", "--target", "time", "--target", "noise"], "learns one target"),
    ],
)
def test_flags_that_do_not_suit_the_model(run, flags, message):
    survival_table().to_csv("rows.csv", index=False)
    outcome = run("fit", "rows.csv", *flags)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err

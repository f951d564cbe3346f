"""Calibrated probabilities and thresholds are right, and every use of the model follows them."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone

import dtrees
from tests.support import SERVER, cut_at, ignoring_advice, labelled_table, sparse_table

COSTS = {"false_negative": 10, "false_positive": 1}


def loans(n_rows, seed=0):
    """About 6% are bad, and "bad" is the first of the classes."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows, 4)), columns=[*"abcd"])
    table["town"] = random.choice(["Ayr", "Ely", "Rye"], n_rows)
    chances = 1 / (1 + np.exp(3.5 - table["a"] - (table["town"] == "Ely")))
    return table.assign(y=np.where(random.random(n_rows) < chances, "bad", "good")), chances


TRAIN, APART, (NEW, CHANCES) = loans(4000)[0], loans(4000, 1)[0], loans(8000, 2)


def forest(**parameters):
    return dtrees.RandomForestClassifier(40, random_state=0, **parameters).fit(TRAIN, "y")


MODELS = {
    "forest": forest,
    "balanced": lambda: forest(class_weight="balanced", min_samples_leaf=5, oob_score=False),
    "booster": lambda: dtrees.GradientBoostingClassifier(60, learning_rate=0.6).fit(TRAIN, "y"),
    "tree": lambda: dtrees.DecisionTreeClassifier(min_samples_leaf=40).fit(TRAIN, "y"),
    "spline": lambda: dtrees.MARSClassifier().fit(TRAIN, "y"),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_nears_the_true_chances_and_keeps_the_order(name):
    model = MODELS[name]()
    before = model.predict_proba(NEW)[:, 0]
    after = model.calibrate(APART, "y").predict_proba(NEW)
    assert_allclose(after.sum(axis=1), 1)
    assert 0 < after.astype(np.float32).min() < after.astype(np.float32).max() < 1
    assert np.diff(after[before.argsort(), 0]).min() > -1e-15
    assert after[:, 0].mean() == pytest.approx(CHANCES.mean(), abs=0.008)
    loss, before = (metrics.log_loss(NEW["y"] == "bad", one) for one in (after[:, 0], before))
    assert loss < min(1.005 * before, dtrees.evaluate(model, NEW, "y")["baseline_log_loss"])


@pytest.mark.parametrize("name", ["forest", "booster", "tree", "spline"])
def test_every_use_follows_both(name, tmp_path):
    model = MODELS[name]().calibrate(APART, "y").choose_threshold(APART, "y", costs=COSTS)
    rows, is_bad = NEW[:1500], (NEW["y"][:1500] == "bad").to_numpy()
    chances, labels = model.predict_proba(rows), model.predict(rows)
    assert model.threshold is None
    assert 0.04 < model.threshold_ < 0.2
    assert_array_equal(labels == "bad", chances[:, 0] >= model.threshold_)
    assert_allclose(np.exp(model.predict_log_proba(rows)), chances)
    for weights in (None, 1.0 + is_bad):
        report = dtrees.evaluate(model, rows, "y", sample_weight=weights)
        expected = metrics.confusion_matrix(rows["y"], labels, sample_weight=weights)
        assert_allclose(report["confusion_matrix"], expected)
        loss = metrics.log_loss(rows["y"], chances, sample_weight=weights)
        assert (report["log_loss"], report["threshold"]) == (pytest.approx(loss), model.threshold_)
    assert model.score(rows, "y") == pytest.approx(np.mean(labels == rows["y"]))
    in_ely = rows[rows["town"] == "Ely"]
    means = dtrees.partial_dependence(model, in_ely, "town").loc["Ely"]
    assert_allclose(means, model.predict_proba(in_ely).mean(axis=0))
    unused = dtrees.permutation_importance(model, rows.assign(d=0.0), "y", scoring="log_loss")
    assert unused.loc["d", "mean"] == pytest.approx(0, abs=1e-12)

    model.save(tmp_path / "model")
    for twin in dtrees.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict_proba(rows), chances)
        assert (twin.threshold_, twin.predict(rows).tolist()) == (model.threshold_, labels.tolist())
    session = onnxruntime.InferenceSession(dtrees.to_onnx(model).SerializeToString())
    described = json.loads(session.get_modelmeta().custom_metadata_map["dtrees"])
    found = session.run(None, {"X": SERVER["encode"](rows, described["features"])})
    assert_allclose(found[0], chances, atol=1e-9)
    assert_array_equal(found[1], labels)
    assert (described["positive"], described["threshold"]) == ("bad", model.threshold_)


def test_a_forest_uses_its_own_rows_out_of_bag_and_its_report_follows(tmp_path):
    model = forest()
    shap, trees_own = dtrees.shap_values(model, NEW[:5]), model.oob_decision_function_
    assert model.oob_report_["log_loss"] > model.oob_report_["baseline_log_loss"]
    model.calibrate(TRAIN, "y").calibrate(TRAIN, "y").choose_threshold(TRAIN, "y", costs=COSTS)
    assert_array_equal(dtrees.shap_values(model, NEW[:5]), shap)
    assert_array_equal(model.oob_predict_proba(TRAIN, "y"), model.oob_decision_function_)
    report, labels = model.oob_report_, model.oob_predict(TRAIN, "y")
    assert report["confusion_matrix"] == metrics.confusion_matrix(TRAIN["y"], labels).tolist()
    loss = metrics.log_loss(TRAIN["y"], model.oob_decision_function_)
    assert report["log_loss"] == pytest.approx(loss)
    assert model.oob_error_ == pytest.approx(1 - model.oob_score_) == np.mean(labels != TRAIN["y"])
    assert "precedes" not in report
    on_new = dtrees.evaluate(model, NEW, "y")
    assert on_new["log_loss"] < on_new["baseline_log_loss"]
    dtrees.report(model, tmp_path / "page.html")
    assert f"calibrated, threshold {model.threshold_:.4g}" in (tmp_path / "page.html").read_text()
    with pytest.raises(dtrees.InputError, match="Use ONNX"):
        dtrees.to_treelite(model)

    assert model.calibrate(APART, "y").oob_report_["precedes"] == "calibration"
    assert model.fit(TRAIN, "y").threshold_ is None
    assert_array_equal(model.oob_predict_proba(TRAIN, "y"), trees_own)
    assert_array_equal(model.oob_decision_function_, trees_own)


def test_it_is_the_same_on_a_cluster_from_a_file_and_in_a_store(cluster, tmp_path):
    def decided(model, rows):
        model.calibrate(rows, "y", "w").choose_threshold(rows, "y", "w", scoring="f1")
        return model.threshold_, model.predict_proba(NEW[:99]).tolist(), model.oob_report_

    rows = TRAIN.assign(w=np.arange(len(TRAIN)) % 3 / 2)
    model = dtrees.RandomForestClassifier(40, max_depth=5, random_state=0).fit(rows, "y", "w")
    model.save(tmp_path / "model")
    expected = decided(model, rows)
    with cluster.as_current():
        assert decided(dtrees.load(tmp_path / "model"), cut_at(rows, [0, 7, 2500])) == expected
    assert (
        decided(clone(model).set_params(store=tmp_path / "s").fit(rows, "y", "w"), rows) == expected
    )
    assert dtrees.load(tmp_path / "s").predict_proba(NEW[:99]).tolist() == expected[1]


@pytest.mark.parametrize("has_room", [True, False])
def test_its_own_rows_are_read_again_only_without_room(has_room, monkeypatch):
    model, expected, readings = forest(), forest().calibrate(TRAIN, "y"), []
    if not has_room:
        monkeypatch.setattr("dtrees.training.deciding.own_rows._SHARE_OF_MEMORY", 0)
    model.calibrate(dd.from_map(lambda _: readings.append(1) or TRAIN, [0], meta=TRAIN[:0]), "y")
    assert len(readings) == (2 if has_room else 4)  # the first counts the rows
    assert model.oob_report_ == expected.oob_report_
    assert_array_equal(model.predict_proba(NEW), expected.predict_proba(NEW))


def test_rows_that_change_between_readings_are_refused(monkeypatch):
    model, tables = forest(), iter([TRAIN, TRAIN, APART])
    monkeypatch.setattr("dtrees.training.deciding.own_rows._SHARE_OF_MEMORY", 0)
    with pytest.raises(dtrees.InputError, match="read again"):
        model.calibrate(dd.from_map(lambda _: next(tables), [0], meta=TRAIN[:0]), "y")


def test_many_classes_with_one_that_the_rows_lack():
    train, apart, new = (labelled_table("many", 2000, seed) for seed in range(3))
    model = dtrees.RandomForestClassifier(30, min_samples_leaf=60, random_state=0).fit(train, "y")
    before = dtrees.evaluate(model, new, "y")["log_loss"]
    assert dtrees.evaluate(model.calibrate(train, "y"), new, "y")["log_loss"] < 0.85 * before
    chances = model.calibrate(apart[apart["y"] < 4], "y").predict_proba(new)
    assert_allclose(chances.sum(axis=1), 1)
    assert 0 < chances.min() < chances.max() < 1
    assert_allclose(SERVER["predict"](dtrees.to_onnx(model).SerializeToString(), new), chances)


def test_weights_set_the_share_of_events():
    weights = np.where(APART["y"] == "bad", 5.0, 1.0)
    chances = MODELS["tree"]().calibrate(APART, "y", weights).predict_proba(APART)[:, 0]
    share = np.average(APART["y"] == "bad", weights=weights)
    assert np.average(chances, weights=weights) == pytest.approx(share, abs=0.002)


def test_sparse_rows():
    table, value = sparse_table(900)
    model = dtrees.RandomForestClassifier(30, random_state=0).fit(table, y := value > 1)
    chances = model.calibrate(table, y).oob_predict_proba(table, y)[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), abs=0.005)


@pytest.mark.parametrize(
    ("how", "merit"),
    [
        ({}, metrics.balanced_accuracy_score),
        ({"scoring": "f1"}, metrics.f1_score),
        ({"scoring": "accuracy"}, metrics.accuracy_score),
        ({"costs": COSTS}, lambda y, flags: -10 * sum(y & ~flags) - sum(flags & ~y)),
        ({"costs": {"true_positive": -3}}, lambda y, flags: 3 * sum(y & flags) - sum(flags != y)),
    ],
)
def test_no_other_threshold_is_better(how, merit):
    model, rows = MODELS["tree"](), APART[:1500]
    chances, is_bad = model.predict_proba(rows)[:, 0], (rows["y"] == "bad").to_numpy()
    best = max(merit(is_bad, chances >= one) for one in [*np.unique(chances), 1])
    flags = model.choose_threshold(rows, "y", **how).predict(rows) == "bad"
    assert merit(is_bad, flags) == pytest.approx(best)
    assert_array_equal(model.calibrate(NEW, "y").predict(rows) == "bad", flags)


def test_a_given_threshold_shapes_no_tree_and_can_be_set_later():
    model, plain = forest(threshold=0.2), forest()
    assert_array_equal(chances := model.predict_proba(NEW), plain.predict_proba(NEW))
    flags = model.oob_decision_function_[:, 0] >= 0.2
    assert model.oob_report_["recall"]["bad"] == pytest.approx(flags[TRAIN["y"] == "bad"].mean())
    plain.choose_threshold(APART, "y").set_params(threshold=0.2)
    for one in model, plain, pickle.loads(pickle.dumps(plain)):
        assert_array_equal(one.predict(NEW) == "bad", chances[:, 0] >= 0.2)
    assert plain.calibrate(APART, "y").threshold_ == 0.2
    assert plain.set_params(threshold=None).threshold_ is None
    search = dtrees.tune(plain, TRAIN, "y", {"threshold": [0.5, 0.1]}, "balanced_accuracy")
    assert search.best_estimator_.threshold_ == 0.1
    pruned = dtrees.DecisionTreeClassifier(ccp_alpha="cv", random_state=0)
    alpha = pruned.fit(TRAIN, "y").ccp_alpha_
    assert pruned.set_params(threshold=0.01).fit(TRAIN, "y").ccp_alpha_ == alpha
    assert "good (" not in dtrees.export_text(pruned)


@pytest.mark.parametrize("given", [None, 0.3])
def test_setting_the_fits_own_threshold_replaces_a_chosen_one(given):
    model = forest(threshold=given).choose_threshold(APART, "y", costs=COSTS)
    assert model.set_params(n_jobs=1).threshold_ < 0.25
    assert model.set_params(threshold=given).threshold_ == given


def test_stages_are_calibrated_but_a_shorter_booster_is_not():
    model = dtrees.GradientBoostingClassifier(4, random_state=0).fit(TRAIN, "y")
    shorter, rows = model.truncate(2).predict_proba(NEW), NEW[:50]
    model.calibrate(APART, "y").choose_threshold(APART, "y")
    assert_array_equal([*model.staged_predict_proba(rows)][-1], model.predict_proba(rows))
    assert_array_equal(
        [*model.staged_predict(cut_at(rows, [9]))][-1].compute(), model.predict(rows)
    )
    assert_array_equal(model.truncate(2).predict_proba(NEW), shorter)
    assert model.truncate(2).threshold_ is None


@pytest.mark.parametrize("step", ["calibrate", "choose_threshold"])
@pytest.mark.parametrize(
    ("name", "rows", "more", "message"),
    [
        ("tree", TRAIN, {}, "own training rows"),
        ("spline", TRAIN[::-1], {}, "own training rows"),
        ("booster", TRAIN, {"groups": TRAIN["town"].to_numpy()}, "own training rows"),
        ("forest", TRAIN[::-1], {}, "another order"),
        ("forest", TRAIN, {"sample_weight": np.full(len(TRAIN), 2)}, "other weights"),
        ("forest", APART.assign(y=APART["y"].mask(APART.index < 99, "poor")), {}, "no class"),
        ("balanced", APART.assign(y=APART["y"].mask(APART.index < 9, "poor")), {}, "no class"),
        ("forest", APART[APART["y"] == "good"], {}, "only one class"),
    ],
)
def test_rows_that_would_mislead_are_refused(step, name, rows, more, message):
    model = MODELS[name]()
    for one in model, pickle.loads(pickle.dumps(model)):
        with pytest.raises(dtrees.InputError, match=message):
            getattr(one, step)(rows, "y", **more)


def test_a_forest_notices_some_of_its_own_rows():
    with pytest.warns(dtrees.DataWarning, match="overconfident"):
        forest().calibrate(TRAIN[:3000], "y")


@ignoring_advice
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: forest(threshold=1.5), "probability from 0 to 1"),
        (lambda: forest().set_params(threshold="high").predict(NEW), "probability from 0 to 1"),
        (lambda: dtrees.C45Classifier(threshold=0.3).fit(TRAIN, "town"), "two classes"),
        (lambda: dtrees.C45Classifier().fit(TRAIN, "town").choose_threshold(APART, "town"), "two"),
        (lambda: dtrees.ExtraTreesClassifier(threshold=0.3).fit(TRAIN, ["y", "town"]), "single"),
        (lambda: forest().choose_threshold(APART, "y", scoring="roc_auc"), "balanced_accuracy"),
        (lambda: forest().choose_threshold(APART, "y", costs={"false_neg": 1}), "Did you mean"),
        (lambda: forest().choose_threshold(APART, "y", costs={"false_negative": -1}), "above 0"),
        (lambda: forest().choose_threshold(APART, "y", costs=[10, 1]), "finite numbers"),
        (lambda: forest().choose_threshold(APART, "y", costs=COSTS, scoring="f1"), "both"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(dtrees.InputError, match=message):
        call()

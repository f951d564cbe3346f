"""What the defaults tell of a rare class, whichever way its label sorts."""

import base64
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import cross_val_predict

import dtrees
from tests.io.recording import STORED
from tests.support import cut_at

CASES = [("fraud", "ok", 0.01), ("sick", "healthy", 0.03), ("fraud", "ok", 0.05)]
rare_classes = pytest.mark.parametrize(("rare", "common", "share"), CASES)


def events(rare="fraud", common="ok", share=0.05, n_rows=4000, seed=0):
    """One true feature, and two correlated columns of noise."""
    random = np.random.default_rng(seed)
    signal, noise, jitter, luck = random.normal(size=(4, n_rows))
    risk = signal + luck
    y = np.where(risk > np.quantile(risk, 1 - share), rare, common)
    return pd.DataFrame({"noise": noise, "twin": noise + jitter / 10, "signal": signal, "y": y})


def forest(**parameters):
    return dtrees.RandomForestClassifier(50, random_state=0, **parameters)


@rare_classes
def test_the_report_describes_the_rare_class(rare, common, share):
    table, later = events(rare, common, share), events(rare, common, share, seed=1)
    model = forest().fit(table, "y")
    assert model.positive_ == rare
    assert model.classes_.tolist() == sorted([rare, common])
    scored = [
        (model.oob_report_, table, model.oob_decision_function_),
        (dtrees.evaluate(model, later, "y"), later, model.predict_proba(later)),
    ]
    for report, rows, outputs in scored:
        is_rare, chances = rows["y"] == rare, outputs[:, model.classes_ == rare][:, 0]
        expected = {
            "roc_auc": metrics.roc_auc_score(is_rare, chances),
            "average_precision": metrics.average_precision_score(is_rare, chances),
            "brier": metrics.brier_score_loss(is_rare, chances),
            "baseline_log_loss": metrics.log_loss(is_rare, np.full(len(rows), share)),
        }
        assert {name: report[name] for name in expected} == pytest.approx(expected)
        assert report["positive"] == rare
        assert report["thresholds"]["recall"][9] == metrics.recall_score(is_rare, chances >= 0.1)


def test_pure_noise_has_the_average_precision_of_chance():
    model = forest(ignore="signal").fit(events(share=0.03), "y")
    assert model.oob_report_["average_precision"] == pytest.approx(0.03, abs=0.01)


@rare_classes
def test_tuning_prefers_the_model_that_finds_the_rare_class(rare, common, share):
    table, later = events(rare, common, share), events(rare, common, share, seed=1)
    booster = dtrees.GradientBoostingClassifier(max_depth=2, learning_rate=0.05, random_state=0)
    search = dtrees.tune(booster, table, "y", {"n_estimators": [1, 60]}, validation=(later, "y"))
    assert (search.scoring_, search.best_params_) == ("loss", {"n_estimators": 60})
    search = dtrees.tune(forest(), table, "y", {"min_samples_leaf": [4000, 50]})
    assert (search.scoring_, search.best_params_) == ("brier", {"min_samples_leaf": 50})


@rare_classes
@pytest.mark.parametrize("min_samples_leaf", [1, 50])
def test_both_importances_put_the_signal_first(rare, common, share, min_samples_leaf):
    table, later = events(rare, common, share), events(rare, common, share, seed=1)
    model = forest(min_samples_leaf=min_samples_leaf).fit(table, "y")
    for found in (
        model.oob_permutation_importance(table, "y"),
        dtrees.permutation_importance(model, later, "y", n_repeats=2),
    ):
        assert found["mean"]["signal"] > max(0.15, 2 * found["mean"].drop("signal").abs().max())
        assert found.attrs["measure"].startswith("fall in ROC AUC")


def test_importance_out_of_bag_takes_a_scoring():
    table = events()
    model = forest(min_samples_leaf=400).fit(table, "y")  # which never predicts the rare class
    assert not model.oob_permutation_importance(table, "y", scoring="accuracy")["mean"].any()
    rises = model.oob_permutation_importance(table, "y", scoring="log_loss")["mean"]
    assert rises["signal"] > 0.03
    with pytest.raises(dtrees.InputError, match="no metric"):
        model.oob_permutation_importance(table, "y", scoring="rmse")


@pytest.mark.parametrize(("rare", "common", "share"), CASES[:2])
def test_the_page_describes_the_rare_class(rare, common, share, tmp_path):
    table = events(rare, common, share, n_rows=2000)
    model = forest(min_samples_leaf=20, ignore="twin").fit(table, "y")
    dtrees.report(model, tmp_path / "page.html", table, "y")
    page = (tmp_path / "page.html").read_text()
    assert f'positive class<td class="number">{rare}' in page
    precision = metrics.average_precision_score(
        table["y"] == rare, model.oob_decision_function_[:, model.classes_ == rare]
    )
    assert f'average precision<td class="number">{precision:#.4g}' in page
    found = re.findall(r'alt="([^"]+)" src="[^,]+,([^"]+)"', page)
    pictures = {title: base64.b64decode(svg).decode() for title, svg in found}
    curves = [
        f"{name} out of bag" for name in ("ROC", "Precision and recall", "Calibration", "Lift")
    ]
    for title in [*curves, "Partial dependence on signal"]:
        assert f" {rare}</text>" in pictures[title]
        assert f" {common}</text>" not in pictures[title]
    bars = pictures["Permutation importance out of bag"]
    assert bars.index(">signal<") < bars.index(">noise<")


def test_an_explanation_describes_the_positive_class():
    table = events(n_rows=500)
    model = dtrees.DecisionTreeClassifier(max_depth=3).fit(table, "y")
    found = dtrees.explanation(model, table[:50])
    chances = model.predict_proba(table[:50])[:, 0]
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, chances, atol=1e-6)


@pytest.mark.parametrize(
    ("rare", "common", "given", "expected"),
    [
        (0, 1, None, 1),
        (False, True, None, True),
        ("fraud", "ok", "ok", "ok"),
        (0, 1, 0, 0),
        (0.0, 1.0, "0", 0),
        (False, True, "false", False),
    ],
)
def test_the_positive_class_is_chosen_and_kept(rare, common, given, expected, tmp_path):
    table = events(rare, common, n_rows=300)
    model = dtrees.DecisionTreeClassifier(positive=given).fit(table, "y")
    model.save(tmp_path / "model")
    for one in (model, dtrees.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert one.positive_ == dtrees.evaluate(one, table, "y")["positive"] == expected


def test_the_rarer_class_is_that_of_the_whole_table_by_rows_or_by_weight():
    tree, table = dtrees.DecisionTreeClassifier(max_depth=1), events(n_rows=300).sort_values("y")
    assert tree.fit(cut_at(table, [10, 20]), "y").positive_ == "fraud"
    assert tree.fit(table, "y", np.where(table["y"] == "fraud", 30, 1)).positive_ == "fraud"
    assert tree.fit([[0], [0], [1], [1]], ["fraud", "ok"] * 2, [1, 90, 5, 80]).positive_ == "fraud"


def test_several_targets_have_a_positive_class_each():
    table = events(n_rows=300).assign(z=lambda rows: np.where(rows["noise"] > 1, "yes", "no"))
    assert forest().fit(table, ["y", "z"]).positive_ == ["fraud", "yes"]
    report = forest(positive=[None, "no"]).fit(table, ["y", "z"]).oob_report_
    assert [own["positive"] for own in report["by_target"].values()] == ["fraud", "no"]


@pytest.mark.parametrize(
    ("positive", "labels", "message"),
    [
        ("c", "abab", "the classes are"),
        ("a", "abca", "needs two"),
        (["a", "b"], "abab", "2 labels"),
    ],
)
def test_a_positive_class_that_cannot_be_is_refused(positive, labels, message):
    with pytest.raises(dtrees.InputError, match=message):
        dtrees.DecisionTreeClassifier(positive=positive).fit(np.eye(4), list(labels))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_old_model_names_the_class_that_its_figures_describe(version):
    path = STORED / version / "forest-two.dtrees"
    for model in (dtrees.load(path), pickle.loads(path.with_suffix(".pickle").read_bytes())):
        assert model.positive is None
        assert model.positive_ == model.oob_report_["positive"] == model.classes_[1]


def test_a_positive_class_does_not_stop_a_wrapper_that_numbers_the_labels():
    X, y = np.arange(40.0)[:, None] % 8, np.where(np.arange(40) % 8, "ok", "fraud")
    tree = dtrees.DecisionTreeClassifier(positive="fraud")
    with pytest.warns(dtrees.DataWarning, match="'fraud', but the classes are 0 and 1"):
        probabilities = cross_val_predict(tree, X, y, method="predict_proba")
    np.testing.assert_array_equal(probabilities[:, 0], y == "fraud")

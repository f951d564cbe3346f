"""Gaps, odd labels and odd scales in the target, and weights wherever they are given."""

import pickle
import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn import metrics
from sklearn.model_selection import GroupKFold, cross_validate

import dtrees
from dtrees import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.explain import effects
from dtrees.training.scoring.evaluation import evaluate
from tests.support import (
    assert_same_model,
    booster_for,
    cut_at,
    forest_for,
    ignoring_advice,
    labelled_table,
)

pytestmark = ignoring_advice
TABLE = labelled_table()
IS_GAP = np.isin(np.arange(600), [2, 3, 250, 599]) | (np.arange(600) // 100 == 4)
WEIGHTS = np.random.default_rng(0).choice([0, 0.1, 1, 30], 600)


def with_gaps(target):
    table = labelled_table(target)
    return table.assign(y=table["y"].mask(IS_GAP))


@pytest.mark.parametrize("role", ["y", "noise", "count"])
def test_the_first_bad_row_and_their_count_are_named(on_cluster, role):
    table = TABLE.assign(**{role: TABLE[role].mask(IS_GAP)})
    for X in (table, cut_at(table, [1, 300, 450])):
        with pytest.raises(InputError, match="in 104 rows, the first at row 2,"):
            forest_for("two").fit(X, "y", "noise", groups="count")
    if role == "y":
        with pytest.raises(InputError, match="in 104 rows, the first at row 2,"):
            forest_for("two").fit(TABLE, "y").score(X, "y")


@pytest.mark.parametrize(
    ("target", "model"),
    [
        ("two", forest_for("two")),
        ("many", booster_for("many", 2)),
        ("value", forest_for("value", keep_quantiles=True)),
        ("many", forest_for("value", criterion="poisson")),
    ],
)
def test_a_row_of_no_weight_needs_no_target(target, model):
    table = with_gaps(target).assign(weight=~IS_GAP)
    if target == "many" and not sklearn.base.is_classifier(model):
        table.loc[2:3, "y"] = [-1, np.inf]
    model = sklearn.clone(model).fit(cut_at(table, [400, 500]), "y", "weight")
    expected = sklearn.clone(model).fit(labelled_table(target), "y", ~IS_GAP)
    np.testing.assert_array_equal(model.predict(table), expected.predict(table))
    assert model.score(table, "y", "weight") == model.score(table[~IS_GAP], "y")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["two", "many", "value"])
def test_dropped_rows_take_no_part(on_cluster, target):
    table = with_gaps(target)
    X, y = table.drop(columns="y"), table["y"]
    expected = forest_for(target, 60).fit(table[~IS_GAP], "y", WEIGHTS[~IS_GAP])
    by_row = pd.Series(expected.oob_predict(table[~IS_GAP], "y", WEIGHTS[~IS_GAP]))
    lazy = cut_at(table, [400, 500])
    for arguments in [(lazy, "y"), (cut_at(X, [9]), lazy["y"]), (table, "y"), (X, y)]:
        forest = forest_for(target, 60, missing_target="drop").fit(*arguments, WEIGHTS)
        assert_same_model(forest, expected)
        assert forest.score(*arguments) == expected.score(table[~IS_GAP], "y")
        found = forest.oob_predict(*arguments, WEIGHTS, keep="count")
        found = found.compute() if hasattr(found, "compute") else found
        assert found["count"].tolist() == table["count"].tolist()
        assert found["prediction"][IS_GAP].isna().all()
        assert found["prediction"][~IS_GAP].dropna().tolist() == by_row.dropna().tolist()
    outputs = forest.oob_prediction_ if target == "value" else forest.oob_decision_function_
    assert np.isnan(outputs[IS_GAP]).all()
    assert len(outputs) == 600


@pytest.mark.parametrize("hold", [np.asarray, scipy.sparse.csr_array, da.from_array])
def test_rows_of_arrays_are_dropped_too_and_from_validation(hold):
    X, y = TABLE[["count", "noise"]].to_numpy(), with_gaps("value")["y"].to_numpy()
    kept = X[~IS_GAP], y[~IS_GAP]
    expected = booster_for("squared_error", 3).fit(*kept, X_val=kept[0], y_val=kept[1])
    booster = booster_for("squared_error", 3, missing_target="drop")
    assert_same_model(booster.fit(hold(X), y, X_val=hold(X), y_val=y), expected)
    with pytest.raises(InputError, match="No row has a target"):
        booster.fit(hold(X), y * np.nan)


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(TABLE["noise"] * 20, [-np.inf, 5, 10, np.inf]),
        pd.cut(TABLE["count"], [0, 2, 10, 99], right=False),
        pd.cut(pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE["count"], "D"), 2),
    ],
)
def test_labels_from_cut_come_back_as_they_are(labels, tmp_path):
    table, first = TABLE.assign(y=labels), labels.cat.categories[0]
    forest = forest_for("many", class_weight={first: 2}).fit(table, "y")
    forest.save(tmp_path / "model")
    for model in (forest, dtrees.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))):
        assert set(model.classes_) == set(labels)
        assert (model.predict(table) == labels).mean() == model.score(table, "y") > 0.99
    lazy = cut_at(table, [0, 300])
    assert (forest.predict(lazy).compute() == labels).mean() > 0.99
    assert (forest.oob_predict(lazy, "y").compute() == labels).mean() == forest.oob_score_


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**-420, 2.0**300])
def test_scores_do_not_depend_on_the_targets_scale(scale):
    table, new = labelled_table("value"), labelled_table("value", seed=1)
    plain = forest_for("value").fit(table, "y")
    scaled = forest_for("value").fit(table.assign(y=table["y"] * scale), "y")
    assert scaled.oob_score_ == pytest.approx(plain.oob_score_)
    assert scaled.oob_report_["rmse"] / scale == pytest.approx(plain.oob_report_["rmse"])
    assert scaled.score(new.assign(y=new["y"] * scale), "y") == pytest.approx(plain.score(new, "y"))


def test_what_squares_the_target_refuses_a_tiny_one():
    table = labelled_table("value")
    table["y"] = table["y"].abs() * 1e-200
    for fit in (
        booster_for("squared_error").fit,
        dtrees.DecisionTreeRegressor(ccp_alpha="cv").fit,
        dtrees.DecisionTreeRegressor().cost_complexity_pruning_path,
        forest_for("value").fit(table, "y").oob_permutation_importance,
    ):
        with pytest.raises(InputError, match="Multiply it"):
            fit(table, "y")


def test_pruning_weighs_a_balanced_subsample_like_balanced_classes():
    table = TABLE.assign(y=TABLE["size"].fillna(0) + TABLE["noise"] * 2 > 2.8)
    trees = [
        dtrees.DecisionTreeClassifier(class_weight=weight, ccp_alpha="cv", random_state=0)
        for weight in ("balanced_subsample", "balanced")
    ]
    paths = [tree.cost_complexity_pruning_path(table, "y") for tree in trees]
    assert paths[0].impurities[-1] == pytest.approx(0.5)
    np.testing.assert_allclose(paths[0].impurities[-4:], paths[1].impurities[-4:], atol=1e-6)
    assert trees[0].fit(table, "y").ccp_alpha_ == pytest.approx(trees[1].fit(table, "y").ccp_alpha_)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["two", "value"])
def test_the_report_is_weighted(target, tmp_path):
    forest, new = (
        forest_for(target).fit(labelled_table(target), "y"),
        labelled_table(target, seed=1),
    )
    dtrees.report(forest, tmp_path / "page", cut_at(new, [99]), "y", sample_weight=WEIGHTS)
    shown = re.search(r"by weight</h3>.*?number\">([\d.]+)", (tmp_path / "page").read_text(), re.S)
    assert shown[1] == f"{forest.score(new, 'y', WEIGHTS):#.4g}" != f"{forest.score(new, 'y'):#.4g}"

    with forest._runner() as runner:
        report = evaluate(
            forest._model, Fitted(forest).rows_with_targets(new, "y", WEIGHTS), runner
        )
    assert report["rows_scored"] == np.count_nonzero(WEIGHTS)
    predicted, weights = forest.predict(new), {"sample_weight": WEIGHTS}
    if target == "value":
        assert report["mae"] == pytest.approx(
            metrics.mean_absolute_error(new["y"], predicted, **weights)
        )
    else:
        shares = forest.predict_proba(new)[:, 1]
        expected = metrics.confusion_matrix(new["y"], predicted, **weights)
        np.testing.assert_allclose(report["confusion_matrix"], expected)
        assert report["log_loss"] == pytest.approx(metrics.log_loss(new["y"], shares, **weights))
        assert report["roc_auc"] == pytest.approx(
            metrics.roc_auc_score(new["y"], shares, **weights)
        )

    [means] = effects.dependences(forest, new, ["member"], 2, 1000, WEIGHTS)
    outputs = getattr(forest, "predict_proba", forest.predict)(new.assign(member=True))
    np.testing.assert_allclose(means.loc[True], np.average(outputs, axis=0, weights=WEIGHTS))


def test_groups_for_a_splitter_are_not_routed_to_the_fit():
    X, forest, groups = TABLE.drop(columns="y"), forest_for("two"), np.arange(600) % 9
    expected = cross_validate(forest, X, TABLE["y"], cv=GroupKFold(2), groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_validate(forest, X, TABLE["y"], cv=GroupKFold(2), params={"groups": groups})
    assert routed["test_score"].tolist() == expected["test_score"].tolist()

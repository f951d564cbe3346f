import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import dtrees
from dtrees import DataWarning, InputError
from examples.adult_data import read_adult
from tests import twins
from tests.support import cut_at, forest_for, ignoring_advice, labelled_table, mixed_table


def recompute(forest, X, weights):
    """[trees so far, row, output], from the bags alone."""
    trees = range(forest.n_estimators)
    is_out = np.array([twins.bag_weights(forest, tree, weights) == 0 for tree in trees])[..., None]
    outputs = np.array([twins.tree_outputs(forest, tree, X) for tree in trees])
    counts = is_out.cumsum(axis=0)
    return (outputs * is_out).cumsum(axis=0) / np.where(counts, counts, np.nan)


def assert_class_figures(report, y, shares, commonest):
    """`commonest` is the index of that class in the fit."""
    predicted, truth = shares.argmax(axis=1), np.eye(shares.shape[1])[y]
    is_binary = shares.shape[1] == 2
    ranked = [*report["rows_by_class"]].index(report["positive"]) if is_binary else slice(None)
    assert report["score"] == pytest.approx(metrics.accuracy_score(y, predicted))
    assert report["baseline"] == pytest.approx(np.mean(y == commonest))
    assert report["confusion_matrix"] == metrics.confusion_matrix(y, predicted).tolist()
    precision, recall, _, rows = metrics.precision_recall_fscore_support(y, predicted)
    for name, expected in {"precision": precision, "recall": recall, "rows_by_class": rows}.items():
        assert list(report[name].values()) == pytest.approx(expected)
    assert report["balanced_accuracy"] == pytest.approx(recall.mean())
    assert report["log_loss"] == pytest.approx(metrics.log_loss(y, shares))
    for name in ("roc_auc", "average_precision"):
        expected = getattr(metrics, f"{name}_score")(truth[:, ranked], shares[:, ranked])
        assert report[name] == pytest.approx(expected, abs=1e-3)
    if is_binary:
        at_30 = {name: values[29] for name, values in report["thresholds"].items()}
        is_positive, is_flagged = y == ranked, shares[:, ranked] >= 0.3
        assert at_30["precision"] == pytest.approx(is_positive[is_flagged].mean())
        assert at_30["recall"] == pytest.approx(is_flagged[is_positive].mean())


@ignoring_advice
@pytest.mark.parametrize("target", ["two", "many", "value"])
@pytest.mark.parametrize("choices", [[1.0], [0, 0.5, 1, 9]])
def test_figures_equal_a_plain_recomputation(target, choices):
    X, targets = mixed_table()
    weights = np.random.default_rng(0).choice(choices, len(X))
    forest = forest_for(target, 8, min_samples_leaf=3).fit(X, targets[target], weights)
    by_trees, report = recompute(forest, X, weights), forest.oob_report_
    is_scored = ~np.isnan(by_trees[..., 0]) & (weights > 0)
    scored = is_scored[-1]
    assert (report["rows_scored"], report["rows_unscored"]) == (scored.sum(), (~scored).sum())

    if target == "value":
        y, outputs = targets[target].to_numpy(), forest.oob_prediction_[:, None]
        losses = (by_trees[..., 0] - y) ** 2
        assert forest.oob_score_ == pytest.approx(metrics.r2_score(y[scored], outputs[scored]))
        assert report["rmse"] ** 2 == pytest.approx(losses[-1, scored].mean())
        assert report["mae"] == pytest.approx(np.sqrt(losses[-1, scored]).mean())
    else:
        y, outputs = (
            np.searchsorted(forest.classes_, targets[target]),
            forest.oob_decision_function_,
        )
        losses = by_trees.argmax(axis=2) != y
        assert_class_figures(
            report, y[scored], by_trees[-1, scored], np.bincount(y, weights).argmax()
        )
    np.testing.assert_allclose(outputs, by_trees[-1], atol=1e-12)
    assert report["error_by_trees"] == pytest.approx(losses.mean(axis=1, where=is_scored))
    assert forest.oob_error_ == report["error_by_trees"][-1]


def test_evaluate_gives_the_same_figures_on_new_rows(on_cluster):
    forest, rows = forest_for("two").fit(labelled_table(), "y"), labelled_table(seed=1)
    report = dtrees.evaluate(forest, cut_at(rows, [0, 77]), "y")
    assert report == dtrees.evaluate(forest, rows.drop(columns="y"), rows["y"])
    assert report.keys() == forest.oob_report_.keys()
    assert_class_figures(report, (rows["y"] == "yes").to_numpy(int), forest.predict_proba(rows), 1)


def test_labels_that_the_model_lacks():
    table = labelled_table()
    forest = forest_for("two").fit(table, "y")
    with pytest.raises(InputError, match=r"match no class of the model, such as '\w+\.'"):
        dtrees.evaluate(forest, table, table["y"] + ".")
    with pytest.warns(DataWarning, match="60 of 600 rows.*count as wrong"):
        report = dtrees.evaluate(forest, table, table["y"].mask(table.index < 60, "maybe"))
    assert report["score"] == 0.9


def test_per_row_results_for_dask_input(on_cluster):
    table = labelled_table()
    lazy = cut_at(table, [0, 100, 350])
    expected = forest_for("two").fit(table, "y").oob_decision_function_
    forest = forest_for("two").fit(lazy, "y")
    assert not hasattr(forest, "oob_decision_function_")
    shares = forest.oob_predict_proba(lazy, "y", keep=["count"])
    assert (shares.npartitions, *shares.columns) == (4, "count", "proba_no", "proba_yes")
    np.testing.assert_array_equal(shares.compute().iloc[:, 1:], expected)
    assert (forest.oob_predict(lazy, "y").compute() == table["y"]).mean() == forest.oob_score_


@pytest.mark.parametrize(
    "change",
    [lambda t: t[1:], lambda t: t[::-1], lambda t: t.assign(y=t["y"].shift(fill_value="no"))],
)
def test_per_row_results_refuse_other_data(change):
    table = labelled_table()
    with pytest.raises(InputError, match="only for the training data"):
        forest_for("two").fit(table, "y").oob_predict(change(table), "y")


def test_rows_that_are_never_out_of_bag():
    table = labelled_table("many")
    with pytest.warns(DataWarning, match="rows were in every tree's bag"):
        forest = forest_for("many", 2).fit(table, "y")
    predictions = forest.oob_predict(table, "y")
    is_scored = ~np.isnan(predictions)
    assert 200 < (~is_scored).sum() == forest.oob_report_["rows_unscored"]
    assert np.isnan(forest.oob_decision_function_[~is_scored]).all()
    assert forest.oob_score_ == (predictions == table["y"])[is_scored].mean()


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balancing_does_not_flatter_coin_flips(class_weight):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(20_000, 5)), random.random(20_000) < 0.1
    # A heavy row is out of one bag in seven, and the shares of a few trees are skewed.
    forest = forest_for("two", 300, class_weight=class_weight).fit(X, y)
    assert forest.oob_report_["roc_auc"] == pytest.approx(0.5, abs=0.04)


def test_a_very_rare_balanced_class_is_still_out_of_bag():
    X, y = np.random.default_rng(0).normal(size=(20_000, 3)), np.arange(20_000) % 1000 == 0
    forest = forest_for("two", 100, class_weight="balanced").fit(X, y)
    assert forest.oob_report_["rows_unscored"] == 0


def test_out_of_bag_predicts_held_out_accuracy_on_adult():
    forest = forest_for("two", 100).fit(read_adult("data"), "income")
    held_out = forest.score(read_adult("test"), "income")
    assert held_out > 0.85
    assert forest.oob_score_ == pytest.approx(held_out, abs=0.01)


@ignoring_advice
@pytest.mark.slow
def test_out_of_bag_predicts_held_out_accuracy_on_covertype(public_data):
    table = pd.read_parquet(public_data / "covertype.parquet")
    is_held_out = np.random.default_rng(0).random(len(table)) < 1 / 6
    forest = forest_for("many", 50).fit(table[~is_held_out], "Cover_Type")
    held_out = forest.score(table[is_held_out], "Cover_Type")
    assert forest.oob_score_ == pytest.approx(held_out, abs=0.01)

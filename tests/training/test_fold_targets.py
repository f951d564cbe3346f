"""A fold takes nothing about the target from rows outside it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import dtrees
from dtrees.selection.validation import SharedTable
from dtrees.training.scoring.fold_assignment import Scheme
from dtrees.training.scoring.folds import Folds
from tests.support import cut_at, ignoring_advice, labelled_table, survival_table

pytestmark = ignoring_advice
DAYS, Y = np.arange(600), ["event", "time"]
IS_LAST = DAYS >= 450


def by_time(model, table, y):
    return dtrees.cross_validate(model, table, y, cv=3, order="day")


def test_later_times_change_no_earlier_fold_of_a_survival_forest(on_cluster):
    table, forest = (
        survival_table().assign(day=DAYS),
        dtrees.RandomSurvivalForest(3, random_state=0),
    )
    changed = table.assign(time=table["time"] * np.where(IS_LAST, 100, 1))
    expected = by_time(forest, table, Y)[:2]
    pd.testing.assert_frame_equal(by_time(forest, cut_at(changed, [200]), Y)[:2], expected)


def test_a_survival_fold_is_a_fit_on_its_rows():
    table = survival_table()[Y].assign(x=DAYS % 7, z=DAYS % 5, day=DAYS)
    forest = dtrees.RandomSurvivalForest(5, random_state=0, n_times=20, ignore=["day"])
    fold = by_time(forest, table, Y)["concordance"][0]
    assert fold == forest.fit(table[:150], Y).score(table[150:300], Y)


def test_a_period_without_events_scores_as_chance():
    table = survival_table().assign(day=DAYS)
    table["event"] &= DAYS >= 150
    assert by_time(dtrees.RandomSurvivalForest(3), table, Y)["concordance"][0] == 0.5


@pytest.mark.parametrize("labels", [["fraud", "ok"], ["fraud", "ok", "unsure"]])
def test_a_later_class_changes_no_earlier_fold(labels):
    table = labelled_table("value", 600).assign(day=DAYS)
    table["y"] = pd.qcut(table["y"], [*[0, 0.2, 0.7][: len(labels)], 1], labels).astype(str)
    changed = table.assign(y=table["y"].mask(IS_LAST & (DAYS % 2 == 0), "new"))
    booster = dtrees.GradientBoostingClassifier(3, random_state=0)
    folds = [by_time(booster, rows, "y")[:2] for rows in (table, changed)]
    if len(labels) == 2:  # these follow the number of classes in the whole table
        folds = [one.drop(columns=["brier", "average_precision"]) for one in folds]
    pd.testing.assert_frame_equal(*folds)


@pytest.mark.parametrize("family", [dtrees.GradientBoostingClassifier, dtrees.ExtraTreesClassifier])
def test_a_fold_of_two_classes_is_scored_on_the_scale_of_the_whole_table(family):
    y = np.random.default_rng(0).choice(["a", "b"], 600, p=[0.8, 0.2])
    table = pd.DataFrame({"x": DAYS % 7, "day": DAYS, "y": np.where(DAYS > 500, "c", y)})
    model = family(3, random_state=0, ignore=["day"])
    fold = by_time(model, table, "y").iloc[0]
    outputs = model.fit(table[:150], "y").predict_proba(table[150:300])
    truth = y[150:300, None] == ["a", "b"]
    assert fold["brier"] == pytest.approx(((outputs - truth) ** 2).sum(axis=1).mean())
    assert fold["average_precision"] == pytest.approx(average_precision_score(truth, outputs))


def test_the_quantiles_of_a_fold_keep_no_held_out_target():
    table = pd.DataFrame({"x": DAYS % 7, "y": DAYS * 1.0, "day": DAYS})
    forest = dtrees.RandomForestRegressor(3, keep_quantiles=True, oob_score=False, random_state=0)
    with forest._runner() as runner:
        rows = SharedTable.read(forest, (table, "y", None, None, None, "day"), runner)
        fitted = rows.fit(forest, next(Folds.of(rows.table, Scheme.holdout(0.25), 0).tables())[0])
    assert fitted._model.leaf_targets.points.tolist() == list(range(450))

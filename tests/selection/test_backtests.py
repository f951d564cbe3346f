"""Backtests, out-of-fold predictions, splitters and scores by a column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection
from sklearn.pipeline import make_pipeline

import dtrees
from tests.support import booster_for, cut_at, forest_for, ignoring_advice, labelled_table

pytestmark = ignoring_advice
DAYS = pd.date_range("2024-01-01", periods=120, tz="Europe/Oslo")
SALES = pd.DataFrame({"id": np.arange(360), "day": DAYS.repeat(3), "x": 0.0})
SALES = SALES.assign(y=np.arange(120.0).repeat(3)).sample(frac=1, random_state=0)
MEAN = dtrees.DecisionTreeRegressor(ignore=["id", "day"])  # so it tells which days it has learnt


@pytest.mark.parametrize(
    ("gap", "window", "means"),
    [
        (None, None, [14.5, 29.5, 44.5]),
        ("7D", None, [11, 26, 41]),
        (None, pd.Timedelta("10D"), [24.5, 54.5, 84.5]),
        ("7D", "10D", [17.5, 47.5, 77.5]),
    ],
)
def test_a_backtest_learns_only_the_days_that_it_may(gap, window, means):
    spans = {"cv": 3, "order": "day", "gap": gap, "window": window}
    folds = dtrees.cross_validate(MEAN, SALES, "y", **spans)
    assert folds["start"].tolist() == DAYS[[30, 60, 90]].tolist()
    assert folds["end"].tolist() == DAYS[[59, 89, 119]].tolist()
    assert str(folds["start"].dt.tz) == "Europe/Oslo"
    assert_allclose(folds["mae"], [44.5, 74.5, 104.5] - np.array(means))
    found = dtrees.cross_val_predict(MEAN, SALES, "y", keep="id", **spans).sort_values("id")
    assert_allclose(found["prediction"], np.repeat([np.nan, *means], 90))
    search = dtrees.tune(MEAN, SALES, "y", {"max_depth": [1]}, "mae", **spans)
    assert search.best_score_ == pytest.approx(folds["mae"].mean())


def test_an_order_of_numbers_takes_numbers():
    rows = SALES.assign(day=SALES["y"].astype(int))
    folds = dtrees.cross_validate(MEAN, rows, "y", 3, order="day", gap=7, window=10)
    assert folds[["start", "end", "mae"]].to_numpy()[0].tolist() == [30, 59, 27]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gap": "7D"}, "order"),
        ({"order": "day", "gap": 7}, "as in 7D"),
        ({"order": "day", "gap": "7"}, "as in 7D"),
        ({"order": "day", "gap": "-1D"}, "as in 7D"),
        ({"order": "day", "window": "a while"}, "as in 7D"),
        ({"order": "id", "window": "7D"}, "a number above 0"),
        ({"order": "day", "gap": "40D"}, "Shorten gap"),
        ({"order": "day", "cv": model_selection.KFold()}, "both"),
        ({"cv": [([0, 1], [1, 2])]}, "no row twice"),
        ({"cv": model_selection.ShuffleSplit(9, random_state=0)}, "some rows twice"),
        ({"method": "predict_proba"}, "has no predict_proba"),
        ({"keep": "ID"}, "Did you mean 'id'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(dtrees.InputError, match=message):
        dtrees.cross_val_predict(MEAN, SALES, "y", **options)


@pytest.mark.slow
@pytest.mark.parametrize("how", [{}, {"groups": "count"}, {"order": "noise", "gap": 0.01}])
def test_lazy_predictions_pair_with_ids_and_give_the_scores_of_the_folds(how, cluster):
    rows, model = labelled_table("many").assign(id=range(600)), booster_for("many", ignore="id")
    options = {"cv": 3, "method": "predict_proba", "keep": ["id", "y"], **how}
    expected = dtrees.cross_val_predict(model, rows, "y", **options)
    with cluster.as_current():
        lazy = dtrees.cross_val_predict(model, cut_at(rows, [0, 7, 400]), "y", **options)
        assert lazy.npartitions == 4
        pd.testing.assert_frame_equal(lazy.compute(), expected, check_exact=True)
    folds, scored = dtrees.cross_validate(model, rows, "y", 3, **how), expected.dropna()
    assert len(scored) == folds["rows_scored"].sum()
    loss = metrics.log_loss(scored["y"], scored.filter(like="proba"))
    assert loss == pytest.approx(np.average(folds["log_loss"], weights=folds["rows_scored"]))


def test_a_class_that_comes_later_has_no_chance_before():
    rows = pd.DataFrame({"t": range(120), "y": ["b", "c"] * 55 + ["a"] * 10})
    options = {"order": "t", "cv": 3, "method": "predict_proba"}
    chances = dtrees.cross_val_predict(forest_for("many", 5), rows, "y", **options)
    assert_allclose(chances[30:].sum(axis=1), 1)
    assert not chances[30:, 0].any()


def test_offsets_thresholds_and_missing_targets():
    rows = labelled_table("two").assign(shift=np.linspace(-3, 3, 600))
    rows.loc[::7, "y"] = None
    model = booster_for("two", threshold=0.8, missing_target="drop", positive="yes")
    labels, chances, raw = (
        dtrees.cross_val_predict(model, rows, "y", 3, method=method, offset="shift")
        for method in ("predict", "predict_proba", "decision_function")
    )
    assert_array_equal(pd.isna(labels), rows["y"].isna())
    assert_array_equal(labels == "yes", chances[:, 1] >= 0.8)
    assert_allclose(1 / (1 + np.exp(-raw)), chances[:, 1])
    shifted = rows.assign(shift=rows["shift"] + 100.0 * (rows.index == 1))
    options = {"method": "decision_function", "offset": "shift"}
    assert dtrees.cross_val_predict(model, shifted, "y", 3, **options)[1] == pytest.approx(
        raw[1] + 100
    )


@pytest.mark.parametrize(
    "splitter",
    [model_selection.StratifiedKFold(3), model_selection.GroupKFold(3)],
    ids=["stratified", "groups"],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_gives_the_folds_of_scikit_learn(splitter):
    X = np.random.default_rng(0).integers(4, size=(300, 3))  # so that each fold has all values
    y, groups, model = X[:, 0] + X[:, 1] > 3, np.arange(300) % 10, dtrees.C45Classifier(max_depth=2)
    expected = model_selection.cross_val_predict(model, X, y, cv=splitter, groups=groups)
    assert_array_equal(dtrees.cross_val_predict(model, X, y, splitter, groups=groups), expected)
    splits = list(model_selection.TimeSeriesSplit(3).split(X))
    expected = model_selection.cross_val_score(model, X, y, cv=splits)
    assert_allclose(dtrees.cross_validate(model, X, y, splits)["score"], expected)
    with pytest.raises(dtrees.InputError, match="in memory"):
        dtrees.cross_validate(model, cut_at(pd.DataFrame(X), [9]), y, splitter)


@pytest.mark.parametrize("by", ["town", "grade", "member", "count"])
@pytest.mark.parametrize("target", ["two", "value"])
def test_each_value_is_scored_as_its_rows_alone_are(by, target, cluster):
    model = forest_for(target).fit(labelled_table(target), "y")
    rows = labelled_table(target, seed=1).assign(w=np.arange(600) % 3)
    table = dtrees.evaluate(model, rows, "y", sample_weight="w", by=by)
    groups = rows.groupby(by, dropna=False, observed=True)
    assert table.index.name == by
    assert list(map(str, table.index)) == [str(value) for value, _ in groups]
    for (_, own), (_, found) in zip(groups, table.iterrows(), strict=True):
        if own["w"].any():
            report = dtrees.evaluate(model, own, "y", sample_weight="w")
            assert_allclose(found, np.array([report[name] for name in table], float))
    with cluster.as_current():
        lazy = dtrees.evaluate(model, cut_at(rows, [0, 9, 300]), "y", sample_weight="w", by=by)
    pd.testing.assert_frame_equal(lazy, table, check_exact=True)


def test_by_serves_a_pipeline_and_refuses_too_many_values():
    rows = labelled_table("two", 1200)
    X, y = rows.drop(columns="y"), rows["y"]
    pipeline = make_pipeline(forest_for("two")).fit(X, y)
    tables = (dtrees.evaluate(one, X, y, by="member") for one in (pipeline, pipeline[-1]))
    pd.testing.assert_frame_equal(*tables)
    with pytest.raises(dtrees.InputError, match="over 1,000 distinct values"):
        dtrees.evaluate(pipeline[-1], X, y, by="noise")


TOSSES = pd.DataFrame({"day": pd.date_range("2024", periods=90), "y": np.arange(90) % 2 == 0})


@pytest.mark.parametrize("gap", ["1,5D", "1m"])
def test_a_span_that_could_be_misread_is_refused(gap):
    with pytest.raises(dtrees.InputError, match="no span"):
        dtrees.cross_validate(dtrees.DecisionTreeClassifier(), TOSSES, "y", order="day", gap=gap)


def test_boolean_labels_stay_so_beside_the_first_period():
    tree, rows = dtrees.DecisionTreeClassifier(), cut_at(TOSSES, [40])
    assert dtrees.cross_val_predict(tree, rows, "y", order="day").compute().dtype == "boolean"

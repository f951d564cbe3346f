import dask.array as da
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
from sklearn import ensemble, tree
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import dtrees
from dtrees import InputError
from tests.support import assert_same_model, cut_at, ignoring_advice, mixed_table

pytestmark = [pytest.mark.slow, ignoring_advice]
FEATURES, TARGETS = mixed_table()


def problem(task, n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    X = random.integers(0, 200, (n_rows, 5)) / 100
    y = np.exp(X[:, :3] * X[:, 1:4] / 2 + random.normal(scale=0.2, size=(n_rows, 3))) * [1, 0.1, 3]
    return X, y if task == "Regressor" else (y > np.median(y, axis=0)) + (y > [2, 9, 9]) * 1


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini", "entropy"])
def test_an_exact_tree_has_scikit_learns_impurities(criterion):
    task = "Classifier" if criterion in ("gini", "entropy") else "Regressor"
    (X, y), weights = problem(task), np.random.default_rng(0).integers(1, 50, 200)
    limits = {"criterion": criterion, "max_depth": 3, "min_samples_leaf": 8}
    ours, theirs = (getattr(one, "DecisionTree" + task)(**limits) for one in (dtrees, tree))
    paths = (one.cost_complexity_pruning_path(X, y, weights) for one in (ours, theirs))
    np.testing.assert_allclose(*(np.unique(path.impurities.round(8)) for path in paths), 1e-5)
    ours.fit(X, y, weights), theirs.fit(X, y, weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)
    if criterion != "poisson":  # of which a view shows the variance
        impurities = dtrees.to_frame(ours)["impurity"], theirs.tree_.impurity
        np.testing.assert_allclose(*map(np.sort, impurities), 1e-5)


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_a_forest_scores_as_scikit_learns(task):
    (X, y), held_out = problem(task, 3000), problem(task, 20_000, seed=1)
    kinds = (getattr(one, "RandomForest" + task) for one in (dtrees, ensemble))
    ours, theirs = (kind(100, max_features=2, random_state=0).fit(X, y) for kind in kinds)
    if task == "Regressor":
        assert ours.score(*held_out) == pytest.approx(
            r2_score(held_out[1], ours.predict(held_out[0]))
        )
        assert ours.score(*held_out) > theirs.score(*held_out) - 0.005
        assert ours.oob_score_ == pytest.approx(r2_score(y, ours.oob_prediction_))
        assert ours.oob_error_ == pytest.approx(np.mean((y - ours.oob_prediction_) ** 2))
        return
    right = [(one.predict(held_out[0]) == held_out[1]).all(axis=1).mean() for one in (ours, theirs)]
    assert ours.score(*held_out) == pytest.approx(right[0])
    assert right[0] > right[1] - 0.005
    assert [one.shape for one in ours.predict_proba(X)] == [
        one.shape for one in theirs.predict_proba(X)
    ]
    assert ours.oob_error_ == pytest.approx(
        (ours.oob_decision_function_.argmax(axis=1) != y).mean()
    )


def test_every_form_of_y_gives_one_model():
    y, forest = TARGETS[["value", "many"]], dtrees.RandomForestRegressor(5, random_state=0)
    expected = dtrees.RandomForestRegressor(5, random_state=0).fit(FEATURES, y)
    for X, given in [
        (FEATURES, y.to_numpy()),
        (FEATURES, y.to_numpy().tolist()),
        (FEATURES.join(y), y.columns),
        (cut_at(FEATURES, [100]), cut_at(y, [50, 400])),
        (cut_at(FEATURES, [100]), da.from_array(y.to_numpy(), (77, 1))),
    ]:
        np.testing.assert_array_equal(
            forest.fit(X, given).predict(FEATURES), expected.predict(FEATURES)
        )
    assert expected.score(FEATURES, y[["many", "value"]]) == expected.score(FEATURES, y)
    assert dtrees.evaluate(make_pipeline(expected), FEATURES, y)["score"] == expected.score(
        FEATURES, y
    )


def test_labels_that_are_names_of_columns_stay_labels():
    X = pd.DataFrame({"a": [0, 1], "b": [1, 0], "c": [2, 2]})
    assert dtrees.DecisionTreeClassifier().fit(X, ["a", "b"]).predict(X).tolist() == ["a", "b"]


def test_frames_name_each_targets_columns_and_figures():
    table = FEATURES.join(TARGETS[["two", "many"]])
    model = dtrees.RandomForestClassifier(30, random_state=0).fit(table, ["two", "many"])
    predictions = model.predict(lazy := cut_at(table, [0, 300]))
    assert list(predictions.columns) == ["prediction_two", "prediction_many"]
    assert predictions.dtypes.tolist() == predictions.compute().dtypes.tolist()
    assert list(model.predict_proba(lazy).columns)[:3] == [
        "proba_two_no",
        "proba_two_yes",
        "proba_many_0",
    ]
    report = dtrees.evaluate(model, table, ["many", "two"], sample_weight=np.full(600, 0.5))
    assert report["by_target"]["two"]["rows_by_class"]["no"] == (table["two"] == "no").sum() / 2


def test_a_narrow_target_keeps_its_precision_beside_a_wide_one():
    X, y = problem("Regressor")
    y = y * [1e-12, 1, 1e12]
    np.testing.assert_allclose(dtrees.DecisionTreeRegressor().fit(X, y).predict(X), y, 1e-6)


def test_a_gap_names_its_target_or_drops_its_row():
    y = TARGETS[["value", "many"]].mask(np.arange(1200).reshape(600, 2) == 15)
    with pytest.raises(InputError, match=r"'many'.*missing.*row 7"):
        dtrees.DecisionTreeRegressor().fit(FEATURES, y)
    dropping = dtrees.DecisionTreeRegressor(missing_target="drop", ccp_alpha="cv", random_state=0)
    expected = dtrees.DecisionTreeRegressor(ccp_alpha="cv", random_state=0)
    assert_same_model(dropping.fit(FEATURES, y), expected.fit(FEATURES.drop(7), y.drop(7)))


@pytest.mark.parametrize(
    "model",
    [
        dtrees.GradientBoostingClassifier(),
        dtrees.C45Classifier(),
        dtrees.RandomForestClassifier(voting="hard"),
        dtrees.RandomForestClassifier(class_weight="balanced"),
        dtrees.DecisionTreeClassifier(criterion="misclassification"),
        dtrees.DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0, 0]),
        dtrees.RandomForestRegressor(keep_quantiles=True),
    ],
)
def test_what_needs_one_target_says_so(model):
    with pytest.raises(InputError, match="one model for each"):
        model.fit(*problem("Classifier"))


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_exports(task):
    X, y = problem(task)
    model = getattr(dtrees, "RandomForest" + task)(5, random_state=0).fit(X, y)
    by_target = (
        model.predict_proba(X) if task == "Classifier" else list(model.predict(X).T[..., None])
    )
    session = onnxruntime.InferenceSession(dtrees.to_onnx(model).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0], np.hstack(by_target))
    found = treelite.gtil.predict(dtrees.to_treelite(model), X)
    for place, expected in enumerate(by_target):
        np.testing.assert_allclose(found[:, place, : expected.shape[1]], expected)

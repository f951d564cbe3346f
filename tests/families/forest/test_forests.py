import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from dtrees import InputError, RandomForestClassifier
from tests.support import cut_at, forest_for, ignoring_advice, labelled_table

TABLE = labelled_table("many")
ONES = np.ones(len(TABLE))


def with_value(value):
    return np.where(np.arange(len(TABLE)) == 450, value, 1.0)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(
    ("target", "y", "weights", "parameters", "message"),
    [
        ("many", "Y", None, {}, r"y names the column 'Y'.*Did you mean 'y'"),
        ("many", "y", "noice", {}, "Did you mean 'noise'"),
        ("many", "y", None, {"ignore": ["twon"]}, "Did you mean 'town'"),
        ("many", "y", None, {"categorical_features": ["cont"]}, "Did you mean 'count'"),
        (
            "many",
            with_value(np.nan),
            None,
            {},
            "missing values.*row 450, counting.*from 0. Pass missing_target",
        ),
        ("value", with_value(np.nan), None, {}, "missing values.*row 450"),
        ("many", with_value(np.inf), None, {}, "infinity.*row 450"),
        ("value", with_value(-np.inf), None, {}, "infinity.*row 450"),
        ("many", "noise", None, {}, "continuous.*Use a regressor"),
        ("value", "town", None, {}, "holds text.*use a classifier"),
        ("many", "y", with_value(-1), {}, r"negative \(-1\) at row 450"),
        ("many", "y", ONES * 0, {}, "Every sample_weight is zero"),
        ("many", "y", None, {"class_weight": dict.fromkeys(range(5), 0)}, "weight of zero"),
        ("many", "y", None, {"class_weight": {"1": 2}}, "Use those labels"),
        ("many", ONES[1:], None, {}, "X has 600 rows, but y has 599"),
        ("many", "y", None, {"max_depth": 0}, "max_depth=0 is not valid. Set it to a whole number"),
        ("value", "y", None, {"criterion": "gini"}, "Set it to 'squared_error'"),
        ("many", "y", None, {"bootstrap": False, "oob_score": True}, "needs bootstrap=True"),
    ],
)
def test_bad_input_names_the_cause_and_the_fix(is_lazy, target, y, weights, parameters, message):
    with pytest.raises(InputError, match=message):
        forest_for(target, **parameters).fit(cut_at(TABLE, [300]) if is_lazy else TABLE, y, weights)


@pytest.mark.parametrize("table", [TABLE[:0], cut_at(TABLE[:0], [0])])
def test_no_rows(table):
    with pytest.raises(InputError, match="the table has no rows"):
        forest_for("many").fit(table, "y")


def test_a_failed_fit_keeps_the_earlier_model():
    with pytest.raises(NotFittedError):
        RandomForestClassifier().predict(TABLE)
    forest = forest_for("many").fit(TABLE, "y")
    with pytest.raises(InputError):
        forest.fit(TABLE, "noise")
    assert forest.score(TABLE, "y") == 1


@ignoring_advice
@pytest.mark.parametrize("target", ["many", "value"])
def test_one_class_one_row_and_constant_columns_fit(target):
    assert (forest_for(target).fit(TABLE.assign(y=3), "y").predict(TABLE) == 3).all()
    assert (forest_for(target).fit(TABLE[:1], "y").predict(TABLE) == TABLE["y"][0]).all()
    constant = pd.DataFrame({"a": 1, "b": "x", "c": np.nan, "y": [0, 0, 0, 1] * 100})
    forest = forest_for(target).fit(constant, "y")
    assert forest.predict(constant[:1]) == pytest.approx(0.25 * (target == "value"), abs=0.02)
    assert not forest.feature_importances_.any()


@pytest.mark.parametrize(
    "labels", [[True, False], [-3, 2**60 + 1], [1.0, 2.0], ["", "b"], np.array([3, 4], np.uint8)]
)
def test_labels_come_back_as_they_were_given(labels):
    y = np.tile(labels, 50)
    X = np.tile([[0], [1]], (50, 1))
    np.testing.assert_array_equal(forest_for("two").fit(X, y).predict(X), y, strict=True)


def test_a_class_of_zero_weight_is_never_predicted():
    forest = forest_for("many").fit(TABLE, "y", TABLE["y"] != 2)
    assert forest.classes_.tolist() == [0, 1, 2, 3, 4]
    assert not forest.predict_proba(TABLE)[:, 2].any()


def test_class_weights_are_sample_weights():
    by_class = forest_for("many", 80, class_weight={1: 4.0}).fit(TABLE, "y")
    by_row = forest_for("many", 80).fit(TABLE, "y", np.where(TABLE["y"] == 1, 4.0, 1.0))
    np.testing.assert_array_equal(by_class.predict_proba(TABLE), by_row.predict_proba(TABLE))


def test_one_huge_target_does_not_ruin_the_rest():
    table, new = (labelled_table("value", 5000, seed) for seed in (0, 1))
    y = table.pop("y") + 10
    errors = [
        np.median(np.abs(forest_for("value").fit(table, targets).predict(new) - new["y"] - 10))
        for targets in (y, y.mask(y.index == 0, 1e9))
    ]
    assert errors[1] <= 2 * errors[0]


@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_the_scale_of_a_target_does_not_matter(scale):
    table = labelled_table("value")
    y = table.pop("y")
    plain, scaled = (forest_for("value").fit(table, y * factor) for factor in (1, scale))
    assert scaled.oob_score_ == pytest.approx(plain.oob_score_, abs=0.01)


def test_score_weighs_rows():
    forest, new = forest_for("value").fit(TABLE, "y"), labelled_table("many", seed=1)
    expected = r2_score(new["y"], forest.predict(new), sample_weight=new["noise"])
    assert forest.score(cut_at(new, [99]), "y", new["noise"]) == pytest.approx(expected)


def test_ignored_columns_are_no_features():
    forest = forest_for("many", ignore=["id"]).fit(TABLE.assign(id=TABLE.index), "y")
    assert forest.feature_names_in_.tolist() == TABLE.columns[:-1].tolist()
    assert forest.n_features_in_ == 6


def test_progress_goes_to_standard_error_when_asked_for(capsys):
    forest_for("many", verbose=0).fit(TABLE, "y")
    assert capsys.readouterr() == ("", "")
    forest_for("many", verbose=1).fit(TABLE, "y")
    out, err = capsys.readouterr()
    assert not out
    assert "Growing trees" in err
    assert "30/30" in err

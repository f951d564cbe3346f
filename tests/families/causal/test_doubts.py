"""Where the rows cannot tell the effect, a causal forest gives no number that looks sound."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import dtrees
from tests.families.causal.studies import NEW, TRAIN, experiment, forest
from tests.support import cut_at


def assert_undefined(message, *arguments, **named):
    with pytest.warns(dtrees.DataWarning, match="undefined.*" + message):
        model = forest().fit(*arguments, **named)
    assert all(map(math.isnan, model.average_effect_.values()))


@pytest.mark.parametrize("noise", [0, 3])
def test_a_score_of_many_features_that_decides_the_treatment(noise):
    random = np.random.default_rng(0)
    score = (X := random.normal(size=(4000, 10))).sum(axis=1)
    y, treated = score + random.normal(size=4000), score + noise * 2 * random.normal(size=4000) > 0
    if noise:
        assert math.isfinite(forest().fit(X, y, treatment=treated).average_effect_["estimate"])
    else:
        assert_undefined("all but decide", X, y, treatment=treated)


def test_a_few_heavy_rows_without_overlap():
    is_heavy = TRAIN.index < 20
    how = {"treatment": TRAIN["w"] & ~is_heavy, "propensity": 0.5 * ~is_heavy}
    rows = TRAIN.drop(columns="w")
    assert math.isfinite(forest().fit(rows, "y", **how).average_effect_["estimate"])
    assert_undefined("in 20 of 4,000 rows", rows, "y", 1 + 99 * is_heavy, **how)


def test_too_few_treated_rows_or_groups():
    rows = TRAIN[:400].drop(columns="w")
    assert_undefined("needs 5 rows", rows, "y", treatment=rows.index < 4, propensity=0.01)
    assert_undefined("groups", TRAIN[:400], "y", treatment="w", groups=rows.index % 3)


def test_a_slice_needs_both_arms():
    model = forest().fit(TRAIN, "y", treatment="w")
    with pytest.warns(dtrees.DataWarning, match="undefined in some slices"):
        table = dtrees.evaluate(model, NEW, "y", by=NEW["w"].rename("arm"))
    assert table["average_effect"].isna().all()


def test_a_part_of_the_training_rows_is_suspect():
    rows = experiment(4000, effect=0)[0]
    with pytest.warns(dtrees.DataWarning, match="If the fit had some of these rows"):
        dtrees.evaluate(forest().fit(rows, "y", treatment="w"), rows[:2000], "y")


def test_a_trial_of_whole_groups_keeps_its_propensity_and_its_groups():
    rows = TRAIN.assign(school=TRAIN.index // 100, w=TRAIN.index // 100 % 5 < 2)
    model = forest().fit(rows, "y", treatment="w", propensity=0.5, groups="school")
    assert math.isfinite(model.average_effect_["estimate"])
    with pytest.raises(dtrees.InputError, match="The fit had groups"):
        dtrees.evaluate(model, NEW, "y")
    with pytest.raises(dtrees.InputError, match="0% of the rows are treated"):
        forest().fit(rows, "y", treatment="w", propensity=0.05, groups="school")


def test_named_arms(run):
    coded, rows = TRAIN[:900], TRAIN[:900].assign(w=np.where(TRAIN["w"][:900], "new", "old"))
    expected = forest(20).fit(coded, "y", treatment="w")
    model = forest(20, treated="new").fit(cut_at(rows, [0, 1]), "y", treatment="w")
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.oob_predict(rows, "y"), expected.oob_prediction_)
    assert dtrees.evaluate(model, rows, "y") == expected.oob_report_

    rows.to_csv("arms.csv", index=False)
    flags = "fit", "arms.csv", "--model", "causal", "--target", "y", "--treatment", "w"
    assert "give --treated the value" in run(*flags).err
    assert "need --treatment" in run("fit", "arms.csv", "--target", "y", "--treated", "new").err
    run(*flags, "--treated", "new", "--trees", 20, "--seed", 0, "--output", "model")
    found = run("evaluate", "model", "arms.csv", "--json").json()
    assert found["average_effect"] == pytest.approx(expected.average_effect_["estimate"])


@pytest.mark.parametrize(
    ("arms", "message"),
    [(["new", "New", "old"], "'New', 'new'"), (["a", "b"], "'a'"), (["new", None], "missing")],
)
def test_arms_that_are_not_the_two_are_named(arms, message):
    with pytest.raises(dtrees.InputError, match=message):
        forest(treated="new").fit(TRAIN, "y", treatment=pd.Series(np.resize(arms, len(TRAIN))))

"""A saved model knows the size of its numbers, whichever edges it has dropped."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dtrees
from tests.support import ignoring_advice

pytestmark = ignoring_advice
RANDOM = np.random.default_rng(0)
RATES = (10 ** RANDOM.uniform(-3, 0, 400)).round(6)
TABLE = pd.DataFrame({"rate": RATES, "other": RANDOM.random(400), "y": RATES > 0.6})
HUNDREDFOLD = TABLE.assign(rate=(RATES * 100).round(4))
SIGNS = HUNDREDFOLD.assign(rate=HUNDREDFOLD["rate"].map("{}%".format))
STUMP = {"max_depth": 1, "random_state": 0}


def fit(run, table, *arguments):
    table.to_csv("first.csv", index=False)
    flags = "--target=y", "--model=tree", "--set=max_depth=1", "--output=model"
    outcome = run("fit", "first.csv", *flags, *arguments)
    assert outcome.status == 0, outcome.err


def predict(run, table):
    table.to_csv("later.csv", index=False)
    return run("predict", "model", "later.csv")


@pytest.mark.parametrize(
    ("first", "alike", "unlike"),
    [(SIGNS, TABLE, HUNDREDFOLD), (TABLE, SIGNS, None), (HUNDREDFOLD, HUNDREDFOLD, SIGNS)],
    ids=["signs", "fractions", "hundredfold"],
)
def test_one_split_far_from_the_typical_value_does_not_mislead(run, first, alike, unlike):
    fit(run, first)
    assert len(dtrees.load("model")._model.schema.kept_edges) == 1
    assert (outcome := predict(run, alike)).status == 0, outcome.err
    assert outcome.out == predict(run, first).out
    if unlike is not None:
        assert (outcome := predict(run, unlike)).status == 2
        assert "'rate'" in outcome.err
        assert "percent sign (%)" in outcome.err


@pytest.mark.parametrize(
    "model",
    [
        dtrees.DecisionTreeRegressor(**STUMP),
        dtrees.MARSRegressor(max_terms=3),
        dtrees.IsolationForest(3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_from_python_knows_the_size_too(run, model):
    for table, status in ((TABLE, 0), (HUNDREDFOLD, 2)):
        model.fit(table[["rate"]], TABLE["y"].to_numpy(float)).save("model")
        assert (outcome := predict(run, SIGNS)).status == status, outcome.err


@pytest.mark.parametrize(("first", "later"), [(SIGNS, HUNDREDFOLD), (TABLE, SIGNS)])
def test_a_column_that_the_model_never_uses_is_not_checked(run, first, later):
    fit(run, first.assign(y=TABLE["other"] > 0.5))
    assert (outcome := predict(run, later)).status == 0, outcome.err
    assert "percent" not in outcome.err


def test_numbers_whose_size_is_unknown_must_keep_their_sign(run):
    signs = pd.DataFrame({"rate": ["0.1%", "0.2%"] * 20, "y": ["a", "b"] * 20})
    fit(run, signs, '--set=categorical_features=["rate"]')
    outcome = predict(run, signs.assign(rate=[0.1, 0.2] * 20))
    assert outcome.status == 2
    assert "Write it as in the fit" in outcome.err


def test_python_warns_of_percentages_that_are_not_fractions(run):
    fit(run, SIGNS)
    model = dtrees.load("model")
    with warnings.catch_warnings(action="error"):
        assert model.score(TABLE, "y") == 1
        model.predict(TABLE[RATES > 0.6])  # far from typical, but under 100%
    with pytest.warns(dtrees.DataWarning, match=r"'rate'.*percent sign \(%\)"):
        model.score(HUNDREDFOLD, "y")


def test_a_folders_padded_number_is_found_without_its_zero(run):
    for month, label in (("01", "a"), ("02", "b"), ("10", "c")):
        Path(f"h/month={month}").mkdir(parents=True)
        pd.DataFrame({"x": [0] * 20, "y": label}).to_parquet(f"h/month={month}/a.parquet")
    assert run("fit", "h", "--target=y", "--model=tree", "--output=model").status == 0
    outcome = predict(run, pd.DataFrame({"x": 0, "month": [1, 2, 10]}))
    assert outcome.out.split()[1:] == ["a", "b", "c"], outcome.err

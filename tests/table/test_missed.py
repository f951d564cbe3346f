"""What the survey's sample misses is still handled right."""

import json

import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees.families.forest import leaf_targets
from dtrees.model.exports.portable import description
from dtrees.table.survey import findings
from tests.support import assert_same_model, cut_at, forest_for, ignoring_advice

pytestmark = ignoring_advice
N_ROWS, N_SAMPLED = 30_000, 1500
NOISE = np.random.default_rng(0).normal(size=N_ROWS)
IS_SAMPLED = findings.row_uniforms(findings._SAMPLE_KEY, 0, N_ROWS) < N_SAMPLED / N_ROWS


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(findings, "sample_size", lambda *_: N_SAMPLED)


def missed(n_rows):
    """A mask of so many rows, none of which the sample holds."""
    return np.isin(
        np.arange(N_ROWS), np.flatnonzero(~IS_SAMPLED)[:: N_ROWS // 2 // n_rows][:n_rows]
    )


def fit(target, columns, y, **parameters):
    """In memory, and checked against a fit on partitions."""
    table = pd.DataFrame(columns).assign(y=y)
    forests = [
        forest_for(target, 10, max_features=None, **parameters).fit(X, "y")
        for X in (table, cut_at(table, [7, 11_111]))
    ]
    assert_same_model(*forests)
    return forests[0], table


@pytest.mark.parametrize("n_common", [3, 254])
def test_levels_that_occur_once_share_the_rare_code(n_common):
    rows, is_single = np.arange(N_ROWS), missed(3000)
    text = pd.Series(np.where(is_single, rows + 1000, rows % n_common)).map("level {}".format)
    forest, table = fit("two", {"text": text.mask((rows % 10 == 3) & ~is_single)}, is_single)
    assert forest.score(table, "y") > 0.99
    assert forest.predict(pd.DataFrame({"text": ["never seen", None]})).tolist() == [True, False]
    assert "(any other)" in dtrees.export_text(forest)
    [feature] = json.loads(description(forest._model))["features"]
    assert feature["other"] == forest._model.schema.levels[0].rare_code > 0


def test_a_rare_level_of_few_has_its_own_code_and_a_new_one_is_a_gap():
    text = pd.Series(np.where(missed(20), "rare", "usual")).mask(np.arange(N_ROWS) % 100 == 99)
    forest, _ = fit("many", {"text": text}, text.fillna("gap"))
    assert forest.predict(pd.DataFrame({"text": ["rare", "new"]})).tolist() == ["rare", "gap"]


def test_a_rare_class():
    forest, table = fit("two", {"flag": missed(20), "noise": NOISE}, missed(20))
    assert forest.classes_.tolist() == [False, True]
    assert forest.score(table, "y") == 1


@pytest.mark.parametrize("usual", [0, np.nan])
def test_a_rare_segment_of_many_values(usual):
    amount = np.where(missed(600), np.abs(NOISE) + 1, usual)
    forest, table = fit("two", {"amount": amount}, amount > 1.7)
    assert forest.score(table[missed(600)], "y") > 0.98


@pytest.mark.parametrize("extreme", [-1e6, 50, np.inf])
def test_rare_extremes(extreme):
    forest, table = fit("two", {"size": np.where(missed(10), extreme, NOISE)}, missed(10))
    assert forest.score(table, "y") == 1
    assert forest._model.schema.code_type == np.uint8


@pytest.mark.parametrize("most_missed", [leaf_targets._MOST_MISSED, 512])
def test_the_quantiles_of_a_rare_segment(monkeypatch, most_missed):
    monkeypatch.setattr(leaf_targets, "_MOST_MISSED", most_missed)
    y = NOISE.copy()
    y[missed(10)] = np.arange(1000, 2000, 100)
    forest, _ = fit("value", {"x": missed(10)}, y, keep_quantiles=True)
    quantiles = forest.predict_quantiles(pd.DataFrame({"x": [True, False]}), [0.05, 0.5, 0.95])
    assert quantiles[0].tolist() == [1000, 1400, 1900]
    np.testing.assert_allclose(quantiles[1], np.quantile(NOISE, [0.05, 0.5, 0.95]), atol=0.05)

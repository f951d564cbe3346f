import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
from sklearn import ensemble
from sklearn.pipeline import make_pipeline

import dtrees
from dtrees import InputError, IsolationForest
from dtrees.estimators.fitted import Fitted
from dtrees.families.isolation import fit as fit_isolation
from dtrees.tree.predict import sweep
from tests.support import assert_same_model, cut_at, ignoring_advice, mixed_table

pytestmark = ignoring_advice
TABLE = mixed_table()[0]


def skewed(n_rows, seed=0):
    return np.exp(np.random.default_rng(seed).normal(size=(n_rows, 3)) * [0.2, 1, 2])


@pytest.mark.parametrize("limits", [{}, {"max_samples": 40, "max_features": 2, "bootstrap": True}])
def test_scores_are_scikit_learns_as_cuts_are_even_in_value(limits):
    X, kinds = skewed(2000), (IsolationForest, ensemble.IsolationForest)
    ours, theirs = (
        kind(n_estimators=600, random_state=0, **limits).fit(X).score_samples(X) for kind in kinds
    )
    assert np.abs(ours - theirs).mean() < 0.006
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


def test_a_tree_takes_exactly_its_rows_once_each_and_by_weight():
    X, weights = np.arange(50.0)[:, None], np.r_[np.zeros(42), 1e-9, np.ones(7)]
    with pytest.warns(dtrees.DataWarning, match="more than the 8 rows"):
        model = IsolationForest(20, max_samples=9, random_state=0).fit(X, None, weights)
    nodes = dtrees.to_frame(model)
    assert set(nodes["rows"][nodes["depth"] == 0]) == {8}
    assert set(nodes["rows"][nodes["feature"].isna() & (nodes["depth"] < 3)]) == {1}


def test_a_rare_level_a_new_gap_and_an_extreme_stand_out():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": random.normal(size=200), "town": random.choice(["a", "b"], 200)})
    table.loc[0, "town"], table.loc[1, "size"], table.loc[:0, "size"] = "c", 9, 0.0
    new = pd.DataFrame({"size": [0, 0, np.nan, np.inf, 0], "town": ["new", None, "a", "a", "a"]})
    model = IsolationForest(300, random_state=0).fit(table)
    assert {0, 1} <= set(model.score_samples(table).argsort()[:10])
    assert model.score_samples(new).argmax() == 4


def test_contamination_past_its_sample(monkeypatch):
    table = pd.DataFrame(skewed(20_000))
    forest = IsolationForest(20, contamination=0.05, random_state=0)  # no tie at the threshold
    assert (forest.fit_predict(table) == -1).sum() == 1000
    monkeypatch.setattr(fit_isolation, "THRESHOLD_ROWS", 5000)
    monkeypatch.setattr(fit_isolation, "_WAVE_BYTES", 1)
    here, there = (
        IsolationForest(20, contamination=0.05, random_state=0).fit(rows)
        for rows in (table, cut_at(table, [9, 7000]))
    )
    assert_same_model(here, there)
    assert (here.decision_function(table) < 0).mean() == pytest.approx(0.05, abs=0.01)


def test_many_rows_are_scored_as_few_are():
    model, rows = (
        IsolationForest(20, random_state=0, n_jobs=1).fit(TABLE),
        mixed_table(20_001, 1)[0],
    )
    assert sweep.suits_a_sweep(
        model._model.predictor, model._model.inputs(Fitted(model).rows(rows).whole())
    )
    pieces = [model.score_samples(rows[start : start + 5000]) for start in range(0, 20_001, 5000)]
    np.testing.assert_array_equal(model.score_samples(rows), np.concatenate(pieces))


def test_exports_give_the_anomaly_score():
    model = IsolationForest(5, random_state=0).fit(X := skewed(300))
    session = onnxruntime.InferenceSession(dtrees.to_onnx(model).SerializeToString())
    for found in (
        session.run(None, {"X": X})[0],
        treelite.gtil.predict(dtrees.to_treelite(model), X),
    ):
        np.testing.assert_allclose(found.ravel(), -model.score_samples(X))


def test_what_needs_a_target_says_so():
    model = IsolationForest(2).fit(TABLE)
    for call in (
        lambda: dtrees.tune(model, TABLE, None, {"max_samples": [8]}),
        lambda: dtrees.cross_validate(model, TABLE, None),
        lambda: dtrees.evaluate(model, TABLE, "member"),
        lambda: dtrees.permutation_importance(model, TABLE, "member"),
        lambda: model.fit(TABLE, "member"),
    ):
        with pytest.raises(InputError, match="has no target"):
            call()


def test_a_pipeline_shows_the_effects_on_the_anomaly_score():
    X = skewed(300)
    pipeline = make_pipeline("passthrough", IsolationForest(10, random_state=0)).fit(X)
    whole, inner = (dtrees.partial_dependence(one, X, 1) for one in (pipeline, pipeline[-1]))
    np.testing.assert_allclose(whole, inner)


def test_a_named_target_a_huge_sample_and_a_changed_warm_start_are_refused(monkeypatch):
    with pytest.raises(InputError, match="has no target"):
        IsolationForest().fit(TABLE, list(TABLE.columns[:1]))
    model = IsolationForest(2, warm_start=True).fit(TABLE)
    with pytest.raises(InputError, match="has changed"):
        model.set_params(n_estimators=3, bootstrap=True).fit(TABLE)
    monkeypatch.setattr(fit_isolation, "_MOST_SAMPLE_CELLS", 900)
    with pytest.raises(InputError, match="limit for 3 columns is 300"):
        IsolationForest(max_samples=301).fit(skewed(400))

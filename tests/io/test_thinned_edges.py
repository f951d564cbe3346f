"""A model is stored with only the edges at its splits, and must not show it."""

import pickle

import numpy as np
import pandas as pd
import pytest

import dtrees
from tests.support import (
    assert_same_model,
    booster_for,
    cut_at,
    forest_for,
    ignoring_advice,
    labelled_table,
)

pytestmark = ignoring_advice


def widened(seed):
    table = labelled_table("value", seed=seed)
    noise = np.random.default_rng(seed).normal(size=(len(table), 30))
    return table.join(pd.DataFrame(noise, table.index).add_prefix("more"))


TABLE, NEW = widened(0), widened(1)


def reloaded(model):
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded._model.schema.kept_edges is not None
    return loaded


def small_forest(n_trees=20, **more):
    return forest_for("value", n_trees, max_depth=4, **more)


@pytest.mark.parametrize("make", [small_forest, lambda: booster_for("huber")])
def test_it_predicts_and_explains_the_same(make):
    model = make().fit(TABLE, "y")
    loaded = reloaded(reloaded(model))
    for rows in (TABLE, NEW):
        np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))
    np.testing.assert_array_equal(dtrees.shap_values(loaded, NEW), dtrees.shap_values(model, NEW))
    assert dtrees.export_text(loaded) == dtrees.export_text(model)


def test_it_knows_its_rows_again_however_they_come():
    model = small_forest().fit(TABLE, "y")
    loaded, rows = reloaded(model).set_params(max_bins=9), TABLE.iloc[:, ::-1].assign(id=1)
    np.testing.assert_array_equal(loaded.oob_predict(rows, "y"), model.oob_predict(TABLE, "y"))
    importances = loaded.oob_permutation_importance(cut_at(rows, [99]), "y")
    assert importances.equals(model.oob_permutation_importance(TABLE, "y"))
    with pytest.raises(dtrees.InputError, match="other data"):
        loaded.oob_predict(NEW, "y")


@pytest.mark.parametrize("make", [small_forest, lambda n: booster_for("huber", n)])
def test_a_warm_start_goes_on_from_it(make):
    loaded = reloaded(make(10).fit(TABLE, "y")).set_params(n_estimators=20, warm_start=True)
    assert_same_model(loaded.fit(TABLE, "y"), make(20).fit(TABLE, "y"))


def test_a_wide_file_is_small(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 1000))
    forest_for("two", 5, oob_score=False).fit(X, X[:, 0] > 0).save(tmp_path / "wide")
    assert (tmp_path / "wide").stat().st_size < 100_000  # all edges would take 2 MB

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dtrees import DataWarning, InputError
from dtrees.tree.nodes import has_set
from dtrees.tree.predict import sweep, traverse
from tests import twins
from tests.support import (
    assert_same_model,
    booster_for,
    cut_at,
    forest_for,
    ignoring_advice,
    labelled_table,
    mixed_table,
)

TABLE = labelled_table()


@pytest.fixture(scope="module")
def forest():
    return forest_for("two").fit(TABLE, "y")


@pytest.mark.parametrize("target", ["two", "many", "value"])
def test_prediction_agrees_with_a_plain_walk(target):
    (X, targets), (new, _) = mixed_table(), mixed_table(seed=1)
    forest = forest_for(target, min_samples_leaf=2).fit(X, targets[target])
    outputs = np.array([twins.tree_outputs(forest, tree, new) for tree in range(30)])
    if target == "value":
        np.testing.assert_allclose(forest.predict(new), outputs.mean(axis=0)[:, 0])
    else:
        np.testing.assert_allclose(forest.predict_proba(new), outputs.mean(axis=0))
        forest.set_params(voting="hard").fit(X, targets[target])
        votes = np.eye(outputs.shape[2])[outputs.argmax(axis=2)].mean(axis=0)
        np.testing.assert_allclose(forest.predict_proba(new), votes)
        np.testing.assert_array_equal(forest.predict(new), forest.classes_[votes.argmax(axis=1)])
    leaves = forest.apply(new)
    for index, _, rows, right in twins.walk(forest, 7, twins.ranked_codes(forest, 7, new)):
        assert right is not None or (leaves[rows, 7] == index).all()


def test_log_probabilities_reach_minus_infinity_quietly():
    forest = forest_for("many", 3, oob_score=False).fit(labelled_table("many"), "y")
    logs = forest.predict_log_proba(TABLE)
    assert np.isneginf(logs).any()
    np.testing.assert_allclose(np.exp(logs), forest.predict_proba(TABLE))
    lazy = forest.predict_log_proba(dd.from_pandas(TABLE, npartitions=3))
    assert list(lazy.columns) == [f"log_proba_{label}" for label in forest.classes_]
    np.testing.assert_array_equal(lazy.compute(), logs)


def test_columns_are_matched_by_name(forest):
    shuffled = TABLE[TABLE.columns[::-1]].assign(extra="x")
    np.testing.assert_array_equal(forest.predict_proba(shuffled), forest.predict_proba(TABLE))


def test_levels_are_matched_by_value(forest):
    towns = pd.CategoricalDtype(sorted(TABLE["town"].dropna().unique(), reverse=True))
    other = TABLE.astype({"town": towns, "grade": "string"})
    np.testing.assert_array_equal(forest.predict_proba(other), forest.predict_proba(TABLE))
    with pytest.warns(DataWarning, match="'town': "):
        new, missing = (forest.predict_proba(TABLE.assign(town=one)) for one in ("Atlantis", None))
    np.testing.assert_array_equal(new, missing)


def test_a_row_of_gaps_gets_a_prediction(forest):
    shares = forest.predict_proba(pd.DataFrame({name: [None] for name in TABLE}))
    assert shares.sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["two", "many", "value"])
def test_empty_partitions(on_cluster, target):
    table = labelled_table(target).assign(position=np.arange(600) // 100)
    lazy = dd.from_pandas(table, npartitions=6)
    lazy, table = lazy[lazy["position"] % 3 > 0], table[table["position"] % 3 > 0]
    forest = forest_for(target).fit(lazy, "y")
    assert_same_model(forest, forest_for(target).fit(table, "y"))
    result = forest.predict(lazy)
    assert (result.name, result.npartitions) == ("prediction", 6)
    assert result.partitions[0].compute().dtype == result.compute().dtype == result.dtype
    assert result.compute().to_dict() == dict(zip(table.index, forest.predict(table), strict=True))


def test_keep_joins_by_position_on_an_index_that_repeats(forest):
    table = TABLE.assign(id=np.arange(600)).set_axis(np.arange(600) % 7)
    for result in (
        forest.predict(table, keep=["id"]),
        forest.predict(cut_at(table, [50, 300]), keep="id").compute(),
    ):
        assert list(result.columns) == ["id", "prediction"]
        assert result.index.equals(table.index)
        assert result["id"].tolist() == list(range(600))
        assert result["prediction"].tolist() == forest.predict(TABLE).tolist()


def test_prediction_is_lazy(forest):
    def fail(rows):
        raise AssertionError("computed")

    lazy = cut_at(TABLE, [300]).map_partitions(fail, meta=TABLE[:0])
    assert list(forest.predict_proba(lazy).columns) == ["proba_no", "proba_yes"]
    assert list(forest.apply(lazy).columns) == [f"tree_{number}" for number in range(30)]
    X = TABLE[["size", "noise"]].to_numpy()
    result = forest_for("two").fit(X, TABLE["y"]).predict_proba(da.from_array(X, chunks=(250, 1)))
    assert result.chunks == ((250, 250, 100), (2,))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.rename(columns={"town": "Towns"}), r"needs the column 'town'.*Did you mean 'Towns'"),
        (
            TABLE.assign(size="2,5"),
            r"'size' holds text, such as '2,5', but it held numbers.*to_numeric",
        ),
        (TABLE.assign(town=3), "'town' holds numbers, but it held text"),
        (np.zeros((2, 3)), "X has 3 features"),
    ],
)
def test_unfit_columns_are_refused(forest, table, message):
    with pytest.raises(InputError, match=message):
        forest.predict(table)


@ignoring_advice
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_a_wide_table_is_predicted_from_its_few_cuts(layout):
    random = np.random.default_rng(0)
    X, new = random.integers(9, size=(2, 70, 900)).astype(float)
    new += random.choice([0, 0.5, -20, 20], new.shape)  # a half lies on an edge
    for table in (X, new):
        table[random.random(X.shape) < 0.3] = np.nan
    X[:, :40] = np.where(np.isnan(X[:, :40]), np.nan, 1)  # these split only on their gaps
    forest = forest_for("value", 20, oob_score=False, categorical_features=range(880, 900))
    forest.fit(X, random.normal(size=70))
    assert forest._model.few_cuts is not None
    expected = np.mean([twins.tree_outputs(forest, tree, new) for tree in range(20)], axis=0)
    np.testing.assert_allclose(forest.predict(layout(new)), expected[:, 0])


@ignoring_advice
@pytest.mark.parametrize(
    ("target", "n_levels"), [("two", 15), ("many", 16), ("two", 70), ("two", 250), ("two", 300)]
)
def test_many_rows_follow_sets_of_levels_as_few_do(target, n_levels, monkeypatch):
    random = np.random.default_rng(0)
    levels, size = random.integers(n_levels, size=(2, 20_001)), random.normal(size=20_001)
    rows = pd.DataFrame({"shop": levels[0].astype(str), "size": size, "till": levels[1] % 3})
    y = np.digitize(
        random.normal(size=n_levels)[levels[0]] + size, [0, 1][: 1 + (target == "many")]
    )
    rows.loc[::50, "shop"] = None
    model = booster_for(target, 12, max_depth=4, category_statistics=False, n_jobs=1)
    model.set_params(categorical_features=["shop", "till"], max_bins=1000).fit(rows, y)
    assert has_set(model._model.trees.nodes).any()
    rows.loc[1::50, "shop"], sweeps = "new", []
    monkeypatch.setattr(traverse, "sweep", lambda *given: sweeps.append(sweep.sweep(*given)))
    pieces = [model.predict_proba(rows[start : start + 5000]) for start in range(0, 20_001, 5000)]
    assert not sweeps
    np.testing.assert_array_equal(model.predict_proba(rows), np.concatenate(pieces))
    assert bool(sweeps) == (n_levels < 256)

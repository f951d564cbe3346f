"""A wide sparse table gives the model of the same values dense, and is never made dense."""

import tracemalloc
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import dtrees
from dtrees.table.survey import findings
from dtrees.table.survey.lowest import Lowest
from dtrees.training import reading
from tests.support import assert_same_model, ignoring_advice, sparse_table

pytestmark = [pytest.mark.slow, ignoring_advice]
X, VALUE = sparse_table()
TARGETS = {"value": VALUE, "two": VALUE > 0, "many": np.digitize(VALUE, [-1, 0, 1])}
WEIGHTS = np.random.default_rng(0).choice([0, 0.3, 1, 4], len(VALUE))
CASES = [
    ("RandomForest", "two", {}),
    ("RandomForest", "many", {"criterion": "entropy", "min_samples_leaf": 3, "max_bins": 8}),
    ("RandomForest", "value", {"max_features": 3, "max_leaf_nodes": 20, "keep_quantiles": True}),
    ("ExtraTrees", "many", {}),
    ("DecisionTree", "value", {"max_bins": 255, "ccp_alpha": "cv"}),
    ("DecisionTree", "two", {"max_bins": 255, "monotonic_cst": {0: 1, 3: -1}}),
    ("GradientBoosting", "two", {}),
    ("GradientBoosting", "many", {"subsample": 0.7, "max_features": 0.3, "early_stopping": True}),
    (
        "GradientBoosting",
        "value",
        {"loss": "absolute_error", "max_leaf_nodes": 9, "min_samples_leaf": 5},
    ),
    ("GradientBoosting", "value", {"interaction_cst": [[0, 1], [2, 3]], "monotonic_cst": {0: 1}}),
]


def model_of(family, target, parameters, **more):
    kind = getattr(dtrees, family + ("Regressor" if target == "value" else "Classifier"))
    return kind(
        **{"n_estimators": 4} if hasattr(kind, "warm_start") else {},
        random_state=0,
        **parameters | more,
    )


@pytest.mark.parametrize("n_sampled", [100, 1000])
@pytest.mark.parametrize(("family", "target", "parameters"), CASES)
def test_the_model_is_that_of_the_dense_table(family, target, parameters, n_sampled, monkeypatch):
    monkeypatch.setattr(findings, "sample_size", lambda *_: n_sampled)
    y, weights = TARGETS[target], WEIGHTS if n_sampled == 100 else None
    dense = model_of(family, target, parameters).fit(X.toarray(), y, weights)
    sparse = model_of(family, target, parameters).fit(X, y, weights)
    assert sparse._model.schema.is_sparse
    assert_same_model(sparse, dense)
    with dask.config.set({"dtrees.subtree-rows": 80}):
        lazy = da.from_array(X, (130, -1), asarray=False)
        assert_same_model(
            model_of(family, target, parameters, strategy="sharded").fit(lazy, y, weights), dense
        )
    new = sparse_table(seed=1)[0]
    for model, rows in ((sparse, new), (sparse, new.toarray()), (dense, new)):
        np.testing.assert_array_equal(model.predict(rows), dense.predict(new.toarray()))


def test_a_booster_on_a_cluster_with_validation_rows(on_cluster):
    held_out = {"X_val": X[:99].toarray(), "y_val": VALUE[:99]}
    lazy, given = da.from_array(X, (130, 150), asarray=False), ("GradientBoosting", "value", {})
    model = model_of(*given, strategy="sharded").fit(lazy, VALUE, **held_out)
    assert_same_model(model, model_of(*given).fit(X.toarray(), VALUE, **held_out))


def test_an_isolation_forest_is_that_of_the_dense_table():
    fits = (dtrees.IsolationForest(5, random_state=0).fit(rows) for rows in (X, X.toarray()))
    assert_same_model(*fits)


def test_repeats_disorder_and_ignored_columns_leave_the_users_matrix_alone():
    halves = scipy.sparse.csr_matrix((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr))
    halves.resize(X.shape)
    before, given = halves.data.copy(), ("RandomForest", "value", {"ignore": [0, 7]})
    assert_same_model(model_of(*given).fit(halves, VALUE), model_of(*given).fit(X.toarray(), VALUE))
    np.testing.assert_array_equal(halves.data, before)


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_memory_follows_the_stored_values(family):
    random = np.random.default_rng(0)
    cells = random.integers(20_000, size=60_000), random.zipf(1.2, 60_000) % 50_000
    wide = scipy.sparse.csr_matrix((random.random(60_000), cells), (20_000, 50_000))
    y = wide[:, 1].toarray()[:, 0] > 0
    model_of(family, "two", {}).fit(X, TARGETS["two"]).score(X, TARGETS["two"])
    tracemalloc.start()
    score = model_of(family, "two", {}).fit(wide, y).score(wide, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.95
    assert peak < 100e6  # a byte for each cell would be 1e9


def test_the_lowest_values_of_pieces_are_those_of_the_whole():
    random = np.random.default_rng(0)
    columns, values = random.zipf(2, 900) % 9, random.integers(40, size=900) / 2
    pieces = [Lowest.of(columns[at::3], values[at::3], 10, 12) for at in range(3)]
    merged, whole = pieces[0] + pieces[1] + pieces[2], Lowest.of(columns, values, 10, 12)
    for column in range(10):
        np.testing.assert_array_equal(merged.of_column(column), whole.of_column(column))
        assert merged.counts[column] == min(12, len(set(values[columns == column])))


def test_effects_are_those_of_the_dense_table(monkeypatch):
    monkeypatch.setattr("dtrees.training.scoring.sampling._MOST_DENSE_CELLS", 1)
    model = model_of("RandomForest", "value", {}).fit(X, VALUE)
    sparse, dense = (dtrees.partial_dependence(model, rows, 0) for rows in (X, X.toarray()))
    assert len(sparse) > 2
    assert sparse.equals(dense)


def test_other_fits_checkpoints_do_not_make_it_dense(tmp_path, monkeypatch):
    forest = model_of("RandomForest", "value", {}, checkpoint=tmp_path)
    forest.fit(X[:, :3].toarray(), VALUE)
    encode = mock.Mock(wraps=reading._encode)
    monkeypatch.setattr(reading, "_encode", encode)
    forest.fit(X, VALUE)
    assert encode.call_count == 1

"""Permutation importance, against predicting and scoring all rows for each replaced column."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from sklearn import metrics

import dtrees
from dtrees.kernels import named_key, row_uniforms
from dtrees.model import replacing
from dtrees.training.scoring import worsening
from dtrees.tree import Block
from tests.support import ignoring_advice

pytestmark = ignoring_advice
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(1, 9, (300, 6)) * (RANDOM.random((300, 6)) < 0.6).astype(float)
VALUES = X[:, 0] - X[:, 1] + RANDOM.normal(size=300)
TWO, THREE = np.digitize(VALUES, [2]), np.digitize(VALUES, [-2, 2])
WEIGHTS = RANDOM.integers(0, 4, 300).astype(float)
DONORS = X[WEIGHTS > 0]  # of so few rows, all that have weight


def roc_auc(y, outputs, weights):
    labels = range(outputs.shape[1]) if outputs.shape[1] > 2 else [1]
    outputs = outputs.round(12)  # as sums in another order are a tie
    each = [metrics.roc_auc_score(y == at, outputs[:, at], sample_weight=weights) for at in labels]
    return np.mean(each)


def squares(y, outputs, weights):
    return -metrics.mean_squared_error(y, outputs, sample_weight=weights)


def absolute(y, outputs, weights):
    return -metrics.mean_absolute_error(y, outputs, sample_weight=weights)


def accuracy(y, outputs, weights):
    return metrics.accuracy_score(y, outputs.argmax(axis=1), sample_weight=weights)


def precision(y, outputs, weights):
    return metrics.average_precision_score(y, outputs[:, 1], sample_weight=weights)


def by_brute_force(model, score):
    falls, intact = np.zeros((X.shape[1], 2)), score(X)
    for column, repeat in np.ndindex(falls.shape):
        key, changed = named_key(model._model.origin.seed, "permutation", column, repeat), X.copy()
        donors = DONORS[:, column]
        changed[:, column] = donors[(row_uniforms(key, 0, len(X)) * len(donors)).astype(int)]
        falls[column, repeat] = intact - score(changed)
    assert falls[0].min() > 0
    return np.column_stack([falls.mean(axis=1), falls.std(axis=1)])


FOREST = {"n_estimators": 6, "min_samples_leaf": 4, "random_state": 0, "verbose": 0}
FORESTS = [
    (dtrees.RandomForestClassifier(**FOREST), TWO, None, roc_auc),
    (dtrees.RandomForestClassifier(**FOREST), THREE, None, roc_auc),
    (dtrees.RandomForestClassifier(**FOREST), THREE, "accuracy", accuracy),
    (dtrees.RandomForestClassifier(**FOREST), TWO, "average_precision", precision),
    (dtrees.RandomForestRegressor(**FOREST), VALUES, None, squares),
    (dtrees.RandomForestRegressor(**FOREST), VALUES, "mae", absolute),
]
OTHERS = [
    (dtrees.DecisionTreeClassifier(max_depth=4, verbose=0), TWO, None, roc_auc),
    (dtrees.GradientBoostingClassifier(5, random_state=0, verbose=0), THREE, None, roc_auc),
    (dtrees.MARSRegressor(verbose=0), VALUES, None, squares),
]


@pytest.mark.parametrize(("model", "y", "scoring", "metric"), FORESTS + OTHERS)
def test_held_out_importance_is_that_of_predicting_every_row_again(model, y, scoring, metric):
    predict = getattr(model.fit(X, y), "predict_proba", model.predict)
    expected = by_brute_force(model, lambda rows: metric(y, predict(rows), WEIGHTS))
    options = {"sample_weight": WEIGHTS, "n_repeats": 2, "scoring": scoring}
    found = dtrees.permutation_importance(model, X, y, **options)
    np.testing.assert_allclose(found, expected, atol=1e-11)


@pytest.mark.parametrize(("forest", "y", "scoring", "metric"), FORESTS)
def test_oob_importance_is_that_of_predicting_every_row_again(forest, y, scoring, metric):
    model = forest.fit(X, y, WEIGHTS)._model

    def score(rows):
        codes = np.empty(rows.shape, np.uint8)
        model.schema.encode(rows, codes)
        votes = model.scorer().vote_all(Block(codes, y, WEIGHTS, 0), model.trees)
        is_scored = (votes.counts > 0) & (WEIGHTS > 0)
        return metric(y[is_scored], votes.means()[is_scored], None)

    found = forest.oob_permutation_importance(X, y, WEIGHTS, n_repeats=2, scoring=scoring)
    np.testing.assert_allclose(found, by_brute_force(forest, score), atol=1e-11)


@pytest.mark.parametrize(("forest", "y", "scoring"), [case[:3] for case in FORESTS])
def test_tiles_runs_passes_and_partitions_change_no_bit(forest, y, scoring, monkeypatch):
    expected = forest.fit(X, y).oob_permutation_importance(X, y, scoring=scoring)
    monkeypatch.setattr(replacing, "_TILE_ROWS", 40)
    monkeypatch.setattr(replacing, "_RUN_CELLS", 500)
    monkeypatch.setattr(worsening, "_PASS_CELLS", 2000)
    lazy = da.from_array(X, chunks=((1, 0, 299), -1))
    assert forest.oob_permutation_importance(lazy, y, scoring=scoring).equals(expected)


def test_a_sparse_table_gives_what_the_dense_one_does():
    wide, found = np.hstack([X, RANDOM.random((300, 300)) < 0.03]), []
    for rows in (wide, scipy.sparse.csr_array(wide)):
        forest = dtrees.RandomForestClassifier(**FOREST).fit(rows, TWO)
        held_out = dtrees.permutation_importance(forest, rows, TWO)
        found.append(np.hstack([forest.oob_permutation_importance(rows, TWO), held_out]))
    assert found[0][0, 0] > 0
    np.testing.assert_array_equal(*found)

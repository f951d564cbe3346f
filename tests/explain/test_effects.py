import itertools
import math

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import dtrees
from benchmarks.shap_values import shap_explainer
from dtrees import InputError
from dtrees.table.parts import Part
from dtrees.tree.nodes import column_of
from tests.explain.models import MODELS, fitted
from tests.support import cut_at, forest_for, ignoring_advice, labelled_table, mixed_table

pytestmark = ignoring_advice
ROWS = mixed_table(40, seed=1)[0]


def expectation(model, view, codes, known):
    """Of one tree, if only some columns are known: Algorithm 1 of Lundberg et al."""
    values = dict(zip(view.leaves, view.leaf_outputs, strict=True))

    def below(node):
        if not (left := view.children[node]):
            return np.tile(values[node], (len(codes), 1))
        column, right = (
            column_of(view.tree.nodes[node]),
            view.weights[left + 1] / view.weights[node],
        )
        if column in known:
            right = view.sides(node)[codes[:, column], None]
        return below(left) * (1 - right) + below(left + 1) * right

    return below(0)


def brute_force(model, codes):
    n_columns, n_turns = codes.shape[1], model.trees_per_round
    values = np.zeros((len(codes), n_columns, n_turns, model.leaf_target.n_outputs))
    for index, size in itertools.product(range(model.trees.n_trees), range(n_columns + 1)):
        view = model.view(index)
        for known in itertools.combinations(range(n_columns), size):
            worth = expectation(model, view, codes, known)
            for column in range(n_columns):
                others, sign = (size - 1, 1) if column in known else (size, -1)
                values[:, column, index % n_turns] += (
                    sign * worth / n_columns / math.comb(n_columns - 1, others)
                )
    return values.reshape(len(codes), n_columns, -1) / model.divisor


@pytest.mark.parametrize("name", MODELS)
def test_shap_values_are_shapleys_and_sum_to_the_raw_score(name):
    estimator, model = fitted(name), fitted(name)._model
    codes = model.schema.encode_new_rows(Part(0, ROWS, list(range(6))))
    values, raw = dtrees.shap_values(estimator, ROWS), model.raw_scores(codes)
    assert values.shape == (
        (40, 7, estimator.n_classes_) if hasattr(estimator, "classes_") else (40, 7)
    )
    values = np.atleast_3d(values)[:, :, -raw.shape[1] :]
    np.testing.assert_allclose(values.sum(axis=1), raw, atol=1e-10)
    np.testing.assert_allclose(values[:, :-1], brute_force(model, codes), atol=1e-10)


def test_shap_values_are_the_shap_packages_on_a_deep_tree():
    X = np.random.default_rng(0).integers(50, size=(3000, 30)).astype(float)
    tree = dtrees.DecisionTreeRegressor(random_state=0).fit(X, np.sin(X).sum(axis=1))
    expected = shap_explainer(tree).shap_values(X[:50])
    assert tree.get_depth() > 18
    np.testing.assert_allclose(dtrees.shap_values(tree, X[:50])[:, :-1], expected, atol=1e-7)


def test_shap_values_are_lazy_on_dask(on_cluster):
    model = fitted("forest of two")
    lazy, values = dtrees.shap_values(model, cut_at(ROWS, [0, 9])), dtrees.shap_values(model, ROWS)
    assert list(lazy.columns[[0, 6, 7]]) == ["no_size", "no_base", "yes_size"]
    np.testing.assert_array_equal(lazy.compute(), np.hstack([values[:, :, 0], values[:, :, 1]]))
    X = ROWS[["size", "count"]].to_numpy()
    model = forest_for("two", 3).fit(X, ROWS["member"])
    lazy = dtrees.shap_values(model, da.from_array(X, 15))
    assert lazy.shape == (40, 3, 2)
    np.testing.assert_array_equal(lazy.compute(), dtrees.shap_values(model, X))


@pytest.mark.parametrize("feature", ["size", "count", "town", "grade", "member"])
def test_partial_dependence_is_the_mean_prediction(cluster, feature):
    model, table = fitted("booster of many"), labelled_table(seed=1)
    found = dtrees.partial_dependence(model, table, feature, n_points=8)
    assert 2 <= len(found) <= 8
    for value, means in found.iterrows():
        changed = table.assign(**{feature: value})
        np.testing.assert_allclose(means, model.predict_proba(changed).mean(axis=0))
    here = dtrees.partial_dependence(model, table, feature, max_rows=100)
    with cluster.as_current():
        there = dtrees.partial_dependence(model, cut_at(table, [0, 222]), feature, max_rows=100)
    pd.testing.assert_frame_equal(there, here, check_exact=True)


def test_an_unknown_feature_is_named():
    with pytest.raises(InputError, match="Did you mean 'size'"):
        dtrees.partial_dependence(fitted("single tree"), ROWS, "sise")

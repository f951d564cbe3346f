"""Weights with a mean below 1 act as if scaled to 1."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import dtrees
from tests.support import assert_same_model, cut_at, labelled_table

N_ROWS = 512
UNEVEN = np.tile([0, 0.5, 0.5, 2], N_ROWS // 4)  # those that are not 0 have a mean of 1
MODELS = [
    dtrees.GradientBoostingClassifier(3),
    dtrees.GradientBoostingRegressor(3, l1_regularization=0.5, early_stopping=True),
    dtrees.RandomForestClassifier(
        3, oob_score=False, max_samples=0.5, min_weight_fraction_leaf=0.02
    ),
    dtrees.DecisionTreeRegressor(ccp_alpha="cv", min_impurity_decrease=0.001),
    dtrees.C45Classifier(),
    dtrees.CHAIDRegressor(),
    dtrees.MARSClassifier(),
]


def outputs(model, table):
    return model.predict_proba(table) if is_classifier(model) else model.predict(table)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_light_weights_give_the_model_of_usual_ones(model):
    table = labelled_table("two" if is_classifier(model) else "value", N_ROWS)
    expected = outputs(model.set_params(random_state=0).fit(table, "y", UNEVEN), table)
    assert len(np.unique(expected)) > 2
    for total in (1, 10, 1e-40):
        found = outputs(model.fit(table, "y", UNEVEN * total / UNEVEN.sum()), table)
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("total", [1, 10])
def test_a_booster_learns_from_weights_that_sum_to_little(total):
    X = np.random.default_rng(0).integers(100, size=(4000, 2))
    y, model = X[:, 0] > 82, dtrees.GradientBoostingClassifier(20, random_state=0)
    assert model.fit(X, y, np.full(4000, total / 4000)).score(X, y) == 1


def test_class_weights_are_scaled_with_the_others_on_any_partitioning():
    table, model = labelled_table("two", N_ROWS), dtrees.GradientBoostingClassifier
    expected = model(3, random_state=0).fit(table, "y")
    light = model(3, class_weight=dict.fromkeys(table["y"], 2.0**-20), random_state=0)
    np.testing.assert_array_equal(outputs(light.fit(table, "y"), table), outputs(expected, table))
    sharded = model(**light.get_params() | {"strategy": "sharded"})
    assert_same_model(sharded.fit(cut_at(table, [100]), "y"), light)

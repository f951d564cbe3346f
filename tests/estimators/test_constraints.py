import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtrees
from dtrees import InputError
from dtrees.targets.losses.catalogue import losses_by_name
from tests.support import assert_same_model, cut_at, ignoring_advice, mixed_table

pytestmark = ignoring_advice
FAMILIES = ["RandomForest", "ExtraTrees", "DecisionTree", "GradientBoosting"]
KINDS = [
    *((family + task, {}) for family in FAMILIES for task in ("Classifier", "Regressor")),
    *(("GradientBoostingRegressor", {"loss": loss}) for loss in losses_by_name("regression")),
    ("GradientBoostingRegressor", {"loss": lambda y, raw: (raw - y, 1), "l1_regularization": 1}),
    ("RandomForestClassifier", {"criterion": "entropy", "voting": "hard"}),
    ("RandomForestRegressor", {"criterion": "poisson"}),
]


def problem(name, seed):
    """The truth waves, so that a free model would not be monotonic."""
    X, targets = mixed_table(400, seed)
    value = np.exp(np.sin(3 * X["size"].fillna(0)) + np.cos(X["count"]) + targets["value"] / 4)
    return X, value > value.median() if "Classifier" in name else value


def make(name, **parameters):
    model = getattr(dtrees, name)(random_state=0, **parameters)
    if parameters.get("loss") == "quantile":
        model.set_params(quantile=0.7)
    return model.set_params(n_estimators=6) if hasattr(model, "n_estimators") else model


def least_step(model, X, column, direction):
    values = np.unique(X[column].dropna())
    rows = X[:15].loc[X.index[:15].repeat(len(values))].assign(**{column: np.tile(values, 15)})
    outputs = getattr(model, "predict_proba", model.predict)(rows).reshape(15, len(values), -1)
    return (direction * np.diff(outputs[..., -1])).min()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "parameters"), KINDS)
@settings(max_examples=4)
@given(
    seed=st.integers(0, 1000),
    directions=st.tuples(*[st.sampled_from([1, -1])] * 2),
    limits=st.sampled_from([{}, {"max_leaf_nodes": 20}, {"min_samples_leaf": 5}]),
)
def test_a_constrained_model_is_monotonic_on_any_strategy(
    name, parameters, seed, directions, limits
):
    (X, y), constraints = problem(name, seed), dict(zip(["size", "count"], directions, strict=True))
    model = make(name, monotonic_cst=constraints, **parameters, **limits).fit(X, y)
    for column, direction in constraints.items():
        assert least_step(model, X, column, direction) >= -1e-12
    assert model.feature_importances_[:2].sum() > 0
    listed = make(name, monotonic_cst=[*directions, 0, 0, 0, 0], **parameters, **limits)
    with dask.config.set({"dtrees.subtree-rows": 40}):
        assert_same_model(listed.set_params(strategy="sharded").fit(cut_at(X, [90]), y), model)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "GradientBoostingClassifier"])
def test_a_free_model_is_not(name):
    X, y = problem(name, 0)
    model = make(name).fit(X, y)
    assert max(least_step(model, X, "size", direction) for direction in (1, -1)) < -0.01


@pytest.mark.slow
@settings(max_examples=15)
@given(
    groups=st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=3), min_size=1, max_size=3),
    data=st.data(),
)
def test_no_path_joins_columns_that_may_not_interact(groups, data):
    X, y = problem("Regressor", 1)
    more = data.draw(st.sampled_from([{}, {"max_features": 2}, {"max_leaf_nodes": 9}]))
    named = [set(X.columns[group]) for group in groups]
    model = make("GradientBoostingRegressor", interaction_cst=named, **more).fit(X, y)
    allowed, paths = [*named, set(X.columns).difference(*named)], {}
    for node in dtrees.to_frame(model).itertuples():
        own = set() if pd.isna(node.feature) else {node.feature}
        paths[node.tree, node.node] = paths.get((node.tree, node.parent), set()) | own
    assert any(paths.values())
    assert all(any(path <= group for group in allowed) for path in paths.values())
    sharded = make("GradientBoostingRegressor", interaction_cst=groups, strategy="sharded", **more)
    assert_same_model(sharded.fit(cut_at(X, [90]), y), model)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("constraint", "target", "message"),
    [
        ({"town": 1}, "two", "constrains the category 'town'"),
        ({"size": 1}, "many", "needs a regression or two classes"),
        ({"sise": 1}, "two", "Did you mean 'size'"),
        ([1, 0], "two", "has 2 values, but there are 6 features"),
        ({"size": 2}, "two", "is not valid"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(family, constraint, target, message):
    X, targets = mixed_table()
    with pytest.raises(InputError, match=message):
        make(family + "Classifier", monotonic_cst=constraint).fit(X, targets[target])


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "BaggedTrees"])
def test_quantiles_that_would_break_a_constraint_are_refused(family):
    X, y = np.arange(20.0)[:, None], np.arange(20.0)
    forest = getattr(dtrees, family + "Regressor")(2, keep_quantiles=True)
    for constraint in ([1], {0: -1}):
        with pytest.raises(InputError, match="loss='quantile'"):
            forest.set_params(monotonic_cst=constraint).fit(X, y)
    assert forest.set_params(monotonic_cst=[0]).fit(X, y).predict_quantiles(X, 0.5).shape == (20, 1)

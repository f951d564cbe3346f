import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import huber
from sklearn import metrics

import dtrees
from dtrees import InputError
from dtrees.families.boosting.rounds import Rounds
from tests.support import (
    LOSSES,
    assert_same_model,
    booster_for,
    cut_at,
    ignoring_advice,
    labelled_table,
)

pytestmark = ignoring_advice


@pytest.mark.parametrize("limits", [{"max_depth": 3}, {"max_leaf_nodes": 9, "min_samples_leaf": 7}])
def test_squared_error_is_a_loop_over_single_trees(limits):
    X = labelled_table("value")
    y, limits = X.pop("y"), {"max_depth": None, "max_bins": 255} | limits
    expected = np.full(len(y), y.mean())
    for _ in range(20):
        expected += 0.3 * dtrees.DecisionTreeRegressor(**limits).fit(X, y - expected).predict(X)
    plain = {"l2_regularization": 0, "category_smoothing": 0}
    booster = dtrees.GradientBoostingRegressor(20, learning_rate=0.3, **plain, **limits)
    np.testing.assert_allclose(booster.fit(X, y).predict(X), expected, atol=1e-6)


def test_a_stump_has_the_second_order_gain_and_step():
    random = np.random.default_rng(0)
    X, weights = random.integers(20, size=(300, 3)), random.uniform(0.2, 3, 300)
    y = X[:, 1] + random.normal(scale=6, size=300) > 12
    stump = dtrees.GradientBoostingClassifier(2, max_depth=1, l2_regularization=9, learning_rate=1)
    first, second = stump.fit(X, y, weights).staged_decision_function(X)
    chances = 1 / (1 + np.exp(-first))
    residuals, hessians = weights * (y - chances), weights * chances * (1 - chances)

    def step(rows):
        return residuals[rows].sum() / (hessians[rows].sum() + 9)

    cuts = [X[:, column] > cut for column in range(3) for cut in range(19)]
    best = max(
        cuts, key=lambda rows: sum(step(one) * residuals[one].sum() for one in (rows, ~rows))
    )
    np.testing.assert_allclose(second - first, np.where(best, step(best), step(~best)), atol=1e-9)


def mean_loss(name, booster, X, y):
    if name in ("two", "many"):
        return metrics.log_loss(y, booster.predict_proba(X))
    return {
        "squared_error": lambda *pair: metrics.mean_squared_error(*pair) / 2,
        "absolute_error": metrics.mean_absolute_error,
        "huber": lambda y, found: huber(1, y - found).mean(),
        "tweedie": lambda *pair: metrics.mean_tweedie_deviance(*pair, power=1.5) / 2,
        "quantile": lambda *pair: metrics.mean_pinball_loss(*pair, alpha=0.8),
        "poisson": lambda *pair: metrics.mean_poisson_deviance(*pair) / 2,
    }[name](y, booster.predict(X))


@pytest.mark.parametrize("name", LOSSES)
def test_the_curves_are_the_losses_and_survive_saving(name, tmp_path):
    table, new = (labelled_table(LOSSES[name], 1000, seed) for seed in (0, 1))
    booster_for(name, 40, max_depth=3).fit(table, "y", X_val=new, y_val="y").save(
        tmp_path / "model"
    )
    booster = dtrees.load(tmp_path / "model")
    for scores, rows in ((booster.train_score_, table), (booster.validation_score_, new)):
        assert len(scores) == 1 + booster.n_iter_ == 41
        assert -scores[-1] == pytest.approx(mean_loss(name, booster, rows, rows["y"]), rel=1e-7)
        assert scores[-1] > 0.7 * scores[0]
    stages = list(booster.staged_predict(new))
    np.testing.assert_array_equal(stages[-1], booster.predict(new))
    np.testing.assert_array_equal(
        next(booster.staged_predict(cut_at(new, [9]))).compute(), stages[0]
    )
    report = dtrees.evaluate(booster, cut_at(new, [300]), "y")
    assert report["score"] == booster.score(new, "y")
    errors = stages[4] != new["y"] if name in ("two", "many") else (stages[4] - new["y"]) ** 2
    assert report["error_by_trees"][4] == pytest.approx(errors.mean())
    assert (
        dtrees.plot.loss_curve(booster).lines[1].get_ydata()[-1] == -booster.validation_score_[-1]
    )


def test_each_leaf_takes_its_residuals_weighted_quantile():
    table, weights = labelled_table("value"), np.random.default_rng(0).integers(4, size=600)
    booster = booster_for("quantile", 1, learning_rate=1, max_depth=3).fit(table, "y", weights)
    leaves, predictions = booster.apply(table)[:, 0], booster.predict(table)
    for rows in (leaves == leaf for leaf in set(leaves)):
        expected = np.quantile(table["y"][rows], 0.8, weights=weights[rows], method="inverted_cdf")
        np.testing.assert_allclose(predictions[rows], expected)


CHOICES = {
    "subsample": st.just(0.6),
    "max_features": st.just(2),
    "max_leaf_nodes": st.just(5),
    "min_samples_leaf": st.just(8),
    "early_stopping": st.just(True),
    "l2_regularization": st.just(0),
}


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.sampled_from(list(LOSSES)),
    st.fixed_dictionaries({}, optional=CHOICES),
    st.lists(st.integers(0, 600), max_size=4),
    st.sampled_from([{}, {"sample_weight": "count"}, {"groups": "noise"}]),
)
def test_any_partitioning_gives_one_model(name, parameters, cuts, columns):
    table = labelled_table(LOSSES[name])
    expected = booster_for(name, 3, **parameters).fit(table, "y", **columns)
    with dask.config.set({"dtrees.subtree-rows": 2}):  # which keeps small blocks apart
        booster = booster_for(name, 3, strategy="sharded", **parameters)
        assert_same_model(booster.fit(cut_at(table, cuts), "y", **columns), expected)


def test_threads_and_tiles_give_one_model():
    table = labelled_table("many", 60_000)
    assert_same_model(*(booster_for("many", 2, n_jobs=n).fit(table, "y") for n in (1, 2)))


def test_early_stopping_holds_out_whole_groups():
    random = np.random.default_rng(0)
    who = random.integers(300, size=4000)
    X, y = random.normal(size=(300, 3))[who], random.integers(2, size=300)[who]
    booster = booster_for("two", 60, early_stopping=True, n_iter_no_change=5)
    assert booster.fit(X, y).n_iter_ == 60
    assert booster.fit(X, y, groups=who).n_iter_ == booster.validation_score_.argmax() + 5 < 20


def test_a_warm_start_and_a_checkpoint_give_the_model_of_one_fit(tmp_path, monkeypatch):
    table, grown, grow = labelled_table("many"), [], Rounds._with_leaves
    expected = booster_for("many", 9, subsample=0.7).fit(table, "y")
    monkeypatch.setattr(Rounds, "_with_leaves", lambda *given: grown.append(1) or grow(*given))
    for resuming in ({"warm_start": True}, {"checkpoint": tmp_path}):
        booster = booster_for("many", 4, subsample=0.7, **resuming).fit(table, "y")
        grown.clear()
        assert_same_model(booster.set_params(n_estimators=9).fit(table, "y"), expected)
        assert len(grown) == 5 * len(booster.classes_)
    next(tmp_path.glob("*/0-5-*.trees")).write_bytes(b"torn")
    assert_same_model(booster.fit(table, "y"), expected)


def test_an_outlier_costs_the_other_rows_no_precision():
    X = np.arange(1000)[:, None] // 100
    y = np.where(X[:, 0] == 9, 1e9, 10 + X[:, 0] / 100)
    booster = dtrees.GradientBoostingRegressor(3, learning_rate=1, l2_regularization=0)
    np.testing.assert_allclose(booster.fit(X, y).predict(X), y, rtol=1e-7)


TABLE = labelled_table("value")


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"loss": "poisson"}, {}, r"\d+ are negative"),
        ({"loss": "quantile", "quantile": 1.5}, {}, "between 0 and 1"),
        ({"loss": "quantile"}, {}, "needs a quantile"),
        ({"strategy": "per_partition"}, {}, "'replicated', 'sharded'"),
        ({"learning_rate": 30}, {}, "diverged.*Lower learning_rate"),
        ({"learning_rate": 1e300}, {}, "diverged.*Lower learning_rate"),
        ({"early_stopping": True}, {"groups": np.zeros(600)}, "few rows or groups"),
        ({}, {"X_val": TABLE.drop(columns="size")}, "For X_val, the fit needs the column 'size'"),
        ({}, {"X_val": TABLE.assign(size="big")}, "'size' holds text"),
        ({}, {"y_val": "y"}, "Pass both"),
    ],
)
def test_bad_input_names_the_fix(parameters, arguments, message):
    with pytest.raises(InputError, match=message):
        dtrees.GradientBoostingRegressor(**parameters).fit(TABLE, "y", **arguments)


def test_unknown_classes_and_out_of_bag_methods_are_refused():
    table = labelled_table()
    with pytest.raises(InputError, match="validation rows have the labels 'maybe'"):
        booster_for("two").fit(table, "y", X_val=table, y_val=pd.Series(["maybe"] * 600))
    with pytest.raises(InputError, match=r"needs a forest.*dtrees\.evaluate"):
        booster_for("two").fit(table, "y").oob_predict(table, "y")


def test_quantile_boosters_are_tuned_by_their_own_loss():
    new = labelled_table("value", seed=1)
    grid = {"max_depth": [2, None]}
    search = dtrees.tune(booster_for("quantile"), TABLE, "y", grid, validation=(new, "y"))
    assert set(search.results_["max_depth"]) == {2, None}
    assert search.best_score_ == pytest.approx(
        mean_loss("quantile", search.best_estimator_, new, new["y"])
    )


def test_a_table_too_small_to_split_draws_a_warning():
    with pytest.warns(dtrees.DataWarning, match="lower min_child_weight"):
        booster_for("two").fit([[0], [1], [2], [3]], [0, 0, 1, 1])

"""The best round, callbacks, and how levels are held back."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import dtrees
from dtrees import GradientBoostingRegressor, InputError
from tests.support import assert_same_model, booster_for, labelled_table

TABLE, OTHERS = labelled_table("two", 400), labelled_table("two", 400, seed=1)


def overfit(n_rounds=40, **more):
    return booster_for("two", n_rounds, learning_rate=0.9, **more).fit(TABLE, "y", X_val=OTHERS)


@pytest.mark.slow
@pytest.mark.parametrize(("scoring", "sign"), [(None, -1), ("accuracy", 1), ("log_loss", -1)])
def test_the_best_round_has_the_best_figure(scoring, sign):
    model = overfit(scoring=scoring)
    name = {None: "loss", "accuracy": "score"}.get(scoring, scoring)
    by_round = [dtrees.evaluate(model.truncate(n), OTHERS, "y")[name] for n in range(1, 41)]
    np.testing.assert_allclose(model.validation_score_[1:], sign * np.array(by_round), rtol=1e-7)
    assert model.best_iteration_ == 1 + np.argmax(sign * np.array(by_round)) < 40
    shorter = overfit(model.best_iteration_, scoring=scoring)
    assert_same_model(model.truncate(model.best_iteration_), shorter)
    assert_same_model(overfit(scoring=scoring, keep_best=True), shorter)
    assert model.n_iter_ == 40
    with pytest.raises(InputError, match="from 1 to 40"):
        model.truncate(41)


def test_a_callback_sees_each_round_in_the_client_and_stops_the_fit(on_cluster, tmp_path):
    seen = {}

    def callback(number, figures):
        seen[number] = figures
        return number == 7 or "text, which does not stop it"

    model = overfit(callback=callback, scoring="roc_auc")
    assert list(seen) == list(range(1, 8))
    assert_same_model(model, overfit(7, scoring="roc_auc"))
    assert [one["validation_roc_auc"] for one in seen.values()] == list(model.validation_score_[1:])
    assert seen[7]["train_loss"] == -overfit(7).train_score_[-1]
    model.save(tmp_path / "model")
    assert dtrees.load(tmp_path / "model").callback is None
    assert pickle.loads(pickle.dumps(model)).callback is None
    with pytest.raises(InputError, match="A callback runs in the client"):
        dtrees.submit(model, TABLE, "y")


def test_a_figure_that_the_rows_lack_is_refused():
    with pytest.raises(InputError, match="validation rows define no roc_auc"):
        booster_for("two", scoring="roc_auc").fit(TABLE, "y", X_val=TABLE[TABLE["y"] == "no"])
    with pytest.raises(InputError, match="Did you mean 'roc_auc'"):
        booster_for("two", scoring="roc-auc").fit(TABLE, "y")


def test_levels_of_noise_are_held_back_and_real_ones_are_not():
    random = np.random.default_rng(0)
    real, noise = random.integers(30, size=6000), random.integers(250, size=6000)
    X = pd.DataFrame({"real": real, "noise": noise}, dtype="category")
    y = random.normal(size=30)[real] + random.normal(size=6000)
    errors = {}
    for smoothing in (0, 1):
        model = GradientBoostingRegressor(100, category_smoothing=smoothing).fit(X[:2000], y[:2000])
        errors[smoothing] = metrics.mean_squared_error(y[2000:], model.predict(X[2000:]))
    assert errors[1] < 1.15 < 1.3 < errors[0]


@pytest.mark.parametrize(("n_rows", "lightgbms"), [(10_000, 0.462), (70_000, 0.432)])
def test_the_airlines_levels_are_learnt(public_data, n_rows, lightgbms):
    table, target = pd.read_csv(public_data / "airline-100k.csv.gz"), "dep_delayed_15min"
    model = dtrees.GradientBoostingClassifier(100, random_state=0).fit(table[:n_rows], target)
    assert dtrees.evaluate(model, table[-30_000:], target)["log_loss"] < lightgbms


def test_functions_outlive_copies_and_folds():
    class Counter(list):
        def __call__(self, number, figures):
            self.append(figures["train_accuracy"])

    model = booster_for("two", 2, callback=Counter(), scoring="accuracy")
    dtrees.cross_validate(model, TABLE, "y", 3)
    assert len(model.callback) == 6
    assert copy.deepcopy(model.fit(TABLE, "y")).callback == model.callback


def test_settings_that_cannot_act_are_named():
    with pytest.warns(dtrees.DataWarning, match="only the training rows to watch"):
        model = booster_for("two", 2, keep_best=True).fit(TABLE, "y")
    with pytest.raises(InputError, match="monotonic_cst has changed"):
        model.set_params(n_estimators=3, warm_start=True, monotonic_cst={"size": -1}).fit(
            TABLE, "y"
        )
    flat = GradientBoostingRegressor(2, loss=lambda y, raw: (np.sign(raw - y), 0))
    with pytest.warns(dtrees.DataWarning, match="hessians above 0"):
        flat.fit(TABLE, "count")

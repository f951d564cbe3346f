"""What a booster chooses where its parameters are left at "auto"."""

import dask
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import dtrees
from dtrees import GradientBoostingClassifier, GradientBoostingRegressor, InputError
from dtrees.families.boosting import choosing, probes, sample
from tests.support import (
    LOSSES,
    assert_same_model,
    booster_for,
    cut_at,
    ignoring_advice,
    labelled_table,
    sparse_table,
)

pytestmark = ignoring_advice
TABLE = labelled_table("value", 300)
FORMER = {"learning_rate": 0.1, "max_depth": 6, "subsample": 1.0, "max_features": None}
FORMER |= {"max_cuts": None, "l2_regularization": 1, "min_child_weight": 1}
FORMER |= {"category_statistics": False}


@pytest.fixture
def held_out(monkeypatch):
    """The blocks of the probes' folds, in which fold 0 is held out."""
    found, make = [], probes.Probes.__init__

    def noting(self, *arguments):
        make(self, *arguments)
        found[:] = [fold.blocks[0] for fold in self._folds]

    monkeypatch.setattr(probes.Probes, "__init__", noting)
    return found


def test_a_number_of_rounds_gets_those_and_the_former_defaults():
    model = GradientBoostingRegressor(17, random_state=0).fit(TABLE, "y")
    assert (model.n_iter_, model.learning_rate_, model.chosen_params_) == (17, 0.1, FORMER)
    former = GradientBoostingRegressor(17, random_state=0, **FORMER)
    np.testing.assert_array_equal(model.predict(TABLE), former.fit(TABLE, "y").predict(TABLE))


@pytest.mark.slow
@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_ends_as_a_better_model_of_all_rows(name):
    table, new = (labelled_table(LOSSES[name], n_rows, seed=n_rows) for n_rows in (300, 3000))
    model, former = (
        booster_for(name, rounds, category_statistics=False).fit(table, "y")
        for rounds in ("auto", 100)
    )
    assert dtrees.evaluate(model, new, "y")["loss"] < dtrees.evaluate(former, new, "y")["loss"]
    assert not len(model.validation_score_)
    again = clone(model).set_params(**model.chosen_params_).fit(table, "y")
    assert (again.n_iter_, again.learning_rate_) == (model.n_iter_, model.learning_rate_)
    np.testing.assert_array_equal(again.train_score_, model.train_score_)


def test_noise_gets_a_short_fit_and_a_clean_signal_a_long_one():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 3))
    noise, signal = (
        GradientBoostingRegressor().fit(X, y) for y in (random.normal(size=1000), X.prod(axis=1))
    )
    assert noise.n_iter_ * noise.learning_rate_ < 1 < 10 < signal.n_iter_ * signal.learning_rate_


def test_a_sharp_threshold_is_found():
    X = np.random.default_rng(0).random((3000, 4))
    y = (X[:, 0] > 0.37) ^ (X[:, 1] > 0.81)
    assert GradientBoostingClassifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.985


@pytest.mark.parametrize("n_rows", [2, 19, 20, 50])
def test_tiny_tables(n_rows):
    X = np.linspace(0, 1, n_rows)[:, None]
    assert GradientBoostingRegressor().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.95
    rare = GradientBoostingClassifier().fit(X, np.arange(n_rows) == 0)
    assert rare.predict_proba(X).shape == (n_rows, 2)
    if n_rows >= 19:
        assert GradientBoostingClassifier().fit(X, X[:, 0] > 0.5).score(X, X[:, 0] > 0.5) == 1


def test_given_values_stay():
    given = {"learning_rate": 0.3, "max_depth": 2, "subsample": 1.0, "max_features": 1}
    model = GradientBoostingRegressor(**given).fit(TABLE, "y")
    assert not model.chosen_params_.keys() & given.keys()
    assert (model.learning_rate_, dtrees.to_frame(model)["depth"].max()) == (0.3, 2)
    slower = GradientBoostingRegressor(**given | {"learning_rate": 0.1}).fit(TABLE, "y")
    assert slower.n_iter_ > 2 * model.n_iter_


def test_rows_are_held_out_by_stratum_group_or_time(held_out):
    table = labelled_table("two", 300).assign(at=np.arange(300) // 3)
    GradientBoostingClassifier().fit(table, "y")
    counts = np.array([np.bincount(one.targets[one.folds == 0]) for one in held_out])
    assert np.ptp(counts, axis=0).max() <= 1
    GradientBoostingClassifier().fit(table, "y", groups="at")
    assert len(held_out) == 3
    for one in held_out:
        assert not {*one.groups[one.folds == 0]} & {*one.groups[one.folds > 0]}
    GradientBoostingClassifier().fit(table.sample(frac=1, random_state=0), "y", order="at")
    [one] = held_out
    assert one.times[one.folds == 0].min() == one.times[one.folds > 0].max() + 1 == 75
    with pytest.raises(InputError, match="cut through groups"):
        GradientBoostingClassifier().fit(table, "y", groups="town", order="at")


def test_groups_keep_copies_from_being_learnt_by_heart():
    random = np.random.default_rng(0)
    groups = np.arange(150).repeat(6)
    X, y = random.normal(size=(150, 4))[groups], random.normal(size=150)[groups]
    assert GradientBoostingRegressor().fit(X, y).score(X, y) > 0.9
    assert GradientBoostingRegressor().fit(X, y, groups=groups).score(X, y) < 0.3
    assert GradientBoostingRegressor().fit(X, y, groups=groups * 0).n_iter_ == 100


def test_offsets_weights_and_constraints():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.random(2000), "log": np.log(random.uniform(1, 50, 2000))})
    counts = random.poisson(np.exp(table["age"] + table["log"]))
    model = GradientBoostingRegressor(loss="poisson", monotonic_cst={"age": 1}, random_state=0)
    ages = pd.DataFrame({"age": np.linspace(0.05, 0.95, 50)})
    rates = model.fit(table, counts, offset="log").predict(ages, offset=0)
    np.testing.assert_allclose(rates, np.exp(ages["age"]), rtol=0.08)
    assert (np.diff(rates) >= 0).all()
    model.fit(table, counts, np.full(2000, 2.0**-30), offset="log")
    np.testing.assert_array_equal(model.predict(ages, offset=0), rates)


def test_a_function_as_loss_is_searched_if_a_metric_can_score_it():
    model = GradientBoostingRegressor(loss=lambda y, raw: (raw - y, 1.0))
    assert model.fit(TABLE, "y").chosen_params_ == FORMER | {"n_estimators": 100}
    assert model.set_params(scoring="rmse").fit(TABLE, "y").learning_rate_ < 0.1
    assert model.score(labelled_table("value", seed=1), "y") > 0.7


def test_a_checkpoint_resumes_with_the_seed_that_was_drawn(tmp_path):
    stopped = GradientBoostingRegressor(checkpoint=tmp_path, callback=lambda round_, _: round_ == 9)
    seed = stopped.fit(TABLE, "y").seed_
    resumed = GradientBoostingRegressor(checkpoint=tmp_path).fit(TABLE, "y")
    assert resumed.n_iter_ > stopped.n_iter_ == 9
    assert_same_model(resumed, GradientBoostingRegressor(random_state=seed).fit(TABLE, "y"))


def test_a_warm_start_and_a_shorter_copy_keep_what_was_chosen(tmp_path):
    model = GradientBoostingRegressor(category_statistics=False, random_state=0)
    model.fit(TABLE, "y").save(tmp_path / "model")
    model = dtrees.load(tmp_path / "model")
    chosen, shorter = model.chosen_params_, model.truncate(5)
    np.testing.assert_array_equal(
        clone(shorter).fit(TABLE, "y").predict(TABLE), shorter.predict(TABLE)
    )
    with pytest.warns(dtrees.DataWarning, match="does not fit new trees"):
        assert model.set_params(warm_start=True).fit(TABLE, "y").chosen_params_ == chosen
    more = chosen | {"n_estimators": model.n_iter_ + 5}
    model.set_params(n_estimators=more["n_estimators"]).fit(TABLE, "y")
    expected = GradientBoostingRegressor(random_state=0, **more).fit(TABLE, "y")
    np.testing.assert_array_equal(model.predict(TABLE), expected.predict(TABLE))


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["replicated", "sharded"])
def test_every_place_chooses_alike_from_a_sample(cluster, monkeypatch, strategy):
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 200)
    model = GradientBoostingRegressor(learning_rate=0.8, max_depth=2, random_state=0)
    expected = clone(model).fit(TABLE, "y")
    with cluster.as_current(), dask.config.set({"dtrees.subtree-rows": 2}):
        model.set_params(strategy=strategy).fit(cut_at(TABLE, [70, 200]), "y")
    assert_same_model(model, expected)


def test_a_long_table_has_fewer_rounds_at_a_higher_rate(monkeypatch):
    short = GradientBoostingRegressor().fit(TABLE, "y")
    monkeypatch.setattr(choosing, "_MOST_VISITS", 1)
    monkeypatch.setattr(choosing, "_FEWEST_ROUNDS_ALLOWED", 40)
    long = GradientBoostingRegressor().fit(TABLE, "y")
    assert long.n_iter_ <= 40 < short.n_iter_
    assert long.learning_rate_ > 2 * short.learning_rate_


@pytest.mark.slow
def test_sparse_rows_choose_as_dense_ones_do():
    X, y = sparse_table()
    model = GradientBoostingRegressor(learning_rate=0.5, random_state=0)
    sparse, dense = (clone(model).fit(rows, y) for rows in (X, X.toarray()))
    np.testing.assert_array_equal(sparse.predict(X), dense.predict(X))
    with pytest.raises(InputError, match="max_cuts needs dense rows"):
        model.set_params(max_cuts=5).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two", "poisson"])
def test_the_sample_keeps_a_rare_target(monkeypatch, name):
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 1000)
    table = labelled_table("value", 30_000)
    table["y"] = 1 * (table["count"] >= 11)
    model = booster_for(name, "auto").fit(table, "y")
    assert 5 < table["y"].sum() < 20
    np.testing.assert_array_equal(model.predict(table).round(), table["y"])
    table["y"] = 1 * (table.index == 7)
    assert booster_for(name, "auto").fit(table, "y").predict(table).mean() < 0.001


def test_one_wild_target_does_not_end_the_fit():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 5))
    y = np.append(1000, 3 * X[1:, 0] + 0.5 * random.normal(size=1999))
    predictions = (
        GradientBoostingRegressor(random_state=0).fit(X[:1000], y[:1000]).predict(X[1000:])
    )
    assert np.median(np.abs(predictions - y[1000:])) < 0.6


def test_an_effect_that_starts_in_the_latest_rows_is_learnt():
    random = np.random.default_rng(0)
    flag = (np.arange(3000) >= 2400) & (random.random(3000) < 0.5)
    X, y = np.column_stack([flag, random.random(3000)]), 5 * flag + random.normal(size=3000)
    model = GradientBoostingRegressor(random_state=0).fit(X, y, order=np.arange(3000))
    assert model.predict(X[flag]).mean() == pytest.approx(y[flag].mean(), rel=0.02)

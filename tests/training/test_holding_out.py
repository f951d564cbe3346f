"""The one assignment of rows to folds, and what early stopping and pruning make of it."""

import pickle

import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees import InputError
from dtrees.kernels.permuting import shuffled_ranks
from dtrees.runtime.runner import Runner
from dtrees.selection.validation import SharedTable
from dtrees.training.scoring import fold_assignment
from dtrees.training.scoring.fold_assignment import Scheme, apply, assign_within_fit, rules_of
from tests.io import recording
from tests.support import assert_same_model, cut_at, ignoring_advice

pytestmark = ignoring_advice
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2000, 3)), RANDOM.normal(size=2000)
RARE = RANDOM.permutation(2000) < 12
TENTH = Scheme.holdout(0.1)


def shared(y, groups=None, order=None, model=None):
    model = model or dtrees.DecisionTreeClassifier()
    return SharedTable.read(model, (X[: len(y)], y, None, groups, None, order), Runner(1))


def assign(table, scheme, seed):
    return apply(table, rules_of(table, scheme, seed))


def folds(table, scheme, seed=0, way=assign):
    """Each row's fold, which must not depend on the blocks."""
    whole, in_pieces = (np.concatenate(way(one, scheme, seed)) for one in (table, table.split(777)))
    np.testing.assert_array_equal(whole, in_pieces)
    return whole


@pytest.mark.parametrize("size", [1, 2, 7, 64, 65, 1000])
def test_each_stratum_is_permuted_evenly(size):
    strata, firsts, sizes = np.zeros(size, int), np.zeros(1, int), np.array([size])
    places = np.array([shuffled_ranks(key, strata, firsts, sizes) for key in range(600)])
    assert (np.sort(places) == np.arange(size)).all()
    assert np.abs((places + 0.5).mean(axis=0) / size - 0.5).max() < 0.06


@pytest.mark.parametrize("n_first", [1, 7, 10])
def test_fifteen_rows_fill_ten_folds_for_every_seed(n_first):
    y = np.arange(15) < n_first
    table = shared(y).table
    for seed in range(50):
        found = folds(table, Scheme.cross_validation(10), seed)
        assert set(np.bincount(found, minlength=10)) == {1, 2}
        assert np.ptp(np.bincount(found[y], minlength=10)) <= 1
    tree = dtrees.DecisionTreeClassifier(random_state=0)
    assert len(dtrees.cross_validate(tree, X[:15], y, cv=10)) == 10


def test_early_stopping_holds_out_a_rare_class_for_every_seed():
    for seed in range(20):
        model = dtrees.GradientBoostingClassifier(1, early_stopping=True, scoring="roc_auc")
        assert model.set_params(random_state=seed).fit(X, RARE).validation_score_[0] == 0.5


@pytest.mark.parametrize("n_rare", [2, 12])
@pytest.mark.parametrize(
    ("groups", "limit"), [(None, 10_000), (np.arange(2000) // 20, 10_000), (np.arange(2000), 50)]
)
def test_both_sides_of_a_holdout_have_the_rare_class(monkeypatch, n_rare, groups, limit):
    monkeypatch.setattr(fold_assignment, "_MOST_GROUPS_TO_BALANCE", limit)
    y = np.isin(np.arange(2000), np.arange(n_rare) * 150)
    table = shared(y, groups).table
    for seed in range(8):
        is_held_out = folds(table, TENTH, seed) == 0
        assert 0 < y[is_held_out].sum() <= max(1, n_rare / 5)
        assert is_held_out.mean() == pytest.approx(0.1, abs=0.025)
        assert groups is None or not set(groups[is_held_out]) & set(groups[~is_held_out])


def test_a_long_tail_of_classes_or_a_large_group_does_not_swell_a_holdout():
    y = np.maximum(np.arange(2000) // 2 - 700, 0)
    assert (folds(shared(y).table, TENTH) == 0).sum() == 200
    groups = np.where(np.arange(2000) < 1400, np.arange(2000) // 700, np.arange(2000) // 20)
    assert (folds(shared(NOISE > 0, groups).table, TENTH) == 0).mean() < 0.13


@pytest.mark.parametrize("crowded", [0, 100, 250, 499, 500])
def test_a_time_with_most_of_the_rows_leaves_even_periods(crowded):
    times = np.append(np.arange(501), np.full(690, crowded))
    tree = dtrees.DecisionTreeRegressor(max_depth=1)
    found = dtrees.cross_validate(tree, X[: len(times)], NOISE[: len(times)], order=times)
    assert len(found) == 5
    assert found["rows_scored"].min() >= 49


def test_as_many_times_as_periods_are_enough():
    times = np.repeat(np.arange(6), [1, 900, 2, 1, 95, 1])
    found = folds(shared(NOISE[:1000] > 0, order=times).table, Scheme.cross_validation(5))
    np.testing.assert_array_equal(found, (times - 1) % 6)


def test_a_fit_on_ordered_rows_holds_out_the_latest_if_they_can_be_scored():
    times = np.arange(2000)
    table = shared(NOISE > 0, order=times).table
    np.testing.assert_array_equal(folds(table, TENTH, way=assign_within_fit) == 0, times >= 1800)
    periods = folds(table, Scheme.cross_validation(5), way=assign_within_fit)
    np.testing.assert_array_equal(periods, (times // 400 - 1) % 5)
    for y, order in ((times < 500, times), (NOISE > 0, times * 0)):
        is_held_out = folds(shared(y, order=order).table, TENTH, way=assign_within_fit) == 0
        assert y[is_held_out].sum() == pytest.approx(y.sum() / 10, abs=1)


@pytest.mark.parametrize("strategy", ["replicated", "sharded"])
def test_a_cluster_holds_out_and_weighs_the_rows_as_threads_do(cluster, strategy):
    table = pd.DataFrame(X, columns=[*"abc"]).assign(y=NOISE > 0, weight=(1 + RARE) / 2000)
    model = dtrees.GradientBoostingClassifier(2, early_stopping=True, random_state=0)
    expected = model.fit(table, "y", "weight").validation_score_
    with cluster.as_current():
        model.set_params(strategy=strategy).fit(cut_at(table, [0, 7, 900]), "y", "weight")
    np.testing.assert_array_equal(model.validation_score_, expected)


def learning_noise(**parameters):
    """Its error on rows that it has learnt is far below 1."""
    limits = {"learning_rate": 1, "max_depth": 12, "n_iter_no_change": 50, "random_state": 0}
    return dtrees.GradientBoostingRegressor(8, **limits | {"warm_start": True} | parameters)


@pytest.fixture(params=["as it is", "saved", "pickled", "truncated"])
def reopened(request, tmp_path):
    def saved(model):
        model.save(tmp_path / "model")
        return dtrees.load(tmp_path / "model")

    return {
        "as it is": lambda model: model,
        "saved": saved,
        "pickled": lambda model: pickle.loads(pickle.dumps(model)),
        "truncated": lambda model: model.truncate(7),
    }[request.param]


def test_a_warm_start_with_another_seed_validates_on_the_same_rows(reopened):
    model = learning_noise(early_stopping=True).fit(X, NOISE)
    before = model.validation_score_
    for seed in (1, None):
        model = reopened(model)
        model.set_params(n_estimators=model.n_iter_ + 1, random_state=seed).fit(X, NOISE)
        np.testing.assert_array_equal(model.validation_score_[:8], before[:8])
        assert -2 * model.train_score_[-1] < 0.3 < 0.9 < -2 * model.validation_score_[-1]


@pytest.mark.parametrize(
    ("first", "arguments", "then", "message"),
    [
        ({}, {}, {}, "learnt all rows"),
        ({"early_stopping": True}, {"X_val": X[:50], "y_val": NOISE[50:100]}, {}, "learnt all"),
        ({"early_stopping": True}, {}, {"validation_fraction": 0.3}, "validation_fraction=0.1"),
    ],
)
def test_a_warm_start_refuses_to_validate_on_learnt_rows(reopened, first, arguments, then, message):
    model = reopened(learning_noise(**first).fit(X, NOISE, **arguments))
    model.set_params(n_estimators=9, early_stopping=True, **then)
    with pytest.raises(InputError, match=message):
        model.fit(X, NOISE)
    assert model.fit(X, NOISE, X_val=-X, y_val=NOISE).n_iter_ == 9


def test_rows_that_a_later_round_has_learnt_are_not_held_out_again():
    model = learning_noise(early_stopping=True).fit(X, NOISE)
    model.set_params(n_estimators=9, early_stopping=False).fit(X, NOISE)
    with pytest.raises(InputError, match="learnt all rows"):
        model.set_params(n_estimators=10, early_stopping=True).fit(X, NOISE)


def test_rounds_that_held_out_the_latest_rows_go_on_only_with_that_order(tmp_path):
    model = learning_noise(early_stopping=True, checkpoint=tmp_path)
    by_time = shared(NOISE, order=np.arange(2000), model=model).fit(model)
    with pytest.raises(InputError, match="another order"):
        by_time.set_params(n_estimators=9).fit(X, NOISE)
    assert_same_model(model.fit(X, NOISE), learning_noise(early_stopping=True).fit(X, NOISE))


def test_a_checkpoint_goes_on_with_its_own_seed_and_held_out_rows(tmp_path):
    expected = learning_noise(early_stopping=True).fit(X, NOISE)
    model = learning_noise(early_stopping=True, warm_start=False, checkpoint=tmp_path)
    model.set_params(n_estimators=4).fit(X, NOISE)
    model.set_params(n_estimators=8, random_state=None).fit(X, NOISE)
    np.testing.assert_array_equal(model.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_booster_that_recorded_no_held_out_rows_cannot_validate_on_any(version):
    model = dtrees.load(recording.STORED / version / "booster-limits.dtrees")
    with pytest.raises(InputError, match="do not record which"):
        recording.fit(recording.MODELS["booster-limits"], 5, model, warm_start=True)
    assert model.n_iter_ == recording.N_ROUNDS

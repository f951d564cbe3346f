"""Target statistics: what they gain, that they leak nothing, and that all else still works."""

import pickle

import dask
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import dtrees
from dtrees import GradientBoostingClassifier, GradientBoostingRegressor, InputError
from dtrees.estimators.summary import summarise
from dtrees.families.boosting import statistics
from dtrees.io import container
from dtrees.tree.nodes import MISSING
from tests.io.recording import STORED
from tests.model.exports.test_exports import assert_both_runtimes_agree
from tests.support import assert_same_model, cut_at, ignoring_advice, table_of_ids
from tests.workers import KillOnce

pytestmark = ignoring_advice
TABLE, NEW = table_of_ids(4000), table_of_ids(1500, seed=1)
FEATURES = ["size", "user", "shop", "item"]


def fit(table=TABLE, target="value", n_rounds=20, arguments=None, **parameters):
    kind = GradientBoostingRegressor if target == "value" else GradientBoostingClassifier
    parameters = {"category_statistics": True, "max_depth": 3, "random_state": 0} | parameters
    return kind(n_rounds, **parameters).fit(table[FEATURES], table[target], **arguments or {})


def error_of(model):
    return metrics.mean_squared_error(NEW["value"], model.predict(NEW))


def sources_of(model):
    lookups = model._model.statistics.lookups
    return [[model.feature_names_in_[at] for at in one.places.columns] for one in lookups]


@pytest.fixture
def training_codes(monkeypatch):
    """The statistics' codes for the training rows of the last fit."""
    found, learn = [], statistics.Learner.learn_all

    def noting(learner, sources):
        learnt, table = learn(learner, sources)
        found[:] = [table.blocks[0].codes[:, len(FEATURES) :], learnt]
        return learnt, table

    monkeypatch.setattr(statistics.Learner, "learn_all", noting)
    return found


def test_the_default_keeps_those_that_gain_and_names_their_columns(run):
    model = fit(n_rounds="auto", category_statistics="auto", max_depth="auto")
    assert sources_of(model) == [["user"], ["shop"], ["item"], ["shop", "item"]]
    assert error_of(model) < 0.8 * error_of(fit(n_rounds="auto", category_statistics=False))
    model.save("model")
    assert run("describe", "model", "--json").json()["statistics"] == ["user", "shop", "item"]
    assert "holds the values of 'user', 'shop', 'item'" in run("describe", "model").out


def test_a_number_of_rounds_has_none_unless_it_asks():
    assert not sources_of(fit(category_statistics="auto"))


@pytest.mark.slow
@pytest.mark.parametrize("rows_per_id", [1, 8])
def test_random_ids_change_no_prediction_and_are_not_stored(rows_per_id, tmp_path):
    ids = np.random.default_rng(0).permutation(len(TABLE)) // rows_per_id
    table = TABLE.assign(id=[f"secret {one}" for one in ids])
    plain, with_ids = (
        GradientBoostingRegressor(random_state=0).fit(table[names], table["value"])
        for names in (FEATURES, ["id", *FEATURES])
    )
    np.testing.assert_array_equal(with_ids.predict(NEW.assign(id="new")), plain.predict(NEW))
    assert summarise(with_ids)["columns"]["id"].endswith("left out")
    with_ids.save(tmp_path / "model")
    assert b"secret" not in (tmp_path / "model").read_bytes()


def test_effects_are_the_shrunk_means_of_earlier_buckets(training_codes):
    """A plain twin. Its prior is found from the level whose effect the model holds most finely."""
    model = fit(arguments={"order": np.arange(len(TABLE))})
    (codes, learnt), levels = training_codes, model._model.schema.levels[2]
    lookup, table = learnt.lookups[1], TABLE.dropna(subset="shop")
    residuals = table["value"] - TABLE["value"].mean()
    by_level = residuals.groupby(table["shop"].map(levels.codes)).agg(["sum", "size"])
    priors = np.arange(0.5, 200, 0.01)[:, None]
    effects = by_level["sum"].to_numpy() / (by_level["size"].to_numpy() + priors)
    fits = (1 + lookup.edges[0].searchsorted(effects) == lookup.codes[:-2, 0]).all(axis=1)
    prior = np.median(priors[fits])
    buckets = table.index // (len(TABLE) // 32)
    for row in range(0, len(table), 37):
        earlier = residuals[(buckets < buckets[row]) & (table["shop"] == table["shop"].iloc[row])]
        expected = 1 + lookup.edges[0].searchsorted(earlier.sum() / (len(earlier) + prior))
        assert abs(int(codes[table.index[row], 2]) - expected) <= 1
    assert (codes[TABLE["shop"].isna(), 2:4] == MISSING).all()


@pytest.mark.parametrize("kind", ["rows", "groups"])
def test_no_row_is_told_its_own_target_or_its_groups(kind, training_codes):
    """The target is noise, which only a leak could foretell."""
    random = np.random.default_rng(0)
    users = random.integers(1000, size=len(TABLE))
    noise = random.normal(size=1000)[users] if kind == "groups" else random.normal(size=len(TABLE))
    table = TABLE.assign(user=users.astype(str), value=noise)
    fit(table, arguments={"groups": users} if kind == "groups" else None)
    effects, rows = training_codes[0][:, :2].T
    if kind == "groups":
        assert np.ptp(effects) == np.ptp(rows) == 0
    else:
        assert np.ptp(effects) > 100
        assert abs(np.corrcoef(effects, noise)[0, 1]) < 0.04


def test_with_an_order_no_row_is_told_that_its_level_comes_again(training_codes):
    """That would give away who leaves. So all first visits must look alike."""
    visits = np.random.default_rng(0).geometric(0.5, 1000)
    users, visit = np.arange(1000).repeat(visits), np.concatenate([*map(np.arange, visits)])
    table = TABLE[: len(users)].assign(user=users.astype(str), two=visit == visits[users] - 1)
    fit(table, "two", 1, {"order": visit + users / 1000})
    assert len(np.unique(training_codes[0][visit == 0, :2], axis=0)) == 1
    fit(table, "two", 1)
    assert len(np.unique(training_codes[0][visit == 0, 1])) > 3


def test_rows_of_one_time_inform_each_other():
    years = fit(n_rounds=60, arguments={"order": np.arange(len(TABLE)) // 2000})
    assert error_of(years) < 1.1 * error_of(fit(n_rounds=60))


def test_a_new_level_has_no_effect_and_no_rows(monkeypatch):
    monkeypatch.setattr("dtrees.table.survey.findings.sample_size", lambda *_: 1000)
    model = fit()._model
    lookup, levels = model.statistics.lookups[0], model.schema.levels[1]
    assert len(lookup.places.keys) == levels.n_levels < 700
    [place] = lookup.places.find(np.array([[0, levels.rare_code]], np.uint32))
    assert lookup.codes[place].tolist() == [1 + edges.searchsorted(0) for edges in lookup.edges]


def test_held_out_rows_inform_nothing():
    table = TABLE.assign(value=np.random.default_rng(0).normal(size=len(TABLE)))
    model = fit(table, n_rounds=60, early_stopping=True, n_iter_no_change=60)
    assert model.validation_score_.max() < 0.99 * model.validation_score_[0]
    model = fit(arguments={"X_val": NEW[FEATURES], "y_val": NEW["value"]})
    assert -2 * model.validation_score_[-1] == pytest.approx(error_of(model))


def test_rows_without_weight_inform_nothing():
    weights = np.arange(len(TABLE)) % 3
    spoilt = TABLE.assign(value=TABLE["value"].where(weights > 0, 9.0))
    first, second = (fit(one, arguments={"sample_weight": weights}) for one in (TABLE, spoilt))
    np.testing.assert_array_equal(first.predict(NEW), second.predict(NEW))


def test_only_the_commonest_keys_are_kept_where_they_are_too_many(monkeypatch):
    monkeypatch.setattr(statistics, "_MOST_SUMS", 100 * 32 * 3)
    monkeypatch.setattr(statistics, "_SAMPLE_ROWS", 3000)
    model = fit()
    assert [len(one.places.keys) for one in model._model.statistics.lookups] == [100, 20, 20, 100]
    assert error_of(model) < 0.9 * NEW["value"].var()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["value", "two", "many"])
def test_every_place_gives_one_model(cluster, target):
    expected = fit(target=target, n_rounds=3, early_stopping=True)
    for strategy in ("replicated", "sharded"):
        with cluster.as_current(), dask.config.set({"dtrees.subtree-rows": 2}):
            rows = cut_at(TABLE, [700, 700, 2500])
            assert_same_model(
                fit(rows, target, 3, early_stopping=True, strategy=strategy), expected
            )


@pytest.mark.slow
@pytest.mark.parametrize("task", ["add_sums", "with_earlier_rows", "answer"])
def test_a_killed_worker_changes_no_default_model(workers, tmp_path, task):
    flag, defaults = tmp_path / "killed", {"n_rounds": "auto", "learning_rate": 0.5}
    workers.fill_to(2)
    workers.client.register_plugin(KillOnce(task, flag, 1))
    with workers.starting_one_when(flag.exists), workers.client.as_current():
        model = fit(cut_at(TABLE, [900, 2500]), strategy="sharded", **defaults)
    assert flag.exists()
    assert_same_model(model, fit(**defaults))


@pytest.mark.slow
@pytest.mark.parametrize(("target", "max_bins"), [("value", 1000), ("two", 255), ("many", 16)])
def test_files_exports_and_explanations_agree(run, target, max_bins):
    model, rows = fit(target=target, max_bins=max_bins), NEW[FEATURES].copy()
    rows.loc[::7, "user"], rows.loc[::11, "item"] = "unheard of", "unheard of"
    rows.loc[::13, "user"] = None
    # Treelite's softmax rounds a probability twice to float32.
    assert_both_runtimes_agree(run, model, rows, 2e-7 if target == "many" else 1e-7)
    raw = model.decision_function(rows)
    for copy in dtrees.load("model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.decision_function(rows), raw)
        assert dtrees.to_frame(copy).equals(dtrees.to_frame(model))
    np.testing.assert_array_equal([*model.staged_decision_function(rows)][-1], raw)
    values = dtrees.shap_values(model, rows)
    assert values.shape[1] == len(FEATURES) + 1
    sums = values.sum(axis=1)
    np.testing.assert_allclose(sums[:, 1] if target == "two" else sums, raw, atol=1e-9)
    assert model.feature_importances_.sum() == pytest.approx(1)
    effect = "effect on 1" if target == "many" else "effect"
    assert f"shop and item ({effect})" in set(dtrees.to_frame(model)["feature"])


def test_replacing_a_column_replaces_its_statistics():
    model = fit(n_rounds=60)
    shuffled = NEW.assign(item=np.random.default_rng(0).permutation(NEW["item"]))
    rise = (
        metrics.root_mean_squared_error(NEW["value"], model.predict(shuffled))
        - error_of(model) ** 0.5
    )
    found = dtrees.permutation_importance(model, NEW[FEATURES], NEW["value"], scoring="rmse")
    assert found["mean"]["item"] == pytest.approx(rise, rel=0.2)
    for level, mean in dtrees.partial_dependence(model, NEW, "item").iloc[:3, 0].items():
        assert mean == pytest.approx(model.predict(NEW.assign(item=level)).mean())


def test_folds_learn_their_own():
    model = GradientBoostingRegressor(40, category_statistics=True, random_state=0)
    table = TABLE.assign(noise=np.random.default_rng(0).normal(size=len(TABLE)))
    assert dtrees.cross_validate(model, table[FEATURES], table["noise"], 2)["score"].max() < 0
    assert dtrees.cross_validate(model, table[FEATURES], table["value"], 2)["score"].min() > 0.3


def test_constraints_hold():
    model = fit(monotonic_cst={"size": -1}, interaction_cst=[["shop", "size"], ["item", "user"]])
    assert ["shop", "item"] not in sources_of(model)
    low, high = (model.predict(NEW.assign(size=size)) for size in (-1.0, 1.0))
    assert (high <= low).all()
    changed = NEW.assign(item="item 3", user="user 5")
    others = [model.predict(changed.assign(size=size)) for size in (-1.0, 1.0)]
    np.testing.assert_allclose(others[1] - others[0], high - low, atol=1e-9)


def test_a_warm_start_and_a_checkpoint_go_on_with_them(tmp_path):
    expected = fit(n_rounds=6)
    fit(n_rounds=3, warm_start=True).save(tmp_path / "model")
    model = dtrees.load(tmp_path / "model").set_params(n_estimators=6)
    assert_same_model(model.fit(TABLE[FEATURES], TABLE["value"]), expected)
    with pytest.raises(InputError, match="category_statistics has changed"):
        model.set_params(n_estimators=9, category_statistics=False).fit(
            TABLE[FEATURES], TABLE["value"]
        )
    fit(n_rounds=3, checkpoint=tmp_path / "trees")
    assert_same_model(fit(n_rounds=6, checkpoint=tmp_path / "trees", random_state=None), expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda metadata, arrays: arrays.update(statistic_edges=arrays["statistic_edges"][1:]),
        lambda metadata, arrays: arrays.update(
            statistic_keys=arrays["statistic_keys"][::-1].copy()
        ),
        lambda metadata, arrays: arrays.update(statistic_codes=arrays["statistic_codes"] | 255),
        lambda metadata, arrays: metadata["statistics"]["of"][0].update(columns=[1.0]),
        lambda metadata, arrays: metadata["statistics"]["of"][0].update(columns=[0]),
    ],
)
def test_damaged_statistics_are_refused(tmp_path, damage):
    fit(n_rounds=2).save(path := tmp_path / "model")
    damage(*(contents := container.read(path)))
    container.write(path, contents)
    with pytest.raises(InputError, match="damaged"):
        dtrees.load(path)


@pytest.mark.slow
def test_the_pairs_of_amazons_ids_are_learnt(public_data):
    table = pd.read_csv(public_data / "amazon-access.csv.gz", dtype=str)
    losses = [
        dtrees.evaluate(model.fit(table[:26_000], "ACTION"), table[26_000:], "ACTION")["log_loss"]
        for model in (
            GradientBoostingClassifier(rounds, random_state=0) for rounds in ("auto", 100)
        )
    ]
    assert losses[0] < 0.88 * losses[1]


def test_a_stored_model_predicts_as_it_did():
    model = dtrees.load(STORED / "v4-statistics" / "booster.dtrees")
    assert sources_of(model) == [["user"], ["shop"], ["item"], ["shop", "item"]]
    assert error_of(model) == pytest.approx(0.8830559780849502, rel=1e-12)

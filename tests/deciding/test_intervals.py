"""Intervals hold the share of the rows that they promise, wherever the noise is."""

import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dtrees
from tests.support import SERVER, cut_at, ignoring_advice, sparse_table, table_of_ids


def prices(n_rows, seed=0):
    """The noise grows tenfold with `risk`, on which the mean does not depend."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.random((n_rows, 4)), columns=["size", "risk", "a", "b"])
    table["town"] = random.choice(["Ayr", "Ely", "Rye"], n_rows)
    noise = random.normal(size=n_rows) * 0.3 * 10 ** table["risk"]
    return table.assign(y=5 * table["size"] + (table["town"] == "Ely") + noise)


TRAIN, APART, NEW = prices(3000), prices(3000, 1), prices(9000, 2)
MODELS = {
    "forest": lambda: dtrees.RandomForestRegressor(60, min_samples_leaf=3, random_state=0),
    "booster": lambda: dtrees.GradientBoostingRegressor(40, max_depth=3, random_state=0),
    "tree": lambda: dtrees.DecisionTreeRegressor(max_depth=3, random_state=0),
    "spline": lambda: dtrees.MARSRegressor(max_terms=5, random_state=0),
}


def calibrated(name):
    return MODELS[name]().fit(TRAIN, "y").calibrate(TRAIN if name == "forest" else APART, "y")


def is_held(model, rows, coverage=0.9, **more):
    low, high = model.predict_interval(rows, coverage, **more).T
    return ((low <= rows["y"]) & (rows["y"] <= high)).to_numpy()


def from_onnx(model, rows, **options):
    session = onnxruntime.InferenceSession(dtrees.to_onnx(model, **options).SerializeToString())
    features = json.loads(session.get_modelmeta().custom_metadata_map["dtrees"])["features"]
    return np.column_stack(session.run(["low", "high"], {"X": SERVER["encode"](rows, features)}))


@pytest.mark.parametrize("name", MODELS)
def test_each_third_of_the_noise_is_covered(name):
    model = calibrated(name)
    assert 0.88 < (held := is_held(model, NEW)).mean() < 0.92
    assert pd.Series(held).groupby(pd.qcut(NEW["risk"], 3)).mean().between(0.85, 0.95).all()
    assert is_held(model, NEW, 0.5).mean() == pytest.approx(0.5, abs=0.03)
    assert is_held(model, NEW, 0.99).mean() == pytest.approx(0.99, abs=0.006)


@pytest.mark.parametrize("name", MODELS)
def test_reports_files_and_exports_have_them(name, tmp_path):
    model, rows = calibrated(name), NEW[:900].assign(size=NEW["size"].mask(NEW["a"] < 0.1))
    bounds, held = model.predict_interval(rows), is_held(model, rows)
    for weights in (None, rows["b"].to_numpy()):
        report = dtrees.evaluate(model, rows, "y", sample_weight=weights)
        assert report["coverage"] == pytest.approx(np.average(held, weights=weights))
        width = np.average(np.diff(bounds)[:, 0], weights=weights)
        assert report["interval_width"] == pytest.approx(width)
    by_town = dtrees.evaluate(model, rows, "y", by="town")["coverage"]
    assert_allclose(by_town, pd.Series(held).groupby(rows["town"]).mean())
    model.save(tmp_path / "model")
    for twin in dtrees.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict_interval(rows), bounds)
    assert_allclose(
        from_onnx(model, rows, coverage=0.8), model.predict_interval(rows, 0.8), 0, 1e-9
    )
    lazy = model.predict_interval(cut_at(rows, [0, 5]), keep="town").compute()
    assert lazy.columns.tolist() == ["town", "low", "high"]
    assert_array_equal(lazy[["low", "high"]], bounds)
    with pytest.raises(dtrees.InputError, match="Call calibrate"):
        model.fit(TRAIN, "y").predict_interval(rows)


@pytest.mark.parametrize("name", MODELS)
def test_they_are_the_same_on_a_cluster_and_for_a_loaded_model(name, cluster):
    model, rows = MODELS[name]().fit(TRAIN, "y"), TRAIN if name == "forest" else APART
    loaded = pickle.loads(pickle.dumps(model))
    with cluster.as_current():
        loaded.calibrate(cut_at(rows, [0, 11, 1700]), "y")
    expected = model.calibrate(rows, "y").predict_interval(NEW)
    assert_array_equal(loaded.predict_interval(NEW), expected)
    assert getattr(loaded, "oob_report_", None) == getattr(model, "oob_report_", None)


def test_past_the_sample_they_do_not_depend_on_the_partitions():
    model, rows = MODELS["tree"]().fit(TRAIN, "y"), prices(80_000, 3)
    expected = model.calibrate(rows, "y").predict_interval(NEW)
    assert_array_equal(model.calibrate(cut_at(rows, [30_001]), "y").predict_interval(NEW), expected)
    assert is_held(model, NEW).mean() == pytest.approx(0.9, abs=0.01)


def test_they_hold_for_new_groups():
    def customers(seed):
        random = np.random.default_rng(seed)
        owner, traits = np.arange(400).repeat(8), random.normal(size=(400, 3))
        y = traits[owner, 0] + 2 * traits[owner, 2] + random.normal(scale=0.2, size=len(owner))
        return pd.DataFrame({"a": traits[owner, 0], "b": traits[owner, 1], "id": owner, "y": y})

    train, new = customers(0), pd.concat(map(customers, range(2, 7)))
    forest = MODELS["forest"]().fit(train, "y", groups="id").calibrate(train, "y", groups="id")
    booster = MODELS["booster"]().fit(train, "y", groups="id")
    booster.calibrate(customers(1), "y", groups="id")
    assert 0.86 < is_held(forest, new).mean() < 0.94
    assert 0.86 < is_held(booster, new).mean() < 0.94
    assert forest.oob_report_["coverage"] == pytest.approx(0.9, abs=0.01)
    with pytest.raises(dtrees.InputError, match="these count as 5"):
        booster.calibrate(customers(1)[:40], "y", groups="id")
    with pytest.raises(dtrees.InputError, match="other weights or groups"):
        forest.calibrate(train, "y")
    for model in forest, booster:
        with pytest.raises(dtrees.InputError, match="The fit had groups"):
            model.calibrate(customers(1), "y")
    with pytest.raises(dtrees.InputError, match="these count as 1"):
        booster.calibrate(customers(1), "y", groups=np.arange(3200).clip(max=20))


@pytest.mark.parametrize("family", [dtrees.ExtraTreesRegressor, dtrees.DecisionTreeRegressor])
def test_rows_that_it_has_exactly_are_noticed(family):
    with pytest.warns(dtrees.DataWarning, match="far too narrow"):
        family().fit(TRAIN[:900], "y").calibrate(TRAIN[500:1100], "y")


def test_too_few_rows_are_named():
    model = MODELS["tree"]().fit(TRAIN, "y")
    with pytest.raises(dtrees.InputError, match=r"at least 9 rows .* count as 8"):
        model.calibrate(APART[:8], "y")
    assert is_held(model.calibrate(APART[:19], "y"), APART[:19], 0.95).mean() > 0.8
    with pytest.raises(dtrees.InputError, match=r"at least 99 rows .* count as 19"):
        model.predict_interval(cut_at(NEW, [5]), 0.99)
    for coverage in (90, 0, 1, "most", None):
        with pytest.raises(dtrees.InputError, match="between 0 and 1"):
            model.predict_interval(NEW, coverage)


def test_counts_with_an_offset_stay_at_zero_or_above():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.random(6000), "log": random.uniform(-1, 4, 6000)})
    rows["y"] = random.poisson(np.exp(rows["log"] + rows["x"]))
    model = dtrees.GradientBoostingRegressor(30, loss="poisson", max_depth=2)
    model.fit(rows[:2000], "y", offset="log").calibrate(rows[2000:4000], "y")
    assert model.predict_interval(rows).min() == 0
    for some in rows[4000:].query("log < 1.5"), rows[4000:].query("log > 1.5"):
        assert 0.85 < is_held(model, some).mean() < 0.95


def claims(n_rows, seed, chance):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.random((n_rows, 3)), columns=["risk", "a", "b"])
    has_claim = random.random(n_rows) < chance(rows["risk"])
    return rows.assign(y=has_claim * random.lognormal(7, 1, n_rows))


@pytest.mark.parametrize(
    ("chance", "booked"),
    [
        (lambda _: 0.02, lambda y: y),
        (lambda _: 0.02, lambda y: y.mask(y.index == 0, -0.01)),
        (lambda _: 0.02, lambda y: 5.1 - y),
        (lambda risk: 0.3 * risk**8, lambda y: y),
        (lambda risk: risk**2, lambda y: y),
        (lambda _: 0, lambda y: y),
    ],
)
def test_out_of_bag_they_hold_where_most_targets_have_one_value(chance, booked):
    train, new = claims(3000, 0, chance), claims(9000, 1, chance)
    share = np.mean(new["y"] == 0)
    train["y"], new["y"] = booked(train["y"]), booked(new["y"])
    model = dtrees.RandomForestRegressor(random_state=0).fit(train, "y").calibrate(train, "y")
    for coverage in (0.8, 0.9):
        assert coverage - 0.02 < is_held(model, new, coverage).mean() < max(coverage, share) + 0.04
    bounds = model.predict_interval(new)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_interval(new), bounds)


@pytest.mark.parametrize("name", ["forest", "spline"])
def test_rare_claims_widen_only_the_risky_rows(name):
    train, apart, new = (claims(6000, seed, lambda risk: 0.6 * risk**8) for seed in range(3))
    model = MODELS[name]().fit(train, "y").calibrate(train if name == "forest" else apart, "y")
    is_risky, widths = new["risk"] > 0.9, np.diff(model.predict_interval(new, 0.99))[:, 0]
    assert widths[new["risk"] < 0.4].mean() < widths[is_risky].mean() / 5
    assert is_held(model, new[is_risky]).mean() > 0.75
    assert model.predict_interval(new)[:, 1].min() >= 0


def test_only_low_predictions_reach_down_to_zero():
    rows = claims(3000, 0, lambda risk: risk > 0.5)
    rows["y"] = (rows["y"] > 0) * (100 + rows["y"] % 1)
    model = MODELS["tree"]().fit(rows[:1500], "y").calibrate(rows[1500:], "y")
    low = model.predict_interval(rows)[:, 0]
    assert low[rows["risk"] < 0.45].max() == 0
    assert low[rows["risk"] > 0.55].min() > 99


def test_weights_choose_the_rows_that_count():
    weights = (APART["risk"] > 0.5) * 0.01
    model = MODELS["tree"]().fit(TRAIN.drop(columns="risk"), "y").calibrate(APART, "y", weights)
    assert is_held(model, NEW[NEW["risk"] > 0.5]).mean() == pytest.approx(0.9, abs=0.025)


@ignoring_advice
def test_target_statistics_sparse_rows_and_no_errors_at_all():
    rows = table_of_ids(6000).drop(columns=["two", "many"])
    model = dtrees.GradientBoostingRegressor(20, category_statistics=True, random_state=0)
    model.fit(rows[:3000], "value").calibrate(rows[3000:], "value")
    assert_allclose(from_onnx(model, rows), model.predict_interval(rows), atol=1e-9)

    table, value = sparse_table(2000)
    forest = (
        MODELS["forest"]().fit(table[:1000], value[:1000]).calibrate(table[:1000], value[:1000])
    )
    assert 0.86 < dtrees.evaluate(forest, table[1000:], value[1000:])["coverage"] < 0.94

    exact = MODELS["tree"]().fit([[0], [1]], [1.0, 2.0]).calibrate([[0], [1]] * 9, [1.0, 2.0] * 9)
    assert exact.predict_interval([[1]]).tolist() == [[2, 2]]

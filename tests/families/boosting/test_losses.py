"""More losses, offsets and a function as loss, beside LightGBM and scikit-learn."""

import pickle

import dask.array as da
import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import xgboost
from scipy.special import expit, huber
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

import dtrees
from dtrees import GradientBoostingClassifier, GradientBoostingRegressor, InputError
from tests.support import assert_same_model, cut_at

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.random((8000, 3)).round(2), columns=["a", "b", "c"])
RISK, EXPOSURE = np.exp(np.sin(4 * X["a"]) + X["b"]), RANDOM.uniform(0.05, 2, len(X))
COUNTS = RANDOM.poisson(RISK * EXPOSURE)
CLAIMS = X.assign(cover=np.log(EXPOSURE), y=COUNTS)
OURS = {"n_estimators": 60, "max_depth": 3, "random_state": 0}
THEIRS = OURS | {"reg_lambda": 1, "min_child_samples": 1, "min_child_weight": 1, "verbose": -1}
TRAIN, TEST = slice(4000), slice(4000, None)
AMOUNTS = {
    "gamma": RANDOM.gamma(2, RISK / 2),
    "tweedie": RANDOM.gamma(RANDOM.poisson(RISK / 3), 3),
    "huber": (RISK + RANDOM.standard_t(2, len(X))).to_numpy(),
}
DEVIANCES = {
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": lambda *pair, **more: metrics.mean_tweedie_deviance(*pair, power=1.5, **more),
    "huber": lambda y, found, sample_weight=None: np.average(huber(1, y - found), 0, sample_weight),
}


@pytest.fixture(scope="module")
def priced():
    return GradientBoostingRegressor(loss="poisson", **OURS).fit(CLAIMS, "y", offset="cover")


@pytest.mark.parametrize("loss", AMOUNTS)
def test_a_loss_is_within_a_hundredth_of_its_peers(loss):
    y, deviance = AMOUNTS[loss], DEVIANCES[loss]
    ours = GradientBoostingRegressor(loss=loss, **OURS).fit(X[TRAIN], y[TRAIN])
    peers = [lightgbm.LGBMRegressor(objective=loss, alpha=1.0, **THEIRS)]
    if loss == "gamma":
        peers.append(HistGradientBoostingRegressor(loss, max_iter=60, max_depth=3))
    found = deviance(y[TEST], ours.predict(X[TEST]))
    for peer in peers:
        assert found < 1.01 * deviance(y[TEST], peer.fit(X[TRAIN], y[TRAIN]).predict(X[TEST]))
    assert dtrees.evaluate(ours, X[TEST], y[TEST])["loss"] == pytest.approx(found)
    weighted = dtrees.evaluate(ours, X, y, sample_weight=EXPOSURE)["loss"]
    assert weighted == pytest.approx(deviance(y, ours.predict(X), sample_weight=EXPOSURE))


@pytest.mark.parametrize(("loss", "problem"), [("gamma", "0 or less"), ("tweedie", "negative")])
def test_targets_outside_a_loss_are_refused(loss, problem):
    with pytest.raises(InputError, match=f"are {problem}"):
        GradientBoostingRegressor(loss=loss).fit(X, COUNTS - 1)


def test_l1_is_xgboosts():
    settings = {"n_estimators": 5, "max_depth": 3}
    ours = GradientBoostingRegressor(l1_regularization=40, **settings).fit(X, COUNTS)
    peer = xgboost.XGBRegressor(reg_alpha=40, learning_rate=0.1, **settings).fit(X, COUNTS)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), rtol=1e-5)


def test_an_offset_finds_the_rate(priced):
    assert priced.feature_names_in_.tolist() == ["a", "b", "c"]
    rates = priced.predict(X, offset=0)
    peer = lightgbm.LGBMRegressor(objective="poisson", **THEIRS)
    peer.fit(X, COUNTS / EXPOSURE, sample_weight=EXPOSURE)
    assert np.abs(rates / RISK - 1).mean() < np.abs(peer.predict(X) / RISK - 1).mean() < 0.1
    np.testing.assert_allclose(priced.predict(CLAIMS), rates * EXPOSURE)
    np.testing.assert_allclose(priced.predict(X, offset=np.log(2)), 2 * rates)
    np.testing.assert_allclose(np.exp(priced.decision_function(CLAIMS)), rates * EXPOSURE)
    expected = metrics.mean_poisson_deviance(COUNTS, rates * EXPOSURE)
    assert dtrees.evaluate(priced, CLAIMS, "y")["loss"] == pytest.approx(expected)
    assert -2 * priced.train_score_[-1] == pytest.approx(expected)
    assert priced.score(CLAIMS, "y") == pytest.approx(metrics.r2_score(COUNTS, rates * EXPOSURE))
    shares = dtrees.shap_values(priced, CLAIMS[:50]).sum(axis=1)
    np.testing.assert_allclose(shares, priced.decision_function(CLAIMS[:50]), atol=1e-12)


def test_an_offset_comes_in_any_container(priced, tmp_path):
    expected, offsets = priced.predict(CLAIMS), CLAIMS["cover"].to_numpy()
    priced.save(tmp_path / "model")
    scene = xr.Dataset(
        {name: (("i", "j"), one.values.reshape(80, 100)) for name, one in CLAIMS.items()}
    )
    for found in (
        dtrees.load(tmp_path / "model").predict(CLAIMS),
        priced.predict(X, offset=offsets),
        priced.predict(cut_at(CLAIMS, [0, 300])),
        priced.predict(cut_at(X, [300]), offset=da.from_array(offsets, 700)),
        priced.predict(da.from_array(X.to_numpy(), (900, 3)), offset=offsets),
        priced.predict(X, offset=offsets, keep="a")["prediction"],
        priced.predict(scene.chunk(i=30)),
        list(priced.staged_predict(CLAIMS))[-1],
        list(priced.staged_predict(dd.from_pandas(CLAIMS, 2)))[-1],
    ):
        np.testing.assert_array_equal(np.asarray(found).ravel(), expected)


def test_an_offset_is_not_forgotten_in_silence(priced):
    with pytest.raises(InputError, match="offset needs the column 'cover'"):
        priced.predict(X)
    unnamed = GradientBoostingRegressor(2, loss="poisson").fit(X, COUNTS, offset=np.log(EXPOSURE))
    with pytest.raises(InputError, match=r"fitted with an offset.*offset=0 for the rate"):
        unnamed.predict(X)
    with pytest.raises(InputError, match="offset and offset_val come together"):
        unnamed.fit(X, COUNTS, offset=EXPOSURE, X_val=X, y_val=COUNTS)
    for export in (dtrees.to_onnx, dtrees.to_treelite):
        with pytest.raises(InputError, match="fitted with an offset"):
            export(priced)
    with pytest.raises(InputError, match="offset needs a booster"):
        dtrees.DecisionTreeRegressor().fit(X, COUNTS).predict(X, offset=EXPOSURE)
    with pytest.raises(InputError, match="3 classes have one each"):
        GradientBoostingClassifier().fit(X, COUNTS % 3, offset=EXPOSURE)


def test_shards_agree_on_offsets_and_validation_rows(on_cluster):
    def fit(table, **more):
        model = GradientBoostingClassifier(4, random_state=0, scoring="roc_auc", **more)
        return model.fit(table, "y", offset="cover", X_val=rows[:500])

    rows = CLAIMS.assign(y=COUNTS > 1)
    sharded = fit(cut_at(rows, [1000, 5000]), strategy="sharded")
    assert_same_model(sharded, fit(rows))
    assert sharded.validation_score_[-1] == dtrees.evaluate(sharded, rows[:500], "y")["roc_auc"]


def test_a_function_as_loss_grows_the_trees_of_its_twin(tmp_path):
    y = (COUNTS > 1).astype(int)
    even = np.full(len(X), -np.log(y.mean() / (1 - y.mean())))

    def log_loss(y, raw):
        return expit(raw) - y, expit(raw) * expit(-raw)

    twin = GradientBoostingClassifier(5, max_depth=3).fit(X, y)
    model = GradientBoostingClassifier(5, max_depth=3, loss=log_loss).fit(X, y, offset=-even)
    expected = model.decision_function(X, offset=-even)
    np.testing.assert_allclose(expected, twin.decision_function(X), atol=1e-9)
    model.save(tmp_path / "model")
    for copy in (dtrees.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.decision_function(X, offset=-even), expected)


def test_a_function_as_loss_stops_early_by_a_figure(on_cluster):
    model = GradientBoostingRegressor(500, loss=lambda y, raw: (raw - y, 1), early_stopping=True)
    with pytest.raises(InputError, match="as scoring"):
        model.fit(X, COUNTS)
    assert model.set_params(scoring="rmse").fit(X, COUNTS).n_iter_ < 100
    with pytest.raises(InputError, match="must return a pair"):
        model.set_params(loss=lambda y, raw: raw - y).fit(X, COUNTS)


def test_tweedies_steps_do_not_overshoot_near_poisson():
    y = np.where(X["a"] > 0.98, 1000.0, COUNTS)
    model = GradientBoostingRegressor(5, loss="tweedie", power=1.01, learning_rate=0.3).fit(X, y)
    assert (np.diff(model.train_score_) > 0).all()


def test_a_pipeline_passes_on_a_named_offset(priced):
    expected = dtrees.evaluate(priced, CLAIMS, "y")["loss"]
    assert dtrees.evaluate(make_pipeline(priced), CLAIMS, "y")["loss"] == expected
    rises = dtrees.permutation_importance(priced, CLAIMS, "y", scoring="loss")["mean"]
    shuffled = CLAIMS.assign(a=X["a"].to_numpy()[::-1])
    assert rises["a"] == pytest.approx(
        dtrees.evaluate(priced, shuffled, "y")["loss"] - expected, 0.1
    )

"""Every estimator goes through every public method, function, plot and command.

The support table in docs/api.md says which of those calls work. A call that works must agree with
the model's own predictions, and any other must be refused with an `InputError`.
"""

import contextlib
import inspect
import io
import json
import pickle
import re
import sqlite3
import warnings
from pathlib import Path
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import treelite
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier

import dtrees
from dtrees.cli.main import commands
from tests.support import SERVER, start_cluster

N_ROWS, N_TREES = 240, 8
FEATURES = ["size", "town", "noise"]
TIMES = [1.0, 5.0]


def make_table():
    """Every target depends most on `size`, a little on `town` and not on `noise`."""
    random = np.random.default_rng(0)
    size, town = random.normal(size=N_ROWS), random.choice(["Ayr", "Ely", "Rye"], N_ROWS)
    value = 10 + 2 * size + (town == "Ely") + random.normal(scale=0.3, size=N_ROWS)
    return pd.DataFrame(
        {
            "size": np.where(random.random(N_ROWS) < 0.05, np.nan, size),
            "town": town,
            "noise": random.random(N_ROWS),
            "label": np.where(value > 10.7, "yes", "no"),
            "grade": np.array(["low", "mid", "top"])[np.digitize(value, [9.5, 11.5])],
            "value": value,
            "cost": 3 * size + random.normal(size=N_ROWS),
            "event": random.random(N_ROWS) < 0.8,
            "time": 3 * np.exp(10 - value),
            "arm": (arm := random.random(N_ROWS) < 0.5),
            "gain": arm * value,
        }
    )


TABLE = make_table()
X = TABLE[FEATURES]


# The estimators


class Case(NamedTuple):
    estimator: str
    column: str  # of the support table
    flag: str  # the value of --model
    targets: list[str]
    parameters: dict


FOREST = {
    "n_estimators": N_TREES,
    "max_depth": 4,
    "bootstrap": True,
    "oob_score": True,
    "max_samples": 0.3,  # so that every row is out of some bag
}
QUANTILE_FOREST = FOREST | {"keep_quantiles": True}
BOOSTER = {"n_estimators": N_TREES, "max_depth": 2, "learning_rate": 0.4}
CHAID = {"min_samples_split": 40, "min_samples_leaf": 20}
CASES = [
    Case("RandomForestClassifier", "Forests", "forest", ["label"], FOREST),
    Case("RandomForestClassifier", "Forests", "forest", ["grade"], FOREST),
    Case("RandomForestRegressor", "Forests", "forest", ["value"], QUANTILE_FOREST),
    Case("BaggedTreesClassifier", "Forests", "bagging", ["label"], FOREST),
    Case("BaggedTreesRegressor", "Forests", "bagging", ["value"], QUANTILE_FOREST),
    Case("ExtraTreesClassifier", "Forests", "extra-trees", ["label"], FOREST),
    Case("ExtraTreesRegressor", "Forests", "extra-trees", ["value"], QUANTILE_FOREST),
    Case("RandomForestClassifier", "Multi-output forests", "forest", ["label", "grade"], FOREST),
    Case("RandomForestRegressor", "Multi-output forests", "forest", ["value", "cost"], FOREST),
    Case("DecisionTreeClassifier", "Decision trees", "tree", ["label"], {"max_depth": 3}),
    Case("DecisionTreeRegressor", "Decision trees", "tree", ["value"], {"max_depth": 3}),
    Case("ID3Classifier", "Classic trees", "id3", ["label"], {"max_depth": 1}),
    Case("C45Classifier", "Classic trees", "c45", ["grade"], {"max_depth": 3}),
    Case("CHAIDClassifier", "Classic trees", "chaid", ["label"], CHAID),
    Case("CHAIDRegressor", "Classic trees", "chaid", ["value"], CHAID),
    Case("ConditionalTreeClassifier", "Classic trees", "ctree", ["label"], {"max_depth": 3}),
    Case("ConditionalTreeRegressor", "Classic trees", "ctree", ["value"], {"max_depth": 3}),
    Case("GradientBoostingClassifier", "Boosting", "boosting", ["label"], BOOSTER),
    Case("GradientBoostingClassifier", "Boosting", "boosting", ["grade"], BOOSTER),
    Case("GradientBoostingRegressor", "Boosting", "boosting", ["value"], BOOSTER),
    Case("MARSClassifier", "MARS", "mars", ["label"], {}),
    Case("MARSRegressor", "MARS", "mars", ["value"], {}),
    Case("RandomSurvivalForest", "Survival", "survival", ["event", "time"], FOREST),
    Case("IsolationForest", "Isolation", "isolation", [], {"n_estimators": N_TREES}),
    Case("CausalForest", "Causal", "causal", ["gain"], {"n_estimators": 4 * N_TREES}),
]


class Fitted:
    """One fit, its files, and the results with which every other call must agree."""

    def __init__(self, case, folder):
        self.case = case
        self.more = {"treatment": "arm"} if case.column == "Causal" else {}
        self.table = TABLE[[*FEATURES, *case.targets, *self.more.values()]]
        self.y = case.targets[0] if len(case.targets) == 1 else case.targets or None
        self.model = getattr(dtrees, case.estimator)(random_state=0, **case.parameters)
        self.model.fit(self.table, self.y, **self.more)
        self.predictions = self.model.predict(X)

        # Rows by outputs: probabilities, predicted numbers, risks or anomaly scores.
        if is_classifier(self.model):
            self.outputs = as_matrix(self.model.predict_proba(X))
        elif case.column == "Isolation":
            self.outputs = as_matrix(-self.model.score_samples(X))
        else:
            self.outputs = as_matrix(self.predictions)

        self.model_file, self.data_file = folder / "model.dtrees", folder / "table.parquet"
        self.model.save(self.model_file)
        self.table.to_parquet(self.data_file)

    def score_of(self, predictions):
        """The accuracy, R² or concordance, computed without dtrees; or the Qini coefficient."""
        if self.case.column == "Causal":
            return self.model.oob_score_  # as `evaluate` scores its own rows out of bag
        if self.case.column == "Survival":
            time, event = TABLE["time"].to_numpy(), TABLE["event"].to_numpy()
            is_earlier = event[:, None] & (time[:, None] < time)
            return (np.sign(predictions[:, None] - predictions)[is_earlier].mean() + 1) / 2
        actual, predictions = TABLE[self.case.targets].to_numpy(), as_matrix(predictions)
        if is_classifier(self.model):
            return (actual == predictions).all(axis=1).mean()
        return np.mean(1 - np.mean((actual - predictions) ** 2, axis=0) / actual.var(axis=0))

    @property
    def score(self):
        return pytest.approx(self.score_of(self.predictions))

    @property
    def shap_totals(self):
        """Rows by outputs: what a row's SHAP values and its base value sum to."""
        if self.case.column == "Isolation":
            return np.log(self.outputs)
        if self.case.column != "Boosting":
            return self.outputs
        raw = as_matrix(self.model.decision_function(X))
        return np.hstack([-raw, raw]) if self.outputs.shape[1] == 2 else raw

    @property
    def training_flags(self):
        flags = ["--model", self.case.flag, "--seed", 0, "--output", "new.dtrees", "--json"]
        for target in self.case.targets:
            flags += ["--event" if target == "event" else "--target", target]
        for name, value in self.case.parameters.items():
            flags += ["--set", f"{name}={value}"]
        return flags + ["--treatment", "arm"] * bool(self.more)

    def assert_same(self, other):
        assert type(other) is type(self.model)
        assert_array_equal(other.predict(X), self.predictions)
        assert_array_equal(other.feature_importances_, self.model.feature_importances_)


def as_matrix(result):
    """Rows by outputs. A multi-output classifier's list of arrays is put side by side."""
    return np.hstack(result) if isinstance(result, list) else np.reshape(result, (N_ROWS, -1))


# The calls. Each check starts with the call that it names, so that a refusal comes from that call.

CHECKS = {}


def checks(*names):
    """Register a check. It is given those of the test's fixtures that it names, and `name`."""

    def register(check):
        CHECKS.update(dict.fromkeys(names, check))
        return check

    return register


@checks("fit")
def check_fit(fitted, model):
    fitted.assert_same(
        clone(model).fit(dd.from_pandas(fitted.table, npartitions=3), fitted.y, **fitted.more)
    )
    assert model.feature_names_in_.tolist() == FEATURES
    assert model.feature_importances_.sum() == pytest.approx(1)


@checks("predict")
def check_predict(fitted, model):
    lazy = model.predict(dd.from_pandas(X, npartitions=3))
    assert_array_equal(lazy.compute().to_numpy(), fitted.predictions)
    assert_array_equal(model.predict(X[:1]), fitted.predictions[:1])
    kept = model.predict(X, keep="town")
    assert kept.pop("town").tolist() == X["town"].tolist()
    assert_array_equal(kept, as_matrix(fitted.predictions))


@checks("save", "load")
def check_saving(fitted, model):
    fitted.assert_same(dtrees.load(fitted.model_file))
    fitted.assert_same(pickle.loads(pickle.dumps(model)))


@checks("score")
def check_score(fitted, model):
    score = model.score(fitted.table, fitted.y)
    assert score == fitted.score
    assert score > 0.6


@checks("predict_proba")
def check_predict_proba(fitted, model):
    probabilities, classes = model.predict_proba(X), model.classes_
    if model.n_outputs_ == 1:
        probabilities, classes = [probabilities], [classes]
    predictions = as_matrix(fitted.predictions).T
    for shares, labels, predicted in zip(probabilities, classes, predictions, strict=True):
        assert_allclose(shares.sum(axis=1), 1)
        assert_array_equal(labels[shares.argmax(axis=1)], predicted)


@checks("predict_log_proba")
def check_predict_log_proba(fitted, model):
    assert_allclose(np.exp(as_matrix(model.predict_log_proba(X))), fitted.outputs, atol=1e-12)


@checks("decision_function")
def check_decision_function(fitted, model):
    raw = model.decision_function(X)
    if fitted.case.column == "Isolation":
        assert_array_equal(np.where(raw < 0, -1, 1), fitted.predictions)
    elif is_classifier(model):
        odds = np.exp(raw if raw.ndim == 2 else np.column_stack([np.zeros(N_ROWS), raw]))
        assert_allclose(odds / odds.sum(axis=1, keepdims=True), fitted.outputs, atol=1e-12)
    else:
        assert_allclose(raw, fitted.predictions)


@checks("staged_predict", "staged_predict_proba", "staged_decision_function")
def check_stages(model, name):
    stages = list(getattr(model, name)(X))
    assert len(stages) == N_TREES
    assert_array_equal(stages[-1], getattr(model, name.removeprefix("staged_"))(X))


@checks("truncate")
def check_truncate(model):
    assert_array_equal(model.truncate(3).predict(X), list(model.staged_predict(X))[2])


@checks("predict_quantiles")
def check_predict_quantiles(fitted, model):
    low, high = model.predict_quantiles(X, [0, 1]).T
    assert np.all((low <= fitted.predictions) & (fitted.predictions <= high))


@checks("predict_survival")
def check_predict_survival(fitted, model):
    early, late = model.predict_survival(X, TIMES).T
    assert np.all((late >= 0) & (late <= early) & (early <= 1))
    assert np.corrcoef(late, fitted.predictions)[0, 1] < -0.5


@checks("score_samples")
def check_score_samples(model):
    scores = model.score_samples(X)
    assert np.all((scores > -1) & (scores < 0))
    assert_allclose(scores - model.offset_, model.decision_function(X), atol=1e-12)


@checks("fit_predict")
def check_fit_predict(fitted, model):
    assert_array_equal(clone(model).fit_predict(X), fitted.predictions)


@checks("oob_predict")
def check_oob_predict(fitted, model):
    predictions = model.oob_predict(fitted.table, fitted.y)
    if fitted.more:
        assert_array_equal(predictions, model.oob_prediction_)
    else:
        assert fitted.score_of(predictions) == pytest.approx(model.oob_score_)
    assert model.oob_report_["score"] == model.oob_score_


@checks("oob_predict_proba")
def check_oob_predict_proba(fitted, model):
    probabilities = as_matrix(model.oob_predict_proba(fitted.table, fitted.y))
    assert probabilities.shape == fitted.outputs.shape
    assert_allclose(probabilities.sum(axis=1), model.n_outputs_)
    assert np.abs(probabilities - fitted.outputs).mean() < 0.1


@checks("oob_permutation_importance")
def check_oob_permutation_importance(fitted, model):
    assert_size_matters_most(model.oob_permutation_importance(fitted.table, fitted.y))


@checks("permutation_importance")
def check_permutation_importance(fitted, model):
    assert_size_matters_most(dtrees.permutation_importance(model, fitted.table, fitted.y))


def assert_size_matters_most(importances):
    assert importances.index.tolist() == FEATURES
    assert importances["mean"].idxmax() == "size"
    assert importances.loc["size", "mean"] > 0


@checks("apply")
def check_apply(model):
    leaves, nodes = as_matrix(model.apply(X)), dtrees.to_frame(model)
    assert leaves.shape[1] == nodes["tree"].nunique()
    for tree, own in nodes[nodes["feature"].isna()].groupby("tree"):
        assert set(leaves[:, tree]) <= set(own["node"])


@checks("to_frame")
def check_to_frame(model):
    nodes = dtrees.to_frame(model)
    assert "size" in set(nodes["feature"].dropna()) <= set(FEATURES)
    assert (nodes["parent"] == -1).sum() == nodes["tree"].nunique()


@checks("decision_path")
def check_decision_path(model):
    paths = model.decision_path(X)
    paths = paths[0] if isinstance(paths, tuple) else paths  # an ensemble adds each tree's start
    assert paths.shape == (N_ROWS, len(dtrees.to_frame(model)))
    first_leaves = as_matrix(model.apply(X))[:, 0]
    assert paths.toarray()[np.arange(N_ROWS), first_leaves].all()


@checks("get_depth")
def check_get_depth(model):
    assert model.get_depth() == dtrees.to_frame(model)["depth"].max()


@checks("get_n_leaves")
def check_get_n_leaves(model):
    assert model.get_n_leaves() == count_leaves(model)


def count_leaves(model):
    """In its first tree."""
    return dtrees.to_frame(model, 0)["feature"].isna().sum()


@checks("cost_complexity_pruning_path")
def check_pruning_path(fitted, model):
    path = model.cost_complexity_pruning_path(fitted.table, fitted.y)
    assert path.ccp_alphas.shape == path.impurities.shape
    assert path.impurities[-1] == pytest.approx(dtrees.to_frame(model)["impurity"][0])


@checks("evaluate")
def check_evaluate(fitted, model):
    assert dtrees.evaluate(model, fitted.table, fitted.y)["score"] == fitted.score


@checks("cross_validate")
def check_cross_validate(fitted, model):
    folds = dtrees.cross_validate(model, fitted.table, fitted.y, cv=2)
    assert len(folds) == 2
    assert folds["score"].between(0.3, 1).all()


@checks("cross_val_predict")
def check_cross_val_predict(fitted, model):
    predictions = dtrees.cross_val_predict(model, fitted.table, fitted.y, cv=2)
    assert predictions.shape == fitted.predictions.shape
    assert 0.3 < fitted.score_of(predictions) <= 1


@checks("drift")
def check_drift(model):
    assert dtrees.drift(model, X.assign(noise=X["noise"] + 0.5)).index[0] == "noise"


@checks("calibrate")
def check_calibrate(fitted, twin):
    assert_is_calibrated(twin.calibrate(fitted.table[1:], fitted.y), fitted)


def assert_is_calibrated(model, fitted):
    """On the rows that calibrated it, all but one of the table's, whose spread it has learnt."""
    if is_classifier(model):
        shares = [np.mean(TABLE[fitted.y] == label) for label in model.classes_]
        assert_allclose(model.predict_proba(X).mean(axis=0), shares, atol=0.02)
        assert model.predict_proba(X).min() > 0
    else:
        assert 0.88 < dtrees.evaluate(model, fitted.table, fitted.y)["coverage"] < 0.97


@checks("predict_interval")
def check_predict_interval(fitted, twin):
    model = twin if fitted.more else twin.calibrate(fitted.table[1:], fitted.y)
    low, high = model.predict_interval(X).T
    assert np.all((low < fitted.predictions) & (fitted.predictions < high))


@checks("choose_threshold")
def check_choose_threshold(fitted, twin):
    twin.choose_threshold(fitted.table[1:], fitted.y, costs={"false_negative": 20})
    chances = fitted.outputs[:, twin.classes_ == twin.positive_].ravel()
    assert_array_equal(twin.predict(X) == twin.positive_, chances >= twin.threshold_)


@checks("tune")
def check_tune(fitted, model):
    grid, validation = {"max_bins": [model.max_bins]}, (fitted.table, fitted.y)
    search = dtrees.tune(model, fitted.table, fitted.y, grid, "score", validation)
    fitted.assert_same(search.best_estimator_)
    assert search.best_score_ == fitted.score


@checks("submit")
def check_submit(fitted, model, client):
    with client.as_current():
        dtrees.submit(model, fitted.table, fitted.y, name="fit", **fitted.more)
        job = dtrees.attach("fit")
        try:
            assert [one.name for one in dtrees.jobs()] == ["fit"]
            result = job.result()
        finally:
            job.release()
    fitted.assert_same(result)


@checks("shap_values")
def check_shap_values(fitted, model):
    values = dtrees.shap_values(model, X)
    assert values.shape[:2] == (N_ROWS, len(FEATURES) + 1)
    assert_allclose(as_matrix(values.sum(axis=1)), fitted.shap_totals, atol=1e-9)


@checks("explanation")
def check_explanation(fitted, model):
    explanation = dtrees.explanation(model, X)
    assert explanation.feature_names == FEATURES
    expected = fitted.shap_totals
    if fitted.y == "label":
        expected = expected[:, model.classes_ == model.positive_]
    totals = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(as_matrix(totals), expected, atol=1e-9)


@checks("partial_dependence")
def check_partial_dependence(fitted, model):
    in_ely = (X["town"] == "Ely").to_numpy()
    means = dtrees.partial_dependence(model, X[in_ely], "town")
    assert means.index.tolist() == ["Ely"]
    assert_allclose(means.loc["Ely"], fitted.outputs[in_ely].mean(axis=0))


@checks("export_text")
def check_export_text(model):
    assert dtrees.export_text(model).count(", from ") == count_leaves(model)


@checks("export_graphviz")
def check_export_graphviz(model):
    assert dtrees.export_graphviz(model).count(" -> ") == len(dtrees.to_frame(model, 0)) - 1


@checks("report")
def check_report(fitted, model, monkeypatch):
    # The charts are built but not rendered, which would take a third of this file's time.
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    dtrees.report(model, "page.html", fitted.table, fitted.y)
    page = Path("page.html").read_text("utf-8")
    assert all(word in page for word in [type(model).__name__, *FEATURES])


@checks("to_onnx")
def check_to_onnx(fitted, model):
    assert_onnx_agrees(dtrees.to_onnx(model).SerializeToString(), fitted)


@checks("to_sql")
def check_to_sql(fitted, model):
    assert_sql_agrees(dtrees.to_sql(model, "rows", "sqlite"), fitted)


def assert_sql_agrees(query, fitted):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("rows", database)
        found = pd.read_sql(query, database)
    assert_allclose(found.iloc[:, -fitted.outputs.shape[1] :], fitted.outputs, atol=1e-9)


@checks("to_treelite")
def check_to_treelite(fitted, model):
    assert_treelite_agrees(dtrees.to_treelite(model), fitted)


def assert_onnx_agrees(exported, fitted):
    assert_allclose(SERVER["predict"](exported, X), fitted.outputs, atol=1e-9)


def assert_treelite_agrees(exported, fitted):
    description = json.loads(exported.get_header_accessor().get_field("attributes"))["dtrees"]
    found = treelite.gtil.predict(exported, SERVER["encode"](X, description["features"]))
    found, expected = as_matrix(found), fitted.outputs
    if fitted.y == ["label", "grade"]:
        expected = np.insert(expected, 2, 0, axis=1)  # two classes are padded to three
    elif fitted.y == "label" and fitted.case.column == "Boosting":
        expected = expected[:, 1:]
    assert_allclose(found, expected, atol=1e-9)


@checks("plot.tree", "plot.importances", "plot.oob_curve", "plot.loss_curve")
def check_plot_of_model(model, name):
    assert_draws(name, model)


@checks("plot.shap", "plot.survival")
def check_plot_of_rows(model, name):
    assert_draws(name, model, X)


@checks("plot.roc", "plot.precision_recall", "plot.calibration", "plot.lift")
@checks("plot.confusion", "plot.pruning_path", "plot.qini")
def check_plot_of_targets(fitted, model, name):
    assert_draws(name, model, fitted.table, fitted.y)


@checks("plot.partial_dependence")
def check_plot_of_feature(model, name):
    assert_draws(name, model, X, "town")


def assert_draws(name, *arguments):
    ax = Figure().add_subplot()
    assert getattr(dtrees.plot, name.removeprefix("plot."))(*arguments, ax=ax) is ax
    assert ax.has_data() or ax.texts


@checks("dtrees fit")
def check_fit_command(fitted, command):
    printed = json.loads(command("fit", fitted.data_file, *fitted.training_flags))
    assert printed["rows"] == N_ROWS
    fitted.assert_same(dtrees.load("new.dtrees"))


@checks("dtrees tune")
def check_tune_command(fitted, model, command):
    flags = ["--grid", f"max_bins={model.max_bins}", "--cv", 2, *fitted.training_flags]
    printed = json.loads(command("tune", fitted.data_file, *flags))
    assert printed["best_params"] == {"max_bins": model.max_bins}
    fitted.assert_same(dtrees.load("new.dtrees"))


@checks("dtrees predict")
def check_predict_command(fitted, command):
    printed = read_csv(command("predict", fitted.model_file, fitted.data_file))
    assert_equal = assert_array_equal if is_classifier(fitted.model) else assert_allclose
    assert_equal(printed.filter(like="prediction"), as_matrix(fitted.predictions))


@checks("dtrees predict --proba")
def check_proba_flag(fitted, command):
    printed = read_csv(command("predict", fitted.model_file, fitted.data_file, "--proba"))
    assert_allclose(printed.filter(like="proba_"), fitted.outputs, atol=1e-12)


@checks("dtrees predict --times")
def check_times_flag(fitted, model, command):
    flags = ["--times", ",".join(map(str, TIMES))]
    printed = read_csv(command("predict", fitted.model_file, fitted.data_file, *flags))
    assert_allclose(printed.filter(like="survival_"), model.predict_survival(X, TIMES), atol=1e-12)


@checks("dtrees explain")
def check_explain_command(fitted, model, command):
    printed = read_csv(command("explain", fitted.model_file, fitted.data_file))
    pd.testing.assert_frame_equal(printed, dtrees.shap_values(model, X, as_frame=True))


@checks("dtrees evaluate")
def check_evaluate_command(fitted, command):
    arguments = "evaluate", fitted.model_file, fitted.data_file
    assert json.loads(command(*arguments, "--json"))["score"] == fitted.score
    assert str(N_ROWS) in command(*arguments)


@checks("dtrees calibrate")
def check_calibrate_command(fitted, command):
    fitted.table[1:].to_parquet("rows.parquet")
    command("calibrate", fitted.model_file, "rows.parquet", "--output", "new.dtrees")
    assert_is_calibrated(dtrees.load("new.dtrees"), fitted)


@checks("dtrees drift")
def check_drift_command(fitted, command):
    printed = json.loads(command("drift", fitted.model_file, fitted.data_file, "--json"))
    assert {row["feature"]: row["psi"] for row in printed["features"]} == dict.fromkeys(FEATURES, 0)


@checks("dtrees describe")
def check_describe_command(fitted, command):
    assert json.loads(command("describe", fitted.model_file, "--json"))["rows"] == N_ROWS
    printed = command("describe", fitted.model_file)
    assert all(feature in printed for feature in FEATURES)


@checks("dtrees describe --rules")
def check_rules_flag(fitted, model, command):
    printed = command("describe", fitted.model_file, "--rules")
    assert dtrees.export_text(model) in printed


@checks("dtrees export --to onnx")
def check_onnx_command(fitted, command):
    command("export", fitted.model_file, "--to", "onnx", "--output", "exported")
    assert_onnx_agrees("exported", fitted)


@checks("dtrees export --to sql")
def check_sql_command(fitted, command):
    flags = "--to", "sql", "--table", "rows", "--dialect", "sqlite"
    assert_sql_agrees(command("export", fitted.model_file, *flags), fitted)


@checks("dtrees export --to treelite")
def check_treelite_command(fitted, command):
    command("export", fitted.model_file, "--to", "treelite", "--output", "exported")
    assert_treelite_agrees(treelite.Model.deserialize("exported"), fitted)


def read_csv(text):
    return pd.read_csv(io.StringIO(text))


# The support table, and the public names that it must cover


def read_support_table():
    """For each call, its cells by the heading of their column."""
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    lines = page[page.index("| Call | Forests |") :].partition("\n\n")[0].splitlines()
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {
        name: dict(zip(headings[1:], cells, strict=True))
        for names, *cells in rows
        for name in re.findall(r"`(.+?)`", names)
    }


def is_supported(name, fitted):
    classifies = is_classifier(fitted.model)
    meanings = {"yes": True, "": False, "C": classifies, "R": not classifies}
    meanings["2"] = fitted.y == "label"
    return meanings[SUPPORT[name][fitted.case.column]]


def public_methods(estimator):
    """Without those for parameters and metadata routing, which scikit-learn supplies."""
    names = {name for name, _ in inspect.getmembers(estimator, inspect.isfunction)}
    return {name for name in names - set(dir(BaseEstimator)) if not name.startswith(("_", "set_"))}


SUPPORT = read_support_table()
PUBLIC = {name: getattr(dtrees, name) for name in dtrees.__all__}
ESTIMATORS = {name: one for name, one in PUBLIC.items() if hasattr(one, "fit")}
METHODS = set().union(*map(public_methods, ESTIMATORS.values()))
ADVICE = re.compile(r"\b(use|pass|give|call|fit|leave|compare)\b", re.IGNORECASE)
TAKE_NO_ESTIMATOR = {"read", "attach", "jobs", "dtrees compile"}


def test_every_estimator_has_a_case():
    assert {case.estimator for case in CASES} == ESTIMATORS.keys()
    assert {case.column for case in CASES} == SUPPORT["fit"].keys()


def test_every_public_call_is_in_the_support_table_and_has_a_check():
    public = METHODS | {name for name, one in PUBLIC.items() if inspect.isfunction(one)}
    public |= {f"plot.{name}" for name in dtrees.plot.__all__}
    public |= {f"dtrees {name}" for name in commands.commands}
    assert {name.partition(" --")[0] for name in SUPPORT} == public - TAKE_NO_ESTIMATOR
    assert CHECKS.keys() == SUPPORT.keys()


@pytest.fixture(
    scope="module", params=CASES, ids=lambda case: "-".join([case.estimator, *case.targets])
)
def fitted(request, tmp_path_factory):
    return Fitted(request.param, tmp_path_factory.mktemp("fitted"))


@pytest.fixture
def model(fitted):
    return fitted.model


@pytest.fixture
def twin(fitted):
    """A copy that a check may change. Its rows are nearly its own, of which a forest warns."""
    with warnings.catch_warnings(action="ignore", category=dtrees.DataWarning):
        yield dtrees.load(fitted.model_file)


@pytest.fixture(scope="module")
def client():
    with start_cluster(1, processes=False, protocol="tcp://") as client:
        yield client


@pytest.fixture
def command(run):
    """Runs the command and returns what it printed. Its refusal is raised as an `InputError`."""

    def run_or_refuse(*arguments):
        status, out, err = run(*arguments)
        if status == 2 and err.startswith("Error: "):
            raise dtrees.InputError(err.removeprefix("Error: ").strip())
        assert status == 0, err
        return out

    return run_or_refuse


@pytest.mark.parametrize("name", SUPPORT)
def test_a_call_works_or_is_refused(fitted, name, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check = CHECKS[name]
    fixtures = {one: request.getfixturevalue(one) for one in inspect.signature(check).parameters}
    if is_supported(name, fitted):
        check(**fixtures)
    elif name not in METHODS or name in dir(fitted.model):  # a class may simply lack a method
        with pytest.raises(dtrees.InputError) as refusal:
            check(**fixtures)
        assert ADVICE.search(str(refusal.value)), "a refusal should say what to do instead"

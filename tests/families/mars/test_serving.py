"""What the rest of dtrees does with a fitted MARS."""

import functools
import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xarray as xr

import dtrees
from dtrees import InputError, MARSRegressor
from dtrees.io import container
from tests.families.mars.test_fitting import kinked, mars_for
from tests.support import assert_same_model, labelled_table

TARGETS = ["value", "two", "many"]


@functools.cache
def fitted(target):
    return mars_for(target).fit(labelled_table(target), "y")


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)[:, None]


@pytest.mark.parametrize("target", TARGETS)
def test_files_and_pickles(target, tmp_path):
    model, rows = fitted(target), labelled_table(target, seed=1)
    model.save(tmp_path / "model")
    for copy in (dtrees.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same_model(copy, model)
        pd.testing.assert_frame_equal(copy.terms_, model.terms_)
        np.testing.assert_array_equal(outputs(copy, rows), outputs(model, rows))
        assert copy.gcv_ == model.gcv_


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("factor_columns", lambda array: array + 6),
        ("factor_columns", lambda array: array - 6),
        ("factor_kinds", lambda array: array + 5),
        ("term_starts", lambda array: array * 2),
        ("knots", lambda array: array[1:]),
        ("coefficients", lambda array: array[:, 1:]),
        ("importances", lambda array: array[1:]),
    ],
)
def test_a_damaged_file_is_refused(name, damage, tmp_path):
    fitted("value").save(path := tmp_path / "model")
    contents = container.read(path)
    contents.arrays[name] = damage(contents.arrays[name])
    container.write(path, contents)
    with pytest.raises(InputError, match="damaged"):
        dtrees.load(path)


@pytest.mark.parametrize("target", TARGETS)
def test_onnx_predicts_alike(target):
    model, rows = fitted(target), labelled_table(target, seed=1).drop(columns="y")
    rows.loc[:2, "size"] = [np.inf, -np.inf, -50]
    exported = dtrees.to_onnx(model)
    matrix = rows.copy()
    for feature in json.loads(exported.metadata_props[0].value)["features"]:
        if "levels" in feature:
            matrix[feature["name"]] = rows[feature["name"]].astype(object).map(feature["levels"])
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    [found] = session.run(None, {"X": matrix.to_numpy(np.float64)})
    np.testing.assert_allclose(found, outputs(model, rows), atol=1e-10)


def test_evaluate_and_tune():
    train, test = labelled_table("value"), labelled_table("value", seed=1)
    report, errors = dtrees.evaluate(fitted("value"), test, "y"), fitted("value").predict(test)
    assert report["mae"] == pytest.approx((errors - test["y"]).abs().mean())
    assert report["rows_scored"] == len(test)
    grid = {"max_terms": [3, None]}
    search = dtrees.tune(mars_for("value"), train, "y", grid, validation=(test, "y"))
    assert search.best_score_ == report["rmse"]
    assert_same_model(search.best_estimator_, fitted("value"))


@pytest.mark.parametrize("feature", ["size", "town"])
def test_partial_dependence_is_a_mean_of_predictions(feature):
    model, rows = fitted("value"), labelled_table("value", seed=1)
    found = dtrees.partial_dependence(model, rows, feature, n_points=5)["prediction"]
    expected = [model.predict(rows.assign(**{feature: value})).mean() for value in found.index]
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("target", ["value", "many"])
def test_pages_show_the_formula(target, tmp_path):
    table = labelled_table(target)[["count", "y"]].rename(columns={"count": "a<b"})
    model = mars_for(target).fit(table, "y", np.ones(len(table)))
    dtrees.report(model, tmp_path / "page", table, "y", sample_weight=np.ones(len(table)))
    for page in ((tmp_path / "page").read_text("utf-8"), model._repr_html_()):
        assert f"{model.terms_['term'].nunique()} terms" in page
        assert model.terms_["term"][1].replace("a<b", "a&lt;b") in page
        assert f"{model.terms_['coefficient'][1]:.6g}" in page
        assert "a<b" not in page


def test_a_raster_with_gaps_in_its_target():
    table = kinked()
    scene = xr.Dataset(
        {name: (("a", "b"), table[name].to_numpy().reshape(20, 20)) for name in table}
    )
    labelled = scene.assign(y=scene["y"].where(scene["x"] != 30)).chunk(a=7)
    model = MARSRegressor(missing_target="drop").fit(labelled, "y")
    np.testing.assert_allclose(model.predict(labelled), scene["y"], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("shap_values", lambda model: dtrees.shap_values(model, labelled_table())),
        ("to_treelite", dtrees.to_treelite),
        ("apply", lambda model: model.apply(labelled_table())),
    ],
)
def test_what_needs_trees_says_so(name, call):
    with pytest.raises(InputError, match=f"{name} needs trees.*forests.*partial_dependence"):
        call(fitted("two"))


def test_the_command(run):
    (table := labelled_table("many")).to_parquet("rows.parquet")
    fit = "fit rows.parquet --target y --model mars --set max_degree=2 --output model --json"
    assert run(*fit.split()).json()["terms"] == fitted("many").terms_.to_dict("records")
    assert fitted("many").terms_["term"][2] in run("describe", "model").out
    score = run("evaluate", "model", "rows.parquet", "--json").json()["score"]
    assert score == fitted("many").score(table, "y")
    assert run("predict", "model", "rows.parquet", "--output", "out.csv").status == 0
    assert pd.read_csv("out.csv")["prediction"].tolist() == fitted("many").predict(table).tolist()
    assert run("export", "model", "--to", "onnx", "--output", "model.onnx").status == 0
    assert onnxruntime.InferenceSession("model.onnx").get_outputs()[0].name == "probabilities"
    refused = run("export", "model", "--to", "treelite", "--output", "other")
    assert (refused.status, "needs trees" in refused.err) == (2, True)

import json

import numpy as np
import onnx
import pandas as pd
import pytest
import treelite

import dtrees
from dtrees.model.exports import onnx_trees, portable
from tests.explain.models import MODELS, fitted
from tests.support import SERVER, forest_for, ignoring_advice, mixed_table


def assert_both_runtimes_agree(run, model, rows, treelites_error=1e-7):
    model.save("model")
    for runtime in ("onnx", "treelite"):
        assert run("export", "model", "--to", runtime, "--output", runtime).status == 0
    expected = getattr(model, "predict_proba", model.predict)(rows).reshape(len(rows), -1)
    onnx.checker.check_model("onnx")
    np.testing.assert_allclose(SERVER["predict"]("onnx", rows), expected, atol=1e-9)
    exported = treelite.Model.deserialize("treelite")
    description = json.loads(exported.get_header_accessor().get_field("attributes"))["dtrees"]
    found = treelite.gtil.predict(exported, SERVER["encode"](rows, description["features"]))[:, 0]
    np.testing.assert_allclose(found, expected[:, -found.shape[1] :], treelites_error, 1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_gaps_levels_and_values_on_a_threshold(run, name):
    model, rows, random = fitted(name), mixed_table(3000, seed=1)[0], np.random.default_rng(0)
    for column, feature in enumerate(rows):
        if feature in ("size", "count", "noise"):
            edges = model._model.schema.edges_of(column)
            values = [*edges, *np.nextafter(edges, np.inf), *[np.inf, -np.inf, np.nan] * 5]
            rows[feature] = random.choice(values, len(rows))
    rows.loc[::17, "town"] = "unheard of"
    assert_both_runtimes_agree(run, model, rows)


@ignoring_advice
def test_dates_many_levels_and_splits_on_gaps_alone(run):
    random = np.random.default_rng(0)
    when = pd.Series(
        pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(1e7, size=900), "s")
    )
    rows = pd.DataFrame(
        {
            "date": when.mask(random.random(900) < 0.2),
            "zoned": when.dt.tz_localize("Asia/Tokyo"),
            "time": when.dt.time,
            "span": when - when.min(),
            "code": random.integers(400, size=900),
            "flag": np.where(random.random(900) < 0.5, 1, np.nan),
        }
    )
    model = forest_for("value", 5, categorical_features=["code"]).fit(rows, random.random(900))
    assert_both_runtimes_agree(run, model, rows)


@ignoring_advice
def test_intervals_bytes_spellings_and_the_parts_of_dates(run):
    random = np.random.default_rng(0)
    hours = pd.to_timedelta(random.integers(9000, size=400), "h")
    when = pd.Series(pd.Timestamp("2024-01-01") + hours).mask(random.random(400) < 0.1)
    rows = pd.DataFrame(
        {
            "band": pd.cut(random.normal(size=400), [-2, -0.5, 0, 1, 9]),
            "raw": random.choice([b"a", "é".encode(), b"\xff"], 400).astype(object),
            "answer": random.choice(["yes", "no", "1"], 400),
            "email": [f"user{number}@example.org" for number in range(400)],
            "date": when,
            "zoned": when.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
            "blank": None,
        }
    )
    model = forest_for("value", 5, date_parts=True, categorical_features=["date.weekday"])
    assert_both_runtimes_agree(run, model.fit(rows, random.random(400)), rows)
    respelt = rows["answer"].str.upper().replace("1", "1.0")
    assert_both_runtimes_agree(run, model, rows.assign(answer=respelt))


@pytest.mark.parametrize("name", MODELS)
def test_the_guard_counts_the_levels_that_the_sets_would_list(name):
    model = fitted(name)._model
    for view in map(model.view, range(model.trees.n_trees)):
        sets = portable.tests_of(view, model).members.values()
        assert onnx_trees._count_members(view) == sum(len(levels) + 1 for levels in sets)


@ignoring_advice
def test_a_model_that_its_levels_make_too_large_is_refused_before_they_are_listed(monkeypatch):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(250, size=(3000, 2)), columns=["a", "b"]).astype("category")
    model = forest_for("two", 2).fit(rows, random.integers(2, size=3000))
    size = dtrees.to_onnx(model).ByteSize()
    assert size <= onnx_trees._size_of(model._model) < 1.1 * size
    monkeypatch.setattr(onnx_trees, "_MOST_BYTES", size - 1)
    monkeypatch.delattr(onnx_trees, "tests_of")
    with pytest.raises(dtrees.InputError, match="at most 2 GiB"):
        dtrees.to_onnx(model)

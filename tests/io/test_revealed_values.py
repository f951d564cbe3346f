"""A stored or exported model has no name or edge that it can do without, and works the same."""

import datetime
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees.table.survey.advice import without_levels
from tests.support import assert_same_model, ignoring_advice

pytestmark = ignoring_advice
N_ROWS = 1500
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "signal": RANDOM.normal(size=N_ROWS),
        "email": [f"user{number}@example.org" for number in range(N_ROWS)],
        "town": RANDOM.choice(["Ely@example.org", "ELY@example.org", "Rye@example.org"], N_ROWS),
        "grade": pd.Categorical.from_codes(
            RANDOM.integers(2, size=N_ROWS), ["z@example.org", "a@example.org"], ordered=True
        ),
        "salary": RANDOM.normal(5e4, 1e3, N_ROWS),
    }
)
Y = TABLE["signal"] > 0
STUMPS = {"max_depth": 1, "random_state": 0}
FAMILIES = {
    "tree": lambda: dtrees.DecisionTreeClassifier(max_bins=255, **STUMPS),
    "classic": lambda: dtrees.C45Classifier(**STUMPS),
    "forest": lambda: dtrees.RandomForestClassifier(4, max_features=None, **STUMPS),
    "booster": lambda: dtrees.GradientBoostingClassifier(3, **STUMPS),
    "spline": lambda: dtrees.MARSRegressor(max_terms=3),
}


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def addresses_in(stored):
    return set(re.findall(rb"\w+@example", stored))


def reveals_salaries(model, stored):
    edges = model._model.schema.edges_of(4)
    assert len(edges) > 100
    return any(edge.tobytes() in stored for edge in edges)


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_is_left_of_unused_columns(family, tmp_path):
    model = FAMILIES[family]().fit(
        TABLE, TABLE["signal"].to_numpy() * 2 if family == "spline" else Y.to_numpy()
    )
    assert not model.feature_importances_[1:].any()
    model.save(tmp_path / "model")
    forms = [(tmp_path / "model").read_bytes(), pickle.dumps(model)]
    forms += [dtrees.to_onnx(model).SerializeToString()]
    forms += [] if family == "spline" else [dtrees.to_treelite(model).serialize_bytes()]
    for stored in forms:
        assert not addresses_in(stored)
        assert not reveals_salaries(model, stored)
    loaded = dtrees.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))
    assert loaded._model.schema.describe(1) == model._model.schema.describe(1)
    assert len(loaded._model.schema.kept_edges) <= 3


def test_a_page_names_no_level_of_an_unused_column_and_knows_the_training_rows(tmp_path):
    model = FAMILIES["booster"]().fit(TABLE, Y.to_numpy())
    dtrees.report(model, tmp_path / "fitted.html")
    dtrees.report(reloaded(model), tmp_path / "loaded.html", TABLE, Y.to_numpy())
    assert "on the training rows" in (tmp_path / "loaded.html").read_text()
    assert not any(addresses_in(path.read_bytes()) for path in tmp_path.iterdir())


def test_nothing_is_left_in_a_store(tmp_path):
    model = FAMILIES["forest"]().set_params(store=tmp_path).fit(TABLE, Y.to_numpy())
    loaded = dtrees.load(tmp_path)
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    for stored in (*files, pickle.dumps(model), pickle.dumps(loaded)):
        assert not addresses_in(stored)
        assert not reveals_salaries(model, stored)
    np.testing.assert_array_equal(loaded.predict_proba(TABLE), model.predict_proba(TABLE))


def test_its_rows_give_the_rest_again():
    model, y = FAMILIES["forest"]().fit(TABLE, Y.to_numpy()), Y.to_numpy()
    loaded = reloaded(model)
    np.testing.assert_array_equal(loaded.oob_predict_proba(TABLE, y), model.oob_decision_function_)
    effects = (dtrees.partial_dependence(one, TABLE, "town") for one in (model, loaded))
    pd.testing.assert_frame_equal(*effects)
    loaded.set_params(n_estimators=6, warm_start=True)
    with pytest.raises(dtrees.InputError, match="same rows"):
        loaded.fit(TABLE.assign(town=TABLE["town"].to_numpy()[::-1]), y)
    assert_same_model(loaded.fit(TABLE, y), model.set_params(n_estimators=6).fit(TABLE, y))


SHOPS = pd.DataFrame({"shop": [f"shop {one}" for one in RANDOM.zipf(1.2, N_ROWS) % 90]})
SALES = SHOPS["shop"].map(lambda name: int(name[5:]) % 3).to_numpy() + RANDOM.normal(size=N_ROWS)


@pytest.mark.parametrize(
    "model",
    [
        dtrees.DecisionTreeRegressor(max_depth=1),
        dtrees.DecisionTreeRegressor(max_depth=3),
        dtrees.RandomForestRegressor(2, max_depth=1, max_samples=0.05),
        dtrees.GradientBoostingRegressor(2, max_depth=1),
        dtrees.MARSRegressor(max_terms=4),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("max_bins", [30, 255])
def test_of_many_levels_it_keeps_just_those_that_differ_from_a_new_one(model, max_bins):
    loaded = reloaded(model.set_params(max_bins=max_bins, random_state=0).fit(SHOPS, SALES))
    rows = pd.DataFrame({"shop": [*SHOPS["shop"].unique(), "new"]})
    found = getattr(model, "apply" if hasattr(model, "n_estimators") else "predict")(rows)
    differs = (found != found[-1]).reshape(len(rows), -1).any(axis=1)
    assert 0 < differs.sum() < len(rows) - 1
    assert loaded._model.schema.levels[0].codes.keys() == set(rows["shop"][differs])
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))
    if hasattr(model, "terms_"):
        pd.testing.assert_frame_equal(loaded.terms_, model.terms_)
    elif max_bins == 30:
        assert dtrees.export_text(loaded) == dtrees.export_text(model)
    else:
        assert "is missing" not in dtrees.export_text(loaded)
        effects = (dtrees.partial_dependence(one, SHOPS, "shop") for one in (model, loaded))
        pd.testing.assert_frame_equal(*effects)


def test_a_rare_name_stays_if_it_would_be_taken_for_a_common_one():
    rows = pd.DataFrame({"x": ["abc"] * 50 + ["def"] * 50 + ["ABC", "ghi", "jkl"]})
    model = dtrees.DecisionTreeRegressor(max_bins=3).fit(rows, [1.0] * 50 + [0.0] * 53)
    assert reloaded(model)._model.schema.levels[0].codes.keys() == {"abc", "ABC"}
    np.testing.assert_array_equal(reloaded(model).predict(rows), model.predict(rows))


def outcome(model, rows):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return model.predict(rows).tolist(), len(caught)
        except dtrees.InputError as error:
            return str(error)


@pytest.mark.parametrize("is_used", [True, False])
@pytest.mark.parametrize(
    ("names", "value", "is_accepted"),
    [
        (["123"], 123, True),
        (["123"], 2.0**60, False),
        ([], 123, False),
        ([], True, False),
        (["True"], True, True),
        (["01", "1"], 1, False),
        (["2024-03-01"], pd.Timestamp("2024-03-01"), True),
        (["08:00:00"], datetime.time(8), True),
        ([], pd.Timedelta("1h"), False),
    ],
)
def test_a_loaded_model_accepts_what_the_fitted_one_does(names, value, is_accepted, is_used):
    levels = [f"A{number}" for number in range(80)] + names
    rows = pd.DataFrame({"code": levels * 4, "x": np.arange(4 * len(levels)) // 2})
    y = (rows["code"] == "A0") if is_used else (rows["x"] > 70)
    model = dtrees.DecisionTreeRegressor(max_depth=1).fit(rows, y.to_numpy(float))
    loaded, new = reloaded(reloaded(model)), pd.DataFrame({"code": [value], "x": [0]})
    assert loaded._model.schema.levels[0].codes.keys() == ({"A0"} if is_used else set())
    assert outcome(loaded, new) == outcome(model, new)
    assert isinstance(outcome(model, new), tuple) == is_accepted


def test_a_dropped_name_is_known_in_another_spelling():
    rows = pd.DataFrame({"code": [f"A{number}" for number in range(80)] * 4})
    model = dtrees.DecisionTreeRegressor(max_depth=1).fit(rows, (rows["code"] == "A0") * 1.0)
    new = rows[1:80].map(str.lower)
    assert outcome(reloaded(model), new) == outcome(model, new) == ([0.0] * 79, 0)


def test_a_day_is_not_taken_for_its_midnight():
    levels = [f"A{number}" for number in range(80)] + ["2024-03-01", "2024-03-01 00:00:00"]
    rows = pd.DataFrame({"code": levels * 4})
    model = dtrees.DecisionTreeRegressor(max_depth=1).fit(rows, (rows["code"] == levels[-1]) * 1.0)
    new = pd.DataFrame({"code": [pd.Timestamp("2024-03-01")]})
    assert outcome(reloaded(model), new) == outcome(model, new) == ([0.0], 0)


def test_no_wording_of_a_warning_reveals_a_dropped_name():
    model = FAMILIES["tree"]().fit(TABLE, Y.to_numpy())
    assert addresses_in(str(model._fitted.warnings).encode())
    assert len(reloaded(model)._fitted.warnings) == len(model._fitted.warnings)
    messages = ["'Rye@example.org' is rare in 'town'.", "The target has 'Rye@example.org'."]
    found = without_levels(messages, model._model.schema, model._model.thinned_schema())
    assert found == ["(a level) is rare in 'town'.", messages[1]]

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import dtrees
from dtrees import InputError, MARSClassifier, MARSRegressor
from tests.families.mars.test_search import plain_term
from tests.references.mars_tables import DATA, RECORD, TABLES, halves
from tests.support import assert_same_model, cut_at, labelled_table
from tests.workers import KillOnce


def mars_for(target, **parameters):
    family = MARSRegressor if target == "value" else MARSClassifier
    return family(**{"max_degree": 2, "random_state": 0} | parameters)


def kinked(n_rows=400):
    x = np.arange(n_rows) % 40.0
    return pd.DataFrame({"x": x, "y": 3 + 2 * np.maximum(x - 10, 0) - np.maximum(10 - x, 0)})


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("name", TABLES)
def test_it_scores_as_earth_does(name, degree, request):
    if name == "california" and not DATA.is_dir():
        request.getfixturevalue("public_data")  # which skips, or in CI fails
    train, test = halves(name)
    earth = json.loads(RECORD.read_text())["tables"][name][str(degree)]
    model = MARSRegressor(max_degree=degree).fit(train, "y")
    assert model.score(test, "y") >= earth["r2"] - 0.01
    if name == "steps":  # where every value is a possible knot for both
        assert (model.gcv_, len(model.terms_)) == (pytest.approx(earth["gcv"]), earth["terms"])


def test_it_finds_a_kink_and_goes_on_beyond_the_data():
    model = MARSRegressor().fit(kinked().assign(idle=np.arange(400) % 7), "y")
    assert model.terms_["term"].tolist() == ["(intercept)", "max(0, x - 10)", "max(0, 10 - x)"]
    np.testing.assert_allclose(model.terms_["coefficient"], [3, 2, -1])
    far = pd.DataFrame({"x": [-90, 1010], "idle": 0})
    np.testing.assert_allclose(model.predict(far), [-97, 2003])
    assert model.feature_importances_.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("as_column", "knot"),
    [
        (lambda x: pd.to_datetime(x, unit="D", origin="2024-01-01"), "2024-01-11"),
        (lambda x: pd.to_datetime(x, unit="h", utc=True), "1970-01-01 10:00:00 UTC"),
        (lambda x: pd.to_timedelta(x, unit="D"), "10 days"),
        (lambda x: x + 1e12, "1000000000010"),
        (lambda x: x * 1e-60, "1e-59"),
    ],
)
def test_dates_and_any_scale(as_column, knot):
    table = kinked().assign(x=lambda table: as_column(table["x"]))
    model = MARSRegressor().fit(table, "y")
    assert model.terms_["term"][1] == f"max(0, x - {knot})"
    np.testing.assert_allclose(model.predict(table), table["y"], atol=1e-8)


def test_gaps_infinities_and_levels_become_indicators():
    table = kinked().assign(town=np.resize(["a", "b", "c", None, "a", "c", "b"], 400))
    table.loc[::9, "x"], table.loc[::9, "y"] = np.resize([np.nan, np.inf, -np.inf, 1e308], 45), 50
    table["y"] += 7 * (table["town"] == "b") - 9 * table["town"].isna()
    model = MARSRegressor().fit(table, "y")
    found = model.terms_.set_index("term")["coefficient"].to_dict()
    indicators = {"[x is missing]": 47, "[town is b]": 7, "[town is missing]": -9}
    hinges = {"max(0, x - 10)": 2, "max(0, 10 - x)": -1}
    assert found == pytest.approx({"(intercept)": 3} | indicators | hinges)
    assert model.predict(pd.DataFrame({"x": [np.inf], "town": ["new"]})) == pytest.approx(41)


@pytest.mark.parametrize("target", ["value", "many"])
def test_a_weight_is_a_repeated_row(target):
    table = labelled_table(target, 250)  # too few values to be pooled in bins
    counts = np.random.default_rng(0).integers(4, size=len(table))
    repeated = mars_for(target).fit(table.loc[table.index.repeat(counts)], "y")
    table.loc[counts == 0, "noise"] = 1e90
    weighted = mars_for(target).fit(table, "y", counts)
    pd.testing.assert_frame_equal(weighted.terms_, repeated.terms_, rtol=1e-5)
    assert weighted.gcv_ == pytest.approx(repeated.gcv_)


def test_weights_that_sum_to_one_leave_room_for_terms():
    model = MARSRegressor().fit(kinked(), "y", np.full(400, 1 / 400))
    pd.testing.assert_frame_equal(model.terms_, MARSRegressor().fit(kinked(), "y").terms_)


def test_the_limits_hold():
    table = halves("friedman1")[0]
    for degree in (1, 2):
        terms = MARSRegressor(max_degree=degree).fit(table, "y").terms_["term"]
        assert terms.str.count(r" \* ").max() == degree - 1
    assert len(MARSRegressor(max_terms=5).fit(table, "y").terms_) == 5
    assert len(MARSRegressor(max_degree=2, penalty=100).fit(table, "y").terms_) < len(terms)
    assert len(MARSRegressor(max_terms=3).fit(labelled_table("value"), "y").terms_) <= 3
    with pytest.raises(InputError, match="max_degree=0"):
        MARSRegressor(max_degree=0).fit(table, "y")


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_classifier_is_a_logistic_regression_on_its_terms(n_classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(1001, 4))
    y = (np.abs(X[:, :n_classes]) + random.gumbel(size=(len(X), n_classes))).argmax(axis=1)
    model = MARSClassifier().fit(X, y)
    terms = np.column_stack([plain_term(term, X) for term in model._model.terms.each()])
    twin = LogisticRegression(C=1e8, solver="newton-cg", tol=1e-9).fit(terms[:, 1:], y)
    np.testing.assert_allclose(model.predict_proba(X), twin.predict_proba(terms[:, 1:]), atol=2e-3)
    coefficients = model.terms_["coefficient"].to_numpy().reshape(-1, terms.shape[1])
    np.testing.assert_allclose(model.decision_function(X), (terms @ coefficients.T).squeeze())
    assert ("class" in model.terms_) == (n_classes > 2)


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_separable_classes(n_classes):
    X = np.arange(240.0)[:, None] / 7
    y = np.arange(240) * n_classes // 240
    model = MARSClassifier().fit(X, y)
    assert model.score(X, y) == 1
    if n_classes == 2:  # the optimum under the ridge, on terms with a mean square of one
        terms = np.column_stack([plain_term(term, X) for term in model._model.terms.each()])
        terms /= np.sqrt(np.square(terms).mean(axis=0))
        twin = LogisticRegression(C=1000, fit_intercept=False, solver="newton-cg", tol=1e-12)
        expected = twin.fit(terms, y).decision_function(terms)
        np.testing.assert_allclose(model.decision_function(X), expected, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(model.predict_proba([[-1e50], [1e50]]).sum(axis=1), 1)


@pytest.mark.parametrize("target", ["value", "two", "many"])
def test_one_model_for_any_partitions(target):
    table = labelled_table(target).assign(w=np.resize([0, 0.3, 1, 7.1, 2], 600))
    expected = mars_for(target, n_jobs=1).fit(table, "y", "w")
    assert len(expected.terms_) > 5
    for rows in (table, cut_at(table, [1, 170, 170, 431])):
        assert_same_model(mars_for(target, n_jobs=3).fit(rows, "y", "w"), expected)


@pytest.mark.parametrize(
    ("target", "strategy", "is_lazy"),
    [("many", "sharded", True), ("value", "replicated", True), ("value", "sharded", False)],
)
def test_one_model_on_a_cluster(target, strategy, is_lazy, cluster):
    table = labelled_table(target)
    rows = cut_at(table, [170, 431]) if is_lazy else table
    expected = mars_for(target, max_terms=7).fit(table, "y")
    with cluster.as_current():
        model = mars_for(target, max_terms=7, strategy=strategy).fit(rows, "y")
        np.testing.assert_array_equal(model.predict(rows), expected.predict(table))
    assert_same_model(model, expected)
    assert model.strategy_ == strategy


def test_a_job(on_cluster):
    job = dtrees.submit(MARSRegressor(), cut_at(kinked(), [200]), "y")
    assert_same_model(job.result(), MARSRegressor().fit(kinked(), "y"))
    job.release()


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(workers, tmp_path):
    table, flag = cut_at(labelled_table(), [200, 400]), tmp_path / "killed"
    workers.fill_to(2)
    workers.client.register_plugin(KillOnce("on_run", flag, after=5))
    with workers.client.as_current():
        model = mars_for("two").fit(table, "y")
    assert flag.exists()
    assert_same_model(model, mars_for("two").fit(table, "y"))

"""Cross-validation, weighted figures, wrappers and permutation importance."""

import numpy as np
import pandas as pd
import pytest
from sklearn import inspection, metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dtrees
from dtrees import InputError
from dtrees.runtime.runner import Runner
from dtrees.selection.validation import SharedTable
from dtrees.training.scoring import fold_assignment
from dtrees.training.scoring.folds import Folds
from tests.support import (
    assert_same_model,
    booster_for,
    cut_at,
    forest_for,
    ignoring_advice,
    labelled_table,
)

pytestmark = ignoring_advice
N_ROWS = 1200
RANDOM = np.random.default_rng(0)
EXTRAS = {
    "weight": RANDOM.choice([0, 0.5, 3], N_ROWS),
    "customer": RANDOM.integers(150, size=N_ROWS),
    "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(60, size=N_ROWS), "D"),
}
WAYS = [{}, {"sample_weight": "weight"}, {"groups": "customer"}, {"order": "day"}]
THREE = fold_assignment.Scheme.cross_validation(3)


def table_for(target, way):
    return labelled_table(target, N_ROWS).assign(**{name: EXTRAS[name] for name in way.values()})


def folds(table, scheme=THREE, groups=None, order=None):
    """The row numbers of each fold's two parts, which travel as their weights."""
    numbers, model = np.arange(1, N_ROWS + 1), forest_for("two")
    rows = SharedTable.read(model, (table, "y", numbers, groups, None, order), Runner(1))
    return [
        [np.concatenate([block.weights for block in one.blocks]).astype(int) - 1 for one in pair]
        for pair in Folds.of(rows.table, scheme, 0).tables()
    ]


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize(
    ("target", "model"),
    [("many", forest_for("many", 4)), ("value", booster_for("huber", 4, strategy="sharded"))],
)
def test_a_cluster_gives_the_figures_of_threads(cluster, target, model, way):
    table = table_for(target, way)
    expected = dtrees.cross_validate(model, table, "y", 3, **way)
    with cluster.as_current():
        found = dtrees.cross_validate(model, cut_at(table, [0, 7, 500]), "y", 3, **way)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert expected.notna().all(axis=None)


@pytest.mark.parametrize(
    "model",
    [
        forest_for("value"),
        booster_for("huber", 40),
        dtrees.MARSRegressor(),
        dtrees.ConditionalTreeRegressor(),
    ],
)
def test_folds_agree_with_fits_on_their_rows_alone(model):
    table = labelled_table("value", N_ROWS)
    found = dtrees.cross_validate(model.set_params(random_state=0), table, "y", 3)
    assert found["rows_scored"].tolist() == [400] * 3
    expected = cross_val_score(model, table.drop(columns="y"), table["y"], cv=3)
    assert found["score"].mean() == pytest.approx(expected.mean(), abs=0.02)


def test_held_out_targets_do_not_reach_a_folds_model():
    def first_model(table):
        rows = SharedTable.read(
            forest_for("value"), (table, "y", None, None, None, "day"), Runner(1)
        )
        return rows.fit(forest_for("value", 5), next(Folds.of(rows.table, THREE, 0).tables())[0])

    table = table_for("value", {"order": "day"})
    changed = table.assign(y=table["y"].mask(table["day"] > "2024-01-25", 1e6))
    assert_same_model(first_model(changed), first_model(table))


@pytest.mark.parametrize("limit", [10_000, 20])
def test_groups_stay_whole_so_coin_flips_score_a_half(monkeypatch, limit):
    monkeypatch.setattr(fold_assignment, "_MOST_GROUPS_TO_BALANCE", limit)
    customers = RANDOM.integers(600, size=6000)
    X, y = RANDOM.random((600, 3))[customers], RANDOM.integers(2, size=600)[customers]
    model = forest_for("two", 20)
    assert dtrees.cross_validate(model, X, y)["roc_auc"].mean() > 0.95
    assert abs(dtrees.cross_validate(model, X, y, groups=customers)["roc_auc"].mean() - 0.5) < 0.07
    for learnt, scored in folds(labelled_table("two", N_ROWS), groups=EXTRAS["customer"]):
        assert not set(EXTRAS["customer"][learnt]) & set(EXTRAS["customer"][scored])
        assert abs(len(scored) - 400) < (15 if limit > 150 else 150)


def test_folds_are_stratified_and_cover_each_row_once():
    table = labelled_table("many", N_ROWS)
    scored = [rows for _, rows in folds(table)]
    assert sorted(np.concatenate(scored)) == list(range(N_ROWS))
    counts = np.array([np.bincount(table["y"][rows]) for rows in scored])
    assert np.ptp(counts, axis=0).max() <= 1
    [(_, held_out)] = folds(table, fold_assignment.Scheme.holdout(0.37))
    assert np.abs(np.bincount(table["y"][held_out]) - 0.37 * np.bincount(table["y"])).max() < 2


def test_each_fold_is_later_than_all_that_it_learnt():
    days = EXTRAS["day"].to_numpy()
    for number, (learnt, scored) in enumerate(folds(labelled_table("two", N_ROWS), order=days)):
        assert days[learnt].max() < days[scored].min()
        assert abs(len(learnt) - 300 * (number + 1)) < 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cv": 1}, "cv=1 is not valid"),
        ({"groups": "member"}, "too few groups"),
        ({"order": "member"}, "too few distinct times"),
        ({"order": "count", "groups": "member"}, "cut through groups"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        dtrees.cross_validate(forest_for("two"), labelled_table(), "y", **arguments)


def test_tune_ranks_by_the_mean_over_folds_and_fits_all_rows():
    table, model = table_for("many", {"": "weight"}), booster_for("poisson")
    search = dtrees.tune(
        model, table, "y", {"max_depth": [1, 4]}, "loss", cv=3, sample_weight="weight"
    )
    model.set_params(max_depth=4)
    by_fold = dtrees.cross_validate(model, table, "y", 3, sample_weight="weight")
    assert search.best_score_ == by_fold["loss"].mean()
    assert_same_model(search.best_estimator_, model.fit(table, "y", "weight"))
    weighed = dtrees.tune(
        model, table, "y", {}, "r2", validation=(table, "y", "weight"), sample_weight="weight"
    )
    assert weighed.best_score_ == pytest.approx(model.score(table, "y", "weight"))
    with pytest.raises(InputError, match="unlike losses"):
        dtrees.tune(model, table, "y", {"loss": ["poisson", "huber"]}, "loss", cv=2)


def test_a_calibrated_model_is_scored_on_a_class_that_its_first_fold_lacks():
    X, y = np.arange(30.0)[:, None], np.repeat([0, 1, 2], 10)
    folds = [(np.arange(0, 20, 2), np.arange(1, 20, 2)), (np.arange(0, 30, 2), np.arange(1, 30, 2))]
    model = CalibratedClassifierCV(dtrees.DecisionTreeClassifier(), cv=folds)
    model.fit(X, y)
    expected = metrics.roc_auc_score(y, model.predict_proba(X), multi_class="ovr")
    assert dtrees.evaluate(model, X, y)["roc_auc"] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("calibrates", [False, True])
def test_a_wrapper_is_scored_as_a_whole(calibrates, tmp_path):
    table = labelled_table("two")[["noise", "count", "size", "y"]]
    X, y = table.drop(columns="y"), table["y"]
    scaling = make_column_transformer((StandardScaler(), ["size", "count"]))
    model = make_pipeline(scaling, forest_for("two"))
    model = (CalibratedClassifierCV(model, cv=2) if calibrates else model).fit(X, y)
    expected = metrics.log_loss(y, model.predict_proba(X))
    for rows in (table, cut_at(table, [0, 100])):
        assert dtrees.evaluate(model, rows, "y")["log_loss"] == pytest.approx(expected)
    means = dtrees.partial_dependence(model, cut_at(X, [100]), ("count", "size"), n_points=3)
    (count, size), mean = means.index[4], means["proba_yes"].iloc[4]
    assert mean == pytest.approx(model.predict_proba(X.assign(count=count, size=size))[:, 1].mean())
    dtrees.report(model, tmp_path / "page.html", table, "y")
    page = (tmp_path / "page.html").read_text()
    assert f"{expected:#.4g}" in page
    assert "Partial dependence on size" in page
    assert ("<h3>out of bag" in page) != calibrates


@pytest.mark.parametrize(
    "model", [booster_for("squared_error", 40), dtrees.MARSRegressor(random_state=0)]
)
def test_permutation_importance_is_scikit_learns_on_any_partitioning(model, cluster):
    table, others = labelled_table("value", 2000), labelled_table("value", 2000, seed=1)
    found = dtrees.permutation_importance(model.fit(table, "y"), others, "y")
    X, options = others.drop(columns="y"), {"scoring": "neg_mean_squared_error", "random_state": 0}
    expected = inspection.permutation_importance(model, X, others["y"], **options).importances_mean
    np.testing.assert_allclose(found["mean"], expected, rtol=0.07, atol=0.005)
    with cluster.as_current():
        spread = dtrees.permutation_importance(model, cut_at(others, [0, 777]), "y")
    pd.testing.assert_frame_equal(spread, found, check_exact=True)

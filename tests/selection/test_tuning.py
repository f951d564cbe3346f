import pytest

import dtrees
from dtrees import InputError
from dtrees.selection import validation
from tests.support import assert_same_model, cut_at, forest_for, labelled_table

TABLE, NEW = labelled_table(), labelled_table(seed=1)


def test_each_candidate_is_a_plain_fit_of_a_table_that_is_encoded_once(on_cluster, monkeypatch):
    readings, read = [], validation.read_table
    monkeypatch.setattr(validation, "read_table", lambda *given: readings.append(1) or read(*given))
    grid = {"max_depth": [1, 8], "max_bins": [2, 255]}
    search = dtrees.tune(forest_for("two"), cut_at(TABLE, [200]), "y", grid, scoring="log_loss")
    assert len(readings) == 2
    assert search.best_params_ == {"max_depth": 8, "max_bins": 255}
    assert search.results_["log_loss"].is_monotonic_increasing
    assert search.results_["rank"].tolist() == [1, 2, 3, 4]
    expected = forest_for("two", max_depth=8).fit(TABLE, "y")
    assert_same_model(search.best_estimator_, expected)
    assert search.best_score_ == expected.oob_report_["log_loss"]


def test_a_validation_set_ranks_models_without_bags():
    tree = dtrees.DecisionTreeClassifier()
    search = dtrees.tune(tree, TABLE, "y", {"max_depth": [1, 5]}, validation=(NEW, "y"))
    assert search.best_params_ == {"max_depth": 5}
    assert search.best_score_ == dtrees.evaluate(search.best_estimator_, NEW, "y")["brier"]
    with pytest.raises(InputError, match=r"Pass cv=5 or validation=\(X, y\)"):
        dtrees.tune(tree, TABLE, "y", {"max_depth": [1, 5]})


def test_a_grid_of_losses_is_ranked_by_a_figure_that_they_share():
    table, booster = labelled_table("value"), dtrees.GradientBoostingRegressor(1)
    grid = {"loss": ["squared_error", "absolute_error"]}
    assert dtrees.tune(booster, table, "y", grid, validation=(table, "y")).scoring_ == "rmse"
    with pytest.raises(InputError, match="unlike losses"):
        dtrees.tune(booster, table, "y", {"loss": ["quantile"], "quantile": [0.1, 0.5]}, cv=2)


@pytest.mark.parametrize(
    ("grid", "scoring", "message"),
    [
        ({"max_dept": [1]}, "score", "Did you mean 'max_depth'"),
        ({"max_depth": 3}, "score", "Give a list"),
        ({"max_depth": [3, -1]}, "score", "max_depth=-1 is not valid"),
        ({}, "rocauc", "Did you mean 'roc_auc'"),
    ],
)
def test_a_wrong_search_is_refused_before_any_data_is_read(grid, scoring, message):
    with pytest.raises(InputError, match=message):
        dtrees.tune(forest_for("two"), None, None, grid, scoring)

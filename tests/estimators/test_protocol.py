import joblib
import numpy as np
import pytest
import scipy.sparse
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import dtrees
from tests.support import assert_same_model, forest_for, ignoring_advice, mixed_table

pytestmark = ignoring_advice
FAMILIES = [getattr(dtrees, name) for name in dtrees.__all__ if name.endswith(("fier", "ssor"))]


def small(family):
    estimator = family(verbose=0, n_jobs=1)
    if "CHAID" in family.__name__ or "Conditional" in family.__name__:  # for tables of 20 rows
        estimator.set_params(min_samples_split=4, min_samples_leaf=2)
    n_trees = 30 if "Boosting" in family.__name__ else 5
    return (
        estimator.set_params(n_estimators=n_trees) if hasattr(family, "warm_start") else estimator
    )


def excused(estimator):
    """As scikit-learn's own ensembles are."""
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    is_exact = type(estimator).__name__.startswith("MARS")
    reasons = {} if is_exact else dict.fromkeys(names, "a weight is not a repeated row")
    if isinstance(estimator, dtrees.GradientBoostingRegressor):
        reasons["check_regressors_no_decision_function"] = "it gives the scores before the link"
    return reasons


@pytest.mark.slow
@parametrize_with_checks(
    list(map(small, [*FAMILIES, dtrees.IsolationForest])), expected_failed_checks=excused
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_searches_pipelines_and_inspection(cluster):
    X, targets = mixed_table()
    pipeline = make_pipeline(FunctionTransformer(), forest_for("two", 10))
    search = GridSearchCV(pipeline, {"randomforestclassifier__max_depth": [1, 8]}, cv=3)
    here = search.fit(X, targets["two"]).cv_results_["mean_test_score"]
    assert here[1] > here[0]
    with joblib.parallel_config("dask", client=cluster):
        there = search.set_params(n_jobs=2).fit(X, targets["two"]).cv_results_["mean_test_score"]
    np.testing.assert_array_equal(here, there)
    assert cross_val_score(forest_for("value", 10), X, targets["value"], cv=3).min() > 0.5
    found = permutation_importance(search.best_estimator_, X, targets["two"], n_repeats=1)
    assert set(X.columns[found.importances_mean.argsort()[-2:]]) == {"size", "town"}


@pytest.mark.parametrize("family", FAMILIES)
def test_sparse_input_is_dense_input(family):
    X = np.random.default_rng(0).poisson(0.3, (200, 8))
    fits = [
        small(family).set_params(random_state=0).fit(table, X[:, :3].sum(axis=1) % 3)
        for table in (X, scipy.sparse.csc_array(X))
    ]
    assert_same_model(*fits)

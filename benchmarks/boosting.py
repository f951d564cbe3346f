"""Gradient boosting on threads: `make bench-boosting`."""

from typing import Any

from sklearn import ensemble, metrics

from benchmarks.comparing import THREADS, Contest
from benchmarks.workloads import Workload

ROUNDS, DEPTH, LEARNING_RATE = 100, 6, 0.1
XGBOOST, LIGHTGBM, PLAIN = "xgboost-cpu", "lightgbm", "scikit-learn"


class Boosters(Contest):
    """dtrees beside XGBoost, LightGBM and scikit-learn's HistGradientBoosting."""

    workloads = headline = (
        "adult",
        "covertype",
        "california",
        "flights",
        "100-columns",
        "as-categories",
        "5000-rows",
        "26-classes",
    )
    peers = (XGBOOST, LIGHTGBM, PLAIN)
    score_name = "Log loss or RMSE"

    def make(self, library: str, workload: Workload, n_trees: int | None, seed: int) -> Any:
        task, n_rounds = "Classifier" if workload.has_classes else "Regressor", n_trees or ROUNDS
        shared = {"max_depth": DEPTH, "learning_rate": LEARNING_RATE, "random_state": seed}
        if library == PLAIN:
            limits = {"max_leaf_nodes": None, "min_samples_leaf": 1, "l2_regularization": 1}
            family = getattr(ensemble, f"HistGradientBoosting{task}")
            return family(max_iter=n_rounds, early_stopping=False, **limits, **shared)
        shared |= {"n_estimators": n_rounds, "n_jobs": THREADS}
        if library == XGBOOST:
            import xgboost

            return getattr(xgboost, f"XGB{task}")(
                tree_method="hist", enable_categorical=True, **shared
            )
        if library == LIGHTGBM:
            import lightgbm

            limits = {"num_leaves": 2**DEPTH, "min_child_samples": 1, "min_child_weight": 1}
            return getattr(lightgbm, f"LGBM{task}")(reg_lambda=1, verbose=-1, **limits, **shared)
        import dtrees

        return getattr(dtrees, f"GradientBoosting{task}")(**shared)

    def score(self, library: str, workload: Workload, model: Any, X: Any, y: Any) -> float:
        if workload.has_classes:
            return metrics.log_loss(y, model.predict_proba(X))
        return metrics.root_mean_squared_error(y, model.predict(X))


if __name__ == "__main__":
    Boosters().run()

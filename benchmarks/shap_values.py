"""TreeSHAP beside the shap package, on the same trees and one thread: `make bench-shap_values`."""

import time
from typing import Any

import numpy as np
import shap

import dtrees
from benchmarks import measuring
from benchmarks.workloads import WORKLOADS, as_floats
from dtrees.model.exports.portable import tests_of


def shap_explainer(estimator: Any) -> Any:
    """The shap package's, for a regressor on numbers without gaps."""
    model, trees = estimator._model, []
    for view in map(model.view, range(model.trees.n_trees)):
        tests = tests_of(view, model)
        columns, thresholds = np.full((2, len(view.children)), -2.0)
        columns[tests.nodes], thresholds[tests.nodes] = tests.columns, tests.thresholds
        left = np.where(view.children, view.children, -1)
        trees.append(
            {
                "children_left": left,
                "children_right": left + (left > 0),
                "children_default": left,
                "features": columns,
                "thresholds": thresholds,
                "values": view.values / model.divisor,
                "node_sample_weight": view.weights,
            }
        )
    return shap.TreeExplainer({"trees": trees})


def main() -> None:
    table, y = WORKLOADS["california"].read()
    X = as_floats(table)
    measuring.print_machine("dask-dtrees", "shap")
    measuring.print_header("Model", "Rows", "dtrees (s)", "shap (s)", "Largest difference")
    for model, n_rows in (
        (dtrees.RandomForestRegressor(20, oob_score=False), 100),
        (dtrees.GradientBoostingRegressor(100), 2000),
    ):
        model.set_params(n_jobs=1, random_state=0).fit(X, y / y.std())
        dtrees.shap_values(model, X[:1])
        explainer, start = shap_explainer(model), time.perf_counter()
        ours, middle = dtrees.shap_values(model, X[:n_rows]), time.perf_counter()
        theirs, end = explainer.shap_values(X[:n_rows]), time.perf_counter()
        times = f"{middle - start:.2f}", f"{end - middle:.2f}"
        measuring.print_row(
            [type(model).__name__, n_rows, *times, f"{np.abs(ours[:, :-1] - theirs).max():.0e}"]
        )


if __name__ == "__main__":
    main()

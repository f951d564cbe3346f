"""Boosters' held-out losses on tables with levels: `make bench-accuracy`."""

import argparse
import warnings
from typing import Any

import pandas as pd
from scipy.stats import gmean
from sklearn import metrics

import dtrees
from benchmarks.accuracy_tables import CASES, FOR_THE_VERDICT, Case
from benchmarks.real_tables import as_categories

SHARED = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1, "random_state": 0}
LIBRARIES = ("dtrees", "no smoothing", "LightGBM", "XGBoost", "CatBoost")


def make(library: str, task: str, X: pd.DataFrame) -> Any:
    if library == "LightGBM":
        import lightgbm

        return getattr(lightgbm, f"LGBM{task}")(num_leaves=64, verbose=-1, **SHARED)
    if library == "XGBoost":
        import xgboost

        return getattr(xgboost, f"XGB{task}")(enable_categorical=True, **SHARED)
    if library == "CatBoost":
        import catboost

        quiet = {"verbose": 0, "allow_writing_files": False}
        categories = list(X.select_dtypes("category"))
        return getattr(catboost, f"CatBoost{task}")(cat_features=categories, **quiet, **SHARED)
    changes = {} if library == "dtrees" else {"category_smoothing": 0}
    return getattr(dtrees, f"GradientBoosting{task}")(verbose=0, **changes, **SHARED)


def held_out_loss(model: Any, case: Case, X: pd.DataFrame, y: pd.Series) -> float:
    """The log loss, or the mean squared error."""
    training, scored = slice(case.n_training_rows), slice(-case.n_scored_rows, None)
    y = pd.factorize(y, sort=True)[0] if case.has_classes else y.to_numpy()
    model.fit(X[training], y[training])
    if case.has_classes:
        return metrics.log_loss(y[scored], model.predict_proba(X[scored]))
    return metrics.mean_squared_error(y[scored], model.predict(X[scored]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    warnings.simplefilter("ignore", dtrees.DataWarning)
    arguments, rows = parser.parse_args(), {}
    for name in arguments.tables:
        case = CASES[name]
        X, y = case.read()
        X, task = as_categories(X), "Classifier" if case.has_classes else "Regressor"
        models = {library: make(library, task, X) for library in arguments.libraries}
        rows[name] = {key: held_out_loss(model, case, X, y) for key, model in models.items()}
    losses = pd.DataFrame(rows).T
    print(losses.to_string(float_format="{:.4g}".format))
    ratios = losses.rdiv(losses.iloc[:, 0], axis=0)
    for title, names in (("all", ratios.index), ("the verdict's", FOR_THE_VERDICT)):
        if len(own := ratios[ratios.index.isin(names)]):
            print(f"\nThe first's loss over each one's, in the geometric mean of {title} tables:")
            print(own.apply(gmean).round(4).to_string())


if __name__ == "__main__":
    main()

"""The public functions that take a fitted estimator."""

from typing import Any

import pandas as pd

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import whole
from dtrees.estimators.tables import name_of
from dtrees.estimators.wrappers import estimator_in, to_score
from dtrees.model.exports import onnx_export, sql_export, treelite_export
from dtrees.targets.naming import labelled
from dtrees.training.deciding.drift import drift_of
from dtrees.training.scoring import evaluation
from dtrees.training.scoring.importance import Importances, permutation_importances
from dtrees.training.scoring.slices import evaluate_by


@documented
def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    by: Any = None,
    treatment: Any = None,
    propensity: Any = None,
    groups: Any = None,
) -> Any:
    """The metrics of `oob_report_`, on other rows. Nothing per row reaches the client.

    $parameters

    Returns
    -------
    dict or DataFrame
        The `score`, which is the accuracy or R², its `baseline`, and the task's other metrics,
        such as `confusion_matrix` and `roc_auc`, or `rmse` and `mae`. A booster adds its own
        `loss`. A multi-output model gives the means over its targets, and each one's in
        `by_target`. A metric that the rows do not define is None. With `by`, a DataFrame of the
        single metrics for each of its values.

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> dtrees.evaluate(model, [[0], [3]], ["low", "low"])["score"]
    0.5
    """
    if (
        isinstance(by, list | tuple)
        and len(by)
        and {*map(str, by)} <= {*map(str, getattr(X, "columns", ()))}
    ):
        raise InputError("by takes one column. Give its name, or join several into one first.")
    causal = {"treatment": treatment, "propensity": propensity, "groups": groups}
    if hasattr(model, "_evaluate"):
        Fitted(model).with_offset(offset)  # which refuses one
        return model._evaluate(X, y, sample_weight, by, **causal)
    if given := [name for name, one in causal.items() if one is not None]:
        raise InputError(f"{given[0]} is only for a CausalForest. Leave it out.")
    fitted, source = to_score(model, X, y, sample_weight, None, offset, by)
    with estimator_in(model)._runner() as runner:
        if by is not None:
            return evaluate_by(fitted, source, name_of(by), runner)
        return labelled(evaluation.evaluate(fitted, source, runner), fitted.target)


@documented
def drift(model: Any, X: Any) -> pd.DataFrame:
    """How far each feature of these rows has moved from the training rows. It needs no target.

    $parameters

    Returns
    -------
    DataFrame
        By feature, the largest first: `psi`, the population stability index less its chance
        level, where under 0.1 is stable and over 0.25 a large change; the shares of the rows that
        are `missing`, and were `missing_in_fit`; and the share with `new_levels`.

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> [float(dtrees.drift(model, rows)["psi"].iloc[0]) > 0.25 for rows in (X, [[3]] * 40)]
    [False, True]
    """
    fitted = Fitted(model)
    if (profile := fitted.fit.profile) is None:
        raise InputError("This model is from a release that kept nothing for drift. Fit it again.")
    with model._runner() as runner:
        return drift_of(profile, fitted.model.thinned_schema(), fitted.rows(X), runner)


@documented
def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    n_repeats: int = 5,
    scoring: str | None = None,
) -> pd.DataFrame:
    """How much the score on these rows worsens when a feature's values come from other rows.

    Use rows that the fit has not seen.

    $parameters

    Returns
    -------
    DataFrame
        By feature, the `mean` and `std` of the worsening over the repeats. `attrs["measure"]`
        names it.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0, 7], [1, 7], [2, 7], [3, 7]] * 10, ["low", "low", "high", "high"] * 10
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> (dtrees.permutation_importance(model, X, y)["mean"] > 0).tolist()
    [True, False]
    """
    whole(1, 1000).check("n_repeats", n_repeats)
    metric = None if scoring is None else Fitter(model).metric(scoring)
    fitted, source = Fitted(model).to_score(X, y, sample_weight, None, offset)
    with model._runner() as runner:
        found = permutation_importances(fitted, source, int(n_repeats), metric, runner)
    return importance_table(found, fitted.schema.names)


def importance_table(found: Importances, names: list[str]) -> pd.DataFrame:
    columns = {"mean": found.rises.mean(axis=1), "std": found.rises.std(axis=1)}
    table = pd.DataFrame(columns, pd.Index(names, name="feature"))
    table.attrs["measure"] = f"{found.measure} when replaced (mean and std over repeats)"
    return table


@documented
def to_treelite(model: Any) -> Any:
    """Export the model to Treelite. It needs the extra `export`.

    $parameters

    Returns
    -------
    treelite.Model
        It takes one float64 matrix, with NaN where missing. The key `dtrees` of its attributes
        lists the features, and the numbers of their levels.

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> dtrees.to_treelite(model).num_tree
    100
    """
    trees = Fitted(model).with_trees("to_treelite")
    return treelite_export.build(trees.in_memory("to_treelite", 20))


@documented
def to_onnx(model: Any, raw: bool = False, *, coverage: float | None = None) -> Any:
    """Export the model to ONNX. It needs the extra `export`.

    $parameters

    Returns
    -------
    onnx.ModelProto
        Its first result is `probabilities` or `prediction`. With `raw`, a classifier adds `label`.

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> [output.name for output in dtrees.to_onnx(model, raw=True).graph.output]
    ['probabilities', 'label']
    """
    return onnx_export.build(Fitted(model).model.in_memory("to_onnx", 20), bool(raw), coverage)


@documented
def to_sql(
    model: Any,
    table: Any,
    dialect: str = "duckdb",
    *,
    keep: Any = None,
    coverage: float | None = None,
) -> str:
    """Write the model as one SELECT on a table's own columns. It needs the extra `export`.

    $parameters

    Returns
    -------
    str
        The query. Its columns are the kept ones, `prediction`, and a classifier's `proba_<label>`
        or a calibrated regressor's `low` and `high`.

    $example_with_classes
    >>> import sqlite3
    >>> query = dtrees.to_sql(dtrees.DecisionTreeClassifier().fit(X, y), "rows", "sqlite")
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE rows AS SELECT 3 AS x0")
    >>> database.execute(query).fetchall()
    [('high', 1.0, 0.0)]
    >>> database.close()
    """
    return sql_export.build(Fitted(model).model, table, dialect, keep, coverage)

"""The public functions that take a fitted estimator."""

from typing import Any

import pandas as pd

from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import whole
from dtrees.estimators.wrappers import estimator_in, to_score
from dtrees.metrics.report import Report
from dtrees.model.exports import onnx_export, treelite_export
from dtrees.targets.naming import labelled
from dtrees.training.scoring import evaluation
from dtrees.training.scoring.importance import Importances, permutation_importances


@documented
def evaluate(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
) -> Report:
    """The metrics of `oob_report_`, on other rows. Nothing per row reaches the client.

    $parameters

    Returns
    -------
    dict
        The `score`, which is the accuracy or R², its `baseline`, and the task's other metrics,
        such as `confusion_matrix` and `roc_auc`, or `rmse` and `mae`. A booster adds its own
        `loss`. A multi-output model gives the means over its targets, and each one's in
        `by_target`. A metric that the rows do not define is None.

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> dtrees.evaluate(model, [[0], [3]], ["low", "low"])["score"]
    0.5
    """
    fitted, source = to_score(model, X, y, sample_weight, None, offset)
    with estimator_in(model)._runner() as runner:
        return labelled(evaluation.evaluate(fitted, source, runner), fitted.target)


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
def to_onnx(model: Any) -> Any:
    """Export the model to ONNX. It needs the extra `export`.

    $parameters

    Returns
    -------
    onnx.ModelProto
        It takes one float64 matrix, with NaN where missing. Its metadata entry `dtrees` lists the
        features, and the numbers of their levels.

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> [output.name for output in dtrees.to_onnx(model).graph.output]
    ['probabilities']
    """
    return onnx_export.build(Fitted(model).model.in_memory("to_onnx", 20))

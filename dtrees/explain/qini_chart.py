"""The plot of what treating the rows in the order of their effects gains."""

from typing import Any

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.functions import evaluate
from dtrees.explain.drawing import GREY, Axes, axes, documented_plot
from dtrees.table.container_types import UserData


@documented_plot
def qini(
    model: Any, X: UserData = None, y: UserData = None, ax: Axes | None = None, **columns: Any
) -> Axes:
    """Draw the Qini curve: on X and y, or else out of bag.

    It is the mean gain in the outcome if a share of the rows is treated, from the highest effect
    down. The straight line is that of treating rows at random.

    $parameters

    $example_with_a_treatment
    >>> model = dtrees.CausalForest(200, random_state=0).fit(X, y, treatment=treated)
    >>> dtrees.plot.qini(model).get_xlabel()
    'share treated, from the highest effect down'
    """
    report = model
    if not isinstance(model, dict) and Fitted(model).model.target.has_treatment:
        report = model.oob_report_ if X is None else evaluate(model, X, y, **columns)
    if not (isinstance(report, dict) and "qini_curve" in report):
        raise InputError(
            "A Qini curve needs treatment effects. Pass a CausalForest, or its report."
        )
    if (curve := report["qini_curve"]) is None:
        raise InputError("These rows leave the effect undefined. Leave out those without overlap.")
    ax = axes(ax)
    ax.plot(curve["share"], curve["gain"])
    ax.plot([0, 1], [0, curve["gain"][-1]], color=GREY, linewidth=0.8, linestyle="--")
    ax.set(xlabel="share treated, from the highest effect down", ylabel="mean gain in the outcome")
    ax.set_title(f"Qini {report['qini']:.3g}, standard error {report['qini_standard_error']:.2g}")
    return ax

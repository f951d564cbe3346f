"""Survival curves."""

from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.glossary import documented
from dtrees.explain.drawing import PLAIN, axes
from dtrees.explain.wording import one_line
from dtrees.model.survival_curves import GivesSurvival
from dtrees.training.scoring.sampling import sample_rows

_MOST_CURVES, _SAMPLED_ROWS, _EVEN_TIMES = 10, 2000, 500
_PERCENTILES = 10, 30, 50, 70, 90


@documented
def survival(model: Any, X: Any, *, ax: Any = None) -> Any:
    """Draw the chance that the event has not yet happened, against time.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1]] * 20, [(True, 2.0), (False, 9.0)] * 20
    >>> model = dtrees.RandomSurvivalForest(random_state=0).fit(X, y)
    >>> len(dtrees.plot.survival(model, [[0], [1]]).lines)
    2
    """
    if not isinstance(fitted := Fitted(model).model, GivesSurvival):
        raise InputError(
            f"A {type(model).__name__} has no such curves. Pass a RandomSurvivalForest."
        )
    with Fitted(model).runner() as runner:
        codes = sample_rows(fitted, Fitted(model).rows(X), [], _SAMPLED_ROWS, runner).codes
    labels, title = [f"row {row}" for row in range(len(codes))], None
    if len(codes) > _MOST_CURVES:
        ranked = np.argsort(fitted.outputs(codes)[:, 0], kind="stable")
        codes = codes[ranked[np.array(_PERCENTILES) * len(ranked) // 100]]
        labels, title = [f"{share}%" for share in _PERCENTILES], "quantile of risk"
    # The model's own times would skip the periods in which few of all events fall.
    times, ax = np.union1d(fitted.times, np.linspace(0, fitted.times[-1], _EVEN_TIMES)), axes(ax)
    ax.step(times, fitted.survival_at(codes, times).T, where="post")
    ax.legend(
        ax.lines[-len(labels) :],
        labels,
        title=title,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    ax.set(ylim=(0, 1.02), xlim=(0, None), ylabel="chance of no event yet")
    name = fitted.target.names[1]
    ax.set_xlabel("time" if name == "1" else one_line(name, 50), **PLAIN)
    return ax

"""The plot of survival curves."""

from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.explain.drawing import BESIDE, PLAIN, Axes, axes, documented_plot
from dtrees.explain.wording import one_line
from dtrees.model.survival_curves import GivesSurvival
from dtrees.table.container_types import UserData
from dtrees.training.scoring.sampling import sample_rows

_MOST_CURVES, _SAMPLED_ROWS, _EVEN_TIMES = 10, 2000, 500
_PERCENTILES = 10, 30, 50, 70, 90


@documented_plot
def survival(model: Any, X: UserData, *, ax: Axes | None = None) -> Axes:
    """Draw the chance that the event has not yet happened, against time.

    $parameters

    $example_with_events
    >>> model = dtrees.RandomSurvivalForest(random_state=0).fit(X, y)
    >>> len(dtrees.plot.survival(model, [[0], [1]]).lines)
    2
    """
    fitted = Fitted(model)
    if not isinstance(forest := fitted.model, GivesSurvival):
        raise InputError(f"{fitted.name} gives no survival curves. Pass a RandomSurvivalForest.")
    with fitted.runner() as runner:
        codes = sample_rows(forest, fitted.rows(X), [], _SAMPLED_ROWS, runner).codes
    labels, title = [f"row {row}" for row in range(len(codes))], None
    if len(codes) > _MOST_CURVES:
        ranked = np.argsort(forest.outputs(codes)[:, 0], kind="stable")
        codes = codes[ranked[np.array(_PERCENTILES) * len(ranked) // 100]]
        labels, title = [f"{share}%" for share in _PERCENTILES], "quantile of risk"
    # The model's own times would skip the periods in which few events fall.
    times = np.union1d(forest.times, np.linspace(0, forest.times[-1], _EVEN_TIMES))
    ax = axes(ax)
    lines = ax.step(times, forest.survival_at(codes, times).T, where="post")
    ax.legend(lines, labels, title=title, frameon=False, **BESIDE)
    ax.set(ylim=(0, 1.02), xlim=(0, None), ylabel="chance of no event yet")
    name = forest.target.names[1]
    ax.set_xlabel("time" if name == "1" else one_line(name, 50), **PLAIN)
    return ax

"""A survival forest's curves: the mean of its leaves' Kaplan-Meier curves."""

from typing import cast

import numpy as np

from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.targets.survival import Survival
from dtrees.tree.hazards import add_drops

_RUN_CELLS = 2**22


def grid_of(model: Ensemble) -> Array:
    return cast(Survival, model.target).timeline.times


def survival_at(model: Ensemble, codes: Array, times: Array) -> Array:
    """[row, time]: the chance that the event has not yet happened."""
    grid, chances = grid_of(model), np.empty((len(codes), len(times)))
    points, step = grid.searchsorted(times, "right"), 1 + _RUN_CELLS // len(grid)
    for start in range(0, len(codes), step):
        run = codes[start : start + step]
        drops = np.zeros((len(run), len(grid) + 1))
        for predictor in model.predictors():
            add_drops(predictor, run, drops)
        fallen = drops.cumsum(axis=1, out=drops)[:, points] / model.divisor
        chances[start : start + step] = np.maximum(1 - fallen, 0)
    return chances

"""A survival forest's curves: the mean of its leaves' Kaplan-Meier curves."""

from typing import cast

import numpy as np

from dtrees.families.survival.target import Survival
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble

_RUN_CELLS = 2**22
_EVEN_TIMES = 500


def grid_of(model: Ensemble) -> Array:
    return cast(Survival, model.target).timeline.times


def times_to_draw(model: Ensemble) -> Array:
    """From 0. The grid alone would skip the periods in which few of all events fall."""
    grid = grid_of(model)
    return np.union1d(grid, np.linspace(0, grid[-1], _EVEN_TIMES))


def survival_at(model: Ensemble, codes: Array, times: Array) -> Array:
    """[row, time]: the chance that the event has not yet happened."""
    hazards, chances = cast(Survival, model.target).hazards, np.empty((len(codes), len(times)))
    step = 1 + _RUN_CELLS // (hazards.n_times + len(times))
    for start in range(0, len(codes), step):
        fallen = hazards.fallen(model.predictors(), codes[start : start + step], times)
        chances[start : start + step] = np.maximum(1 - fallen / model.divisor, 0)
    return chances

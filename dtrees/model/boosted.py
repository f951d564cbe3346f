"""How a booster's raw scores become its outputs."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.kernels.portable_math import exponentials

LOSSES = ("log_loss", "squared_error", "absolute_error", "quantile", "poisson")


def count_outputs(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1


class Booster(NamedTuple):
    loss: str
    baseline: Array  # the raw scores before any tree: one for each of three or more classes
    quantile: float | None = None

    def outputs(self, raw: Array, n_classes: int) -> Array:
        if self.loss == "poisson":
            return exponentials(raw)
        if not n_classes:
            return raw.copy()
        raw = np.hstack([np.zeros_like(raw), raw])[:, -n_classes:]
        odds = exponentials(raw - raw.max(axis=1, keepdims=True))
        return odds / odds.cumsum(axis=1)[:, -1:]  # a sum in a fixed order
